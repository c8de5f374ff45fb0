//! The entries of the log.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Agent, ApiKey, Consent, Provenance, RelationChanges, RunEvent, Setup, SigningKeys};
use crate::calendar::CalendarEntry;
use crate::mcp::McpServer;
use crate::registry::{Registration, TemplateStatus};
use crate::tool::Tool;
use crate::workspace::{Item, ItemChange, Person};
use crate::{Digest, Failure, Id, Json, Name, Raw, Refusal, Time};

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum Entry {
    Record(Record),
    Note(Note),
}

/// An event that users see. Its position is its place among the log's records. It needs no other state to be shown.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Record {
    pub time: Time,
    pub tenant: Option<Name>,
    pub agent: Option<Name>,
    /// The `Nats-Msg-Id` of the inbox message that caused it.
    pub request_id: Option<Box<str>>,
    pub event: Event,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum Event {
    Run {
        run: Id,
        change: RunEvent,
    },
    TemplateRegistered {
        revision: u32,
        status: TemplateStatus,
        registration: Box<Registration>,
    },
    TemplateStatusChanged {
        agent_type: Name,
        status: TemplateStatus,
    },
    TemplateDeleted {
        agent_type: Name,
    },
    ToolRegistered(Arc<Tool>),
    ToolDeleted {
        name: Name,
        home: Name,
    },
    KeyCreated(Box<ApiKey>),
    KeyDeleted {
        id: Id,
    },
    /// `source` is the IR, unless the log has it already.
    AgentSpawned {
        agent: Box<Agent>,
        source: Option<Raw>,
    },
    AgentUpdated {
        setup: Box<Setup>,
        short_lived: bool,
        source: Option<Raw>,
    },
    AgentDelegated {
        child: Name,
        child_type: Name,
        scopes: Vec<Name>,
    },
    SpawnDenied {
        child_type: Name,
        reason: Failure,
    },
    AgentPaused {
        by: Name,
    },
    AgentResumed,
    /// An ended agent gets one more run: a fork, or a draft to send. `lineage` is it and the ancestors that had left
    /// memory with it, root first.
    AgentReopened {
        lineage: Vec<Agent>,
    },
    AgentCompleted,
    AgentFailed(Failure),
    /// `ended` is the agent, if it had ended and left memory.
    AgentRevoked {
        reason: String,
        ended: Option<Box<Agent>>,
    },
    MessageReceived {
        id: Name,
        thread_id: Name,
        sender: Name,
        message: Json,
        /// The message cut short, if it is in the object store: the views are made from the log alone.
        opening: Option<Raw>,
    },
    ScheduleMissed(Box<Missed>),
    TriggerSuppressed {
        kind: Name,
        reason: Failure,
    },
    DraftCreated(Box<Draft>),
    /// The draft as it now stands: sent, discarded, or pending again after a send that failed.
    DraftSettled(Box<Draft>),
    CommandRejected {
        command: Name,
        refusal: Box<Refusal>,
    },
    CalendarEntrySaved(Box<CalendarEntry>),
    CalendarEntryDeleted {
        id: Name,
    },
    /// A task, a reminder or a promise as it now stands.
    Item {
        change: ItemChange,
        item: Box<Item>,
    },
    /// `released` are the handles that no longer stand for the person.
    PersonSaved {
        person: Box<Person>,
        released: Vec<Name>,
    },
    PersonDeleted {
        id: Name,
        released: Vec<Name>,
    },
    McpServerRegistered(Box<McpServer>),
    McpServerDeleted {
        name: Name,
        home: Name,
    },
    /// A pending agent has started or registered.
    AgentActivated,
    AgentRegistered,
    /// The consent as it now stands.
    ConsentChanged(Box<Consent>),
    AgentConsented,
    /// An event of the agent's own. Its `kind` is only data: it is never an event's type, or part of a subject.
    AgentCustom {
        kind: Name,
        payload: Raw,
    },
    RelationsChanged(Box<RelationChanges>),
    /// The agent's earlier credentials have ended.
    CredentialRenewed {
        generation: u64,
    },
    SigningKeyRotated(SigningKeys),
    /// The backup was made at `made_at`, and ends at `last_position`. Effects are paused from here.
    LogRestored {
        last_position: u64,
        made_at: Time,
    },
    /// With `sends_writes`, work from before the restore no longer asks before it writes.
    EffectsResumed {
        by: Name,
        sends_writes: bool,
    },
}

impl Event {
    /// As much of a message as the log itself holds.
    pub fn message_at_hand(&self) -> Option<&Raw> {
        let Event::MessageReceived { message, opening, .. } = self else { return None };
        message.inline().or(opening.as_ref())
    }
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Missed {
    pub schedule: Digest,
    pub count: u64,
    pub first: Time,
    pub last: Time,
    pub next: Option<Time>,
    pub reason: Failure,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Draft {
    pub id: Id,
    pub tenant_id: Option<Name>,
    pub agent_id: Name,
    pub run_id: Id,
    pub step: Name,
    pub tool: Name,
    pub is_post: bool,
    pub args: Json,
    pub status: DraftStatus,
    pub created_at: Time,
    /// After a restore: since when its run may already have made it.
    pub doubted_since: Option<Time>,
    pub settled_by: Option<Name>,
    pub sent_run_id: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DraftStatus {
    Pending,
    Sent,
    Discarded,
}

/// Bookkeeping that commits with the events around it. It has no position and is not shown.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum Note {
    /// The first entry of an epoch.
    Elected {
        time: Time,
        leader: Digest,
    },
    /// The leader has stopped answering, so its successor need not wait out its lease.
    Resigned {
        /// Until then it may still report on the calls that it began.
        calls_end_by: Option<Time>,
    },
    /// Appended only to prove that its writer still leads.
    Vouched,
    Receipt {
        key: Digest,
        receipt: Box<Receipt>,
    },
    InboxRead(InboxCursor),
    /// A trigger whose conditions are too costly to evaluate on the sequencer.
    FiringDeferred {
        number: u64,
        firing: Box<Firing>,
    },
    FiringSettled {
        number: u64,
    },
    /// Which `apply` set last wrote a thing, if any.
    Applied {
        member: Member,
        set: Option<SetName>,
    },
    /// The consent that a child is spawned under.
    UnderConsent {
        agent: Name,
        consent: Id,
    },
    /// The SpiceDB or the receiver of traces at this endpoint has all that it is owed up to this position.
    Delivered {
        endpoint: Digest,
        through: u64,
    },
    /// The first entry after a restore. The next event follows this position.
    Skipped {
        position: u64,
    },
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub request: Digest,
    pub time: Time,
    pub resource: Resource,
}

/// What a command made or touched. The views hold the rest.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum Resource {
    Nothing,
    Template {
        revision: u32,
    },
    Key(Id),
    Agent {
        id: Name,
        created: bool,
    },
    Spawned {
        agent: Name,
        run: Option<Id>,
    },
    Run(Id),
    /// The event that holds it.
    Message {
        position: u64,
    },
    Changes(Vec<Change>),
    CalendarEntry(Name),
    Imported(Tally),
    Item {
        id: Id,
        created: bool,
    },
    Person {
        created: bool,
    },
}

/// What an import did to the calendar's entries.
#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub created: u64,
    pub updated: u64,
    pub unchanged: u64,
    pub deleted: u64,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Change {
    pub member: Member,
    pub action: ChangeAction,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeAction {
    Create,
    Update,
    Unchanged,
    Delete,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
pub enum Member {
    Agent { tenant: Name, key: Name },
    Template { agent_type: Name },
    Tool { home: Name, name: Name },
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct SetName {
    pub tenant: Name,
    pub name: Name,
}

#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct InboxCursor {
    /// Tells a stream that was made anew, whose sequences start again.
    pub stream_created_ns: i128,
    pub sequence: u64,
}

/// A trigger has fired, and its conditions have yet to be looked at.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Firing {
    pub agent: Name,
    pub definition: Digest,
    /// The trigger's place in that definition.
    pub place: u32,
    /// Other triggers that match, to be tried if this one's `when` does not hold.
    pub later_places: Vec<u32>,
    pub trigger: Json,
    pub thread: Option<Name>,
    pub hops: u8,
    pub provenance: Provenance,
}
