//! One list of all that waits for a person.

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::log::{Action, Approval, Consent, Draft, Event, Record, Role, RunEvent, StepEvent};
use weir_schemas::{Failure, Id, Json, Name, Time, limits};
use weir_workers::views::{Direction, EventReader, List};

use crate::call::Call;
use crate::reply::Reply;
use crate::route::{Route, get};

pub fn routes() -> Vec<Route> {
    vec![get("/v1/pending", list, "List all that waits for a person").lists::<PendingItem>()]
}

#[derive(Serialize, JsonSchema)]
pub struct PendingItem {
    /// The id of the event that asked.
    id: String,
    since: Time,
    agent_id: Option<Name>,
    agent_name: Option<Name>,
    /// Whether the caller is the one to settle it.
    may_decide: bool,
    #[serde(flatten)]
    question: Question,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Question {
    Approval { approval: Box<Approval> },
    Draft { draft: Box<Draft> },
    Consent { consent: Box<Consent> },
    Resolution { resolution: Box<UnknownOutcome> },
}

/// A write that may or may not have happened.
#[derive(Serialize, JsonSchema)]
pub struct UnknownOutcome {
    run_id: Id,
    step: Name,
    tool: Option<Name>,
    args: Option<Json>,
    error: Failure,
}

async fn list(call: Call) -> Reply {
    let views = call.views().await?;
    let positions = views.pending(&call.owner(), None, call.position_cursor()?, limits::PAGE_MOST + 1);
    let mut reader = views.reader();
    call.page(positions.into_iter().filter_map(|position| {
        let Record { time, agent: agent_id, event, .. } = reader.get(position)?;
        let question = question(&mut reader, position, event)?;
        let agent = agent_id.as_ref().and_then(|id| views.agent(id));
        let user = match &question {
            Question::Consent { consent } => consent.user_id.as_ref(),
            _ => agent.as_ref().and_then(|agent| agent.user.as_ref()),
        };
        let may_decide = call.caller.role >= Role::Member && call.caller.is_user_or_admin(user);
        let (id, agent_name) = (position.to_string(), agent.map(|agent| agent.setup.name));
        Some((position, PendingItem { id, since: time, agent_id, agent_name, may_decide, question }))
    }))
}

fn question(reader: &mut EventReader, position: u64, event: Event) -> Option<Question> {
    Some(match event {
        Event::DraftCreated(created) => Question::Draft { draft: Box::new(reader.views.draft(created.id)?) },
        Event::ConsentChanged(consent) => Question::Consent { consent },
        Event::Run { change: RunEvent::Step { change: StepEvent::ApprovalRequested(approval), .. }, .. } => {
            Question::Approval { approval }
        }
        Event::Run { run, change: RunEvent::Step { step, change: StepEvent::Unresolved { error } } } => {
            let mut earlier = reader.list(&List::run(run), Direction::NewestFirst, Some(position));
            let call = earlier.find_map(|(_, record)| match record.event {
                Event::Run {
                    change:
                        RunEvent::Step { step: started, change: StepEvent::Started { action: Action::Call(call), .. } },
                    ..
                } if started == step => Some(call),
                _ => None,
            });
            let (tool, args) = call.map(|call| (call.tool.clone(), call.args.clone())).unzip();
            Question::Resolution { resolution: Box::new(UnknownOutcome { run_id: run, step, tool, args, error }) }
        }
        _ => return None,
    })
}
