//! Deciding: the one worker that leads turns commands, reports and the passing of time into entries and effects.
//!
//! Each entry is applied as it is emitted, so a decision sees its own consequences. All that a decision emits commits
//! together. What the leader holds beyond [`State`] (its agenda, timers and tool queues) follows from that state, and
//! is rebuilt by [`Leader::new`].

mod admission;
mod agents;
mod apply_set;
mod built_in;
mod calendar;
mod calls;
mod catalog;
mod consents;
mod credentials;
mod directory;
mod endings;
mod items;
mod launches;
mod mcp_servers;
mod people;
mod posts;
mod relations;
mod requests;
mod restores;
mod schedules;
mod spawn;
mod steps;
mod triggers;
mod turns;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use weir_schemas::identity::Identities;
use weir_schemas::ir::{Definition, Program};
use weir_schemas::log::{Entry, Event, Note, Provenance, Record, Resource, RunEvent, StepEvent};
use weir_schemas::object::Keeper;
use weir_schemas::runtime::LAUNCH_STEP;
use weir_schemas::{Digest, Id, Name, Raw, Refusal, Time};

use self::calls::ToolQueue;
use self::triggers::Announcement;
use crate::command::{Answer, Input, Report};
use crate::effect::{Effect, Output};
use crate::programs::Programs;
use crate::rows::{Archive, Row};
use crate::run::Run;
use crate::{HashMap, State};

/// Moves that one decision makes before the rest joins the agenda, so that a long run cannot hold up the others.
const MOVES_PER_DECISION: usize = 32;

/// What a leader is given from outside.
#[derive(Clone)]
pub struct Term {
    pub epoch: u64,
    /// Random, and new for each term. Other workers reach the leader by it.
    pub leader: Digest,
    /// Random, and the same for the life of a log.
    pub seed: u64,
    /// The `source` of this namespace's events.
    pub source: String,
    pub identities: Identities,
    /// Where launches go that name no host.
    pub host: Name,
    pub archive: Arc<dyn Archive>,
    pub programs: Arc<Programs>,
    /// Without one, a `model` step renders its `fallback`.
    pub has_model: bool,
}

pub struct Leader {
    pub state: State,
    pub output: Output,
    term: Term,
    began: Time,
    /// Of the first record of this term.
    first_position: u64,
    now: Time,
    /// Work that follows from the decision under way.
    consequences: VecDeque<Work>,
    agenda: VecDeque<Work>,
    timers: BTreeSet<(Time, Timer)>,
    timers_have_turn: bool,
    tool_queues: HashMap<Name, ToolQueue>,
    announcements: VecDeque<Announcement>,
    cause: Cause,
    /// Set while reacting to a suppression: announcing another could go on for ever.
    suppresses_silently: bool,
    /// Given to the next record.
    request_id: Option<Box<str>>,
    is_draining: bool,
}

#[derive(Debug)]
enum Work {
    /// Make the next move of a run (for the root path) or of one of its blocks.
    Visit(Id, Name),
    /// Send a call through the gate. `is_next` lets it pass those queued for its tool.
    Dispatch { run: Id, step: Name, is_next: bool },
    /// Take up again whatever the run is owed: after a takeover, or when it is resumed.
    Revive(Id),
    /// Give the places that a tool has free to the calls that wait for it.
    Release(Name),
    /// Look at an agent's oldest deferred firing.
    Screen(Name),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Timer {
    Step(Id, Name),
    Slot(Name, Digest),
    /// Try again a tool that had no worker.
    Probe(Name),
    Reminder(Id),
    /// Stop waiting for a call that an earlier leader meant to finish.
    HandedOver(Id, Name),
}

/// Where the events now being emitted come from, for the triggers that they may fire.
#[derive(Clone, Copy, Default)]
struct Cause {
    hops: u8,
    is_test: bool,
    provenance: Provenance,
}

/// A run's state contradicts its program or itself. That run is parked; the others go on.
#[derive(Debug)]
struct Broken(String);

impl From<Refusal> for Broken {
    fn from(refusal: Refusal) -> Broken {
        Broken(refusal.detail)
    }
}

type Moved = Result<(), Broken>;

fn expect<T>(value: Option<T>, what: &str) -> Result<T, Broken> {
    value.ok_or_else(|| Broken(format!("{what} is missing")))
}

impl Leader {
    /// Begins an epoch. Its first output is the entry that fences the former leader.
    pub fn new(state: State, term: Term, now: Time) -> Leader {
        let now = now.max(state.live.clock.time);
        let (output, consequences, agenda, timers, tool_queues, announcements, cause) = Default::default();
        let mut leader = Leader {
            first_position: state.live.clock.position + 1,
            state,
            output,
            term,
            began: now,
            now,
            consequences,
            agenda,
            timers,
            timers_have_turn: false,
            tool_queues,
            announcements,
            cause,
            suppresses_silently: false,
            request_id: None,
            is_draining: false,
        };
        leader.note(Note::Elected { time: now, leader: leader.term.leader });
        let mut runs: Vec<Id> = leader.state.live.runs.keys().copied().collect();
        runs.sort_unstable();
        leader.agenda.extend(runs.into_iter().map(Work::Revive));
        leader.timers.extend(leader.state.live.agents.values().flat_map(|resident| schedules::timers(&resident.agent)));
        leader.timers.extend(leader.state.live.reminders.iter().map(|(id, at)| (*at, Timer::Reminder(*id))));
        let mut screened: Vec<Name> = leader.state.live.deferred.iter().map(|(agent, _)| agent.clone()).collect();
        screened.dedup();
        leader.agenda.extend(screened.into_iter().map(Work::Screen));
        leader
    }

    pub fn decide(&mut self, input: Input, now: Time) -> Answer {
        self.begin_decision(now);
        let answer = match input {
            Input::Request(request) => self.answer(*request),
            Input::Report(report) => {
                self.take_report(report);
                Ok(Resource::Nothing)
            }
        };
        self.end_decision();
        answer
    }

    /// Makes one decision that nobody asked for, if any is due. Timers and the agenda take turns.
    pub fn work(&mut self, now: Time) -> bool {
        self.begin_decision(now);
        let timer_is_due = self.next_timer().is_some_and(|at| at <= self.now);
        if self.is_draining || (!timer_is_due && self.agenda.is_empty()) {
            return false;
        }
        self.timers_have_turn = timer_is_due && (self.agenda.is_empty() || !self.timers_have_turn);
        match self.timers_have_turn.then(|| self.timers.pop_first()).flatten() {
            Some((_, Timer::Step(run, step))) => self.for_run(run, |leader| leader.step_is_due(run, &step)),
            Some((_, Timer::Slot(agent, schedule))) => self.slot_is_due(&agent, schedule),
            Some((_, Timer::Reminder(id))) => self.reminder_is_due(id),
            Some((_, Timer::HandedOver(run, step))) => self.for_run(run, |leader| leader.recover_call(run, &step)),
            Some((_, Timer::Probe(tool))) => self.probe(&tool),
            None => self.consequences.extend(self.agenda.pop_front()),
        }
        self.end_decision();
        true
    }

    /// When [`Leader::work`] will next have something to do.
    pub fn next_due(&self) -> Option<Time> {
        let due = if self.agenda.is_empty() { self.next_timer() } else { Some(self.now) };
        due.filter(|_| !self.is_draining)
    }

    fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(at, _)| *at).filter(|_| !self.state.live.clock.effects_paused)
    }

    /// From now on it records what it is told and starts nothing. What is owed stays in the log for the next leader.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    pub fn calls_in_flight(&self) -> usize {
        self.tool_queues.values().map(ToolQueue::in_flight).sum()
    }

    pub fn calls_waiting(&self) -> usize {
        self.tool_queues.values().map(|queue| queue.waiting.len()).sum()
    }

    /// `finishing_ms` is how long it will go on with its calls in flight. Its successor waits for their outcomes.
    pub fn resign(&mut self, finishing_ms: Option<u64>) {
        let finishing_ms = finishing_ms.filter(|_| self.calls_in_flight() > 0);
        self.note(Note::Resigned { calls_end_by: finishing_ms.map(|length| self.now.plus(length)) });
    }

    pub fn vouch(&mut self) {
        self.note(Note::Vouched);
    }

    fn begin_decision(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.cause = Cause { provenance: Provenance { since: self.now, trace: None }, ..Cause::default() };
    }

    fn end_decision(&mut self) {
        self.request_id = None;
        for _ in 0..if self.is_draining { 0 } else { MOVES_PER_DECISION } {
            match self.consequences.pop_front() {
                Some(Work::Visit(run, owner)) => self.for_run(run, |leader| leader.visit(run, &owner)),
                Some(Work::Dispatch { run, step, is_next }) => {
                    self.for_run(run, |leader| leader.redispatch(run, &step, is_next))
                }
                Some(Work::Revive(run)) => self.for_run(run, |leader| leader.revive(run)),
                Some(Work::Release(tool)) => self.release(&tool),
                Some(Work::Screen(agent)) => self.screen_deferred(&agent),
                None => break,
            }
        }
        self.announce();
        self.agenda.append(&mut self.consequences);
    }

    fn take_report(&mut self, report: Report) {
        match report {
            Report::Called { run, step, token, queue, outcome } => {
                self.call_returned(&queue, token, &outcome);
                self.for_run(run, |leader| leader.take_outcome(run, &step, token, &queue, outcome));
            }
            Report::Replied { run, step, token, outcome } => self.take_turn(run, &step, token, outcome),
            Report::Launch { run, news } => self.for_run(run, |leader| leader.take_launch_news(run, news)),
            Report::Delivered { endpoint, through } => self.note(Note::Delivered { endpoint, through }),
            Report::Evaluated { subject, result } => self.take_evaluation(subject, result),
            Report::Watched { run, step, token, found } => {
                self.for_run(run, |leader| leader.take_event(run, &step, token, found))
            }
        }
    }

    /// Works on a run, unless it has ended or is parked.
    fn for_run(&mut self, id: Id, work: impl FnOnce(&mut Leader) -> Moved) {
        let Some(run) = self.state.live.run(id).filter(|run| run.ending.is_none() && run.parked.is_none()) else {
            return;
        };
        let outer = std::mem::replace(&mut self.cause, Cause::of(run));
        if self.state.live.clock.effects_paused && !run.is_held {
            self.emit_run(id, RunEvent::Held);
        }
        if let Err(Broken(reason)) = work(self) {
            self.emit_run(id, RunEvent::Parked { reason });
        }
        self.cause = outer;
    }

    fn emit(&mut self, tenant: Option<Name>, agent: Option<Name>, event: Event) {
        let record = Record { time: self.now, tenant, agent, request_id: self.request_id.take(), event };
        self.overhear(&record);
        let holder =
            relations::may_change_relations(&record.event).then(|| (record.tenant.clone(), record.agent.clone()));
        self.push(Entry::Record(record));
        if let Some((tenant, Some(agent))) = holder {
            self.settle_relations(tenant, agent);
        }
    }

    fn note(&mut self, note: Note) {
        self.push(Entry::Note(note));
    }

    fn push(&mut self, entry: Entry) {
        self.state.apply(&entry);
        self.output.entries.push(entry);
    }

    fn emit_agent(&mut self, id: &Name, event: Event) {
        let tenant = self.state.live.agents.get(id).and_then(|resident| resident.agent.tenant.clone());
        self.emit(tenant, Some(id.clone()), event);
    }

    fn emit_run(&mut self, id: Id, change: RunEvent) {
        let Some(run) = self.state.live.run(id) else { return };
        let (tenant, agent) = (run.tenant.clone(), run.agent.clone());
        let outer = std::mem::replace(&mut self.cause, Cause::of(run));
        self.emit(tenant, Some(agent), Event::Run { run: id, change });
        self.cause = outer;
    }

    /// Also keeps the step's timer and watcher in line with its phase, and goes on from a step that has ended.
    fn emit_step(&mut self, id: Id, path: &Name, change: StepEvent) {
        let look = |leader: &Leader| {
            let step = leader.state.live.run(id)?.open.get(path)?;
            Some((step.due(), steps::watch_token(step)))
        };
        let (due_before, watch) = look(self).unwrap_or_default();
        self.emit_run(id, RunEvent::Step { step: path.clone(), change });
        if path == LAUNCH_STEP {
            self.wake_host(id);
        }
        let after = look(self);
        let due_after = after.and_then(|(due, _)| due);
        if due_before != due_after {
            if let Some(at) = due_before {
                self.timers.remove(&(at, Timer::Step(id, path.clone())));
            }
            self.timers.extend(due_after.map(|at| (at, Timer::Step(id, path.clone()))));
        }
        if after.is_none() {
            self.output.effects.extend(watch.map(|token| Effect::Unwatch { token }));
            self.visit_owner_of(id, path);
        }
    }

    fn visit_owner_of(&mut self, id: Id, path: &str) {
        self.consequences.push_back(Work::Visit(id, crate::run::path::split(path).owner.into()));
    }

    /// The position that the next record will have.
    fn next_position(&self) -> u64 {
        self.state.live.clock.position + 1
    }

    /// The id of a thing that the next record makes.
    fn next_id(&self) -> Id {
        Id::new(self.now, self.next_position(), self.scrambled_position())
    }

    /// 50 bits that look random, and differ for every position.
    fn scrambled_position(&self) -> u64 {
        const MASK: u64 = (1 << 50) - 1;
        let mix = |bits: u64| {
            let spread = bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) & MASK;
            spread ^ (spread >> 25)
        };
        mix(mix(self.next_position().wrapping_add(self.term.seed)))
    }

    fn keeper<'a>(&'a mut self, tenant: Option<&'a Name>) -> Keeper<'a> {
        Keeper { tenant, unwritten: &mut self.output.objects }
    }

    fn look_up<T: DeserializeOwned>(&self, row: Row) -> Option<T> {
        self.state.rows.get(&*self.term.archive, &row)
    }

    fn program(&self, digest: Digest) -> Result<Arc<Program>, Refusal> {
        self.term.programs.get(digest, || self.look_up(Row::Definition(digest)))
    }

    fn compile(&self, definition: &Definition) -> Result<Arc<Program>, Refusal> {
        self.term.programs.get(definition.digest, || Some(definition.source.clone()))
    }

    /// The IR to put in an event: none, if the log has it.
    fn unstored(&self, definition: &Definition) -> Option<Raw> {
        let is_stored = self.state.rows.contains(&*self.term.archive, &Row::Definition(definition.digest));
        (!is_stored).then(|| definition.source.clone())
    }

    /// A run keeps its program, so that a large one is not compiled again at each step.
    fn program_of(&self, run: &Run) -> Result<Arc<Program>, Refusal> {
        match run.program.0.get() {
            Some(program) => Ok(program.clone()),
            None => self.program(run.origin.definition).inspect(|program| drop(run.program.0.set(program.clone()))),
        }
    }

    fn run(&self, id: Id) -> Result<&Run, Broken> {
        expect(self.state.live.run(id), "the run")
    }
}

impl Cause {
    fn of(run: &Run) -> Cause {
        let provenance = Provenance { since: run.since(), trace: None };
        Cause { hops: run.origin.hops.saturating_add(1), is_test: run.is_test(), provenance }
    }
}
