use std::time::Duration;

use weir_engine::command::Command;
use weir_engine::trace::Trace;
use weir_schemas::log::{Event, Resolution, Resource, Role, RunStatus};
use weir_schemas::reader::{Node, check_label};
use weir_schemas::requests::read_input;
use weir_schemas::time::parse_duration_ms;
use weir_schemas::{Id, Json, Name, Raw, Refusal, limits};
use weir_workers::views::{Direction, EventReader, List, Owner};

use crate::call::{AgentCall, Call, FLAG, invalid_parameter};
use crate::reply::{self, Reply};
use crate::route::{JSON, Route, get, post, shape_of};

const LONGEST_WAIT: Duration = Duration::from_mins(10);
/// Large values of one run that are shown whole. Any beyond that stay links.
const SHOWN_BYTES: usize = 4 * limits::BODY_BYTES;

pub fn routes() -> Vec<Route> {
    let listing = |route: Route| route.choice("status", RunStatus::ALL).choice("steps", FLAG).lists::<Trace>();
    let showing = |route: Route| route.waits().answers::<Trace>(200);
    vec![
        listing(get("/v1/runs", list, "List runs")),
        listing(get("/v1/agents/{id}/runs", list_of_agent, "List an agent's runs")),
        starting(post("/v1/agents/{id}/runs", start, "Start a run")).reads(read_start),
        showing(get("/v1/runs/{id}", show, "Read a run")),
        showing(post("/v1/runs/{id}/cancel", cancel, "Cancel a run and those that it spawned")),
        showing(post("/v1/runs/{id}/signals/{name}", signal, "Send a run a signal")).takes(JSON, shape_of::<Raw>()),
        showing(post("/v1/runs/{id}/resolve", resolve, "Say what came of a write")).reads(read_resolution),
    ]
}

pub fn wait(call: &Call) -> Result<Option<Duration>, Refusal> {
    Ok(call.parsed("wait", parse_duration_ms)?.map(|wait_ms| Duration::from_millis(wait_ms).min(LONGEST_WAIT)))
}

/// The run, once it has ended or needs a person if `wait` allows that long.
pub async fn trace(call: &Call, id: Id, wait: Option<Duration>) -> Result<Trace, Refusal> {
    let trace = match wait.filter(|wait| !wait.is_zero()) {
        Some(wait) => {
            call.worker()
                .settled_trace(id, async { drop(tokio::time::timeout(wait, call.api.closing.cancelled()).await) })
                .await
        }
        None => call.worker().trace(id).await,
    };
    let mut trace = trace
        .filter(|trace| call.caller.sees(trace.tenant_id.as_ref()))
        .ok_or_else(|| Refusal::not_found("run", id))?;
    let mut room_bytes = SHOWN_BYTES;
    for value in trace.large_values() {
        if let Json::Stored(link) = value
            && let Some(left) = room_bytes.checked_sub(link.bytes)
        {
            room_bytes = left;
            *value = Json::Inline(Box::pin(call.worker().read_object(&link.name)).await?);
        }
    }
    Ok(trace)
}

/// The run that the path names, and its agent.
pub async fn find(call: &Call) -> Result<(Id, Name), Refusal> {
    let id = call.id("run")?;
    call.worker().catch_up().await?;
    let first = call.worker().first_record(id).await.filter(|first| call.caller.sees(first.record.tenant.as_ref()));
    let agent = first.and_then(|first| first.record.agent.clone()).ok_or_else(|| Refusal::not_found("run", id))?;
    if call.caller.agent.is_some() {
        Box::pin(call.agent(&agent)).await.map_err(|_| Refusal::not_found("run", id))?;
    }
    Ok((id, agent))
}

/// Describes [`answer_start`].
pub fn starting(route: Route) -> Route {
    route.waits().answers::<Trace>(200).answers::<Trace>(202)
}

/// Answers a command that starts a run: 200 if it has been waited for and has settled, else 202.
pub async fn answer_start(call: &Call, command: Command, default_wait: Option<Duration>) -> Reply {
    let wait = wait(call)?.or(default_wait);
    let Resource::Run(id) = call.submit(command).await? else { return Err(reply::unexpected()) };
    let trace = trace(call, id, wait).await?;
    reply::json(if wait.is_some() && trace.is_settled() { 200 } else { 202 }, &trace)
}

fn read_start(node: Node) -> Option<Raw> {
    Some(read_input(&mut node.fields()?))
}

async fn start(call: Call) -> Reply {
    let agent = call.param(0);
    let input = call.keep_for(&agent, call.read(read_start)?).await?;
    answer_start(&call, Command::StartRun { agent, input }, None).await
}

async fn show(AgentCall(call): AgentCall) -> Reply {
    let (wait, (id, _)) = (wait(&call)?, find(&call).await?);
    reply::json(200, &trace(&call, id, wait).await?)
}

async fn act(call: &Call, id: Id, command: Command) -> Reply {
    let wait = wait(call)?;
    call.submit(command).await?;
    reply::json(200, &trace(call, id, wait).await?)
}

async fn cancel(call: Call) -> Reply {
    let (id, _) = find(&call).await?;
    act(&call, id, Command::Cancel(id)).await
}

async fn signal(call: Call) -> Reply {
    let ((run, agent), name) = (find(&call).await?, call.param(1));
    check_label(&name).map_err(|cause| invalid_parameter("name", cause))?;
    let body = call.keep_for(&agent, call.json()?).await?;
    act(&call, run, Command::Signal { run, name, body }).await
}

fn read_resolution(node: Node) -> Option<(Option<Name>, Option<u32>, Raw, Resolution)> {
    const OUTCOMES: &[(&str, Resolution)] =
        &[("done", Resolution::Done), ("retry", Resolution::Retry), ("failed", Resolution::Failed)];
    let mut fields = node.fields()?;
    let (step, output) =
        (fields.string("step"), fields.optional("output").map_or_else(Raw::null, |output| output.raw()));
    let attempt = fields.integer("attempt", 1..=u32::MAX.into()).map(|attempt| attempt as u32);
    Some((step.map(Name::from), attempt, output, fields.required("outcome")?.choice(OUTCOMES)?))
}

async fn resolve(call: Call) -> Reply {
    let (run, agent) = find(&call).await?;
    call.caller.require(Role::Member)?;
    let (step, attempt, output, resolution) = call.read(read_resolution)?;
    let output = call.keep_for(&agent, output).await?;
    act(&call, run, Command::Resolve { run, step, attempt, resolution, output }).await
}

async fn list(call: Call) -> Reply {
    list_of(&call, call.owner()).await
}

async fn list_of_agent(AgentCall(call): AgentCall) -> Reply {
    list_of(&call, Owner::Agent(call.agent(&call.param(0)).await?.id)).await
}

async fn list_of(call: &Call, owner: Owner) -> Reply {
    let (status, with_steps) = (call.choice("status", RunStatus::ALL)?, call.choice("steps", FLAG)?.unwrap_or(true));
    let after = call.parsed("after", |text| Id::parse(text).ok_or_else(|| "is not a run's id".to_owned()))?;
    let views = call.views().await?;
    let mut reader = views.reader();
    let (list, cursor) = match status {
        Some(status) if !status.has_ended() => {
            let unfinished = views.unfinished_runs(&owner, status, after, limits::PAGE_MOST + 1).into_iter();
            let traces = unfinished.filter_map(|id| read_trace(&mut reader, id, with_steps));
            return call.page(traces.filter(|(_, trace)| trace.status == status));
        }
        // These are listed by when they ended.
        Some(status) => (
            List::RunsEnded(owner, status),
            after.and_then(|id| views.positions(&List::run(id), Direction::NewestFirst, None).next()),
        ),
        None => (List::Runs(owner), after.map(Id::position)),
    };
    call.page(views.positions(&list, Direction::NewestFirst, cursor).filter_map(|position| {
        let Event::Run { run, .. } = reader.get(position)?.event else { return None };
        read_trace(&mut reader, run, with_steps)
    }))
}

fn read_trace(reader: &mut EventReader, id: Id, with_steps: bool) -> Option<(Id, Trace)> {
    let fold = |records: Vec<_>| Trace::new(records.iter().map(|(position, record)| (*position, record)), with_steps);
    let brief = (!with_steps).then(|| fold(reader.run_ends(id))).flatten().filter(|trace| trace.status.has_ended());
    Some((id, brief.or_else(|| fold(reader.run(id)))?))
}
