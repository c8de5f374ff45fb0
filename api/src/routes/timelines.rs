//! A run as it stood after any of its events: its outline, and one step in full.

use serde::Serialize;
use tokio::task::block_in_place;
use weir_engine::trace::{StepTrace, Trace, run_change};
use weir_schemas::log::{Record, RunEvent};
use weir_schemas::reader::integer_within;
use weir_schemas::{Raw, Refusal, cloud_event, limits};

use super::runs;
use crate::call::Call;
use crate::reply::{self, Reply};

#[derive(Serialize)]
pub struct Timeline {
    /// How many events the run has by now.
    event_count: usize,
    /// How many of them `run` takes in.
    at: usize,
    /// The last of those.
    event: Raw,
    /// Its steps' `args` and `output` are null, and its large values are links.
    run: Trace,
}

#[derive(Serialize)]
pub struct StepHistory {
    step: StepTrace,
    /// Its latest hundred, oldest first.
    events: Vec<Raw>,
}

/// The run's first `?at=` records, of which there is at least one, and how many it has in all.
async fn records_so_far(call: &Call) -> Result<(Vec<(u64, Record)>, usize), Refusal> {
    let at = call.parsed("at", |text| integer_within(text, 1..=u32::MAX.into()))?;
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

pub async fn show(call: Call) -> Reply {
    let (records, event_count) = records_so_far(&call).await?;
    let mut run = fold(&records)?;
    run.steps.iter_mut().flatten().for_each(|step| (step.args, step.output) = (None, None));
    let (position, last) = &records[records.len() - 1];
    let event = cloud_event::raw(&call.worker().source, *position, last);
    block_in_place(|| reply::json(200, &Timeline { event_count, at: records.len(), event, run }))
}

pub async fn step(call: Call) -> Reply {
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
