use std::collections::HashSet;

use weir_engine::command::Command;
use weir_schemas::cloud_event::EventType;
use weir_schemas::ir::EveryTool;
use weir_schemas::log::{AgentStatus, Resource};
use weir_schemas::reader::Node;
use weir_schemas::{Name, Refusal};

use crate::agent_view::AgentView;
use crate::call::{AgentCall, Call};
use crate::catalog::{Tools, Written};
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post, put};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/agents", list, "List agents").choice("status", AgentStatus::ALL).lists::<AgentView>(),
        post("/v1/agents", create, "Create an agent").reads(read_any).answers::<AgentView>(201),
        get("/v1/agents/{id}", show, "Read an agent, by its id or its key").answers::<AgentView>(200),
        put("/v1/agents/{id}", put_by_key, "Create or edit the agent with this key")
            .reads(read_any)
            .answers::<AgentView>(200)
            .answers::<AgentView>(201),
        delete("/v1/agents/{id}", revoke, "Revoke an agent and its descendants").answers_nothing(),
        post("/v1/agents/{id}/pause", pause, "Pause an agent and its descendants").answers::<AgentView>(200),
        post("/v1/agents/{id}/resume", resume, "Resume an agent and its descendants").answers::<AgentView>(200),
    ]
}

pub fn read_any(node: Node) -> Option<Written> {
    Written::read(node, &EveryTool)
}

async fn create(call: Call) -> Reply {
    write(call, None).await
}

async fn put_by_key(call: Call) -> Reply {
    let key = call.param(0);
    write(call, Some(key)).await
}

async fn write(call: Call, key: Option<Name>) -> Reply {
    call.spend_budget()?;
    let views = call.views().await?;
    // An admin may edit, by its id, an agent of another tenant than the one that it creates in.
    let edited =
        key.as_ref().and_then(|id| views.agent(id)).filter(|_| call.caller.is_admin()).and_then(|agent| agent.tenant);
    let tenant = edited.as_ref().unwrap_or(&call.caller.tenant);
    let source = call.read(|node| Tools::new(views, Some(tenant), &[]).read_agent(&node, call.worker(), &[]))?;
    answer(&call, Command::PutAgent { key, source }).await
}

pub async fn answer(call: &Call, command: Command) -> Reply {
    let Resource::Agent { id, created } = call.submit(command).await? else { return Err(reply::unexpected()) };
    let views = call.worker().views().await;
    let agent = views.agent(&id).ok_or_else(|| Refusal::not_found("agent", &id))?;
    reply::json(if created { 201 } else { 200 }, &AgentView::new(call, views, agent)?)
}

pub async fn show(AgentCall(call): AgentCall) -> Reply {
    let agent = call.agent(&call.param(0)).await?;
    reply::json(200, &AgentView::new(&call, call.views().await?, agent)?)
}

async fn list(call: Call) -> Reply {
    let (status, views) = (call.choice("status", AgentStatus::ALL)?, call.views().await?);
    let named = call
        .query("after")
        .and_then(|id| views.agent(&id.into()))
        .filter(|agent| call.caller.sees(agent.tenant.as_ref()));
    let after = named.map_or_else(|| call.position_cursor(), |agent| Ok(Some(agent.position)))?;
    let mut seen = HashSet::new();
    let mut view = |id: Name| {
        let agent =
            views.agent(&id).filter(|agent| status.is_none_or(|status| status == agent.status) && seen.insert(id))?;
        AgentView::new(&call, views, agent).ok()
    };
    let event_type = match status {
        Some(
            live @ (AgentStatus::Active | AgentStatus::Paused | AgentStatus::Pending | AgentStatus::AwaitingConsent),
        ) => {
            let found = views.live_agents(&call.owner(), live, after, weir_schemas::limits::PAGE_MOST + 1);
            return call.page(found.into_iter().filter_map(|(position, id)| Some((position, view(id)?))));
        }
        Some(AgentStatus::Completed) => EventType::AgentCompleted,
        Some(AgentStatus::Failed) => EventType::AgentFailed,
        Some(AgentStatus::Revoked) => EventType::AgentRevoked,
        None => EventType::AgentSpawned,
    };
    call.page_of_events(event_type, after, |record| view(record.agent?)).await
}

async fn revoke(call: Call) -> Reply {
    call.submit(Command::Revoke { agent: call.param(0) }).await?;
    reply::no_content()
}

async fn pause(call: Call) -> Reply {
    answer(&call, Command::Pause { agent: call.param(0) }).await
}

async fn resume(call: Call) -> Reply {
    answer(&call, Command::Resume { agent: call.param(0) }).await
}
