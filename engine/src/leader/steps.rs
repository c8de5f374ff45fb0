//! Moves a run along: begins steps, closes blocks, and ends waits.

use std::sync::Arc;

use weir_schemas::expression::{Halt, Needs};
use weir_schemas::ir::{self, Program, StepKind};
use weir_schemas::log::{Action, ApprovalStatus, Completion, Decision, Dispatch, Memory, RunEvent, StepEvent};
use weir_schemas::requests::Spawn;
use weir_schemas::{Failure, Id, Json, Name, Raw, limits};

use super::{Broken, Leader, Moved, Timer, Work, expect};
use crate::command::Subject;
use crate::effect::{Effect, Watch};
use crate::evaluate::{self, Evaluated, Job, Plan, Task, Variables};
use crate::rows::Row;
use crate::run::flow::{self, Move};
use crate::run::path::{self, ROOT};
use crate::run::{OpenStep, Phase, Run};

pub(super) fn watch_token(step: &OpenStep) -> Option<u64> {
    matches!(step.action, Some(Action::Event { .. })).then_some(step.token)
}

pub(super) fn spec<'a>(program: &'a Program, path: &str) -> Result<&'a ir::Step, Broken> {
    expect(program.body.find(path), "an open step's definition")
}

impl Leader {
    pub(super) fn visit(&mut self, id: Id, owner: &Name) -> Moved {
        let run = self.run(id)?;
        if !run.may_move() {
            return Ok(());
        } else if !run.admitted {
            return self.admit(id);
        }
        let (program, tenant) = (self.program_of(run)?, run.tenant.clone());
        let owner = &run.failing_around(owner).map_or_else(|| owner.clone(), Name::from);
        match flow::next(run, &program, owner) {
            None => {}
            Some(Move::Begin(path)) => {
                self.begin(id, &program, &path)?;
                // A block may have more to begin at once.
                self.consequences.extend((owner != ROOT).then(|| Work::Visit(id, owner.clone())));
            }
            Some(Move::Judge) => self.evaluate(id, &program, Task::Condition { path: owner.clone() })?,
            Some(Move::Collect) => {
                let block = expect(self.state.live.run(id).and_then(|run| run.block(owner)), "the block")?;
                let mut keeper =
                    weir_schemas::object::Keeper { tenant: tenant.as_ref(), unwritten: &mut self.output.objects };
                let ending = flow::collect(block, spec(&program, owner)?, &mut keeper);
                self.emit_step(id, owner, ending);
            }
            Some(Move::Abort(failure)) => {
                let is_empty = self.cancel_inside(id, owner, true);
                if is_empty {
                    self.emit_step(id, owner, flow::failed(spec(&program, owner)?, failure));
                }
            }
            Some(Move::EndRun(ending)) => self.end_run(id, ending),
        }
        Ok(())
    }

    fn begin(&mut self, id: Id, program: &Arc<Program>, path: &Name) -> Moved {
        let run = self.run(id)?;
        if let Some(kept) = run.origin.extra().kept.get(path) {
            self.emit_step(id, path, StepEvent::Kept(Box::new(kept.clone())));
            return Ok(());
        }
        let tool = match &spec(program, path)?.kind {
            StepKind::Tool { tool, .. } => Some(tool),
            StepKind::Turn => return self.dispatch_turn(id, path, false),
            StepKind::Requested => {
                let place = path::split(path);
                run.block(place.owner).and_then(|block| block.requested_tool(place.id))
            }
            _ => None,
        };
        let tool = tool.and_then(|name| self.state.live.tool(name, run.tenant.as_ref())).cloned();
        self.evaluate(id, program, Task::Begin { path: path.clone(), tool, has_model: self.term.has_model })
    }

    /// Evaluates here if that is cheap, and otherwise as an effect.
    fn evaluate(&mut self, id: Id, program: &Arc<Program>, task: Task) -> Moved {
        let (path, uses_state) = match &task {
            Task::Begin { path, .. } => {
                let step = spec(program, path)?;
                (
                    path.clone(),
                    step.needs.reads("state") || matches!(&step.kind, StepKind::Set { state, .. } if !state.is_empty()),
                )
            }
            Task::Condition { path } => {
                (path.clone(), evaluate::condition(spec(program, path)?).is_some_and(|(_, needs)| needs.reads("state")))
            }
            _ => return Err(Broken("a step was given another's task".to_owned())),
        };
        if uses_state {
            self.refresh_state(id)?;
        }
        let run = self.run(id)?;
        let state_version = run.state_version();
        let job = Job { program: program.clone(), variables: Variables::at_step(run, &path, self.now), task };
        let mut objects = Vec::new();
        let result = match job.run(None, &mut objects) {
            Ok(evaluated) => Ok(evaluated),
            Err(Halt::Failed(failure)) => Err(failure),
            Err(Halt::OverBudget) => {
                let subject = Subject::Step { run: id, step: path.clone(), token: self.next_position(), state_version };
                self.emit_step(id, &path, StepEvent::Evaluating);
                self.output.effects.push(Effect::Evaluate(subject, Box::new(job)));
                return Ok(());
            }
        };
        // It shares the run's results, which would otherwise be copied when they next change.
        drop(job);
        self.output.objects.append(&mut objects);
        self.act_on(id, program, &path, result)
    }

    /// Records the agent's durable state in the run, if it has changed since the run last saw it.
    fn refresh_state(&mut self, id: Id) -> Moved {
        let run = self.run(id)?;
        let (agent, key) = (run.agent.clone(), run.key.clone().unwrap_or_default());
        let version = self.look_up(Row::MemoryVersion { agent: agent.clone(), key: key.clone() }).unwrap_or(0);
        // A test run keeps its own writes, which nothing else sees.
        if version != run.state_version() && !(run.is_test() && run.memory.is_some()) {
            let memory: Memory = expect(self.look_up(Row::Memory { agent, key }), "the agent's state")?;
            self.emit_run(id, RunEvent::StateLoaded(Arc::new(memory)));
        }
        Ok(())
    }

    pub(super) fn take_evaluation(&mut self, subject: Subject, result: Result<Evaluated, Failure>) {
        let (id, path, token, state_version) = match subject {
            Subject::Step { run, step, token, state_version } => (run, step, token, state_version),
            Subject::Key(run) => return self.for_run(run, |leader| leader.take_key(run, result)),
            Subject::Firing(number) => return self.take_screening(number, result),
        };
        self.for_run(id, |leader| {
            let run = leader.run(id)?;
            let is_awaited = run.open.get(&path).is_some_and(|step| step.is_evaluating && step.token == token);
            // Resuming asks again.
            if !is_awaited || !run.may_move() || run.failing_around(&path).is_some() {
                return Ok(());
            }
            let program = leader.program_of(run)?;
            if matches!(&spec(&program, &path)?.kind, StepKind::Set { state, .. } if !state.is_empty()) {
                leader.refresh_state(id)?;
                // Another run wrote meanwhile, and writing what was computed from the old state would undo that.
                if leader.run(id)?.state_version() != state_version && spec(&program, &path)?.needs.reads("state") {
                    return leader.begin(id, &program, &path);
                }
            }
            leader.act_on(id, &program, &path, result)
        });
    }

    fn act_on(&mut self, id: Id, program: &Arc<Program>, path: &Name, result: Result<Evaluated, Failure>) -> Moved {
        let step = spec(program, path)?;
        let change = match result {
            Ok(Evaluated::Reply(judgement)) => return self.act_on_reply(id, path, step, Ok(judgement)),
            Err(failure) if self.run(id)?.open.get(path).is_some_and(|open| open.prompt().is_some()) => {
                return self.act_on_reply(id, path, step, Err(failure));
            }
            Err(failure) => flow::failed(step, failure),
            Ok(Evaluated::Begin(None)) => StepEvent::Skipped,
            Ok(Evaluated::Begin(Some(plan))) => return self.start(id, program, path, *plan),
            Ok(Evaluated::Condition(is_done)) => {
                let run = expect(self.state.live.run(id), "the run")?;
                let mut keeper =
                    weir_schemas::object::Keeper { tenant: run.tenant.as_ref(), unwritten: &mut self.output.objects };
                self.consequences.push_back(Work::Visit(id, path.clone()));
                expect(flow::after_round(run, step, path, is_done, &mut keeper), "the loop")?
            }
            Ok(_) => return Err(Broken("a step was given another's result".to_owned())),
        };
        self.emit_step(id, path, change);
        Ok(())
    }

    fn start(
        &mut self,
        id: Id,
        program: &Arc<Program>,
        path: &Name,
        Plan { action, timeout_ms, ending }: Plan,
    ) -> Moved {
        let (step, run) = (spec(program, path)?, self.run(id)?);
        let is_test = run.is_test();
        let ending = match (ending, &action) {
            (Some(ending), _) if state_overflows(run, &ending) => {
                let message = format!("an agent's state holds at most {} MiB for one key", limits::STATE_BYTES >> 20);
                Some(flow::failed(step, Failure::new("state_too_large", message)))
            }
            (None, Action::Call(call)) => return self.start_call(id, path, call.clone(), timeout_ms),
            // A test run waits for nothing.
            (None, Action::Sleep { .. } | Action::Signal { .. } | Action::Event { .. }) if is_test => {
                Some(flow::completed(Json::null()))
            }
            (None, Action::Spawn { .. }) if is_test => {
                Some(flow::completed(self.spawn_output(id, None, None, Json::null())?))
            }
            (ending, _) => ending,
        };
        let action =
            if let Action::Launch { .. } = action { Action::Launch { host: self.host_of(id) } } else { action };
        let proposal = Dispatch { decision: Decision::Propose, capability: None, intent: None };
        let dispatch = (is_test && matches!(action, Action::Spawn { .. })).then_some(proposal);
        self.emit_step(id, path, StepEvent::Started { action: action.clone(), timeout_ms, dispatch });
        match (ending, action) {
            (Some(ending), _) => self.emit_step(id, path, ending),
            (_, Action::Signal { .. }) => self.deliver_signal(id, path)?,
            (_, Action::Launch { .. }) => self.question_launch(id)?,
            (_, Action::Event { .. }) => self.watch(id, program, path)?,
            (_, Action::Spawn { template, input, wait }) => self.spawn_child(id, step, path, template, input, wait)?,
            (_, Action::ForEach { .. } | Action::Loop { .. } | Action::Parallel { .. } | Action::Model(_)) => {
                self.consequences.push_back(Work::Visit(id, path.clone()))
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends a step that waits for a signal, if the run has one of that name.
    pub(super) fn deliver_signal(&mut self, id: Id, path: &Name) -> Moved {
        let run = self.run(id)?;
        let Some(Action::Signal { name }) = run.open.get(path).and_then(|step| step.action.as_ref()) else {
            return Ok(());
        };
        if let Some((_, body)) = run.signals.iter().find(|(kept, _)| kept == name) {
            self.emit_step(id, path, flow::completed(body.clone()));
        }
        Ok(())
    }

    fn watch(&mut self, id: Id, program: &Arc<Program>, path: &Name) -> Moved {
        let needs = condition_needs(program, path)?;
        if needs.reads("state") {
            self.refresh_state(id)?;
        }
        let run = self.run(id)?;
        let step = expect(run.open.get(path), "the step")?;
        let Some(Action::Event { event_type }) = step.action else { return Ok(()) };
        // What this step passed over before, it would pass over again, unless its `match` can change.
        let is_steady =
            !["steps", "errors", "state", "now", "item", "previous", "index"].iter().any(|root| needs.reads(root));
        let latest =
            run.taken_events.as_ref().and_then(|taken| taken.latest.get(path::split(path).id)).filter(|_| is_steady);
        let variables = Variables::at_step(run, path, step.started_at);
        let watch = Watch {
            run: id,
            step: path.clone(),
            token: step.token,
            tenant: run.tenant.clone(),
            event_type,
            after: latest.copied().unwrap_or(id.position()),
            taken: run.taken_events.as_ref().map(|taken| taken.positions.clone()).unwrap_or_default(),
            deadline: step.deadline(),
            filter: Job { program: program.clone(), variables, task: Task::Condition { path: path.clone() } },
        };
        self.output.effects.push(Effect::Watch(Box::new(watch)));
        Ok(())
    }

    pub(super) fn take_event(&mut self, id: Id, path: &Name, token: u64, found: Result<(u64, Json), Failure>) -> Moved {
        let run = self.run(id)?;
        if run.open.get(path).and_then(|step| watch_token(step)) == Some(token) {
            let change = match found {
                Ok((position, output)) => {
                    StepEvent::Completed { output, effect: Some(Box::new(Completion::TookEvent(position))) }
                }
                Err(failure) => flow::failed(spec(&*self.program_of(run)?, path)?, failure),
            };
            self.emit_step(id, path, change);
        }
        Ok(())
    }

    fn spawn_child(
        &mut self,
        id: Id,
        step: &ir::Step,
        path: &Name,
        agent_type: Name,
        input: Json,
        wait: bool,
    ) -> Moved {
        let input = Some(input).filter(|input| *input != Json::Inline(Raw::empty_object()));
        let request = Spawn { agent_type, parent: Some(self.run(id)?.agent.clone()), input, ..Spawn::default() };
        let (agent, child) = match self.spawn(None, request, Some((id, path.clone()))) {
            Ok(spawned) => spawned,
            Err(refusal) => {
                self.emit_step(id, path, flow::failed(step, refusal.into()));
                return Ok(());
            }
        };
        if let Some(run) = child {
            self.emit_step(id, path, StepEvent::Spawned { agent: agent.clone(), run });
        }
        if !wait || child.is_none() {
            let output = self.spawn_output(id, Some(&agent), child, Json::null())?;
            self.emit_step(id, path, flow::completed(output));
        }
        Ok(())
    }

    pub(super) fn spawn_output(
        &mut self,
        parent: Id,
        agent: Option<&Name>,
        run: Option<Id>,
        output: Json,
    ) -> Result<Json, Broken> {
        let tenant = self.run(parent)?.tenant.clone();
        Ok(self.keeper(tenant.as_ref()).map([
            ("agent_id", &Json::small(&agent)),
            ("run_id", &Json::small(&run)),
            ("output", &output),
        ]))
    }

    pub(super) fn step_is_due(&mut self, id: Id, path: &Name) -> Moved {
        let run = self.run(id)?;
        let Some(step) = run.open.get(path).filter(|step| step.due().is_some_and(|due| due <= self.now)) else {
            return Ok(());
        };
        let program = self.program_of(run)?;
        let timed_out = flow::failed(spec(&program, path)?, Failure::new("timeout", "it ran out of time"));
        match (&step.phase, &step.action) {
            (Phase::Approval(_), _) => return self.close_approval(id, path, ApprovalStatus::Expired, None, None),
            // Resuming sets its timers again.
            _ if run.paused => {}
            (Phase::Retrying { .. }, _) => return self.redispatch(id, path, false),
            (Phase::Block(_), _) => {
                self.emit_step(id, path, StepEvent::TimedOut);
                self.consequences.push_back(Work::Visit(id, path.clone()));
            }
            (Phase::Child(child), _) => {
                let child = *child;
                self.emit_step(id, path, timed_out);
                self.cancel_runs(vec![child], "the step that spawned it ran out of time");
            }
            (_, Some(Action::Sleep { until })) if step.due() == Some(*until) => {
                self.emit_step(id, path, flow::completed(Json::null()))
            }
            _ => self.emit_step(id, path, timed_out),
        }
        Ok(())
    }

    /// Asks again for everything that the run is owed. Asking twice is harmless: the second answer is stale.
    pub(super) fn revive(&mut self, id: Id) -> Moved {
        self.evaluate_key(id)?;
        let run = self.run(id)?;
        let (program, may_move, is_held) = (self.program_of(run)?, run.may_move(), run.is_held);
        for path in run.open.keys().cloned().collect::<Vec<_>>() {
            let Some(step) = self.state.live.run(id).and_then(|run| run.open.get(&path)) else { continue };
            self.timers.extend(step.due().map(|at| (at, Timer::Step(id, path.clone()))));
            match &step.phase {
                Phase::Calling { .. } => self.recover_call(id, &path)?,
                Phase::Waiting if watch_token(step).is_some() && !is_held => self.watch(id, &program, &path)?,
                _ if !may_move => {}
                Phase::Unbegun => self.begin(id, &program, &path)?,
                Phase::Ready | Phase::Retrying { .. } => {
                    self.consequences.push_back(Work::Dispatch { run: id, step: path, is_next: false })
                }
                Phase::Block(block) if step.is_evaluating && block.failure.is_none() => {
                    self.evaluate(id, &program, Task::Condition { path })?
                }
                Phase::Block(_) => self.consequences.push_back(Work::Visit(id, path)),
                _ => {}
            }
        }
        self.consequences.push_back(Work::Visit(id, ROOT.into()));
        Ok(())
    }
}

fn condition_needs<'a>(program: &'a Program, path: &str) -> Result<&'a Needs, Broken> {
    Ok(expect(evaluate::condition(spec(program, path)?), "the step's condition")?.1)
}

fn state_overflows(run: &Run, ending: &StepEvent) -> bool {
    let StepEvent::Completed { effect: Some(effect), .. } = ending else { return false };
    let Completion::SetState(written) = &**effect else { return false };
    let kept = run
        .memory
        .iter()
        .flat_map(|memory| &memory.entries)
        .filter(|(key, _)| written.iter().all(|(new, _)| new != *key));
    let size = |(key, value): (&Name, &Json)| key.len() + value.inline().map_or(128, |raw| raw.text().len());
    kept.chain(written.iter().map(|(key, value)| (key, value))).map(size).sum::<usize>() > limits::STATE_BYTES
}
