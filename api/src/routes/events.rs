//! Events, as a list or as a stream.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::{ACCEPT, CACHE_CONTROL};
use weir_schemas::cloud_event::{self, EventType};
use weir_schemas::log::Record;
use weir_schemas::{Id, Name, Raw};
use weir_workers::views::{Direction, List, Owner};

use super::runs;
use crate::auth;
use crate::call::{AgentCall, Call, FLAG, invalid_parameter};
use crate::openapi::CloudEvent;
use crate::reply::{self, Reply};
use crate::route::{Route, get, shape_of};

/// Proxies close a connection that says nothing for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const ORDERS: &[(&str, Direction)] = &[("oldest", Direction::OldestFirst), ("newest", Direction::NewestFirst)];
const STREAM: &str = "text/event-stream";

pub fn routes() -> Vec<Route> {
    let described = |route: Route| {
        let listed =
            route.choice("type", EventType::ALL).choice("order", ORDERS).choice("tokens", FLAG).lists::<CloudEvent>();
        listed
            .query("after", "The id of the event to start after. A stream also takes `latest`, for only what is new.")
            .header("Last-Event-ID", "The id of the event that a stream resumes after. It wins over `after`.")
            .answers_with(200, STREAM, shape_of::<Raw>())
            .answers_header("Events-After", "The id that a stream starts after: resume there if it brings no event.")
    };
    vec![
        described(get("/v1/events", of_caller, "List or follow events")),
        described(get("/v1/agents/{id}/events", of_agent, "List or follow an agent's events")),
        described(get("/v1/runs/{id}/events", of_run, "List or follow a run's events")),
    ]
}

async fn of_caller(call: Call) -> Reply {
    let list = call
        .parsed("type", EventType::parse)?
        .map_or(List::Events(call.owner()), |wanted| List::OfType(call.owner(), wanted));
    answer(call, list, None, None).await
}

async fn of_agent(AgentCall(call): AgentCall) -> Reply {
    let agent = call.agent(&call.param(0)).await?;
    answer(call, List::Events(Owner::Agent(agent.id.clone())), Some(agent.id), None).await
}

async fn of_run(AgentCall(call): AgentCall) -> Reply {
    let (id, _) = runs::find(&call).await?;
    answer(call, List::run(id), None, Some(id)).await
}

/// `agent` and `run` say whose tokens `?tokens=true` adds to a stream.
async fn answer(call: Call, list: List, agent: Option<Name>, run: Option<Id>) -> Reply {
    let wanted = call.parsed("type", EventType::parse)?;
    let direction = call.choice("order", ORDERS)?.unwrap_or(Direction::OldestFirst);
    let wants_tokens = call.choice("tokens", FLAG)?;
    let is_wanted = move |record: &Record| wanted.is_none_or(|wanted| wanted == record.event.event_type());
    let header = |name: &str| {
        call.parts.headers.get(name).and_then(|value| value.to_str().ok()).filter(|value| !value.is_empty())
    };
    if !header(ACCEPT.as_str()).is_some_and(|accept| accept.contains(STREAM)) {
        let (mut reader, source) = (call.views().await?.reader(), &call.worker().source);
        let records = reader.list(&list, direction, call.position_cursor()?).filter(|(_, record)| is_wanted(record));
        return call.page(records.map(|(position, record)| (position, cloud_event::raw(source, position, &record))));
    }
    let after = match header("last-event-id") {
        Some(id) => Some(id.trim().parse().map_err(|_| invalid_parameter("Last-Event-ID", "is not an event's id"))?),
        None if call.query("after").is_some_and(|after| after == "latest") => None,
        None => Some(call.position_cursor()?.unwrap_or(0)),
    };
    call.worker().catch_up().await?;
    let tokens = match wants_tokens {
        Some(true) => {
            let tenant = Some(&call.caller.tenant).filter(|own| !call.caller.is_admin() && !own.is_empty());
            Some(call.worker().follow_tokens(tenant, agent.as_ref(), run).await?)
        }
        _ => None,
    };
    let events = call.worker().subscribe(list, after);
    let (position, start) = (events.position(), (events, tokens, Arc::new(call)));
    let chunks = futures_util::stream::unfold(start, move |(mut events, mut tokens, call)| async move {
        let api = &call.api;
        let mut chunk = Vec::new();
        let next = async {
            tokio::select! {
                biased;
                Some(piece) = async { tokens.as_mut()?.recv().await } => {
                    // With no `id:` line, so that a client resumes after the last event of the log.
                    chunk.extend(Raw::parse(&piece).iter().flat_map(|piece| format!("event: token\ndata: {}\n\n", piece.text()).into_bytes()));
                    None
                }
                records = tokio::time::timeout(KEEP_ALIVE, events.next()) => records.ok(),
            }
        };
        let records = api.closing.run_until_cancelled(next).await?;
        // A stream must not outlive its key or credential.
        auth::is_still_good(&call).await.then_some(())?;
        for logged in records.iter().flatten().filter(|logged| is_wanted(&logged.record)) {
            write!(chunk, "id: {}\ndata: ", logged.position).ok()?;
            chunk.extend_from_slice(logged.json(&api.worker.source));
            chunk.extend_from_slice(b"\n\n");
        }
        if chunk.is_empty() {
            chunk.extend_from_slice(b":\n");
        }
        Some((Ok::<_, Infallible>(chunk), (events, tokens, call)))
    });
    let mut response = reply::typed(200, STREAM, Body::from_stream(chunks));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    // Where to resume a stream of `latest` that breaks before its first event.
    response.headers_mut().insert("events-after", position.into());
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    Ok(response)
}
