//! What the engine asks of the world. An effect may start only once the entries before it are on disk.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Entry, Intent, SpanRef};
use weir_schemas::object::Object;
use weir_schemas::tool::Tool;
use weir_schemas::{Digest, Id, Json, Name, Time};

use crate::command::Subject;
use crate::evaluate::Job;
use crate::run::conversation::Round;

#[derive(Debug, Default)]
pub struct Output {
    /// To be written before `entries`.
    pub objects: Vec<Object>,
    pub entries: Vec<Entry>,
    pub effects: Vec<Effect>,
}

#[derive(Debug)]
pub enum Effect {
    Call(Box<ToolCall>),
    Evaluate(Subject, Box<Job>),
    Watch(Box<Watch>),
    /// Stops a watch or a turn.
    Unwatch {
        token: u64,
    },
    Turn(Box<Turn>),
    /// End the session with an MCP server, whose registration changed just before this position.
    Disconnect {
        home: Name,
        server: Name,
        before: u64,
    },
    /// What this host should be running has changed. It would also find that out by itself, a little later.
    WakeHost(Name),
}

#[derive(Debug)]
pub struct ToolCall {
    pub run: Id,
    pub step: Name,
    pub token: u64,
    pub tenant: Option<Name>,
    pub agent: Name,
    pub tool: Arc<Tool>,
    pub args: Json,
    pub intent: Intent,
    pub timeout_ms: u64,
    /// The span that its run began under.
    pub trace: Option<SpanRef>,
}

impl ToolCall {
    /// The same on every attempt.
    pub fn call_id(&self) -> Digest {
        call_id(self.run, &self.step)
    }
}

pub fn call_id(run: Id, step: &str) -> Digest {
    Digest::of(&[run.as_bytes(), step.as_bytes()])
}

/// Find the tenant's first event of a type, after a position and not yet taken, that `filter` accepts. The watcher
/// also reports the timeout, so an event that came in time always wins.
#[derive(Debug)]
pub struct Watch {
    pub run: Id,
    pub step: Name,
    pub token: u64,
    pub tenant: Option<Name>,
    pub event_type: EventType,
    pub after: u64,
    pub taken: Arc<BTreeSet<u64>>,
    pub deadline: Option<Time>,
    pub filter: Job,
}

#[derive(Debug)]
pub struct Turn {
    pub run: Id,
    pub step: Name,
    pub token: u64,
    pub tenant: Option<Name>,
    pub agent: Name,
    pub attempt: u32,
    pub conversation: Conversation,
}

impl Turn {
    /// Turns queue as the calls of one tool do, under a name that no tool can have.
    pub const QUEUE: &str = "(model)";
}

/// All that a model is sent.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub model: Option<Name>,
    pub messages: Json,
    pub tools: Vec<Arc<Tool>>,
    pub output_schema: Option<serde_json::Value>,
    pub rounds: Vec<Arc<Round>>,
    /// Under the tightest budget that binds the run.
    pub tokens_left: Option<u64>,
    /// The `timeout` of the step, which one turn may use up.
    pub timeout_ms: Option<u64>,
}
