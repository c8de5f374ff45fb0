//! How each event changes its run.

use std::sync::Arc;

use weir_schemas::log::{Action, ApprovalStatus, Completion, Decision, Dispatch, Outcome, RunEvent, StepEvent};
use weir_schemas::{Failure, Json, Name, Time, limits};

use super::path::{self, ROOT};
use super::{Block, Lane, OpenStep, Phase, Results, Run, Spent, StepResult};

/// What to count against the run and against all above it.
pub enum Charge {
    /// With its capability, if it is a write made unasked.
    Call(Option<Name>),
    Tokens(u64),
}

impl Charge {
    pub fn capability(&self) -> Option<&Name> {
        if let Charge::Call(capability) = self { capability.as_ref() } else { None }
    }
}

impl Spent {
    pub fn add(&mut self, charge: &Charge) {
        match charge {
            Charge::Call(_) => self.calls += 1,
            Charge::Tokens(tokens) => self.tokens = self.tokens.saturating_add(*tokens),
        }
        if let Some(capability) = charge.capability() {
            *self.writes.entry(capability.clone()).or_default() += 1;
        }
    }
}

impl Run {
    pub fn apply(&mut self, position: u64, time: Time, change: &RunEvent) -> Option<Charge> {
        match change {
            RunEvent::Step { step, change } => {
                return self.apply_step(position, time, step, change).inspect(|charge| self.spent.add(charge));
            }
            RunEvent::Created(_) => {}
            RunEvent::Keyed { key } => self.key = Some(key.clone()),
            RunEvent::Admitted => self.admitted = true,
            RunEvent::Paused => (self.paused, self.consent) = (true, None),
            RunEvent::Resumed => (self.paused, self.consent) = (false, None),
            RunEvent::AwaitingConsent { consent } => (self.paused, self.consent) = (true, Some(*consent)),
            RunEvent::Held => self.is_held = true,
            RunEvent::Released => self.is_held = false,
            RunEvent::Parked { reason } => self.parked = Some(reason.clone()),
            RunEvent::StateLoaded(memory) => self.memory = Some(memory.clone()),
            RunEvent::SignalReceived { name, body } => self.signals.push_back((name.clone(), body.clone())),
            RunEvent::Completed { .. } | RunEvent::Failed(_) | RunEvent::Cancelled { .. } => {
                self.ending = change.ending()
            }
        }
        None
    }

    fn apply_step(&mut self, position: u64, time: Time, path: &Name, change: &StepEvent) -> Option<Charge> {
        if !self.open.contains_key(path) {
            self.enter(path, time);
        }
        let step = self.open.get_mut(path)?;
        step.is_evaluating = false;
        match change {
            StepEvent::Evaluating => (step.is_evaluating, step.token) = (true, position),
            StepEvent::Started { action, timeout_ms, dispatch } => {
                (step.phase, step.action) = (first_phase(action), Some(action.clone()));
                (step.started_at, step.timeout_ms, step.token) = (time, *timeout_ms, position);
                step.approved = self.origin.extra().sent_by.is_some();
                return step.dispatch(position, dispatch.as_ref().filter(|_| step.phase == Phase::Ready)?);
            }
            StepEvent::Dispatched(dispatch) => return step.dispatch(position, dispatch),
            StepEvent::Retrying { error, at } => step.phase = Phase::Retrying { at: *at, error: error.clone() },
            StepEvent::Stalled => (step.phase, step.attempts) = (Phase::Ready, step.attempts.saturating_sub(1)),
            StepEvent::Unresolved { error } => step.phase = Phase::Unresolved(error.clone()),
            StepEvent::Resolved { .. } => {
                (step.phase, step.approved, step.resolved_at) = (first_phase(step.action.as_ref()?), true, time)
            }
            StepEvent::ApprovalRequested(approval) => step.phase = Phase::Approval(approval.clone()),
            StepEvent::ApprovalDecided(approval) => {
                (step.phase, step.approved) = (Phase::Ready, approval.status == ApprovalStatus::Approved);
            }
            StepEvent::Spawned { run, .. } => (step.phase, self.has_spawned) = (Phase::Child(*run), true),
            StepEvent::Launched { .. } => step.phase = Phase::Launched,
            StepEvent::Repeated => step.block_mut()?.allowed += 1,
            StepEvent::Continued { tools, correction } => step.block_mut()?.go_on(tools, correction),
            StepEvent::TimedOut => {
                step.block_mut()?.failure = Some(Failure::new("timeout", format!("step `{path}` ran out of time")))
            }
            StepEvent::Completed { output, effect } => {
                self.complete(position, path, output, effect.as_deref());
                self.end(path, Ok(output.clone()), true);
                if let Some(Completion::Used(tokens)) = effect.as_deref() {
                    return Some(Charge::Tokens(tokens.total()));
                }
            }
            StepEvent::Failed { error, continues } => self.end(path, Err(error.clone()), *continues),
            StepEvent::Skipped => self.end(path, Ok(Json::null()), true),
            StepEvent::Kept(kept) => {
                let inner = kept.inner.iter().map(|(id, outcome)| (id.clone(), result(outcome.clone(), true)));
                step.phase = Phase::Block(Box::new(Block { results: Arc::new(inner.collect()), ..Block::default() }));
                self.answer = kept.answer.clone().or(self.answer.take());
                self.end(path, kept.outcome.clone(), true);
            }
            StepEvent::Cancelled => drop(self.open.remove(path)),
        }
        None
    }

    /// A step's first event opens it, and with it the item, round or branch that it is the first of.
    fn enter(&mut self, path: &Name, time: Time) {
        let place = path::split(path);
        let owner = self.open.get_mut(place.owner);
        let has_lanes = owner.as_ref().is_some_and(|owner| owner.prompt().is_none());
        if let Some(block) = owner.and_then(|owner| owner.block_mut()) {
            match place.iteration.filter(|_| has_lanes) {
                Some(index) if block.idle.remove(&index) => {}
                Some(index) => {
                    block.opened += 1;
                    block.lanes.insert(index, Lane { results: std::mem::take(&mut block.results), ..Lane::default() });
                }
                None => block.opened += 1,
            }
        }
        let step = OpenStep {
            phase: Phase::Unbegun,
            action: None,
            started_at: time,
            timeout_ms: None,
            token: 0,
            is_evaluating: false,
            attempts: 0,
            approved: false,
            resolved_at: Time::default(),
            charged: false,
        };
        self.open.insert(path.clone(), Box::new(step));
    }

    fn complete(&mut self, position: u64, path: &str, output: &Json, effect: Option<&Completion>) {
        match self.open.get(path).and_then(|step| step.action.as_ref()) {
            Some(action) if action.step_type() == "reply" => self.answer = Some(output.clone()),
            Some(Action::Signal { name }) => {
                let taken = self.signals.iter().position(|(kept, _)| kept == name);
                taken.and_then(|place| self.signals.remove(place));
            }
            _ => {}
        }
        match effect {
            Some(Completion::SetState(entries)) => {
                let memory = Arc::make_mut(self.memory.get_or_insert_default());
                memory.version = position;
                for (key, value) in entries {
                    memory.entries.insert(key.clone(), value.clone());
                }
            }
            Some(Completion::TookEvent(event)) => {
                let taken = self.taken_events.get_or_insert_default();
                Arc::make_mut(&mut taken.positions).insert(*event);
                taken.latest.insert(path::split(path).id.into(), *event);
            }
            Some(Completion::Used(_)) | None => {}
        }
    }

    fn end(&mut self, path: &str, outcome: Outcome, continues: bool) {
        let Some(step) = self.open.remove(path) else { return };
        let failure = outcome.as_ref().err().filter(|_| !continues).map(|error| match step.block() {
            Some(_) => error.clone(),
            None => Failure::new(&error.code, format!("step `{path}`: {}", error.message)),
        });
        let output = outcome.clone().unwrap_or_else(|_| Json::null());
        let place = path::split(path);
        if let Some(conversation) = self.open.get_mut(place.owner).filter(|owner| owner.prompt().is_some()) {
            let Some(block) = conversation.block_mut() else { return };
            block.failure = block.failure.take().or(failure);
            block.hear(place.id, outcome);
            return block.close(&output);
        }
        let record = |results: &mut Arc<Results>| record_result(Arc::make_mut(results), place.id, outcome, &step);
        if place.owner == ROOT {
            record(&mut self.top.results);
            (self.top.ended_steps, self.top.last_output) = (self.top.ended_steps + 1, Some(output));
            self.failure = self.failure.take().or(failure);
            return;
        }
        let Some(owner) = self.open.get_mut(place.owner) else { return };
        let is_loop = matches!(owner.action, Some(Action::Loop { .. }));
        let Some(block) = owner.block_mut() else { return };
        block.failure = block.failure.take().or(failure);
        let Some((index, lane)) = place.iteration.and_then(|index| Some((index, block.lanes.get_mut(&index)?))) else {
            record(&mut block.results);
            return block.close(&output);
        };
        record(&mut lane.results);
        lane.ended_steps += 1;
        if lane.ended_steps < block.width {
            block.idle.insert(index);
            return;
        }
        if let Some(round) = block.lanes.remove(&index).filter(|_| is_loop) {
            block.results = round.results;
        }
        block.close(&output);
        block.outputs.resize(block.outputs.len().max(index as usize + 1), Json::null());
        block.outputs[index as usize] = output;
    }
}

fn result(outcome: Outcome, is_inner: bool) -> StepResult {
    StepResult { outcome: outcome.map(Into::into), is_inner }
}

fn record_result(results: &mut Results, id: &str, outcome: Outcome, step: &OpenStep) {
    if let Some(block) = step.block() {
        // A loop that failed is still in the middle of a round.
        let unfinished = block.lanes.values().filter(|_| matches!(step.action, Some(Action::Loop { .. })));
        for (id, inner) in block.results.iter().chain(unfinished.flat_map(|round| round.results.iter())) {
            if results.get(id).is_none_or(|present| present.is_inner) {
                results.insert(id.clone(), StepResult { is_inner: true, ..inner.clone() });
            }
        }
    }
    results.insert(id.into(), result(outcome, false));
}

fn first_phase(action: &Action) -> Phase {
    let block = |width, allowed| Phase::Block(Box::new(Block { width, allowed, ..Block::default() }));
    match action {
        Action::Call(_) | Action::Turn => Phase::Ready,
        Action::Model(_) => block(0, 1),
        Action::ForEach { items, width, .. } => block(*width, items.len() as u32),
        Action::Loop { width, .. } => block(*width, 1),
        Action::Parallel { width } => block(*width, *width),
        _ => Phase::Waiting,
    }
}

impl OpenStep {
    fn block_mut(&mut self) -> Option<&mut Block> {
        if let Phase::Block(block) = &mut self.phase { Some(block) } else { None }
    }

    fn dispatch(&mut self, position: u64, dispatch: &Dispatch) -> Option<Charge> {
        self.phase = Phase::Ready;
        let intent = dispatch.intent?;
        (self.phase, self.attempts, self.token) =
            (Phase::Calling { repeatable: intent.repeatable }, intent.attempt, position);
        let capability = dispatch.capability.clone().filter(|_| dispatch.decision == Decision::Auto);
        (!std::mem::replace(&mut self.charged, true)).then_some(Charge::Call(capability))
    }
}

impl Block {
    fn close(&mut self, output: &Json) {
        self.closed += 1;
        self.output_bytes += output.size_bytes();
        if self.output_bytes > limits::BODY_BYTES {
            self.failure.get_or_insert_with(Failure::too_large);
        }
    }
}
