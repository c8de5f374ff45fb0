//! A run as users see it, folded from its events alone.

use std::borrow::Borrow;

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::log::{
    Action, Completion, Decision, Dispatch, Event, Mode, Record, RunEvent, RunStatus, StepEvent, Tokens,
};
use weir_schemas::{Failure, Id, Json, Name, Time};

use crate::HashMap;
use crate::run::{OpenStep, Phase, Run, path};

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct Trace {
    pub id: Id,
    pub agent_id: Name,
    pub tenant_id: Option<Name>,
    pub status: RunStatus,
    pub mode: Mode,
    pub trigger: Json,
    pub input: Json,
    pub output: Option<Json>,
    pub answer: Option<Json>,
    pub error: Option<Failure>,
    pub waiting_for: Vec<Wait>,
    /// Whether any of `waiting_for` lasts until a person acts.
    pub needs_person: bool,
    pub parent_run_id: Option<Id>,
    pub forked_from: Option<Id>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
    /// Of its own turns. Like `steps`, it is left out of lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<StepTrace>>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "RunStep")]
pub struct StepTrace {
    pub id: Name,
    #[serde(rename = "type")]
    pub step_type: Option<&'static str>,
    pub tool: Option<Name>,
    pub args: Option<Json>,
    pub status: StepStatus,
    pub decision: Option<Decision>,
    pub attempts: u32,
    pub output: Option<Json>,
    pub error: Option<Failure>,
    /// Its result comes from the run that this one was forked from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
    /// A `model` step that had no model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fallback: bool,
    /// Of a turn, or of all the turns of a `model` step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Running,
    Waiting,
    Completed,
    Failed,
    Skipped,
    Cancelled,
}

#[derive(PartialEq, Debug, Serialize, JsonSchema)]
pub struct Wait {
    #[serde(flatten)]
    pub reason: Reason,
    pub step: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

#[derive(PartialEq, Debug, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    Approval {
        approval_id: Id,
        tool: Name,
        reason: String,
    },
    Resolution {
        tool: Option<Name>,
        attempt: u32,
        error: Failure,
    },
    Signal {
        name: Name,
    },
    Event {
        name: &'static str,
    },
    Timer,
    Retry {
        error: Failure,
    },
    Child {
        run_id: Id,
    },
    Slot {
        key: Option<Name>,
    },
    Worker {
        tool: Option<Name>,
    },
    #[serde(rename = "worker")]
    Host {
        host: Option<Name>,
    },
    Paused,
    Parked {
        reason: String,
    },
    Consent {
        consent_id: Id,
    },
    EffectsPaused,
}

impl Reason {
    /// Each event that can begin such a wait is in [`may_settle`].
    fn needs_person(&self) -> bool {
        matches!(
            self,
            Reason::Approval { .. }
                | Reason::Consent { .. }
                | Reason::Resolution { .. }
                | Reason::Paused
                | Reason::Parked { .. }
                | Reason::EffectsPaused
        )
    }
}

impl Trace {
    /// `records` are the run's own, with their positions. For an ended run without steps, the first and last will do.
    pub fn new(
        records: impl IntoIterator<Item = (u64, impl Borrow<Record>)> + Clone,
        with_steps: bool,
    ) -> Option<Trace> {
        let has_ended = records
            .clone()
            .into_iter()
            .last()
            .is_some_and(|(_, last)| run_change(last.borrow()).is_some_and(|change| change.ending().is_some()));
        let mut records = records.into_iter();
        let (_, first) = records.next()?;
        let Event::Run { run: id, change: RunEvent::Created(origin) } = &first.borrow().event else { return None };
        let mut run = Run::new(*id, first.borrow(), origin);
        let (mut steps, mut places) = (Vec::new(), HashMap::<Name, usize>::default());
        let (mut output, mut error, mut ended_at, mut tokens) = (None, None, None, None);
        for (position, record) in records {
            let (time, change) = (record.borrow().time, run_change(record.borrow())?);
            match change {
                RunEvent::Step { step, change } => {
                    let place = *places.entry(step.clone()).or_insert(steps.len());
                    steps.extend((place == steps.len()).then(|| StepTrace::new(step.clone(), time)));
                    steps[place].apply(time, change);
                    if let StepEvent::Completed { effect: Some(effect), .. } = change
                        && let Completion::Used(used) = **effect
                    {
                        let add = |sum: &mut Option<Tokens>| *sum = Some(sum.unwrap_or_default().plus(used));
                        add(&mut tokens);
                        add(&mut steps[place].tokens);
                        places
                            .get(path::split(step).owner)
                            .into_iter()
                            .for_each(|owner| add(&mut steps[*owner].tokens));
                    }
                }
                RunEvent::Completed { output: last, answer } => {
                    (output, run.answer) = (Some(last.clone()), answer.clone())
                }
                RunEvent::Failed(failure) => error = Some(failure.clone()),
                RunEvent::Cancelled { reason } => error = Some(Failure::new("cancelled", reason)),
                _ => {}
            }
            match change.ending() {
                Some(status) => (run.ending, ended_at) = (Some(status), Some(time)),
                // Only a run that goes on has anything open.
                None if !has_ended => drop(run.apply(position, time, change)),
                None => {}
            }
        }
        let waiting_for = waits(&run);
        for place in waiting_for.iter().filter_map(|wait| places.get(wait.step.as_ref()?)) {
            steps[*place].status = StepStatus::Waiting;
        }
        let last_reply = steps
            .iter()
            .filter(|step| step.step_type == Some("reply") && step.output.is_some())
            .max_by_key(|step| step.ended_at);
        Some(Trace {
            id: *id,
            status: run.status(),
            parent_run_id: run.parent(),
            answer: run.answer.or_else(|| last_reply?.output.clone()),
            agent_id: run.agent,
            tenant_id: run.tenant,
            mode: origin.mode,
            trigger: origin.trigger.clone(),
            input: origin.input.clone(),
            output,
            error,
            needs_person: waiting_for.iter().any(|wait| wait.reason.needs_person()),
            waiting_for,
            forked_from: origin.extra().forked_from,
            created_at: first.borrow().time,
            ended_at,
            tokens: tokens.filter(|_| with_steps),
            steps: with_steps.then_some(steps),
        })
    }

    /// Those in the object store, the most wanted first.
    pub fn large_values(&mut self) -> Vec<&mut Json> {
        let of_steps = self.steps.iter_mut().flatten().flat_map(|step| step.output.iter_mut().chain(&mut step.args));
        let of_run = self.output.iter_mut().chain(&mut self.answer).chain([&mut self.input, &mut self.trigger]);
        of_run.chain(of_steps).filter(|value| value.inline().is_none()).collect()
    }

    /// Whether it will stay as it is until somebody acts.
    pub fn is_settled(&self) -> bool {
        self.status.has_ended() || self.needs_person
    }
}

pub fn run_change(record: &Record) -> Option<&RunEvent> {
    if let Event::Run { change, .. } = &record.event { Some(change) } else { None }
}

/// Whether this event may make [`Trace::is_settled`] true.
pub fn may_settle(change: &RunEvent) -> bool {
    change.ending().is_some()
        || matches!(
            change,
            RunEvent::Parked { .. }
                | RunEvent::Held
                | RunEvent::Paused
                | RunEvent::AwaitingConsent { .. }
                | RunEvent::Step { change: StepEvent::ApprovalRequested(_) | StepEvent::Unresolved { .. }, .. }
        )
}

fn waits(run: &Run) -> Vec<Wait> {
    if run.ending.is_some() {
        return Vec::new();
    }
    let of_run = [
        run.parked.clone().map(|reason| Reason::Parked { reason }),
        run.is_held.then_some(Reason::EffectsPaused),
        run.paused.then(|| run.consent.map_or(Reason::Paused, |consent_id| Reason::Consent { consent_id })),
        (!run.admitted).then(|| Reason::Slot { key: run.key.clone().filter(|key| !key.is_empty()) }),
    ];
    let of_steps = run.open.iter().filter_map(|(path, step)| {
        Some(Wait { reason: step_reason(step, run)?, step: Some(path.clone()), until: step.due() })
    });
    of_run.into_iter().flatten().map(|reason| Wait { reason, step: None, until: None }).chain(of_steps).collect()
}

fn step_reason(step: &OpenStep, run: &Run) -> Option<Reason> {
    let tool = step.call().map(|call| call.tool.clone());
    Some(match (&step.phase, &step.action) {
        (Phase::Ready, _) if run.may_move() => Reason::Worker { tool },
        (Phase::Ready, _) if run.is_held => Reason::EffectsPaused,
        (Phase::Ready, _) => Reason::Paused,
        (Phase::Retrying { error, .. }, _) => Reason::Retry { error: error.clone() },
        (Phase::Approval(asked), _) => {
            Reason::Approval { approval_id: asked.id, tool: asked.tool.clone(), reason: asked.reason.clone() }
        }
        (Phase::Unresolved(error), _) => Reason::Resolution { tool, attempt: step.attempts, error: error.clone() },
        (Phase::Child(run_id), _) => Reason::Child { run_id: *run_id },
        (Phase::Waiting, Some(Action::Signal { name })) => Reason::Signal { name: name.clone() },
        (Phase::Waiting, Some(Action::Event { event_type })) => Reason::Event { name: event_type.name() },
        (Phase::Waiting, Some(Action::Launch { host })) => Reason::Host { host: host.clone() },
        (Phase::Waiting, _) => Reason::Timer,
        (Phase::Unbegun | Phase::Calling { .. } | Phase::Launched | Phase::Block(_), _) => return None,
    })
}

impl StepTrace {
    fn new(id: Name, started_at: Time) -> StepTrace {
        let (step_type, tool, args, decision, output, error, ended_at) = Default::default();
        StepTrace {
            id,
            step_type,
            tool,
            args,
            status: StepStatus::Running,
            decision,
            attempts: 0,
            output,
            error,
            kept: false,
            fallback: false,
            tokens: None,
            started_at,
            ended_at,
        }
    }

    fn apply(&mut self, time: Time, change: &StepEvent) {
        let (status, outcome) = match change {
            StepEvent::Completed { output, .. } => (StepStatus::Completed, Some(Ok(output))),
            StepEvent::Failed { error, .. } => (StepStatus::Failed, Some(Err(error))),
            StepEvent::Kept(kept) => (
                if kept.outcome.is_ok() { StepStatus::Completed } else { StepStatus::Failed },
                Some(kept.outcome.as_ref()),
            ),
            StepEvent::Skipped => (StepStatus::Skipped, None),
            StepEvent::Cancelled => (StepStatus::Cancelled, None),
            other => return self.progress(other),
        };
        (self.status, self.ended_at, self.kept) = (status, Some(time), matches!(change, StepEvent::Kept(_)));
        (self.output, self.error) = (outcome.and_then(Result::ok).cloned(), outcome.and_then(Result::err).cloned());
        // A step that failed in its expressions was tried once.
        self.attempts =
            self.attempts.max(u32::from(status == StepStatus::Failed && self.step_type.is_none() && !self.kept));
    }

    fn progress(&mut self, change: &StepEvent) {
        match change {
            StepEvent::Started { action, dispatch, .. } => {
                self.step_type = Some(action.step_type());
                match action {
                    Action::Call(call) => (self.tool, self.args) = (Some(call.tool.clone()), Some(call.args.clone())),
                    Action::Model(prompt) => (self.attempts, self.args) = (1, Some(prompt.messages.clone())),
                    Action::Fallback => (self.attempts, self.fallback) = (1, true),
                    Action::Turn => {}
                    _ => self.attempts = 1,
                }
                dispatch.iter().for_each(|dispatch| self.dispatch(dispatch));
            }
            StepEvent::Dispatched(dispatch) => self.dispatch(dispatch),
            StepEvent::Retrying { error, .. } | StepEvent::Unresolved { error } => self.error = Some(error.clone()),
            StepEvent::Stalled => self.attempts = self.attempts.saturating_sub(1),
            _ => {}
        }
    }

    fn dispatch(&mut self, dispatch: &Dispatch) {
        self.decision = Some(dispatch.decision);
        self.attempts = dispatch.intent.map_or(self.attempts, |intent| intent.attempt);
    }
}
