//! A tool call as a NATS request.

use async_nats::{Request, RequestErrorKind};
use weir_engine::command::CallOutcome;
use weir_engine::effect::ToolCall;
use weir_schemas::{Failure, Raw};

use super::Shared;
use super::call::{self, Attempt};

pub async fn send(shared: &Shared, call: &ToolCall, args: &Raw) -> Attempt {
    let (account, name) = (&shared.worker.public, &call.tool.name);
    let mut request = Request::new().payload(call::envelope(call, args).into()).timeout(None);
    if let Some(traceparent) = call::traceparent(shared, call) {
        let mut headers = async_nats::HeaderMap::new();
        headers.insert("traceparent", traceparent);
        request = request.headers(headers);
    }
    call::may_start(shared, call).await?;
    let disconnected = account.disconnected();
    // The client would hold the request and send it on reconnecting, perhaps long after its `start_by`.
    if !account.is_connected() {
        return Err(CallOutcome::NotTaken);
    }
    let lost = || call::unknown("tool_error", format!("the connection to NATS was lost while `{name}` had the call"));
    let reply = tokio::select! {
        biased;
        reply = account.client.send_request(account.subject(&["tools.", name].concat()), request) => reply,
        () = disconnected => return Err(lost()),
    };
    let reply = reply.map_err(|error| match error.kind() {
        RequestErrorKind::NoResponders => CallOutcome::NotTaken,
        RequestErrorKind::MaxPayloadExceeded => {
            let message = format!(
                "the arguments are over NATS's limit of {} bytes; serve `{name}` over HTTP",
                account.client.max_payload()
            );
            CallOutcome::Failed(Failure::new("invalid_arguments", message))
        }
        _ => lost(),
    })?;
    let header = |name: &str| {
        Some(
            reply
                .headers
                .as_ref()?
                .iter()
                .find(|(key, _)| key.to_string().eq_ignore_ascii_case(name))?
                .1
                .first()?
                .as_str(),
        )
    };
    match (header("Nats-Service-Error"), header("Nats-Service-Error-Code")) {
        (None, None) => call::parse_reply(call, &reply.payload),
        (detail, code) => {
            let status = code.and_then(|code| code.trim().parse().ok()).unwrap_or(500);
            Err(call::outcome_of_status(
                call,
                status,
                detail.unwrap_or_default(),
                header("Retry-After").and_then(call::parse_retry_after_ms),
            ))
        }
    }
}
