//! What an agent does as itself: it registers, adds events and renews its credential. An admin may stand in for it.

use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::Command;
use weir_schemas::log::{Agent, AgentStatus, Resource};
use weir_schemas::names::check_key;
use weir_schemas::reader::Node;
use weir_schemas::{Id, Name, Raw, Refusal, cloud_event, limits};
use weir_workers::Credential;

use super::agents;
use crate::agent_view::AgentView;
use crate::call::{AgentCall, Call};
use crate::openapi::CloudEvent;
use crate::reply::{self, Reply};
use crate::route::{Route, post};

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/agents/{id}/register", register, "Report in as this agent").answers::<AgentView>(200),
        post("/v1/agents/{id}/events", add_event, "Add an event of this agent's own")
            .reads(read_event)
            .answers::<CloudEvent>(201),
        post("/v1/agents/{id}/credential", renew_credential, "Get this agent's next credential")
            .keeps_no_receipt()
            .answers::<NextCredential>(200),
    ]
}

async fn itself(call: &Call) -> Result<Agent, Refusal> {
    let agent = call.agent(&call.param(0)).await?;
    match call.caller.is_admin() || call.caller.agent.as_ref() == Some(&agent.id) {
        true => Ok(agent),
        false => Err(Refusal::forbidden("this needs the agent's own credential, or an admin key")),
    }
}

async fn register(AgentCall(call): AgentCall) -> Reply {
    call.submit(Command::Register { agent: itself(&call).await?.id }).await?;
    agents::show(AgentCall(call)).await
}

fn read_event(node: Node) -> Option<(Name, Raw)> {
    let mut fields = node.fields()?;
    let kind = fields.required("type").and_then(|kind| kind.checked(check_key));
    let payload = match fields.optional("payload") {
        Some(payload) if payload.text().len() > limits::INLINE_BYTES => {
            payload.fault(format!("is larger than {} KiB", limits::INLINE_BYTES >> 10))
        }
        payload => Some(payload.map_or_else(Raw::null, |payload| payload.raw())),
    };
    kind.zip(payload)
}

async fn add_event(AgentCall(call): AgentCall) -> Reply {
    let agent = itself(&call).await?;
    let (kind, payload) = call.read(read_event)?;
    call.api.write_budget.spend(Id::new(agent.created_at, agent.position, 0), "events from one agent")?;
    let Resource::Message { position } = call.submit(Command::AddEvent { agent: agent.id, kind, payload }).await?
    else {
        return Err(reply::unexpected());
    };
    let record = call.worker().views().await.reader().get(position).ok_or_else(reply::unexpected)?;
    reply::json(201, &cloud_event::raw(&call.worker().source, position, &record))
}

#[derive(Serialize, JsonSchema)]
struct NextCredential {
    token: String,
}

/// Records nothing, so an answer that is lost costs the agent nothing: the old credential ends when this one is used.
async fn renew_credential(AgentCall(call): AgentCall) -> Reply {
    let agent = itself(&call).await?;
    if agent.status != AgentStatus::Active {
        return Err(agent.not_active().into());
    }
    let generation = call.views().await?.credential_generation(&agent.id) + 1;
    reply::json(200, &NextCredential { token: Credential { agent: agent.id, generation }.text(call.worker()) })
}
