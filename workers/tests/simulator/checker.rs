//! Reads the log as it grows, and holds it against what the users and the tools have seen.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use weir_engine::State;
use weir_engine::effect::ToolCall;
use weir_schemas::log::{ChainReader, Entry, Event, Note, Origin, Record, RunEvent, StepEvent};
use weir_schemas::{Digest, Id, Name, Time};

use crate::agents::{KINDS, SLOT_MS};

#[derive(Default)]
pub struct Checker {
    pub chain: ChainReader,
    /// Used to find what waits for a person, and to compare the views with. The rules below keep their own books.
    pub state: State,
    /// The position of the newest run that a user was told of.
    pub last_acknowledged: u64,
    /// The call id of each write that the log says is done.
    pub writes_done: BTreeSet<Digest>,
    /// Calls that a leader took over from one that was cut short.
    pub interrupted_calls: u64,
    /// By agent.
    pub next_slots: BTreeMap<Name, Time>,
    /// By the number that their user gave as input.
    runs: BTreeMap<u64, Id>,
    refused: BTreeSet<u64>,
    agents: BTreeMap<Name, Standing>,
    /// By position, the epoch and whether the call has been made.
    intents: BTreeMap<u64, (u64, bool)>,
    writes: BTreeSet<Digest>,
    /// The last epoch that has done more than be elected, and the epochs that ended by resigning.
    working_epoch: u64,
    resigned: BTreeSet<u64>,
}

#[derive(Default)]
struct Standing {
    parent: Option<Name>,
    is_forbidden: bool,
    is_stopped: bool,
}

impl Checker {
    pub fn read(&mut self, frames: &[Bytes]) {
        for (sequence, frame) in (1..).zip(frames).skip(self.chain.head.sequence as usize) {
            let entries =
                self.chain.read(sequence, frame).unwrap_or_else(|fault| panic!("the chain is broken: {fault}"));
            for (entry, _) in entries.into_iter().flatten() {
                let (before, epoch) = (self.state.live.clock.time, self.chain.head.epoch);
                self.state.apply(&entry);
                assert!(self.state.live.clock.time >= before, "log time went back");
                match &entry {
                    Entry::Note(Note::Elected { .. }) => continue,
                    Entry::Note(Note::Resigned { .. }) => drop(self.resigned.insert(epoch)),
                    Entry::Note(_) => {}
                    Entry::Record(record) => self.see_record(record),
                }
                self.working_epoch = epoch;
            }
        }
    }

    pub fn unfinished_runs(&self) -> Vec<(Id, Name)> {
        let runs = self.state.live.runs.values().map(|tracked| &tracked.run).filter(|run| run.ending.is_none());
        runs.map(|run| (run.id, run.agent.clone())).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn see_start(&mut self, number: u64, run: Id) {
        assert_eq!(self.runs.get(&number), Some(&run), "an acknowledged command is not in the log");
        self.last_acknowledged = self.last_acknowledged.max(run.position());
    }

    pub fn see_refusal(&mut self, number: u64) {
        assert!(!self.runs.contains_key(&number), "a refused command is in the log");
        self.refused.insert(number);
    }

    pub fn see_call(&mut self, call: &ToolCall) {
        let intent = self.intents.insert(call.token, (call.intent.epoch, true));
        assert_eq!(intent, Some((call.intent.epoch, false)), "a call was made with no unused intent in the log");
        let is_replaced = self.working_epoch > call.intent.epoch && !self.resigned.contains(&call.intent.epoch);
        assert!(!is_replaced, "a leader that had been replaced started a call");
    }

    fn see_record(&mut self, record: &Record) {
        let Some(agent) = &record.agent else { return };
        let forbids = |definition| KINDS.iter().any(|kind| kind.forbidden.digest == definition);
        let standing = self.agents.entry(agent.clone()).or_default();
        match &record.event {
            Event::AgentSpawned { agent: spawned, .. } => {
                standing.parent = spawned.parent.clone();
                self.next_slots
                    .extend(spawned.setup.schedules.iter().map(|slots| (agent.clone(), slots.next.unwrap())));
            }
            Event::AgentUpdated { setup, .. } => standing.is_forbidden = forbids(setup.definition),
            Event::AgentPaused { .. } | Event::AgentRevoked { .. } => standing.is_stopped = true,
            Event::AgentResumed => standing.is_stopped = false,
            Event::ScheduleMissed(missed) => self.see_slots(agent, missed.first, missed.count),
            Event::Run { run, change: RunEvent::Created(origin) } => self.see_run(agent, *run, origin),
            Event::Run { run, change: RunEvent::Step { step, change } } => {
                self.see_step(agent, Digest::of(&[run.as_bytes(), step.as_bytes()]), change)
            }
            Event::Run { change: RunEvent::Parked { reason }, .. } => panic!("a run was parked: {reason}"),
            _ => {}
        }
    }

    fn see_run(&mut self, agent: &Name, run: Id, origin: &Origin) {
        let trigger: serde_json::Value = origin.trigger.inline().unwrap().decode().unwrap();
        if let Some(slot) = trigger["scheduled_for"].as_str() {
            self.see_slots(agent, Time::parse(slot).unwrap(), 1);
        } else if trigger["kind"] == "manual" {
            let number = origin.input.inline().unwrap().decode().unwrap();
            assert!(!self.refused.contains(&number), "a refused command is in the log");
            assert!(self.runs.insert(number, run).is_none(), "a command took effect twice");
        }
    }

    fn see_slots(&mut self, agent: &Name, first: Time, count: u64) {
        let expected = self.next_slots.insert(agent.clone(), first.plus(count * SLOT_MS));
        assert_eq!(Some(first), expected, "a slot was skipped or came twice");
    }

    fn see_step(&mut self, agent: &Name, call_id: Digest, change: &StepEvent) {
        match change {
            StepEvent::Started { dispatch: Some(dispatch), .. } | StepEvent::Dispatched(dispatch) => {
                let Some(intent) = dispatch.intent else { return };
                assert_eq!(intent.epoch, self.chain.head.epoch);
                self.intents.insert(self.state.live.clock.position, (intent.epoch, false));
                self.writes.extend((!intent.repeatable).then_some(call_id));
                let parent = |standing: &&Standing| self.agents.get(standing.parent.as_ref()?);
                for standing in std::iter::successors(self.agents.get(agent), parent) {
                    let may = !standing.is_stopped && (intent.repeatable || !standing.is_forbidden);
                    assert!(may, "a call was dispatched beyond the authority of {agent}");
                }
            }
            StepEvent::Completed { .. } => self.writes_done.extend(self.writes.get(&call_id)),
            StepEvent::Unresolved { error } | StepEvent::Retrying { error, .. } => {
                self.interrupted_calls += u64::from(error.code == "interrupted")
            }
            _ => {}
        }
    }
}
