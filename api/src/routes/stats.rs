//! What is live now, and how runs have ended lately.

use schemars::JsonSchema;
use serde::Serialize;
use std::ops::RangeInclusive;
use weir_schemas::log::RunStatus;
use weir_schemas::reader::integer_within;
use weir_schemas::time::MINUTE_MS;
use weir_schemas::{Time, limits};
use weir_workers::now;
use weir_workers::views::INTERVALS_MS;

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, get};

const COUNTS: RangeInclusive<u64> = 0..=limits::PAGE_MOST as u64;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/stats", show, "Count what is live, and how runs have ended")
            .choice("interval", INTERVALS_MS)
            .number("count", COUNTS)
            .answers::<Stats>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct Stats {
    live_agents: usize,
    queued_runs: usize,
    running_runs: usize,
    waiting_runs: usize,
    /// The length of `GET /v1/pending`.
    pending: usize,
    /// Oldest first. The last is under way.
    intervals: Vec<Interval>,
}

/// The runs that ended in it.
#[derive(Serialize, JsonSchema)]
pub struct Interval {
    start: Time,
    completed: u64,
    failed: u64,
    cancelled: u64,
}

async fn show(call: Call) -> Reply {
    let interval_ms = call.choice("interval", INTERVALS_MS)?.unwrap_or(MINUTE_MS);
    let count = call.parsed("count", |text| integer_within(text, COUNTS))?.unwrap_or(60);
    let (views, owner) = (call.views().await?, call.owner());
    let stats = tokio::task::block_in_place(|| Stats {
        live_agents: views.count_live_agents(&owner),
        queued_runs: views.count_unfinished_runs(&owner, RunStatus::Queued),
        running_runs: views.count_unfinished_runs(&owner, RunStatus::Running),
        waiting_runs: views.count_unfinished_runs(&owner, RunStatus::Waiting),
        pending: views.count_pending(&owner),
        intervals: (views.endings(&owner, interval_ms, count, now()).into_iter())
            .map(|(start, it)| Interval { start, completed: it.completed, failed: it.failed, cancelled: it.cancelled })
            .collect(),
    });
    reply::json(200, &stats)
}
