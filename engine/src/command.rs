//! What the engine can be asked. Commands are encodable, so any worker can pass one to the leader.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_schemas::calendar::CalendarEntry;
use weir_schemas::calendar::ics::Import;
use weir_schemas::ir::Definition;
use weir_schemas::log::{Agent, InboxCursor, Kept, Origin, Resolution, Resource, Role, SpanRef, Tokens};
use weir_schemas::mcp::McpListing;
use weir_schemas::registry::{Registration, TemplateStatus};
use weir_schemas::requests::{Message, Spawn};
use weir_schemas::tool::Tool;
use weir_schemas::workspace::{ItemEdit, ItemKind, NewItem, PersonEdit};
use weir_schemas::{Digest, Failure, Id, Json, Name, Raw, Refusal};

use crate::evaluate::Evaluated;

pub type Answer = Result<Resource, Refusal>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Request(Box<Request>),
    Report(Report),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub caller: Caller,
    pub command: Command,
    pub idempotency: Option<Idempotency>,
    pub inbox: Option<InboxTicket>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Idempotency {
    /// Of the key and of whose it is.
    pub key: Digest,
    pub request: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InboxTicket {
    pub cursor: InboxCursor,
    pub command: Name,
    pub request_id: Option<Box<str>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub role: Role,
    /// Where it creates things and looks up keys. Only an admin sees beyond it.
    pub tenant: Name,
    pub user: Option<Name>,
    /// Set if it is an agent with its own credential. That is a viewer with no user, and no tenant if it is global.
    pub agent: Option<Name>,
    /// The span that it calls from, if traces are on.
    pub trace: Option<SpanRef>,
}

impl Caller {
    pub fn new(role: Role, tenant: Name, user: Option<Name>) -> Caller {
        Caller { role, tenant, user, agent: None, trace: None }
    }

    pub fn of_agent(agent: &Agent) -> Caller {
        Caller {
            agent: Some(agent.id.clone()),
            ..Caller::new(Role::Viewer, agent.tenant.clone().unwrap_or_default(), None)
        }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    pub fn sees(&self, tenant: Option<&Name>) -> bool {
        self.is_admin()
            || tenant.map_or(self.agent.is_some() && self.tenant.is_empty(), |tenant| *tenant == self.tenant)
    }

    pub fn require(&self, role: Role) -> Result<(), Refusal> {
        let needed = if role == Role::Admin { "an admin" } else { "a member or admin" };
        if self.role >= role { Ok(()) } else { Err(Refusal::forbidden(format!("this needs {needed} key"))) }
    }

    /// A member, an admin or an agent.
    pub fn require_actor(&self) -> Result<(), Refusal> {
        if self.agent.is_some() { Ok(()) } else { self.require(Role::Member) }
    }

    pub fn is_user_or_admin(&self, user: Option<&Name>) -> bool {
        self.is_admin() || (user.is_some() && user == self.user.as_ref())
    }

    /// Only the agent's user or an admin may widen what it does.
    pub fn require_say_over(&self, agent: &Agent) -> Result<(), Refusal> {
        match self.is_user_or_admin(agent.user.as_ref()) {
            true => Ok(()),
            false => {
                Err(Refusal::forbidden(format!("only the user of agent `{}`, or an admin, may do this", agent.id)))
            }
        }
    }

    /// Who is recorded as having decided.
    pub fn signature(&self) -> Name {
        self.user.clone().unwrap_or_else(|| if self.is_admin() { "admin" } else { "member" }.into())
    }
}

/// An `agent` is an id, or a key in the caller's tenant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Command {
    RegisterTemplate(Box<Registration>),
    SetTemplateStatus {
        agent_type: Name,
        status: TemplateStatus,
    },
    DeleteTemplate {
        agent_type: Name,
    },
    RegisterTool(Arc<Tool>),
    DeleteTool {
        name: Name,
    },
    RegisterMcpServer(Box<McpListing>),
    DeleteMcpServer {
        name: Name,
    },
    CreateKey(Box<NewKey>),
    DeleteKey(Id),
    Apply(Box<Batch>),
    Spawn(Box<Spawn>),
    /// Without a key it always creates.
    PutAgent {
        key: Option<Name>,
        source: AgentSource,
    },
    Revoke {
        agent: Name,
    },
    Pause {
        agent: Name,
    },
    Resume {
        agent: Name,
    },
    StartRun {
        agent: Name,
        input: Json,
    },
    TestRun {
        agent: Name,
        input: Json,
        trigger: Json,
        thread: Option<Name>,
    },
    Fork(Box<Fork>),
    Cancel(Id),
    Signal {
        run: Id,
        name: Name,
        body: Json,
    },
    Resolve {
        run: Id,
        step: Option<Name>,
        /// The one that the person looked into. If another is in doubt by now, they know nothing of that.
        attempt: Option<u32>,
        resolution: Resolution,
        output: Json,
    },
    DecideApproval {
        approval: Id,
        approve: bool,
        comment: Option<String>,
    },
    SendDraft {
        draft: Id,
        args: Option<Json>,
    },
    DiscardDraft(Id),
    PostMessage(Box<Message>),
    /// The signature was checked against `definition`, whose trigger at `place` this is.
    Webhook {
        agent: Name,
        definition: Digest,
        place: u32,
        trigger: Json,
    },
    /// An inbox message that could not be read. It still has to be recorded, and passed.
    Unreadable(Refusal),
    AddCalendarEntry(Box<CalendarEntry>),
    DeleteCalendarEntry(Name),
    ImportCalendar(Import),
    CreateItem(Box<NewItem>),
    ChangeItem {
        kind: ItemKind,
        id: Id,
        edit: Box<ItemEdit>,
    },
    /// Records the person, or changes the one who has this id.
    SavePerson {
        id: Name,
        edit: Box<PersonEdit>,
    },
    DeletePerson {
        id: Name,
    },
    AddEvent {
        agent: Name,
        kind: Name,
        payload: Raw,
    },
    /// A newer credential has been seen, which ends the older ones.
    UseCredential {
        agent: Name,
        generation: u64,
    },
    DecideConsent {
        consent: Id,
        grant: bool,
    },
    RotateSigningKey {
        keeps_previous: bool,
    },
    Register {
        agent: Name,
    },
    ResumeEffects {
        sends_writes: bool,
    },
    /// Does nothing but use up its idempotency key.
    LeaveReceipt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewKey {
    pub role: Role,
    pub tenant: Option<Name>,
    pub user: Option<Name>,
    pub roles: Vec<Name>,
    pub lifetime_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AgentSource {
    Ir(Definition),
    Template {
        agent_type: Name,
        params: Option<Raw>,
    },
    /// A curated agent, with its parameters written in.
    Curated {
        id: Name,
        definition: Definition,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub documents: Vec<Document>,
    pub set: Option<Name>,
    pub prune: bool,
    pub dry: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Document {
    Template(Box<Registration>),
    Tool(Arc<Tool>),
    Agent { key: Name, source: AgentSource },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fork {
    pub agent: Name,
    pub from: Id,
    pub origin: Arc<Origin>,
    pub edited: Option<Definition>,
    pub kept: BTreeMap<Name, Kept>,
}

/// How an effect turned out. `token` is the position of the event that asked for it; a report whose token is no
/// longer the step's is stale, and changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    Called {
        run: Id,
        step: Name,
        token: u64,
        queue: Name,
        outcome: CallOutcome,
    },
    Evaluated {
        subject: Subject,
        result: Result<Evaluated, Failure>,
    },
    /// The event's position and JSON.
    Watched {
        run: Id,
        step: Name,
        token: u64,
        found: Result<(u64, Json), Failure>,
    },
    /// The model's reply and what it cost, or any outcome but `Done`.
    Replied {
        run: Id,
        step: Name,
        token: u64,
        outcome: Result<(Json, Tokens), CallOutcome>,
    },
    /// A host may say the same thing twice.
    Launch {
        run: Id,
        news: LaunchNews,
    },
    Delivered {
        endpoint: Digest,
        through: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LaunchNews {
    Started { address: Option<String> },
    Ended(Result<Json, Failure>),
}

/// What an evaluation off the sequencer is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Step { run: Id, step: Name, token: u64, state_version: u64 },
    Key(Id),
    Firing(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CallOutcome {
    Done(Json),
    /// Nobody was there to take it, or it was never sent.
    NotTaken,
    /// It was turned away before it began.
    TurnedAway {
        error: Failure,
        retry_after_ms: Option<u64>,
    },
    Failed(Failure),
    /// It may or may not have taken effect.
    Unknown {
        error: Failure,
        retry_after_ms: Option<u64>,
    },
}
