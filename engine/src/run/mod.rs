//! A run, as the fold of its own events. The fold needs no program, so every version of weir reads a log alike.
//!
//! | Phase | Event | Next phase |
//! |---|---|---|
//! | (not open) | `Evaluating` | `Unbegun` |
//! | (not open), `Unbegun` | `Skipped`, `Kept`, `Failed` | (ended) |
//! | (not open), `Unbegun` | `Started` | `Block` for a block; `Ready` or `Calling` for a call; else `Waiting` |
//! | `Ready`, `Retrying` | `Dispatched` | `Calling` with an intent, else `Ready` |
//! | `Ready` | `ApprovalRequested` | `Approval` |
//! | `Approval` | `ApprovalDecided` | `Ready`, and `Failed` follows unless it was approved |
//! | `Calling`; after a restore, `Ready` or a launch's `Waiting` | `Unresolved` | `Unresolved` |
//! | `Calling`, `Unresolved` | `Retrying` | `Retrying` |
//! | `Calling`, `Unresolved` | `Stalled` | `Ready`, with the attempt given back |
//! | `Unresolved` | `Resolved` | `Ready` (a launch: `Waiting`), and `Completed` or `Failed` follows unless it is to be retried |
//! | `Waiting` | `Spawned` | `Child` |
//! | `Waiting` | `Launched` | `Launched` |
//! | any | `Completed`, `Failed`, `Cancelled` | (ended) |
//!
//! A late or repeated outcome never becomes an event unless its token is that of a `Calling` or `Unresolved` step.

pub mod conversation;
pub mod flow;
mod fold;
pub mod path;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use weir_schemas::expression::Value;
use weir_schemas::ir::Program;
use weir_schemas::log::{Action, Approval, Call, Memory, Mode, Origin, Record, RunStatus};
use weir_schemas::{Failure, Id, Json, Name, Time};

use self::conversation::Round;
pub use self::fold::Charge;
use crate::HashMap;

#[derive(PartialEq, Debug)]
pub struct Run {
    pub id: Id,
    pub tenant: Option<Name>,
    pub agent: Name,
    pub origin: Arc<Origin>,
    pub key: Option<Name>,
    pub admitted: bool,
    pub paused: bool,
    /// The consent that it is paused for.
    pub consent: Option<Id>,
    /// The namespace's effects are paused.
    pub is_held: bool,
    pub parked: Option<String>,
    pub ending: Option<RunStatus>,
    pub top: Lane,
    /// The first top step's failure that the run does not continue past.
    pub failure: Option<Failure>,
    pub open: BTreeMap<Name, Box<OpenStep>>,
    pub answer: Option<Json>,
    pub memory: Option<Arc<Memory>>,
    /// Those that no `wait` has taken yet.
    pub signals: VecDeque<(Name, Json)>,
    pub taken_events: Option<Box<TakenEvents>>,
    /// By this run and all that it spawned.
    pub spent: Spent,
    pub has_spawned: bool,
    pub input: Datum,
    pub trigger: Datum,
    pub program: Memo<OnceLock<Arc<Program>>>,
}

/// Steps in turn: the top of a run, one item of a `for_each`, or one round of a `loop`.
#[derive(Clone, PartialEq, Debug, Default)]
pub struct Lane {
    pub ended_steps: u32,
    pub last_output: Option<Json>,
    /// Shared with evaluations, which therefore cost nothing to set up however long the run is.
    pub results: Arc<Results>,
}

pub type Results = HashMap<Name, StepResult>;

#[derive(Clone, PartialEq, Debug)]
pub struct StepResult {
    pub outcome: Result<Datum, Failure>,
    /// It comes from inside a finished block, and gives way to a step of the same id out here.
    pub is_inner: bool,
}

#[derive(PartialEq, Debug)]
pub struct OpenStep {
    pub phase: Phase,
    pub action: Option<Action>,
    pub started_at: Time,
    pub timeout_ms: Option<u64>,
    /// The position of the event that asked for the effect now under way.
    pub token: u64,
    pub is_evaluating: bool,
    pub attempts: u32,
    /// A person has said that it may go.
    pub approved: bool,
    /// When a person last said what became of it.
    pub resolved_at: Time,
    /// It has been counted against the budget and the limits.
    pub charged: bool,
}

#[derive(PartialEq, Debug)]
pub enum Phase {
    Unbegun,
    /// A call that goes through the gate as soon as a worker can take it.
    Ready,
    Calling {
        repeatable: bool,
    },
    Retrying {
        at: Time,
        error: Failure,
    },
    Approval(Box<Approval>),
    Unresolved(Failure),
    /// For what its action names: a time, a signal, an event or a host.
    Waiting,
    /// A process, a container or a pod is running.
    Launched,
    Child(Id),
    Block(Box<Block>),
}

#[derive(PartialEq, Debug, Default)]
pub struct Block {
    pub width: u32,
    /// Items, rounds or branches that may be begun, that have been, and that are over.
    pub allowed: u32,
    pub opened: u32,
    pub closed: u32,
    pub lanes: BTreeMap<u32, Lane>,
    /// Lanes between two steps.
    pub idle: BTreeSet<u32>,
    /// By item or round.
    pub outputs: Vec<Json>,
    pub output_bytes: usize,
    /// Of a `parallel`'s branches or a `loop`'s last round. Later steps see them.
    pub results: Arc<Results>,
    pub failure: Option<Failure>,
    /// Of a `model` step.
    pub rounds: Vec<Arc<Round>>,
}

#[derive(PartialEq, Debug, Default)]
pub struct TakenEvents {
    pub positions: Arc<BTreeSet<u64>>,
    /// By step id.
    pub latest: HashMap<Name, u64>,
}

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Spent {
    pub calls: u64,
    pub tokens: u64,
    /// Writes made unasked, by capability.
    pub writes: BTreeMap<Name, u64>,
}

impl Run {
    pub fn new(id: Id, record: &Record, origin: &Arc<Origin>) -> Run {
        Run {
            id,
            tenant: record.tenant.clone(),
            agent: record.agent.clone().unwrap_or_default(),
            origin: origin.clone(),
            key: origin.admission.key.clone(),
            admitted: origin.admission.admitted,
            paused: false,
            consent: None,
            is_held: false,
            parked: None,
            ending: None,
            top: Lane::default(),
            failure: None,
            open: BTreeMap::new(),
            answer: None,
            memory: None,
            signals: VecDeque::new(),
            taken_events: None,
            spent: Spent::default(),
            has_spawned: false,
            input: origin.input.clone().into(),
            trigger: origin.trigger.clone().into(),
            program: Memo::default(),
        }
    }

    pub fn status(&self) -> RunStatus {
        let is_busy =
            |step: &OpenStep| step.is_evaluating || matches!(step.phase, Phase::Calling { .. } | Phase::Launched);
        let is_block = |step: &OpenStep| matches!(step.phase, Phase::Block(_));
        match self.ending {
            Some(status) => status,
            None if !self.admitted => RunStatus::Queued,
            None if self.paused || self.is_held || self.parked.is_some() => RunStatus::Waiting,
            None if self.open.values().any(|step| is_busy(step)) => RunStatus::Running,
            None if self.open.values().all(|step| is_block(step)) => RunStatus::Running,
            None => RunStatus::Waiting,
        }
    }

    pub fn may_move(&self) -> bool {
        self.ending.is_none() && !self.paused && !self.is_held && self.parked.is_none()
    }

    pub fn is_test(&self) -> bool {
        self.origin.mode == Mode::Test
    }

    /// When the first of its chain of causes came about, as far as that matters after a restore.
    pub fn since(&self) -> Time {
        self.origin.extra.as_ref().and_then(|extra| extra.since).unwrap_or(self.id.time())
    }

    pub fn parent(&self) -> Option<Id> {
        self.origin.extra().parent.as_ref().map(|(run, _)| *run)
    }

    pub fn block(&self, path: &str) -> Option<&Block> {
        self.open.get(path)?.block()
    }

    pub fn state_version(&self) -> u64 {
        self.memory.as_ref().map_or(0, |memory| memory.version)
    }

    /// Innermost first, so that each can be ended before the block that holds it.
    pub fn open_inside(&self, block: &str) -> Vec<Name> {
        let from_block = self.open.range::<str, _>((std::ops::Bound::Included(block), std::ops::Bound::Unbounded));
        let alike = from_block.map(|(path, _)| path).take_while(|path| path.starts_with(block));
        let mut inside: Vec<Name> = alike.filter(|path| path::is_inside(path, block)).cloned().collect();
        inside.reverse();
        inside
    }

    /// The outermost block around `path` that has failed. Nothing new starts inside it.
    pub fn failing_around<'a>(&self, path: &'a str) -> Option<&'a str> {
        let has_failed = |owner: &&str| self.block(owner).is_some_and(|block| block.failure.is_some());
        path::outwards(path).map(|place| place.owner).filter(has_failed).last()
    }
}

impl OpenStep {
    pub fn block(&self) -> Option<&Block> {
        if let Phase::Block(block) = &self.phase { Some(block) } else { None }
    }

    pub fn call(&self) -> Option<&Arc<Call>> {
        if let Some(Action::Call(call)) = &self.action { Some(call) } else { None }
    }

    pub fn deadline(&self) -> Option<Time> {
        self.timeout_ms.map(|timeout_ms| self.started_at.plus(timeout_ms))
    }

    /// When time alone will move it.
    pub fn due(&self) -> Option<Time> {
        match (&self.phase, &self.action) {
            (Phase::Retrying { at, .. }, _) => Some(*at),
            (Phase::Approval(approval), _) => Some(approval.expires_at),
            (Phase::Waiting, Some(Action::Sleep { until })) => {
                Some(self.deadline().map_or(*until, |end| end.min(*until)))
            }
            (Phase::Waiting, Some(Action::Signal { .. })) | (Phase::Child(_), _) => self.deadline(),
            (Phase::Block(block), _) if block.failure.is_none() => self.deadline(),
            _ => None,
        }
    }

    /// A write may be happening, so giving up on the step would lose its outcome.
    pub fn may_be_writing(&self) -> bool {
        matches!(self.phase, Phase::Calling { repeatable: false } | Phase::Unresolved(_))
    }
}

/// A value, parsed at most once however many expressions read it.
#[derive(Clone, PartialEq, Debug)]
pub struct Datum(pub Arc<(Json, Memo<OnceLock<Value>>)>);

impl Datum {
    pub fn json(&self) -> &Json {
        &self.0.0
    }
}

impl From<Json> for Datum {
    fn from(json: Json) -> Datum {
        Datum(Arc::new((json, Memo::default())))
    }
}

/// Something derived and kept for speed. It is no part of the state, so it compares equal whatever it holds.
#[derive(Default)]
pub struct Memo<T>(pub T);

impl<T> PartialEq for Memo<T> {
    fn eq(&self, _: &Memo<T>) -> bool {
        true
    }
}

impl<T> fmt::Debug for Memo<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("_")
    }
}
