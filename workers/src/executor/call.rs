//! One attempt at a tool call, whatever its transport.

use std::sync::Arc;

use serde::Serialize;
use tokio_util::task::task_tracker::TaskTrackerToken;
use weir_engine::command::CallOutcome;
use weir_engine::effect::ToolCall;
use weir_schemas::names::excerpt;
use weir_schemas::tool::Transport;
use weir_schemas::{Failure, Id, Name, Raw, limits};

use super::{Shared, built_in, http, mcp, nats};
use crate::leadership::calls;
use crate::now;

/// What a transport gives: the output, or any outcome but `Done`.
pub type Attempt = Result<Raw, CallOutcome>;

pub async fn run(shared: Arc<Shared>, call: Box<ToolCall>, unfinished: TaskTrackerToken) {
    let attempt = std::pin::pin!(attempt(&shared, &call));
    calls::see_through(&*shared.worker, &shared.office.door, &call, unfinished, attempt).await;
}

async fn attempt(shared: &Shared, call: &ToolCall) -> CallOutcome {
    let mut timed = shared.worker.metrics.time_call(&call.tool.name);
    let outcome = match output(shared, call).await {
        Ok(output) => CallOutcome::Done(shared.worker.objects.keep(call.tenant.as_ref(), output).await),
        Err(outcome) => outcome,
    };
    timed.fault = crate::metrics::fault_of(&outcome);
    outcome
}

async fn output(shared: &Shared, call: &ToolCall) -> Attempt {
    let compiled = call.tool.compiled().map_err(CallOutcome::Failed)?;
    let args = shared.worker.objects.load(&call.args).await.map_err(CallOutcome::Failed)?;
    let output = match &compiled.transport {
        Transport::Mcp(tool) => Box::pin(mcp::send(shared, call, args, tool)).await?,
        Transport::Nats => nats::send(shared, call, &args).await?,
        Transport::BuiltIn => Box::pin(built_in::send(shared, call, args)).await?,
        Transport::Http(endpoint) => Box::pin(http::send(shared, call, args, endpoint, None)).await?,
        Transport::Rest(endpoint, rest) => Box::pin(http::send(shared, call, args, endpoint, Some(rest))).await?,
    };
    if compiled.output_schema.is_some() {
        let (tool, checked) = (call.tool.clone(), output.clone());
        let check = move || tool.check_output(&checked);
        let is_large = output.text().len() > limits::INLINE_BYTES;
        if is_large { Box::pin(shared.off_thread(check)).await } else { check() }.map_err(CallOutcome::Failed)?;
    }
    Ok(output)
}

pub async fn may_start(shared: &Shared, call: &ToolCall) -> Result<(), CallOutcome> {
    calls::may_start(&*shared.worker, &shared.office.door, call).await
}

pub fn traceparent(shared: &Shared, call: &ToolCall) -> Option<String> {
    shared.worker.traceparent(call.run, &call.step, call.trace)
}

/// weir's own call format.
pub fn envelope(call: &ToolCall, args: &Raw) -> Vec<u8> {
    #[derive(Serialize)]
    struct Envelope<'a> {
        args: &'a Raw,
        call_id: std::fmt::Arguments<'a>,
        attempt: u32,
        run_id: Id,
        agent_id: &'a Name,
        tenant_id: &'a Option<Name>,
    }
    let mut json = Vec::with_capacity(args.text().len() + 256);
    let (attempt, run_id, agent_id, tenant_id) = (call.intent.attempt, call.run, &call.agent, &call.tenant);
    serde_json::to_writer(
        &mut json,
        &Envelope { args, call_id: format_args!("{}", call.call_id()), attempt, run_id, agent_id, tenant_id },
    )
    .expect("weir's types serialize");
    json
}

/// The reply to a call in weir's own format. An empty one is null.
pub fn parse_reply(call: &ToolCall, body: &[u8]) -> Attempt {
    let parsed = if body.trim_ascii().is_empty() { Ok(Raw::null()) } else { Raw::parse(body) };
    parsed.map_err(|error| {
        CallOutcome::Failed(Failure::new("invalid_output", format!("the reply of `{}` {error}", call.tool.name)))
    })
}

pub fn unknown(code: &str, message: String) -> CallOutcome {
    CallOutcome::Unknown { error: Failure::new(code, message), retry_after_ms: None }
}

/// What an HTTP status other than 2xx, or a NATS service's error code, says about the call.
pub fn outcome_of_status(call: &ToolCall, status: u16, detail: &str, retry_after_ms: Option<u64>) -> CallOutcome {
    let error =
        Failure::new("tool_error", format!("`{}` answered {status}: {}", call.tool.name, excerpt(detail.trim())));
    match status {
        429 => CallOutcome::TurnedAway { error, retry_after_ms },
        // These redirects also follow a write that went through.
        302 | 303 if !call.intent.repeatable => CallOutcome::Unknown { error, retry_after_ms },
        300..500 => CallOutcome::Failed(error),
        _ => CallOutcome::Unknown { error, retry_after_ms },
    }
}

/// `Retry-After`, in seconds or as a date.
pub fn parse_retry_after_ms(text: &str) -> Option<u64> {
    let date = || Some(weir_schemas::Time::from(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()).ms_since(now()));
    let asked = text.trim().parse::<u64>().ok().map(|seconds| seconds.saturating_mul(1_000)).or_else(date)?;
    Some(asked.min(weir_schemas::time::DAY_MS))
}
