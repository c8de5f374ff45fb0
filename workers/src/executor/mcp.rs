//! A tool call to an MCP server, and the sessions that are kept between calls.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, BoxFuture, FutureExt};
use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};
use weir_engine::command::CallOutcome;
use weir_engine::effect::ToolCall;
use weir_mcp::{Cause, Connection, Endpoint, Error, Program, Target};
use weir_schemas::names::excerpt;
use weir_schemas::tool::{McpAddress, McpConnection, McpTool, expand_secrets};
use weir_schemas::{Failure, Name, Raw, Refusal, limits};

use super::Shared;
use super::call::{self, Attempt};
use super::http::Clients;
use super::secrets::Secrets;
use crate::HashMap;

/// Long enough for a launcher such as `npx` to fetch the server first.
const START_PATIENCE: Duration = Duration::from_secs(60);
const LAST_WORDS_BYTES: usize = 300;

/// Calls that arrive while a server is starting share that one start.
type Opening = future::Shared<BoxFuture<'static, Result<Arc<Connection>, Error>>>;

/// By home tenant and server. A session ends when it has left here and its last call has returned.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<(Name, Name), Slot>>);

#[derive(Default)]
struct Slot {
    opening: Option<Opening>,
    /// A call from before this position is for a registration that is gone, and must not leave a session here.
    since: u64,
}

impl Sessions {
    pub fn disconnect(&self, home: Name, server: Name, before: u64) {
        self.0.lock().insert((home, server), Slot { opening: None, since: before });
    }

    fn open(&self, call: &ToolCall, server: &Name, target: &Target) -> Opening {
        let start = || {
            let target = target.clone();
            // A task of its own, so that a server slower to start than a call is patient still gets there.
            let task = tokio::spawn(async move { Connection::open(&target, limits::BODY_BYTES, START_PATIENCE).await });
            let ended = |_| Error::new(Cause::NotSent, "the worker is stopping");
            task.map(move |opened| opened.map_err(ended).flatten().map(Arc::new)).boxed().shared()
        };
        let mut slots = self.0.lock();
        let slot = slots.entry((call.tool.home.clone(), server.clone())).or_default();
        if call.token < slot.since {
            return start();
        }
        let has_ended = |opened: Result<Arc<Connection>, Error>| !opened.is_ok_and(|session| session.is_open());
        slot.opening.take_if(|opening| opening.clone().now_or_never().is_some_and(has_ended));
        slot.opening.get_or_insert_with(start).clone()
    }

    fn forget(&self, call: &ToolCall, server: &Name, session: &Arc<Connection>) {
        if let Some(slot) = self.0.lock().get_mut(&(call.tool.home.clone(), server.clone())) {
            slot.opening.take_if(|opening| matches!(opening.peek(), Some(Ok(kept)) if Arc::ptr_eq(kept, session)));
        }
    }
}

pub async fn send(shared: &Shared, call: &ToolCall, args: Raw, tool: &McpTool) -> Attempt {
    let (target, secrets) = resolve(&tool.connection, &shared.clients).map_err(CallOutcome::Failed)?;
    let not_an_object = |_| Failure::new("invalid_arguments", format!("`{}` takes an object", call.tool.name));
    let args = args.decode::<Option<Map<String, Value>>>().map_err(not_an_object).map_err(CallOutcome::Failed)?;
    let (args, call_id) = (args.unwrap_or_default(), call.call_id().to_string());
    let mut may_resend = true;
    loop {
        // Giving up well before the call's timeout keeps a write that never left from counting as unknown.
        let opening = shared.mcp.open(call, &tool.server, &target);
        let opened = tokio::time::timeout(Duration::from_millis(call.timeout_ms / 2), opening).await;
        let opened = opened.unwrap_or_else(|_| Err(Error::new(Cause::NotSent, "it is still starting")));
        let session = opened.map_err(|error| match outcome(call, &error, &secrets) {
            CallOutcome::Unknown { error, retry_after_ms } => CallOutcome::TurnedAway { error, retry_after_ms },
            known => known,
        })?;
        call::may_start(shared, call).await?;
        let traceparent = call::traceparent(shared, call);
        let error = match session.call(&tool.tool, &args, &call_id, traceparent, call.intent.repeatable).await {
            Ok(output) => return Ok(secrets.redact_json(Raw::of(&output))),
            Err(error) => error,
        };
        // Some servers answer 400 for a session that they do not know.
        if matches!(error.cause, Cause::SessionForgotten | Cause::Status { status: 400, .. }) {
            shared.mcp.forget(call, &tool.server, &session);
        }
        if error.cause != Cause::SessionForgotten || !std::mem::take(&mut may_resend) {
            return Err(outcome(call, &error, &secrets));
        }
    }
}

/// Asks a server for its tools, in a session of its own. Dropping the future leaves no process behind.
pub async fn list_mcp_tools(connection: &McpConnection) -> Result<Vec<Value>, Refusal> {
    let (target, secrets) = resolve(connection, &Clients::default())
        .map_err(|failure| Refusal::invalid("/transport", format!("cannot be used: {}", failure.message)))?;
    let listing = async {
        let session = Connection::open(&target, limits::DOCUMENT_BYTES, START_PATIENCE).await?;
        let listed = tokio::time::timeout(START_PATIENCE, session.list_tools()).await;
        session.close().await;
        listed.unwrap_or_else(|_| Err(Error::new(Cause::Unknown, "it did not answer in time")))
    };
    let listed = listing.await.map_err(|error| {
        let status = match error.cause {
            Cause::Status { status, .. } => format!("it answered {status} "),
            _ => String::new(),
        };
        let detail = format!("cannot list the server's tools: {status}{}", describe(&error, &secrets));
        Refusal::new(502, "mcp_server_failed", detail)
    })?;
    Ok(listed.iter().map(|tool| secrets.redact_value(tool)).collect())
}

fn outcome(call: &ToolCall, error: &Error, secrets: &Secrets) -> CallOutcome {
    let detail = describe(error, secrets);
    let failure = Failure::new("tool_error", format!("`{}` failed: {detail}", call.tool.name));
    match &error.cause {
        Cause::NotSent => CallOutcome::TurnedAway { error: failure, retry_after_ms: None },
        Cause::Status { status, retry_after } => {
            call::outcome_of_status(call, *status, &detail, retry_after.as_deref().and_then(call::parse_retry_after_ms))
        }
        Cause::Refused | Cause::SessionForgotten => CallOutcome::Failed(failure),
        Cause::TooLarge => CallOutcome::Failed(Failure::too_large()),
        Cause::Unknown => CallOutcome::Unknown { error: failure, retry_after_ms: None },
    }
}

fn describe(error: &Error, secrets: &Secrets) -> String {
    let (message, words) = (excerpt(secrets.redact(&error.message).trim()), secrets.redact(&error.last_words));
    match words[words.ceil_char_boundary(words.len().saturating_sub(LAST_WORDS_BYTES))..].trim() {
        "" => message,
        words => format!("{message}; its standard error ends: {words}"),
    }
}

fn resolve(connection: &McpConnection, clients: &Clients) -> Result<(Target, Secrets), Failure> {
    let secrets = Secrets::read(&connection.secrets)?;
    let expand = |text: &String| expand_secrets(text, |name| secrets.values.get(name).cloned().unwrap_or_default());
    let unusable = |message: String| Failure::new("secret_missing", message);
    let target = match &connection.address {
        McpAddress::Stdio { command, args, env, cwd } => Target::Stdio(Program {
            command: expand(command),
            args: args.iter().map(expand).collect(),
            env: env.iter().map(|(name, value)| (name.to_string(), expand(value))).collect(),
            cwd: cwd.as_ref().map(expand),
        }),
        McpAddress::Http { url, headers } => {
            let header = |(name, value): &(Name, String)| {
                let pair = HeaderName::try_from(name.as_str()).ok().zip(HeaderValue::try_from(expand(value)).ok());
                pair.ok_or_else(|| {
                    unusable(format!("the header `{name}` would hold a line break or a control character"))
                })
            };
            let parsed = url::Url::parse(&expand(url)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = parsed.ok_or_else(|| unusable(format!("`{url}` does not give an http:// or https:// URL")))?;
            Target::Http(Endpoint {
                headers: headers.iter().map(header).collect::<Result<_, _>>()?,
                pooled: clients.get(&url, true)?.clone(),
                unpooled: clients.get(&url, false)?.clone(),
                url,
            })
        }
    };
    Ok((target, secrets))
}
