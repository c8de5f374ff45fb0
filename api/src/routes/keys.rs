use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::{Caller, Command, NewKey};
use weir_schemas::log::{ApiKey, Resource, Role};
use weir_schemas::reader::Node;
use weir_schemas::{Id, Name, Refusal, Time};
use weir_workers::Worker;

use crate::auth;
use crate::call::{AgentCall, Call};
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/whoami", whoami, "Say who is calling").answers::<Identity>(200),
        get("/v1/keys", list, "List keys").lists::<ApiKey>(),
        post("/v1/keys", create, "Create a key").reads(read_key).answers::<CreatedKey>(201),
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
        /// Those that it may spawn in.
        roles: Vec<Name>,
        expires_at: Option<Time>,
    },
    /// Its `role` is `agent`.
    Agent { role: &'static str, tenant_id: Option<Name>, user_id: Option<Name>, agent_id: Name },
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "NewKey")]
pub struct CreatedKey {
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
        Caller { role, tenant, user, .. } => Identity::Key {
            role,
            tenant_id: tenant,
            user_id: user,
            key_id: call.key,
            roles: auth::open_roles(&call),
            expires_at: own_key(&call).and_then(|key| key.expires_at),
        },
    };
    reply::json(200, &identity)
}

fn own_key(call: &Call) -> Option<ApiKey> {
    call.worker().key(call.key?)
}

fn read_key(node: Node) -> Option<NewKey> {
    let mut fields = node.fields()?;
    let role = fields.tag("role", Role::ALL);
    let mut field =
        |key| if role.is_none_or(|role| role == Role::Admin) { fields.optional(key) } else { fields.required(key) };
    let (tenant, user) =
        (field("tenant_id").and_then(|tenant| tenant.name()), field("user_id").and_then(|user| user.label()));
    let roles = fields.list("roles", |role| role.name());
    Some(NewKey { role: role?, tenant, user, roles, lifetime_ms: None })
}

async fn create(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let key = call.read(read_key)?;
    for (index, role) in key.roles.iter().enumerate() {
        let known = call.worker().services.roles.check_known(role);
        known.map_err(|cause| Refusal::invalid(&format!("/roles/{index}"), cause))?;
    }
    let Resource::Key(id) = call.submit(Command::CreateKey(Box::new(key))).await? else {
        return Err(reply::unexpected());
    };
    created(call.worker(), id)
}

pub fn created(worker: &Worker, id: Id) -> Reply {
    let facts = worker.key(id).ok_or_else(|| Refusal::not_found("key", id))?;
    reply::json(201, &CreatedKey { facts, key: auth::key_text(worker, id) })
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

async fn remove(mut call: Call) -> Reply {
    // Logging out takes no admin.
    if own_key(&call).is_some_and(|key| key.expires_at.is_some() && call.id("key") == Ok(key.id)) {
        call.caller.role = Role::Admin;
    }
    call.caller.require(Role::Admin)?;
    call.submit(Command::DeleteKey(call.id("key")?)).await?;
    reply::no_content()
}
