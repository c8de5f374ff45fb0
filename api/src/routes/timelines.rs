//! A run as it stood after any of its events: its outline, and one step in full.

use schemars::JsonSchema;
use serde::Serialize;
use std::ops::RangeInclusive;
use tokio::task::block_in_place;
use weir_engine::trace::{StepTrace, Trace, run_change};
use weir_schemas::log::{Record, RunEvent};
use weir_schemas::reader::integer_within;
use weir_schemas::{Raw, Refusal, cloud_event, limits};

use super::runs;
use crate::call::Call;
use crate::openapi::CloudEvent;
use crate::reply::{self, Reply};
use crate::route::{Route, get};

const PLACES: RangeInclusive<u64> = 1..=u32::MAX as u64;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/runs/{id}/timeline", show, "Outline a run as it stood after one of its events")
            .number("at", PLACES)
            .answers::<Timeline>(200),
        get("/v1/runs/{id}/steps/{step}", step, "Read one step, with its events")
            .number("at", PLACES)
            .answers::<StepHistory>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct Timeline {
    /// How many events the run has by now.
    event_count: usize,
    /// How many of them `run` takes in.
    at: usize,
    /// The last of those.
    #[schemars(with = "CloudEvent")]
    event: Raw,
    /// Its steps' `args` and `output` are null, and its large values are links.
    run: Trace,
}

#[derive(Serialize, JsonSchema)]
pub struct StepHistory {
    step: StepTrace,
    /// Its latest hundred, oldest first.
    #[schemars(with = "Vec<CloudEvent>")]
    events: Vec<Raw>,
}

/// The run's first `?at=` records, of which there is at least one, and how many it has in all.
async fn records_so_far(call: &Call) -> Result<(Vec<(u64, Record)>, usize), Refusal> {
    let at = call.parsed("at", |text| integer_within(text, PLACES))?;
    let ((id, _), views) = (runs::find(call).await?, call.views().await?);
    let mut records = block_in_place(|| views.reader().run(id));
    let count = records.len();
    records.truncate(at.map_or(count, |at| at as usize));
    if count == 0 { Err(Refusal::not_found("run", id)) } else { Ok((records, count)) }
}

fn fold(records: &[(u64, Record)]) -> Result<Trace, Refusal> {
    let trace = block_in_place(|| Trace::new(records.iter().map(|(position, record)| (*position, record)), true));
    trace.ok_or_else(|| Refusal::new(500, "internal", "the run's first event does not create it"))
}

async fn show(call: Call) -> Reply {
    let (records, event_count) = records_so_far(&call).await?;
    let mut run = fold(&records)?;
    run.steps.iter_mut().flatten().for_each(|step| (step.args, step.output) = (None, None));
    let (position, last) = &records[records.len() - 1];
    let event = cloud_event::raw(&call.worker().source, *position, last);
    block_in_place(|| reply::json(200, &Timeline { event_count, at: records.len(), event, run }))
}

async fn step(call: Call) -> Reply {
    let ((records, _), id) = (records_so_far(&call).await?, call.param(1));
    let step = fold(&records)?.steps.into_iter().flatten().find(|step| step.id == id);
    let step = step.ok_or_else(|| Refusal::not_found("step", &id))?;
    let is_own = |record: &Record| matches!(run_change(record), Some(RunEvent::Step { step, .. }) if *step == id);
    let latest = records.iter().rev().filter(|(_, record)| is_own(record)).take(limits::PAGE_DEFAULT);
    let mut events: Vec<Raw> =
        latest.map(|(position, record)| cloud_event::raw(&call.worker().source, *position, record)).collect();
    events.reverse();
    reply::json(200, &StepHistory { step, events })
}
