//! All that surrounds the engine, in memory. A test gives it a history, does one thing, and says what came of it.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_engine::command::{AgentSource, Answer, CallOutcome, Caller, Command, Input, Report, Request};
use weir_engine::effect::{Effect, ToolCall, Turn};
use weir_engine::evaluate::Loader;
use weir_engine::leader::Term;
use weir_engine::replay::{Divergence, replay};
use weir_engine::rows::{Archive, Row};
use weir_engine::trace::{Trace, run_change};
use weir_engine::{Leader, State};
use weir_schemas::ir::{Definition, EveryTool, Program};
use weir_schemas::log::{ChainReader, Entry, Event, Head, Record, Resource, Role, RunEvent, Tokens, decode, encode};
use weir_schemas::object::Keeper;
use weir_schemas::reader::read;
use weir_schemas::registry::Registration;
use weir_schemas::requests::{Message, Spawn};
use weir_schemas::time::parse_duration_ms;
use weir_schemas::tool::Tool;
use weir_schemas::{Digest, Failure, Id, Json, Name, Raw, Time};

pub use crate::disk::Disk;

/// A Monday.
pub const START: &str = "2027-01-04T00:00:00Z";

pub fn as_record(entry: &Entry) -> Option<&Record> {
    if let Entry::Record(record) = entry { Some(record) } else { None }
}

pub struct World {
    pub leader: Leader,
    pub disk: Arc<Disk>,
    pub now: Time,
    /// Whose commands and tools these are.
    pub tenant: Name,
    /// A commit each.
    pub log: Vec<Vec<Entry>>,
    /// Sent, and not yet answered.
    pub calls: VecDeque<ToolCall>,
    pub turns: VecDeque<Turn>,
    /// Evaluations and watches that have been asked for.
    pub other_effects: VecDeque<Effect>,
    /// Whether evaluations are left for the test to finish.
    pub holds_evaluations: bool,
    epoch: u64,
    unseen: Vec<String>,
}

fn elect(disk: &Arc<Disk>, epoch: u64, now: Time) -> Leader {
    let term = Term {
        host: "here".into(),
        epoch,
        leader: Digest::default(),
        seed: 7,
        source: "/weir/test".into(),
        identities: weir_schemas::identity::Identities::new("test"),
        archive: disk.clone(),
        programs: Arc::default(),
        has_model: true,
    };
    Leader::new(State::restore(&**disk), term, now)
}

pub fn definition(ir: &Value) -> Definition {
    read(&Raw::of(ir), |node| Program::read(&node, &EveryTool)).unwrap().0
}

pub fn call(id: &str, tool: &str) -> Value {
    json!({"id": id, "type": "tool", "tool": tool})
}

/// `base` with `more`'s fields added.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn grant(capability: &str, level: &str) -> Value {
    json!({"capabilities": {capability: {"level": level}}})
}

pub fn done(output: Value) -> CallOutcome {
    CallOutcome::Done(Json::small(&output))
}

pub fn lost() -> CallOutcome {
    CallOutcome::Unknown { error: Failure::new("tool_error", "lost"), retry_after_ms: None }
}

impl World {
    /// With a read tool `get` and a write tool `pay`.
    pub fn new() -> World {
        let (disk, now) = (Arc::<Disk>::default(), Time::parse(START).unwrap());
        let (log, calls, other_effects, unseen) = Default::default();
        let mut world = World {
            leader: elect(&disk, 1, now),
            disk,
            now,
            tenant: "acme".into(),
            log,
            calls,
            turns: VecDeque::new(),
            other_effects,
            holds_evaluations: false,
            epoch: 1,
            unseen,
        };
        world.tool(json!({"name": "get", "effect": "read"}));
        world.tool(json!({"name": "pay"}));
        world
    }

    pub fn commit(&mut self) {
        let output = std::mem::take(&mut self.leader.output);
        self.disk.store(output.objects);
        // Through bytes, as the real log is.
        let entries: Vec<Entry> = decode(&encode(&output.entries)).unwrap();
        let sequence = self.log.len() as u64 + 1;
        let records: Vec<&Record> = entries.iter().filter_map(as_record).collect();
        self.disk.project(self.leader.state.live.clock.position, &records, self.leader.state.take_rows(sequence));
        self.leader.state.rows.forget_through(sequence);
        self.unseen.extend(entries.iter().filter_map(as_record).map(|record| match run_change(record) {
            Some(RunEvent::Step { step, .. }) => format!("{} {step}", record.event.event_type().name()),
            _ => record.event.event_type().name().to_owned(),
        }));
        self.log.push(entries);
        for effect in output.effects {
            match effect {
                Effect::Call(call) => self.calls.push_back(*call),
                Effect::Turn(turn) => self.turns.push_back(*turn),
                other => self.other_effects.push_back(other),
            }
        }
    }

    /// Lets the engine do all that it can without the outside world.
    pub fn settle(&mut self) {
        self.commit();
        while self.leader.work(self.now) || (!self.holds_evaluations && self.finish_evaluation()) {
            self.commit();
        }
    }

    pub fn finish_evaluation(&mut self) -> bool {
        let place = self.other_effects.iter().position(|effect| matches!(effect, Effect::Evaluate(..)));
        let Some(Effect::Evaluate(subject, job)) = place.and_then(|place| self.other_effects.remove(place)) else {
            return false;
        };
        let mut objects = Vec::new();
        let result = job.run(Some(self.disk.clone()), &mut objects).map_err(|halt| halt.into_failure());
        drop(job);
        self.disk.store(objects);
        self.leader.decide(Input::Report(Report::Evaluated { subject, result }), self.now).unwrap();
        true
    }

    /// Loses all that is not committed, and elects a new leader `downtime` later. Calls in flight stay answerable.
    pub fn crash(&mut self, downtime: &str) {
        self.now = self.now.plus(parse_duration_ms(downtime).unwrap());
        self.epoch += 1;
        self.other_effects.clear();
        self.leader = elect(&self.disk, self.epoch, self.now);
    }

    pub fn restart(&mut self, downtime: &str) {
        self.unseen.clear();
        self.crash(downtime);
        self.settle();
    }

    /// The log so far is a backup, which is restored `downtime` later.
    pub fn restore(&mut self, downtime: &str) {
        self.restore_from(self.now, downtime);
    }

    /// `made_at` is by the clock, which log time may be ahead of.
    pub fn restore_from(&mut self, made_at: Time, downtime: &str) {
        let mut state = State::restore(&*self.disk);
        let mut head = Head { position: state.live.clock.position, ..Head::default() };
        let mut chain = ChainReader::after(head);
        let times = [made_at, state.live.clock.time];
        let frame = head.restore(Digest::default(), times, made_at.plus(parse_duration_ms(downtime).unwrap()));
        let commit = chain.read(1, &frame.unwrap()).unwrap().unwrap();
        let entries: Vec<Entry> = commit.into_iter().map(|(entry, _)| entry).collect();
        entries.iter().for_each(|entry| state.apply(entry));
        self.disk.project(head.position, &entries.iter().filter_map(as_record).collect::<Vec<_>>(), state.take_rows(0));
        self.log.push(entries);
        (self.calls, self.turns) = Default::default();
        self.restart(downtime);
    }

    /// Time goes by, and each timer fires at its time.
    pub fn pass(&mut self, duration: &str) {
        self.unseen.clear();
        let end = self.now.plus(parse_duration_ms(duration).unwrap());
        while let Some(due) = self.leader.next_due().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.settle();
        }
        self.now = end;
    }

    pub fn request(&self, command: Command) -> Request {
        Request { caller: Caller::new(Role::Admin, self.tenant.clone(), None), command, idempotency: None, inbox: None }
    }

    pub fn decide(&mut self, input: Input) -> Answer {
        self.unseen.clear();
        let answer = self.leader.decide(input, self.now);
        self.settle();
        answer
    }

    pub fn send(&mut self, command: Command) -> Answer {
        self.decide(Input::Request(Box::new(self.request(command))))
    }

    pub fn answer(&mut self, call: &ToolCall, outcome: CallOutcome) {
        self.decide(report(call, outcome)).unwrap();
    }

    /// Answers the oldest call.
    pub fn reply(&mut self, outcome: CallOutcome) -> ToolCall {
        let call = self.calls.pop_front().expect("a call is in flight");
        self.answer(&call, outcome);
        call
    }

    /// A reply to `turn` that calls `tools` and costs 15 tokens.
    pub fn model_reply(&self, turn: &Turn, text: &str, tools: &[&str]) -> Input {
        let calls: Vec<Value> = tools.iter().map(|tool| json!({"id": "", "name": tool, "arguments": {}})).collect();
        let reply = self.keep(&json!({"text": text, "tool_calls": calls, "stop": "end", "api": "openai"}));
        turn_report(turn, Ok((reply, Tokens { input: 10, output: 5 })))
    }

    /// Answers the oldest turn.
    pub fn model_says(&mut self, text: &str, tools: &[&str]) {
        let turn = self.turns.pop_front().expect("a turn is in flight");
        self.decide(self.model_reply(&turn, text, tools)).unwrap();
    }

    /// Asserts that the last action led to exactly these events.
    #[track_caller]
    pub fn then(&self, events: &[&str]) {
        assert_eq!(self.unseen, events);
    }

    pub fn tool(&mut self, fields: Value) {
        let document = Raw::of(&with(json!({"transport": {"kind": "nats"}}), fields));
        self.send(Command::RegisterTool(Arc::new(read(&document, |node| Tool::read(&node, &self.tenant)).unwrap())))
            .unwrap();
    }

    pub fn template(&mut self, document: Value) {
        let registration = read(&Raw::of(&document), |node| Registration::read(&node, &EveryTool)).unwrap();
        self.send(Command::RegisterTemplate(Box::new(registration))).unwrap();
    }

    pub fn put(&mut self, key: Option<&Name>, ir: Value) -> Name {
        match self.send(Command::PutAgent { key: key.cloned(), source: AgentSource::Ir(definition(&ir)) }) {
            Ok(Resource::Agent { id, .. }) => id,
            other => panic!("{other:?}"),
        }
    }

    pub fn agent(&mut self, ir: Value) -> Name {
        self.put(None, ir)
    }

    pub fn spawn(&mut self, agent_type: &str, parent: Option<&Name>) -> Result<(Name, Option<Id>), Name> {
        let spawn = Spawn {
            agent_type: agent_type.into(),
            tenant: Some("acme".into()),
            parent: parent.cloned(),
            ..Spawn::default()
        };
        match self.send(Command::Spawn(Box::new(spawn))).map_err(|refusal| refusal.code)? {
            Resource::Spawned { agent, run } => Ok((agent, run)),
            other => panic!("{other:?}"),
        }
    }

    pub fn keep(&self, value: &Value) -> Json {
        let mut objects = Vec::new();
        let json = Keeper { tenant: Some(&"acme".into()), unwritten: &mut objects }.keep(Raw::of(value));
        self.disk.store(objects);
        json
    }

    pub fn start(&mut self, agent: &Name, input: Value) -> Id {
        match self.send(Command::StartRun { agent: agent.clone(), input: self.keep(&input) }) {
            Ok(Resource::Run(run)) => run,
            other => panic!("{other:?}"),
        }
    }

    pub fn run(&mut self, ir: Value) -> Id {
        let agent = self.agent(ir);
        self.start(&agent, json!({}))
    }

    pub fn message(&mut self, sender: &str, text: &str) {
        self.send(Command::PostMessage(Box::new(Message::new("thread".into(), sender.into(), text.to_owned()))))
            .unwrap();
    }

    pub fn records(&self, run: Id) -> Vec<(u64, Record)> {
        self.disk.runs.lock().unwrap()[&run].clone()
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<Id> {
        let mut runs: Vec<Id> = self.disk.runs.lock().unwrap().keys().copied().collect();
        runs.sort();
        runs
    }

    pub fn trace(&self, run: Id) -> Value {
        let records = self.records(run);
        let mut trace = Trace::new(records.iter().map(|(position, record)| (*position, record)), true).unwrap();
        for value in trace.large_values() {
            let Json::Stored(link) = &value else { continue };
            *value = Json::Inline(self.disk.raw(link).unwrap());
        }
        json!(trace)
    }

    /// One field of every run, oldest first.
    pub fn of_runs(&self, pointer: &str) -> Vec<Value> {
        self.runs().into_iter().map(|run| self.trace(run).pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.log.iter().flatten().filter_map(as_record).map(|record| &record.event)
    }

    /// Approves or denies what the run waits for at `step`.
    pub fn decide_approval(&mut self, run: Id, step: &str, approve: bool) -> Answer {
        let trace = self.trace(run);
        let wait = trace["waiting_for"].as_array().unwrap().iter().find(|wait| wait["step"] == step).unwrap();
        let approval = Id::parse(wait["approval_id"].as_str().unwrap()).unwrap();
        self.send(Command::DecideApproval { approval, approve, comment: None })
    }

    pub fn replay(&self, run: Id, edited: Option<Value>) -> Option<Box<Divergence>> {
        let records = self.records(run);
        let Some(RunEvent::Created(origin)) = run_change(&records[0].1) else {
            panic!("a run starts with its creation")
        };
        let source: Raw = (&*self.disk as &dyn Archive).get(&Row::Definition(origin.definition)).unwrap();
        let compile = |source: &Raw| Arc::new(Program::compile(source).unwrap());
        let program = compile(&edited.map_or(source.clone(), |ir| Raw::of(&ir)));
        replay(
            records.iter().map(|(position, record)| (*position, record)),
            compile(&source),
            program,
            self.disk.clone(),
        )
    }
}

pub fn report(call: &ToolCall, outcome: CallOutcome) -> Input {
    Input::Report(Report::Called {
        run: call.run,
        step: call.step.clone(),
        token: call.token,
        queue: call.tool.queue(),
        outcome,
    })
}

pub fn turn_report(turn: &Turn, outcome: Result<(Json, Tokens), CallOutcome>) -> Input {
    Input::Report(Report::Replied { run: turn.run, step: turn.step.clone(), token: turn.token, outcome })
}
