//! How a run's events reach beyond it: its agent's queues, its ancestors' budgets, and rows.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weir_schemas::log::{Completion, DailyUse, Record, RunEvent, RunStatus, StepEvent};
use weir_schemas::runtime::LAUNCH_STEP;
use weir_schemas::{Digest, Id, Name, Time};

use super::{Live, State};
use crate::HashMap;
use crate::rows::Row;
use crate::run::{Charge, Memo, Run};

#[derive(PartialEq, Debug)]
pub struct Tracked {
    pub run: Run,
    /// The runs that it spawned, while they are in memory.
    pub children: BTreeSet<Id>,
    /// The status in its row, and whether that is due another look.
    pub(super) written: Memo<Option<RunStatus>>,
    is_touched: Memo<bool>,
}

/// The row of a run that is in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveRun {
    pub id: Id,
    pub tenant: Option<Name>,
    pub agent: Name,
    pub status: RunStatus,
}

/// An agent's unfinished runs. Test runs are only in `runs`: they take no slot.
#[derive(PartialEq, Debug, Default)]
pub struct Activity {
    pub runs: BTreeSet<Id>,
    pub live_runs: usize,
    pub queued: BTreeSet<Id>,
    /// Those whose concurrency key is still being evaluated. Later runs wait, so that order is kept.
    pub unkeyed: BTreeSet<Id>,
    pub lines: HashMap<Name, Line>,
    pub by_schedule: HashMap<Digest, BTreeSet<Id>>,
}

/// The runs of one concurrency key.
#[derive(PartialEq, Debug, Default)]
pub struct Line {
    pub admitted: u32,
    pub waiting: BTreeSet<Id>,
}

impl Activity {
    /// Enters or removes the run as it stands. A change is a removal before it and an entry after.
    fn index(&mut self, run: &Run, enter: bool) {
        let mark = |set: &mut BTreeSet<Id>| {
            if enter {
                set.insert(run.id)
            } else {
                set.remove(&run.id)
            };
        };
        mark(&mut self.runs);
        if run.is_test() {
            return;
        }
        self.live_runs = if enter { self.live_runs + 1 } else { self.live_runs - 1 };
        if !run.admitted {
            mark(&mut self.queued);
        }
        if let Some((schedule, _)) = run.origin.extra().schedule {
            mark(self.by_schedule.entry(schedule).or_default());
            self.by_schedule.retain(|_, runs| !runs.is_empty());
        }
        let Some(key) = &run.key else { return mark(&mut self.unkeyed) };
        let line = self.lines.entry(key.clone()).or_default();
        match (run.admitted, enter) {
            (true, true) => line.admitted += 1,
            (true, false) => line.admitted -= 1,
            (false, _) => mark(&mut line.waiting),
        }
        if *line == Line::default() {
            self.lines.remove(key);
        }
    }
}

fn input_bytes(run: &Run) -> usize {
    [&run.origin.input, &run.origin.trigger].iter().filter_map(|json| json.inline()).map(|raw| raw.text().len()).sum()
}

impl Live {
    pub fn run(&self, id: Id) -> Option<&Run> {
        self.runs.get(&id).map(|tracked| &tracked.run)
    }

    pub fn activity(&self, agent: &str) -> Option<&Activity> {
        self.agents.get(agent)?.activity.as_deref()
    }

    /// Its parent and its agent must be in memory already.
    pub(super) fn track(&mut self, run: Run) {
        if let Some(parent) = run.parent().and_then(|parent| self.runs.get_mut(&parent)) {
            parent.children.insert(run.id);
        }
        if let Some(resident) = self.agents.get_mut(&run.agent).filter(|_| run.ending.is_none()) {
            resident.activity.get_or_insert_default().index(&run, true);
        }
        self.input_bytes += input_bytes(&run);
        let (written, is_touched) = Default::default();
        self.runs.insert(run.id, Box::new(Tracked { run, children: BTreeSet::new(), written, is_touched }));
    }
}

impl State {
    pub(super) fn apply_run_event(&mut self, id: Id, record: &Record, change: &RunEvent) {
        if let RunEvent::Created(origin) = change {
            let (run, extra) = (Run::new(id, record, origin), origin.extra());
            self.store_definition(origin.definition, extra.source.as_ref());
            extra.advances.into_iter().for_each(|schedule| self.advance_schedule(&run.agent, schedule));
            extra.dedupe.into_iter().for_each(|dedupe| self.rows.put(Row::Dedupe(dedupe), &id));
            self.live.track(run);
        }
        let Some(tracked) = self.live.runs.get_mut(&id) else { return };
        if !std::mem::replace(&mut tracked.is_touched.0, true) {
            self.touched_runs.push(id);
        }
        let run = &mut tracked.run;
        let has_ended = change.ending().is_some();
        let moves_in_queue = has_ended || matches!(change, RunEvent::Keyed { .. } | RunEvent::Admitted);
        let mut resident = if moves_in_queue { self.live.agents.get_mut(&run.agent) } else { None };
        let mut activity = resident.as_mut().and_then(|resident| resident.activity.as_mut());
        activity.iter_mut().for_each(|activity| activity.index(run, false));
        let charge = run.apply(self.live.clock.position, record.time, change);
        activity.iter_mut().filter(|_| !has_ended).for_each(|activity| activity.index(run, true));
        resident.into_iter().for_each(|resident| drop(resident.activity.take_if(|activity| activity.runs.is_empty())));

        match change {
            RunEvent::Step {
                change: StepEvent::ApprovalRequested(approval) | StepEvent::ApprovalDecided(approval),
                ..
            } => {
                self.rows.put(Row::Approval(approval.id), approval);
            }
            RunEvent::Step { change: StepEvent::Completed { effect: Some(effect), .. }, .. } => {
                if let (Completion::SetState(_), Some(memory), false) = (&**effect, &run.memory, run.is_test()) {
                    let (agent, key) = (run.agent.clone(), run.key.clone().unwrap_or_default());
                    self.rows.put(Row::MemoryVersion { agent: agent.clone(), key: key.clone() }, &memory.version);
                    self.rows.put(Row::Memory { agent, key }, memory);
                }
            }
            _ if has_ended => {
                let agent = run.agent.clone();
                self.evict_run(id);
                self.evict_agent(&agent);
            }
            _ => {}
        }
        if let (RunEvent::Step { step, change }, Some(agent)) = (change, &record.agent)
            && step == LAUNCH_STEP
        {
            self.follow_launch(agent, id, change);
        }
        charge.into_iter().for_each(|charge| self.charge_ancestors(id, &charge, record.time));
    }

    fn charge_ancestors(&mut self, id: Id, charge: &Charge, time: Time) {
        let mut next_agent = charge.capability().and_then(|_| Some(self.live.run(id)?.agent.clone()));
        let mut next_run = Some(id);
        while let Some(tracked) = next_run.and_then(|id| self.live.runs.get_mut(&id)) {
            if tracked.run.id != id {
                tracked.run.spent.add(charge);
            }
            // A run's own events give what it spent, but not what its descendants did.
            if tracked.run.has_spawned {
                self.rows.put(Row::Spent(tracked.run.id), &(tracked.run.id, &tracked.run.spent));
            }
            next_run = tracked.run.parent();
        }
        while let Some((resident, capability)) =
            next_agent.and_then(|id| self.live.agents.get_mut(&id)).zip(charge.capability())
        {
            let agent = &mut resident.agent;
            DailyUse::add(&mut agent.usage, capability, time, 1);
            self.rows.put(Row::LiveAgent(agent.id.clone()), agent);
            next_agent = agent.parent.clone();
        }
    }

    fn evict_run(&mut self, id: Id) {
        let is_spent = |tracked: &Tracked| tracked.run.ending.is_some() && tracked.children.is_empty();
        let mut next = Some(id);
        while let Some(id) = next.filter(|id| self.live.runs.get(id).is_some_and(|tracked| is_spent(tracked))) {
            let Some(tracked) = self.live.runs.remove(&id) else { return };
            self.live.input_bytes -= input_bytes(&tracked.run);
            next = tracked.run.parent();
            if let Some(parent) = next.and_then(|parent| self.live.runs.get_mut(&parent)) {
                parent.children.remove(&id);
            }
            if tracked.written.0.is_some() {
                self.rows.delete(Row::LiveRun(id));
            }
            if tracked.run.has_spawned {
                self.rows.delete(Row::Spent(id));
            }
        }
    }

    pub(super) fn write_run_statuses(&mut self) {
        for id in self.touched_runs.drain(..) {
            let Some(tracked) = self.live.runs.get_mut(&id) else { continue };
            let (run, status) = (&tracked.run, tracked.run.status());
            tracked.is_touched.0 = false;
            if tracked.written.0.replace(status) != Some(status) {
                self.rows.put(
                    Row::LiveRun(id),
                    &LiveRun { id, tenant: run.tenant.clone(), agent: run.agent.clone(), status },
                );
            }
        }
    }
}
