use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::{Caller, Command};
use weir_schemas::log::{ApiKey, Resource, Role};
use weir_schemas::reader::Node;
use weir_schemas::{Id, Name, Refusal};

use crate::auth;
use crate::call::{AgentCall, Call};
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/whoami", whoami, "Say who is calling").answers::<Identity>(200),
        get("/v1/keys", list, "List keys").lists::<ApiKey>(),
        post("/v1/keys", create, "Create a key").reads(read_key).answers::<NewKey>(201),
        delete("/v1/keys/{id}", remove, "Delete a key").answers_nothing(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Identity {
    Key {
        role: Role,
        tenant_id: Name,
        user_id: Option<Name>,
        key_id: Option<Id>,
    },
    /// Its `role` is `agent`.
    Agent {
        role: &'static str,
        tenant_id: Option<Name>,
        user_id: Option<Name>,
        agent_id: Name,
    },
}

#[derive(Serialize, JsonSchema)]
struct NewKey {
    #[serde(flatten)]
    facts: ApiKey,
    /// The secret, which is shown only here.
    key: String,
}

async fn whoami(AgentCall(call): AgentCall) -> Reply {
    let identity = match call.caller.clone() {
        Caller { agent: Some(agent_id), .. } => {
            let agent = call.agent(&agent_id).await?;
            Identity::Agent { role: "agent", tenant_id: agent.tenant, user_id: agent.user, agent_id }
        }
        Caller { role, tenant, user, .. } => Identity::Key { role, tenant_id: tenant, user_id: user, key_id: call.key },
    };
    reply::json(200, &identity)
}

fn read_key(node: Node) -> Option<(Role, Option<Name>, Option<Name>)> {
    let mut fields = node.fields()?;
    let role = fields.tag("role", Role::ALL);
    let mut field =
        |key| if role.is_none_or(|role| role == Role::Admin) { fields.optional(key) } else { fields.required(key) };
    let (tenant, user) =
        (field("tenant_id").and_then(|tenant| tenant.name()), field("user_id").and_then(|user| user.label()));
    Some((role?, tenant, user))
}

async fn create(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let (role, tenant, user) = call.read(read_key)?;
    let Resource::Key(id) = call.submit(Command::CreateKey { role, tenant, user }).await? else {
        return Err(reply::unexpected());
    };
    let facts = call.worker().key(id).ok_or_else(|| Refusal::not_found("key", id))?;
    reply::json(201, &NewKey { facts, key: auth::key_text(call.worker(), id) })
}

async fn list(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let (keys, after) = (call.views().await?.keys(), call.position_cursor()?);
    call.page(
        keys.into_iter()
            .rev()
            .filter(|key| after.is_none_or(|after| key.id.position() < after))
            .map(|key| (key.id, key)),
    )
}

async fn remove(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    call.submit(Command::DeleteKey(call.id("key")?)).await?;
    reply::no_content()
}
