use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::Command;
use weir_engine::delegation;
use weir_schemas::log::Resource;
use weir_schemas::requests::Spawn;
use weir_schemas::{Id, Name, Refusal};

use crate::auth;
use crate::call::{AgentCall, Call, invalid_parameter};
use crate::reply::{self, Reply};
use crate::route::{Route, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        post("/spawn", spawn, "Spawn an agent from a template or a workstation definition")
            .reads(Spawn::read)
            .answers::<Spawned>(202),
        get("/v1/spawn-policy", spawn_policy, "Say whether an agent may spawn a type")
            .query("parentId", "An agent's id.")
            .required()
            .query("childType", "A template's type.")
            .required()
            .answers::<SpawnPolicy>(200),
        get("/v1/delegation-policy", delegation_policy, "Say what one type may hand to another")
            .query("parentType", "A template's type.")
            .required()
            .query("childType", "A template's type.")
            .required()
            .answers::<DelegationPolicy>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spawned {
    /// The agent's id.
    workload_name: Name,
    run_id: Option<Id>,
}

#[derive(Serialize, JsonSchema)]
struct SpawnPolicy {
    allowed: bool,
    /// The code that the spawn would be refused with.
    reason: Option<Name>,
    detail: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DelegationPolicy {
    allowed: bool,
    grantable_scopes: Vec<Name>,
    max_depth: u32,
}

async fn spawn(AgentCall(call): AgentCall) -> Reply {
    call.caller.require_actor()?;
    let (mut spawn, input) = call.read(Spawn::read)?;
    spawn.parent = spawn.parent.or(call.caller.agent.clone());
    let tenant = if call.caller.is_admin() { spawn.tenant.as_ref() } else { Some(&call.caller.tenant) };
    check_role(&call, &spawn, tenant)?;
    spawn.input = match (input, &spawn.parent) {
        (Some(input), Some(parent)) => Some(call.keep_for(parent, input).await?),
        (Some(input), None) => Some(call.worker().keep(tenant, input).await?),
        (None, _) => None,
    };
    let Resource::Spawned { agent, run } = call.submit(Command::Spawn(Box::new(spawn))).await? else {
        return Err(reply::unexpected());
    };
    reply::json(202, &Spawned { workload_name: agent, run_id: run })
}

fn check_role(call: &Call, spawn: &Spawn, tenant: Option<&Name>) -> Result<(), Refusal> {
    if let Some(role) = &spawn.role {
        let open = auth::open_roles(call);
        if !open.contains(role) {
            let others = if open.is_empty() { "none".to_owned() } else { open.join(", ") };
            let detail = format!("{} may not act as `{role}`; this key's roles are: {others}", call.caller.signature());
            return Err(Refusal::new(403, "role_refused", detail));
        }
    }
    let Some((workstation, sandbox)) = spawn.workstation.as_ref().and_then(|it| Some((it, it.sandbox.as_ref()?)))
    else {
        return Ok(());
    };
    let role = spawn.role.as_deref().unwrap_or(call.caller.role.name());
    let entitlement = call.worker().services.roles.entitlement(role, tenant);
    // A host's order is made from the same grants, so this only spares the caller a launch that would fail.
    entitlement.check_secrets(&sandbox.secrets)?;
    entitlement.rules(&workstation.definition()?.compute.egress).map(drop)
}

fn required(call: &Call, name: &str) -> Result<Name, Refusal> {
    call.query(name).map(Name::from).ok_or_else(|| invalid_parameter(name, "is required"))
}

async fn spawn_policy(call: Call) -> Reply {
    let (parent, child_type) = (required(&call, "parentId")?, required(&call, "childType")?);
    let lineage = call.views().await?.lineage(call.agent(&parent).await?);
    let refusal = delegation::check(&lineage.iter().collect::<Vec<_>>(), &child_type).err();
    let (reason, detail) = refusal.map(|refusal| (refusal.code, refusal.detail)).unzip();
    reply::json(200, &SpawnPolicy { allowed: reason.is_none(), reason, detail })
}

async fn delegation_policy(call: Call) -> Reply {
    let (parent_type, child_type) = (required(&call, "parentType")?, required(&call, "childType")?);
    let latest = call.views().await?.template(&parent_type).and_then(|mut registered| registered.revisions.pop());
    let rules = latest.and_then(|(_, template)| template.delegation).unwrap_or_default();
    let allowed = rules.allowed_child_types.contains(&child_type);
    let scopes = if allowed { rules.grantable_scopes } else { Vec::new() };
    reply::json(200, &DelegationPolicy { allowed, grantable_scopes: scopes, max_depth: rules.max_depth })
}
