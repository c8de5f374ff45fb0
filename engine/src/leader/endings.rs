//! Ending a run, and all that hangs on it: its open steps, its children, its parent's step, its queue and its agent.

use weir_schemas::log::{ApprovalStatus, Event, Resource, RunEvent, StepEvent};
use weir_schemas::{Failure, Id, Name, Refusal};

use super::steps::spec;
use super::{Cause, Leader};
use crate::command::{Answer, Caller};
use crate::run::path::{self, ROOT};
use crate::run::{Phase, Run, flow};

impl Leader {
    pub(super) fn find_run(&self, caller: &Caller, id: Id) -> Result<&Run, Refusal> {
        match self.state.live.run(id).filter(|run| caller.sees(run.tenant.as_ref())) {
            Some(run) if run.ending.is_none() => Ok(run),
            _ => Err(Refusal::new(409, "run_ended", format!("there is no unfinished run `{id}`"))),
        }
    }

    /// A run that has ended stays as it is, but the runs that it spawned are still cancelled.
    pub(super) fn cancel(&mut self, caller: &Caller, id: Id) -> Answer {
        if self.state.live.run(id).is_some_and(|run| caller.sees(run.tenant.as_ref())) {
            self.cancel_runs(vec![id], &format!("cancelled by {}", caller.signature()));
        }
        Ok(Resource::Run(id))
    }

    pub(super) fn cancel_runs(&mut self, mut runs: Vec<Id>, reason: &str) {
        let mut next = 0;
        while let Some(id) = runs.get(next).copied() {
            next += 1;
            let Some(tracked) = self.state.live.runs.get(&id) else { continue };
            runs.extend(&tracked.children);
            if tracked.run.ending.is_none() {
                self.end_run(id, RunEvent::Cancelled { reason: reason.to_owned() });
            }
        }
    }

    /// Cancels the open steps inside a block, and says whether none is left. With `patient` it leaves each write that
    /// may be under way, so that its outcome is recorded, and cancels the runs that the cancelled steps waited for.
    pub(super) fn cancel_inside(&mut self, id: Id, block: &str, patient: bool) -> bool {
        let (mut held, mut children): (Vec<Name>, Vec<Id>) = Default::default();
        for path in self.state.live.run(id).map(|run| run.open_inside(block)).unwrap_or_default() {
            let Some(step) = self.state.live.run(id).and_then(|run| run.open.get(&path)) else { continue };
            let holds_a_write = step.block().is_some() && held.iter().any(|inner| path::is_inside(inner, &path));
            if patient && (step.may_be_writing() || holds_a_write) {
                held.push(path);
                continue;
            }
            match step.phase {
                Phase::Child(child) if patient => children.push(child),
                Phase::Approval(_) => self.record_verdict(id, &path, ApprovalStatus::Cancelled, None, None),
                Phase::Calling { .. } if step.is_turn() => self.hang_up(step.token),
                _ => {}
            }
            self.emit_step(id, &path, StepEvent::Cancelled);
        }
        self.cancel_runs(children, "the step that spawned it was cancelled");
        held.is_empty()
    }

    pub(super) fn end_run(&mut self, id: Id, ending: RunEvent) {
        self.cancel_inside(id, ROOT, false);
        let Some(run) = self.state.live.run(id) else { return };
        let (agent, key, origin, cause) = (run.agent.clone(), run.key.clone(), run.origin.clone(), Cause::of(run));
        let outcome = match &ending {
            RunEvent::Completed { output, .. } => Ok(output.clone()),
            RunEvent::Failed(failure) => Err(failure.clone()),
            _ => Err(Failure::new("cancelled", "the run was cancelled")),
        };
        let has_failed = matches!(ending, RunEvent::Failed(_));
        self.emit_run(id, ending);
        if has_failed && origin.extra().sent_by.is_some() {
            self.return_draft(id, &origin);
        }
        match key {
            Some(key) => self.wake_next_queued(&agent, &key, origin.extra().schedule.map(|(schedule, _)| schedule)),
            None => self.wake_all_queued(&agent),
        }

        let is_spent = self.state.live.agents.get(&agent).is_some_and(|resident| {
            let runs_once = resident.agent.launch.is_some() || resident.agent.workstation.is_some();
            (resident.agent.short_lived || (runs_once && outcome.is_err()))
                && resident.agent.status.is_live()
                && resident.activity.as_ref().is_none_or(|left| left.live_runs == 0)
        });
        if is_spent && !cause.is_test {
            let outer = std::mem::replace(&mut self.cause, cause);
            self.emit_rearming(&agent, outcome.clone().map_or_else(Event::AgentFailed, |_| Event::AgentCompleted));
            self.cause = outer;
        }

        // In the same decision as the child's end, so the parent cannot miss it.
        let Some((parent, path)) = &origin.extra().parent else { return };
        self.for_run(*parent, |leader| {
            let waiting = leader.run(*parent)?;
            if waiting.open.get(path).is_some_and(|step| step.phase == Phase::Child(id)) {
                let program = leader.program_of(waiting)?;
                let change = match outcome {
                    Ok(output) => flow::completed(leader.spawn_output(*parent, Some(&agent), Some(id), output)?),
                    Err(error) => {
                        let message = format!(
                            "agent `{agent}` ended with {}: {}",
                            error.code,
                            weir_schemas::names::excerpt(&error.message)
                        );
                        flow::failed(spec(&program, path)?, Failure::new("child_failed", message))
                    }
                };
                leader.emit_step(*parent, path, change);
            }
            Ok(())
        });
    }
}
