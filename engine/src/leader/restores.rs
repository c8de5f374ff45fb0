//! After a restore. Nothing moves until an operator says so, and work that may have gone on after the backup was made
//! asks a person before each write.

use weir_schemas::log::{Action, Event, OriginExtra, Provenance, Resource, RunEvent, StepEvent};
use weir_schemas::runtime::LAUNCH_STEP;
use weir_schemas::{Failure, Id, Name, Time};

use super::{Leader, Moved, Work};
use crate::run::{OpenStep, Phase, Run};

pub(super) fn unresolved(what: &str) -> StepEvent {
    let message = format!("the log was restored from a backup, and this {what} may have been made after that backup");
    StepEvent::Unresolved { error: Failure::new("restored", message) }
}

impl Leader {
    /// The time of the restore, if work that was owed `since` then is in doubt.
    pub(super) fn doubt(&self, since: Time) -> Option<Time> {
        self.state.live.clock.doubts_before.filter(|restored_at| since < *restored_at)
    }

    /// Whether a write must ask first. One that is idempotent need not if the backup has its arguments: any others
    /// might differ from those that were sent under the same call id.
    pub(super) fn may_have_been_sent(&self, run: &Run, step: Option<&OpenStep>, is_repeatable: bool) -> bool {
        self.doubt(run.since()).is_some_and(|restored_at| {
            !step
                .is_some_and(|step| step.resolved_at >= restored_at || (is_repeatable && step.started_at < restored_at))
        })
    }

    /// What a new run keeps of its cause. Most keep nothing.
    pub(super) fn inherit(&self, Provenance { since, trace }: Provenance) -> Option<Box<OriginExtra>> {
        let since = self.doubt(since).map(|_| since);
        (since.is_some() || trace.is_some()).then(|| Box::new(OriginExtra { since, trace, ..OriginExtra::default() }))
    }

    pub(super) fn question_launch(&mut self, id: Id) -> Moved {
        let (run, path) = (self.run(id)?, Name::const_new(LAUNCH_STEP));
        let is_owed =
            |step: &&OpenStep| step.phase == Phase::Waiting && matches!(step.action, Some(Action::Launch { .. }));
        let step = run.open.get(&path).map(|step| &**step).filter(is_owed);
        if step.is_some() && self.may_have_been_sent(run, step, false) {
            self.emit_step(id, &path, unresolved("launch"));
        }
        Ok(())
    }

    /// All in one decision, so that no host sees the pause ended and a launch not yet questioned.
    pub(super) fn resume_effects(&mut self, by: Name, sends_writes: bool) -> Resource {
        let clock = &self.state.live.clock;
        let was_paused = clock.effects_paused;
        if was_paused || (sends_writes && clock.doubts_before.is_some()) {
            self.emit(None, None, Event::EffectsResumed { by, sends_writes });
        }
        let mut runs: Vec<Id> = self.state.live.runs.keys().copied().filter(|_| was_paused).collect();
        runs.sort_unstable();
        for id in runs {
            if self.state.live.run(id).is_some_and(|run| run.is_held && run.ending.is_none()) {
                self.emit_run(id, RunEvent::Released);
            }
            self.for_run(id, |leader| leader.question_launch(id));
            self.consequences.push_back(Work::Revive(id));
        }
        Resource::Nothing
    }
}
