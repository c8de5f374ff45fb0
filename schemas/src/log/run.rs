//! The events of a run. Folding them, with nothing else, gives the run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Prompt, Schedule, SpanRef, Tokens};
use crate::cloud_event::EventType;
use crate::{Digest, Failure, Id, Json, Name, Raw, Time};

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum RunEvent {
    /// `step` is a path, such as `pages[2].fetch`.
    Step {
        step: Name,
        change: StepEvent,
    },
    Created(Arc<Origin>),
    /// Its concurrency key, which was too costly to evaluate when it was created.
    Keyed {
        key: Name,
    },
    /// It has left the queue.
    Admitted,
    Paused,
    Resumed,
    /// It broke an invariant, and moves no further.
    Parked {
        reason: String,
    },
    /// The agent's durable state as this run now sees it, recorded so that replay sees the same.
    StateLoaded(Arc<Memory>),
    SignalReceived {
        name: Name,
        body: Json,
    },
    Completed {
        output: Json,
        answer: Option<Json>,
    },
    Failed(Failure),
    Cancelled {
        reason: String,
    },
    /// It is held as if paused, until `Resumed` or `Paused` takes over.
    AwaitingConsent {
        consent: Id,
    },
    /// The namespace's effects are paused.
    Held,
    Released,
}

/// All that a run starts from.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub definition: Digest,
    pub mode: Mode,
    pub trigger: Json,
    pub input: Json,
    /// What expressions see as `agent`, apart from its ids.
    pub agent_name: Name,
    pub user: Option<Name>,
    pub params: Option<Raw>,
    /// Where a `reply` posts by default.
    pub thread: Option<Name>,
    /// How many runs triggered one another to reach this one.
    pub hops: u8,
    pub admission: Admission,
    /// What few runs have.
    pub extra: Option<Box<OriginExtra>>,
}

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct OriginExtra {
    /// The definition whose guards bind the run, where that is not the one that it runs.
    pub guarded_by: Option<Digest>,
    /// The IR, unless the log has it already.
    pub source: Option<Raw>,
    /// The run and step that spawned it.
    pub parent: Option<(Id, Name)>,
    /// The schedule that it belongs to, and whether it waits for that schedule's earlier runs.
    pub schedule: Option<(Digest, bool)>,
    /// The schedule's new position: noting a slot and starting its run are one event.
    pub advances: Option<Schedule>,
    pub dedupe: Option<Digest>,
    /// The person who sent the draft that this run carries out.
    pub sent_by: Option<Name>,
    pub forked_from: Option<Id>,
    /// Results that a fork takes over, by step path.
    pub kept: BTreeMap<Name, Kept>,
    /// The span that it began under.
    pub trace: Option<SpanRef>,
    /// When its cause came about, if that was before a restore.
    pub since: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Live,
    Test,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Admission {
    /// The concurrency key: empty if the agent declares none, absent until it is known.
    pub key: Option<Name>,
    pub admitted: bool,
}

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    /// The position of the last write.
    pub version: u64,
    pub entries: BTreeMap<Name, Json>,
}

pub type Outcome = Result<Json, Failure>;

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub outcome: Outcome,
    /// Results of the steps inside it that later steps can see.
    pub inner: Vec<(Name, Outcome)>,
    pub answer: Option<Json>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum StepEvent {
    /// A call that may go at once carries its `dispatch`, so the common case is one event.
    Started {
        action: Action,
        timeout_ms: Option<u64>,
        dispatch: Option<Dispatch>,
    },
    Completed {
        output: Json,
        effect: Option<Box<Completion>>,
    },
    Failed {
        error: Failure,
        continues: bool,
    },
    Skipped,
    Kept(Box<Kept>),
    Cancelled,
    /// Its expressions are being evaluated off the sequencer, on the run as it stands at this event.
    Evaluating,
    /// A loop begins another round.
    Repeated,
    /// A block is out of time, and ends once the calls inside it have.
    TimedOut,
    Dispatched(Dispatch),
    Retrying {
        error: Failure,
        at: Time,
    },
    /// The call was surely not taken up, so the attempt does not count.
    Stalled,
    /// Nobody knows whether the write happened.
    Unresolved {
        error: Failure,
    },
    Resolved {
        resolution: Resolution,
        by: Name,
    },
    ApprovalRequested(Box<Approval>),
    /// The approval as it now stands.
    ApprovalDecided(Box<Approval>),
    Spawned {
        agent: Name,
        run: Id,
    },
    /// A `model` step goes on to another turn: once these tools have been called, or to have its answer mended.
    Continued {
        tools: Vec<Name>,
        correction: Option<String>,
    },
    /// Its host has started the process, container or pod.
    Launched {
        address: Option<String>,
    },
}

/// What completing a step did besides giving its output.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum Completion {
    SetState(Vec<(Name, Json)>),
    /// It took the event at this position, which a later `wait` will pass over.
    TookEvent(u64),
    /// What a model's turn cost.
    Used(Tokens),
}

/// A step's fields, evaluated.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub enum Action {
    Call(Arc<Call>),
    Reply,
    Set,
    Sleep {
        until: Time,
    },
    Signal {
        name: Name,
    },
    Event {
        event_type: EventType,
    },
    Spawn {
        template: Name,
        input: Json,
        wait: bool,
    },
    /// `width` is the number of steps in the block.
    ForEach {
        items: Arc<[Json]>,
        concurrency: u32,
        width: u32,
    },
    Loop {
        max: u32,
        width: u32,
    },
    Parallel {
        width: u32,
    },
    Model(Arc<Prompt>),
    /// One request to the model, which is sent all that its `model` step holds so far.
    Turn,
    /// A `model` step that had no model.
    Fallback,
    /// The host is the agent's, which the leader fills in.
    Launch {
        host: Option<Name>,
    },
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Call {
    pub tool: Name,
    pub args: Json,
    /// A `reply` that posts in a thread. It is gated like a tool, and carried out by an event.
    pub is_post: bool,
    /// For a write whose arguments are in the object store, where the gate cannot read them.
    pub reach: Option<Box<Reach>>,
}

/// What a grant's limits look at in a call's arguments.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Reach {
    /// Infinite if it is given and is no number.
    pub duration_min: f64,
    /// Of each mail address and URL.
    pub domains: BTreeSet<String>,
}

impl Call {
    pub fn new(tool: Name, args: Json) -> Call {
        Call { tool, args, is_post: false, reach: None }
    }
}

/// One pass through the authority gate.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    pub decision: Decision,
    /// What a write was gated under.
    pub capability: Option<Name>,
    /// Present if the call is to be made.
    pub intent: Option<Intent>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Read,
    Auto,
    Ask,
    Draft,
    Refuse,
    Propose,
}

/// Only the leader of `epoch` may make this attempt, and only until `start_by`.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub epoch: u64,
    pub attempt: u32,
    pub start_by: Time,
    pub repeatable: bool,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Done,
    Retry,
    Failed,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: Id,
    pub tenant_id: Option<Name>,
    pub agent_id: Name,
    pub run_id: Id,
    pub step: Name,
    pub tool: Name,
    pub args: Json,
    /// Why it asks.
    pub reason: String,
    pub status: ApprovalStatus,
    pub requested_at: Time,
    pub expires_at: Time,
    pub decided_by: Option<Name>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Denied,
    Expired,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Queued,
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

impl RunStatus {
    pub const ALL: &[(&str, RunStatus)] = &[
        ("queued", Self::Queued),
        ("running", Self::Running),
        ("waiting", Self::Waiting),
        ("completed", Self::Completed),
        ("failed", Self::Failed),
        ("cancelled", Self::Cancelled),
    ];

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

impl RunEvent {
    pub fn ending(&self) -> Option<RunStatus> {
        match self {
            RunEvent::Completed { .. } => Some(RunStatus::Completed),
            RunEvent::Failed(_) => Some(RunStatus::Failed),
            RunEvent::Cancelled { .. } => Some(RunStatus::Cancelled),
            _ => None,
        }
    }
}

impl Origin {
    pub fn trace(&self) -> Option<SpanRef> {
        self.extra.as_ref()?.trace
    }

    pub fn extra(&self) -> &OriginExtra {
        static NONE: std::sync::LazyLock<OriginExtra> = std::sync::LazyLock::new(OriginExtra::default);
        self.extra.as_deref().unwrap_or(&NONE)
    }
}

impl Action {
    /// The step's `type` in the IR.
    pub fn step_type(&self) -> &'static str {
        match self {
            Action::Call(call) if call.is_post => "reply",
            Action::Call(_) => "tool",
            Action::Reply => "reply",
            Action::Set => "set",
            Action::Sleep { .. } => "sleep",
            Action::Signal { .. } | Action::Event { .. } => "wait",
            Action::Spawn { .. } => "spawn",
            Action::ForEach { .. } => "for_each",
            Action::Loop { .. } => "loop",
            Action::Parallel { .. } => "parallel",
            Action::Model(_) | Action::Fallback => "model",
            Action::Turn => "turn",
            Action::Launch { .. } => "launch",
        }
    }
}
