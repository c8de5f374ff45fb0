//! The rules around one attempt at a call, whatever makes it: when it may start, and how its outcome gets to the log.

use std::time::Duration;

use tokio_util::task::task_tracker::TaskTrackerToken;
use weir_engine::command::{CallOutcome, Input, Report};
use weir_engine::effect::ToolCall;
use weir_schemas::Failure;

use super::{Door, Node, Reply, Submission, ask, within};

/// How long past its timeout a write is still listened for. Its outcome saves a person from finding out.
const LATE_PATIENCE: Duration = Duration::from_mins(15);

/// Reports what comes of `attempt`, which must pass [`may_start`] before it sends anything. A stop waits for `unfinished`.
pub async fn see_through(
    node: &impl Node,
    door: &Door,
    call: &ToolCall,
    unfinished: TaskTrackerToken,
    mut attempt: impl Future<Output = CallOutcome> + Unpin,
) {
    // Waiting for the log is no part of the tool's time.
    if let Err(outcome) = may_start(node, door, call).await {
        return report_outcome(node, door, call, outcome).await;
    }
    let timeout = Duration::from_millis(call.timeout_ms);
    if let Some(outcome) = within(node, timeout, &mut attempt).await {
        return report_outcome(node, door, call, outcome).await;
    }
    let error = Failure::new("timeout", format!("`{}` did not answer within {timeout:?}", call.tool.name));
    report_outcome(node, door, call, CallOutcome::Unknown { error, retry_after_ms: None }).await;
    drop(unfinished);
    if !call.intent.repeatable
        && let Some(outcome) = within(node, LATE_PATIENCE, attempt).await
    {
        report_outcome(node, door, call, outcome).await;
    }
}

/// The last check before anything is sent. A leader that was frozen past its lease finds out here.
pub async fn may_start(node: &impl Node, door: &Door, call: &ToolCall) -> Result<(), CallOutcome> {
    still_leads(node, door).await?;
    if node.now() <= call.intent.start_by { Ok(()) } else { Err(CallOutcome::NotTaken) }
}

pub async fn still_leads(node: &impl Node, door: &Door) -> Result<(), CallOutcome> {
    // The answer that renews the lease can itself come too late.
    while !door.lease.covers_calls(node.instant()) {
        let Some(Reply::Decided { .. }) = Box::pin(door.ask(None)).await else { return Err(CallOutcome::NotTaken) };
    }
    Ok(())
}

async fn report_outcome(node: &impl Node, door: &Door, call: &ToolCall, outcome: CallOutcome) {
    let (run, step, token, queue) = (call.run, call.step.clone(), call.token, call.tool.queue());
    let called = Report::Called { run, step, token, queue, outcome };
    match call.intent.repeatable {
        true => report(node, door, called).await,
        // A write is not made again, so its outcome must be known to be in the log.
        false => Box::pin(deliver(node, Some(Input::Report(called)))).await,
    }
}

/// If this leader is deposed before it commits the report, the next one asks for the effect again.
pub async fn report(node: &impl Node, door: &Door, report: Report) {
    if let Err(closed) = door.internal.send(Submission { input: Some(Input::Report(report)), reply: None }).await {
        Box::pin(deliver(node, closed.0.input)).await;
    }
}

/// To whoever leads by now.
async fn deliver(node: &impl Node, report: Option<Input>) {
    while ask(node, report.clone()).await.is_err() && !node.seat().closing.is_cancelled() {}
}
