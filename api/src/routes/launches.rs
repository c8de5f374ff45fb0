//! What only a launched agent has: a log, and chat.

use std::time::Instant;

use axum::http::HeaderValue;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use weir_schemas::log::{Agent, AgentStatus, Placement, Role};
use weir_schemas::reader::{Node, integer_within};
use weir_schemas::{Name, Raw, Refusal, limits};
use weir_workers::hosts::Chat;

use super::runs;
use crate::call::AgentCall;
use crate::reply::{self, Reply};
use crate::route::{Route, get, post, shape_of};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/agents/{id}/logs", logs, "Read what a launched agent has printed")
            .number("after", 0..=u64::MAX)
            .waits()
            .answers_with(200, "text/plain", shape_of::<String>())
            .answers_header("Log-Offset", "The place of the first byte. The next `after` is this plus the length.")
            .answers_header("Log-Ended", "`true` if nothing more will come, else `false`."),
        post("/v1/agents/{id}/message", chat, "Chat with a launched agent")
            .keeps_no_receipt()
            .reads(read_chat)
            .answers::<Raw>(200),
    ]
}

fn placement(agent: &Agent) -> Result<&Placement, Refusal> {
    let detail =
        || format!("agent `{}` runs an `ir`, and so prints nothing; read its events or a run's trace", agent.id);
    agent.launch.as_deref().ok_or_else(|| Refusal::new(409, "agent_not_launched", detail()))
}

async fn logs(AgentCall(call): AgentCall) -> Reply {
    let after = call.parsed("after", |text| integer_within(text, 0..=u64::MAX))?.unwrap_or(0);
    let deadline = Instant::now() + runs::wait(&call)?.unwrap_or_default();
    let mut lingers = false;
    loop {
        let agent = call.agent(&call.param(0)).await?;
        // Redaction finds a secret only as it is written, and an agent may print much else that is private.
        match &call.caller.agent {
            Some(own) if *own == agent.id => {}
            _ => call.caller.require(Role::Member).and_then(|()| call.caller.require_say_over(&agent))?,
        }
        let launch = placement(&agent)?;
        let is_over = launch.run.is_none() && (launch.has_started || !agent.status.is_live());
        let printed = call.worker().hosts().read_log(&launch.host, agent.id.clone(), after, lingers).await?;
        let (piece, has_ended) = (printed.piece, is_over && !printed.may_grow);
        if has_ended || !piece.bytes.is_empty() || Instant::now() >= deadline || call.api.closing.is_cancelled() {
            let mut response = reply::typed(200, "text/plain; charset=utf-8", piece.bytes);
            let headers = response.headers_mut();
            headers.insert("log-offset", piece.offset.into());
            headers.insert("log-ended", HeaderValue::from_static(if has_ended { "true" } else { "false" }));
            headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            return Ok(response);
        }
        lingers = true;
    }
}

fn read_chat(node: Node) -> Option<(String, Option<Name>)> {
    let mut fields = node.fields()?.empty_is_absent();
    let session = fields.optional("sessionId").and_then(|node| node.checked(check_session));
    let message = fields.required("message")?.parsed(|text| match text.len() > limits::CHAT_BYTES {
        true => Err(format!("is longer than {} MiB", limits::CHAT_BYTES >> 20)),
        false => Ok(text.to_owned()),
    });
    Some((message?, session))
}

async fn chat(AgentCall(call): AgentCall) -> Reply {
    call.caller.require_actor()?;
    let agent = call.agent(&call.param(0)).await?;
    let (message, session) = call.read(read_chat)?;
    let runtime = call.views().await?.runtime(&agent)?;
    let Some(launch) = agent.launch.as_ref().filter(|_| runtime.long_lived && runtime.supports_chat) else {
        let detail = "chat needs a long-lived image or command whose template has `runtimeSpec.supportsChat`";
        return Err(Refusal::new(409, "chat_not_supported", detail).into());
    };
    if agent.status != AgentStatus::Active || launch.run.is_none() {
        let state = if agent.status == AgentStatus::Active { "no longer running" } else { agent.status.name() };
        return Err(Refusal::new(409, "agent_not_active", format!("agent `{}` is {state}", agent.id)).into());
    }
    let idempotency_key = call.parts.headers.get("idempotency-key").and_then(|key| Some(key.to_str().ok()?.to_owned()));
    let session = session.unwrap_or(Name::const_new("default"));
    let chat = Chat { agent: agent.id.clone(), session, message, idempotency_key };
    reply::json(200, &call.worker().hosts().chat(&launch.host, chat).await?)
}

/// It becomes one segment of a path, and no escape keeps these from being read as something else.
fn check_session(text: &str) -> Result<(), String> {
    match matches!(text, "." | "..") || text.contains(char::is_control) {
        true => Err("must not be `.` or `..`, or hold a control character".to_owned()),
        false => weir_schemas::reader::check_label(text),
    }
}
