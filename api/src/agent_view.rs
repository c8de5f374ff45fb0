//! An agent as users see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use weir_schemas::ir::{Grant, Level, Program, TriggerKind};
use weir_schemas::log::{Acting, Agent, AgentStatus, Consent, Role};
use weir_schemas::registry::Relation;
use weir_schemas::workstation::Workstation;
use weir_schemas::{Name, Raw, Refusal, Time};
use weir_workers::Worker;
use weir_workers::views::Views;

use crate::call::Call;
use crate::tokens::spiffe;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Agent")]
pub struct AgentView {
    id: Name,
    key: Option<Name>,
    name: Name,
    status: AgentStatus,
    tenant_id: Option<Name>,
    user_id: Option<Name>,
    parent_id: Option<Name>,
    template: Option<Name>,
    template_revision: Option<u32>,
    revision: u32,
    persona: Option<String>,
    ir: Option<Raw>,
    params: Option<Raw>,
    /// As the IR has them, each with `enabled`, a schedule with `next`, and a webhook with `url`.
    triggers: Vec<Value>,
    /// Each capability's level, after its ancestors have narrowed it.
    permissions: BTreeMap<Name, Permission>,
    scopes: Vec<Name>,
    consent: Option<Consent>,
    spiffe_id: String,
    identity_fingerprint: String,
    identity_public_key: String,
    relations: Vec<Relation>,
    /// Of an image or a command.
    host: Option<Name>,
    address: Option<String>,
    workstation: Option<Value>,
    supports_chat: bool,
    acting: Option<Box<Acting>>,
    created_at: Time,
}

#[derive(Serialize, JsonSchema)]
struct Permission {
    level: Option<Level>,
    limits: Limits,
}

#[derive(Serialize, JsonSchema)]
struct Limits {
    max_per_run: u64,
    max_per_day: Option<u64>,
    max_duration_min: Option<u64>,
    approved_domains: Option<Vec<Name>>,
}

pub fn webhook_token(worker: &Worker, agent: &str, ordinal: usize) -> String {
    worker.derive_secret("webhook", format!("{agent} {ordinal}").as_bytes())
}

/// The agent and then its ancestors, each with its program.
pub fn lineage(worker: &Worker, views: &Views, agent: Agent) -> Result<Vec<(Agent, Arc<Program>)>, Refusal> {
    let with_program = |agent: Agent| worker.program(agent.setup.definition).map(|program| (agent, program));
    views.lineage(agent).into_iter().map(with_program).collect()
}

impl AgentView {
    pub fn new(call: &Call, views: &Views, agent: Agent) -> Result<AgentView, Refusal> {
        let lineage = lineage(call.worker(), views, agent.clone())?;
        let (program, is_live) = (&lineage[0].1, agent.status.is_live());
        let ir = views.definition(agent.setup.definition);
        let identity = call.worker().identities().of(&agent.id);
        Ok(AgentView {
            triggers: ir
                .as_ref()
                .filter(|_| !program.triggers.is_empty())
                .map(|ir| triggers(call, &agent, program, ir))
                .unwrap_or_default(),
            permissions: if is_live { permissions(&lineage) } else { BTreeMap::new() },
            relations: views.relations(&agent.id),
            spiffe_id: spiffe::id(&call.worker().namespace, &agent),
            persona: program.persona.clone(),
            ir: ir.filter(|_| !program.is_launch()),
            consent: views.consent_of(&agent.id),
            identity_fingerprint: identity.fingerprint(),
            identity_public_key: identity.public_key(),
            supports_chat: agent.launch.is_some()
                && views.runtime(&agent).is_ok_and(|it| it.long_lived && it.supports_chat),
            address: agent.launch.as_ref().and_then(|launch| launch.address.clone()),
            host: agent.launch.map(|launch| launch.host),
            workstation: agent.workstation.map(|workstation| {
                let Workstation { workspace, platform, path, document, .. } = *workstation;
                json!({"workspace": workspace, "platform": platform, "path": path, "definition": document})
            }),
            acting: agent.acting,
            id: agent.id,
            key: agent.key,
            name: agent.setup.name,
            status: agent.status,
            tenant_id: agent.tenant,
            user_id: agent.user,
            parent_id: agent.parent,
            template_revision: agent.setup.template.as_ref().map(|(_, revision)| *revision),
            template: agent.setup.template.map(|(agent_type, _)| agent_type),
            revision: agent.setup.revision,
            params: agent.setup.params,
            scopes: if is_live { agent.scopes } else { Vec::new() },
            created_at: agent.created_at,
        })
    }
}

fn triggers(call: &Call, agent: &Agent, program: &Program, ir: &Raw) -> Vec<Value> {
    #[derive(serde::Deserialize)]
    struct Written {
        triggers: Vec<Value>,
    }
    let mut shown = ir.decode().map_or_else(|_| Vec::new(), |Written { triggers }| triggers);
    for (trigger, shown) in program.triggers.iter().zip(&mut shown) {
        shown["enabled"] = json!(agent.status == AgentStatus::Active);
        if let TriggerKind::Schedule { id, .. } = trigger.kind {
            let schedule =
                agent.setup.schedules.iter().find(|schedule| schedule.id == id && agent.status == AgentStatus::Active);
            shown["next"] = json!(schedule.and_then(|schedule| schedule.next));
        }
    }
    // Knowing the address is enough to start runs, which a viewer may not.
    for (ordinal, (place, _)) in program.webhooks().enumerate().filter(|_| call.caller.role > Role::Viewer) {
        shown[place]["url"] =
            json!(format!("/hooks/{}/{}", agent.id, webhook_token(call.worker(), &agent.id, ordinal)));
    }
    shown
}

fn permissions(lineage: &[(Agent, Arc<Program>)]) -> BTreeMap<Name, Permission> {
    let own = lineage[0].1.guards.capabilities.iter();
    own.map(|(capability, grant)| {
        let level: Option<Level> = lineage.iter().map(|(_, program)| program.guards.level(capability)).min();
        let Grant { max_per_run, max_per_day, max_duration_min, .. } = *grant;
        let limits =
            Limits { max_per_run, max_per_day, max_duration_min, approved_domains: grant.approved_domains.clone() };
        (capability.clone(), Permission { level, limits })
    })
    .collect()
}
