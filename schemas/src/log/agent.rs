//! Agents and keys, as the log and the views hold them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cloud_event::EventType;
use crate::ir::Delegation;
use crate::workstation::Workstation;
use crate::{Digest, Id, Name, Raw, Refusal, Time};

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: Name,
    /// Of its `agent.spawned` event.
    pub position: u64,
    pub created_at: Time,
    pub tenant: Option<Name>,
    pub user: Option<Name>,
    pub parent: Option<Name>,
    pub key: Option<Name>,
    pub status: AgentStatus,
    /// The agent, itself or an ancestor, whose resume lets it go on.
    pub paused_by: Option<Name>,
    /// Slots up to then that have not fired went by while it was paused, or waited for consent.
    pub resumed_at: Time,
    /// Whether it ends when it has no run left.
    pub short_lived: bool,
    pub scopes: Vec<Name>,
    pub setup: Setup,
    /// Writes that it and its descendants made unasked, on the latest day that had any.
    pub usage: Vec<DailyUse>,
    /// Of an image or a command.
    pub launch: Option<Box<Placement>>,
    pub workstation: Option<Box<Workstation>>,
    /// Of a sandbox, and of any spawn that named a role.
    pub acting: Option<Box<Acting>>,
}

/// Who spawned an agent, and in which role.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Acting {
    pub person: Name,
    pub role: Name,
}

/// Where a launched agent runs, and how far it has come.
#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Placement {
    pub host: Name,
    /// Present for as long as the host should keep it running.
    pub run: Option<Id>,
    /// Where a long-lived one listens, while it runs.
    pub address: Option<String>,
    pub has_started: bool,
    pub has_registered: bool,
}

impl Agent {
    /// Its status when nothing holds it back.
    pub fn running_status(&self) -> AgentStatus {
        match self.launch.as_ref().is_some_and(|launch| !launch.has_started && !launch.has_registered) {
            true => AgentStatus::Pending,
            false => AgentStatus::Active,
        }
    }

    /// Its template's type, or `agent` if it was made from an IR.
    pub fn agent_type(&self) -> &str {
        match &self.workstation {
            Some(_) => Workstation::AGENT_TYPE,
            None => self.setup.template.as_ref().map_or("agent", |(agent_type, _)| agent_type),
        }
    }

    pub fn not_active(&self) -> Refusal {
        Refusal::new(409, "agent_not_active", format!("agent `{}` is {}", self.id, self.status.name()))
    }
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentStatus {
    Active,
    Paused,
    Completed,
    Failed,
    Revoked,
    Pending,
    AwaitingConsent,
}

impl AgentStatus {
    pub const ALL: &[(&str, AgentStatus)] = &[
        ("active", Self::Active),
        ("paused", Self::Paused),
        ("completed", Self::Completed),
        ("failed", Self::Failed),
        ("revoked", Self::Revoked),
        ("pending", Self::Pending),
        ("awaiting_consent", Self::AwaitingConsent),
    ];

    pub fn is_live(self) -> bool {
        !matches!(self, AgentStatus::Completed | AgentStatus::Failed | AgentStatus::Revoked)
    }

    pub fn name(self) -> &'static str {
        AgentStatus::ALL[self as usize].0
    }
}

/// The part of an agent that an edit replaces. It holds what the engine needs without compiling the definition.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub revision: u32,
    pub name: Name,
    /// The registry type and its revision.
    pub template: Option<(Name, u32)>,
    pub definition: Digest,
    pub params: Option<Raw>,
    pub delegation: Option<Box<Delegation>>,
    pub concurrency_limit: Option<u32>,
    pub schedules: Vec<Schedule>,
    pub interests: Vec<Interest>,
}

impl Setup {
    /// Marks a `template` that is a curated agent or a workstation. The registry's revisions begin at 1.
    pub const CURATED_REVISION: u32 = 0;
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub id: Digest,
    /// The first slot that has neither fired nor been counted as missed.
    pub next: Option<Time>,
}

/// What could trigger an agent: the key that it is indexed under.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub enum Interest {
    AnyMessage,
    Sender(Name),
    Thread(Name),
    Event(EventType),
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct DailyUse {
    pub capability: Name,
    pub utc_day: i64,
    pub writes: u64,
}

impl DailyUse {
    pub fn add(usage: &mut Vec<DailyUse>, capability: &Name, time: Time, writes: u64) {
        let utc_day = time.utc_day();
        usage.retain(|used| used.utc_day == utc_day);
        match usage.iter_mut().find(|used| used.capability == *capability) {
            Some(used) => used.writes += writes,
            None => usage.push(DailyUse { capability: capability.clone(), utc_day, writes }),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Member,
    Admin,
}

impl Role {
    pub const ALL: &[(&str, Role)] = &[("viewer", Role::Viewer), ("member", Role::Member), ("admin", Role::Admin)];

    pub fn name(self) -> &'static str {
        Role::ALL[self as usize].0
    }
}

/// An API key without its secret, which is derived from its id and never stored.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApiKey {
    pub id: Id,
    pub role: Role,
    pub tenant_id: Option<Name>,
    pub user_id: Option<Name>,
    pub created_at: Time,
    /// Further roles of the server's configuration that it may spawn in.
    pub roles: Vec<Name>,
    /// Of a key that a login made.
    pub expires_at: Option<Time>,
}

impl ApiKey {
    pub fn is_good_at(&self, now: Time) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }
}
