//! One session with a server. Dropping it ends the session, and a stdio server with it.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::model::{
    CallToolResponse, ClientCapabilities, ClientConfig, Implementation, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::transport::async_rw::AsyncRwTransport;
use serde_json::{Map, Value, json};

use crate::process::Process;
use crate::{Cause, Endpoint, Error, Program, http};

/// The key in a call's `_meta` that says whether weir would send it again.
pub const REPEATABLE_KEY: &str = "weir/repeatable";
const MOST_PAGES: usize = 1_000;
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Target {
    Stdio(Program),
    Http(Endpoint),
}

pub struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Process>,
    most_bytes: usize,
}

// The futures are boxed so that rmcp's generics are compiled here, and not again in each crate that awaits them.
impl Connection {
    /// `most_bytes` is the most that one answer may hold.
    pub fn open(target: &Target, most_bytes: usize, patience: Duration) -> BoxFuture<'_, Result<Connection, Error>> {
        let deadline = tokio::time::Instant::now() + patience;
        async move {
            // Most servers take `initialize`, and some of them ignore what they do not know, so it goes first.
            let refusal = match Connection::start(target, most_bytes, deadline, ClientLifecycleMode::Initialize).await {
                Err(error) if matches!(error.cause, Cause::Refused | Cause::Status { status: 400 | 404, .. }) => error,
                opened => return opened,
            };
            let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
            let connection = Connection::start(target, most_bytes, deadline, discover).await.map_err(|_| refusal)?;
            // This version repeats some arguments as headers, and rmcp learns which from the list.
            tokio::time::timeout_at(deadline, connection.list_tools()).await.map_err(|_| too_slow())??;
            Ok(connection)
        }
        .boxed()
    }

    async fn start(
        target: &Target,
        most_bytes: usize,
        deadline: tokio::time::Instant,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Connection, Error> {
        let weir =
            ClientConfig::new(ClientCapabilities::default(), Implementation::new("weir", env!("CARGO_PKG_VERSION")))
                .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let (process, handshake) = match target {
            Target::Http(endpoint) => {
                (None, serve_client_with_lifecycle(weir, http::transport(endpoint, most_bytes), lifecycle).boxed())
            }
            Target::Stdio(program) => {
                let (process, output, input) = Process::start(program)?;
                let transport = AsyncRwTransport::new_client(output, input).with_max_line_length(most_bytes);
                (Some(process), serve_client_with_lifecycle(weir, transport, lifecycle).boxed())
            }
        };
        match tokio::time::timeout_at(deadline, handshake).await {
            Ok(Ok(service)) => Ok(Connection { service, process, most_bytes }),
            Ok(Err(error)) => Err(with_last_words(error.into(), process.as_ref()).await),
            Err(_) => Err(with_last_words(too_slow(), process.as_ref()).await),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed()
    }

    /// The tools of every page, as the protocol spells them. A cursor that comes again ends the list.
    pub fn list_tools(&self) -> BoxFuture<'_, Result<Vec<Value>, Error>> {
        async move {
            let (mut tools, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
            let (mut cursor, mut room_bytes) = (None, self.most_bytes);
            for _ in 0..MOST_PAGES {
                let page = self.service.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await;
                let page = self.explain(page).await?;
                for tool in page.tools.into_iter().filter(|tool| names.insert(tool.name.clone())) {
                    let tool = json!(tool);
                    room_bytes = room_bytes.checked_sub(tool.to_string().len()).ok_or_else(http::too_large)?;
                    tools.push(tool);
                }
                cursor = page.next_cursor.filter(|next| cursors.insert(next.clone()));
                if cursor.is_none() {
                    return Ok(tools);
                }
            }
            Err(Error::new(Cause::Refused, format!("its list of tools goes on past {MOST_PAGES} pages")))
        }
        .boxed()
    }

    /// The result's structured content; without any, its text; and if it has more than text, its content blocks.
    pub fn call(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        call_id: &str,
        traceparent: Option<String>,
        is_repeatable: bool,
    ) -> BoxFuture<'_, Result<Value, Error>> {
        let mut meta = json!({"weir/call_id": call_id, REPEATABLE_KEY: is_repeatable});
        traceparent.into_iter().for_each(|traceparent| meta["traceparent"] = traceparent.into());
        let params = serde_json::from_value(json!({"name": tool, "arguments": arguments, "_meta": meta}));
        async move {
            let params = params.map_err(|error| Error::new(Cause::Refused, error.to_string()))?;
            let result = match self.explain(self.service.peer().call_tool_once(params).await).await? {
                CallToolResponse::Complete(result) => result,
                CallToolResponse::InputRequired(_) => {
                    return Err(Error::new(Cause::Refused, "the tool asks for more input, which weir cannot give"));
                }
                _ => return Err(Error::new(Cause::Unknown, "the tool goes on as a task, which weir cannot follow")),
            };
            let texts: Vec<&str> = result.content.iter().filter_map(|block| Some(&*block.as_text()?.text)).collect();
            match result.structured_content {
                _ if result.is_error == Some(true) => Err(Error::new(Cause::Refused, texts.join("\n"))),
                Some(structured) => Ok(structured),
                None if texts.len() == result.content.len() => Ok(texts.join("\n").into()),
                None => Ok(json!(result.content)),
            }
        }
        .boxed()
    }

    async fn explain<T>(&self, result: Result<T, rmcp::ServiceError>) -> Result<T, Error> {
        match result {
            Err(error @ (rmcp::ServiceError::TransportClosed | rmcp::ServiceError::TransportSend(_))) => {
                Err(with_last_words(error.into(), self.process.as_ref()).await)
            }
            other => Ok(other?),
        }
    }

    /// As dropping it, but waits for the end.
    pub fn close(mut self) -> BoxFuture<'static, ()> {
        async move {
            drop(self.service.close_with_timeout(CLOSE_PATIENCE).await);
            if let Some(process) = self.process {
                process.stop().await;
            }
        }
        .boxed()
    }
}

fn too_slow() -> Error {
    Error::new(Cause::NotSent, "it did not finish the handshake in time")
}

async fn with_last_words(error: Error, process: Option<&Process>) -> Error {
    match process {
        Some(process) => Error { last_words: process.last_words().await, ..error },
        None => error,
    }
}
