//! The two tools: `get` reads, and `pay` must never take effect twice for one call.

use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;
use weir_engine::command::{CallOutcome, Report};
use weir_engine::effect::ToolCall;
use weir_schemas::{Failure, Json};
use weir_workers::leadership::{Door, Node, calls};

use crate::worker::Worker;

pub async fn call(worker: Arc<Worker>, door: Door, call: Box<ToolCall>, unfinished: TaskTrackerToken) {
    let attempt = async {
        match calls::may_start(&*worker, &door, &call).await {
            Ok(()) => answer(&worker, &door, &call).await,
            Err(outcome) => outcome,
        }
    };
    calls::see_through(&*worker, &door, &call, unfinished, std::pin::pin!(attempt)).await;
}

async fn answer(worker: &Arc<Worker>, door: &Door, call: &ToolCall) -> CallOutcome {
    let (world, error) = (&worker.world, Failure::new("tool_error", "it went wrong"));
    world.checker().see_call(call);
    let (takes_effect, outcome) = if world.strikes("no tool worker", 20) {
        (false, CallOutcome::NotTaken)
    } else if world.strikes("call turned away", 8) {
        (false, CallOutcome::TurnedAway { error, retry_after_ms: None })
    } else if world.strikes("outcome lost", 12) {
        (world.executor.one_in(2), CallOutcome::Unknown { error, retry_after_ms: None })
    } else {
        (true, CallOutcome::Done(Json::small(&1)))
    };
    if takes_effect && !call.intent.repeatable {
        assert!(world.payments.lock().insert(call.call_id()), "a write was sent twice: {} {}", call.run, call.step);
    }
    world.executor.sleep_up_to_ms(if world.strikes("late outcome", 25) { 6_000 } else { 300 }).await;
    if world.strikes("duplicate outcome", 10) {
        let (run, step, token, queue) = (call.run, call.step.clone(), call.token, call.tool.queue());
        let again = Report::Called { run, step, token, queue, outcome: outcome.clone() };
        let (sender, door) = (worker.clone(), door.clone());
        worker.spawn(async move {
            sender.world.executor.sleep_up_to_ms(3_000).await;
            calls::report(&*sender, &door, again).await;
        });
    }
    outcome
}
