//! Agents with the agents that they spawned.

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::log::AgentStatus;
use weir_schemas::{Name, Time, limits};
use weir_workers::views::{Direction, EventReader, List};

use crate::call::Call;
use crate::reply::Reply;
use crate::route::{Route, get};

const SHOWN_CHILDREN: usize = 5;
/// Descendants in one tree, which also bounds its depth.
const SHOWN_DESCENDANTS: usize = 30;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/agent-trees", list, "List agents with their newest descendants")
            .query("parent", "The agent whose children to list.")
            .lists::<AgentTree>(),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct AgentTree {
    id: Name,
    name: Name,
    status: AgentStatus,
    template: Option<Name>,
    tenant_id: Option<Name>,
    user_id: Option<Name>,
    created_at: Time,
    /// The newest few, whether live or ended.
    children: Vec<AgentTree>,
    has_more_children: bool,
}

/// The children of `?parent=`; without it, the live agents that have no live parent.
async fn list(call: Call) -> Reply {
    let (views, before) = (call.views().await?, call.position_cursor()?);
    let parent = match call.query("parent") {
        Some(parent) => Some(call.agent(&Name::from(parent)).await?.id),
        None => None,
    };
    let (mut lister, mut reader) = (views.reader(), views.reader());
    let grow = |(position, id): (u64, Name)| Some((position, tree(&mut reader, &id, &mut { SHOWN_DESCENDANTS })?));
    match parent {
        Some(parent) => call.page(children(&mut lister, parent, before).filter_map(grow)),
        None => call.page(views.live_roots(&call.owner(), before, limits::PAGE_MOST + 1).into_iter().filter_map(grow)),
    }
}

fn children(reader: &mut EventReader, parent: Name, before: Option<u64>) -> impl Iterator<Item = (u64, Name)> {
    let spawns = reader.list(&List::Children(parent), Direction::NewestFirst, before);
    spawns.filter_map(|(position, record)| Some((position, record.agent?)))
}

fn tree(reader: &mut EventReader, id: &Name, room: &mut usize) -> Option<AgentTree> {
    let (agent, most) = (reader.views.agent(id)?, SHOWN_CHILDREN.min(*room));
    let mut shown: Vec<_> = children(reader, id.clone(), None).take(most + 1).collect();
    let has_more_children = shown.len() > most;
    shown.truncate(most);
    *room -= shown.len();
    Some(AgentTree {
        children: shown.iter().filter_map(|(_, child)| tree(reader, child, room)).collect(),
        has_more_children,
        id: agent.id,
        name: agent.setup.name,
        status: agent.status,
        template: agent.setup.template.map(|(agent_type, _)| agent_type),
        tenant_id: agent.tenant,
        user_id: agent.user,
        created_at: agent.created_at,
    })
}
