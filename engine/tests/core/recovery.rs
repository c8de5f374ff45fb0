//! Random histories, with crashes that lose whatever was not committed.

use std::collections::HashSet;

use proptest::prelude::*;
use serde_json::{Value, json};
use weir_engine::State;
use weir_engine::command::{AgentSource, CallOutcome, Command, Input};
use weir_engine::run::Phase;
use weir_schemas::log::{Entry, Event, Resolution, RunEvent, StepEvent};
use weir_schemas::requests::Message;
use weir_schemas::{Failure, Id, Json, Name};

use crate::world::*;

fn programs() -> Vec<Value> {
    let optional = |step| with(step, json!({"on_error": "continue"}));
    let count =
        json!({"id": "count", "type": "set", "state": {"n": "{{ (state.n | default(0)) + (input | length) }}"}});
    let child = |id, wait| json!({"id": id, "type": "spawn", "template": "child", "wait": wait, "timeout": "90s"});
    let limited = json!({"budget": {"max_calls": 6}, "capabilities": {"pay": {"level": "auto_act_limited", "limits": {"max_per_day": 3}}}});
    vec![
        json!({"concurrency": {"limit": 1, "key": "input | length"}, "steps": [count, optional(call("ask", "pay")), call("read", "get")]}),
        json!({"guards": limited, "delegation": {"allowedChildTypes": ["child"]}, "steps": [child("loose", false), child("awaited", true)]}),
        json!({"guards": grant("pay", "auto_act_limited"), "steps": [
            {"id": "each", "type": "for_each", "items": [1, 2, 3], "concurrency": 2, "timeout": "2m", "steps": [
                {"id": "both", "type": "parallel", "steps": [call("write", "pay"), {"id": "go", "type": "wait", "signal": "go"}]},
            ]},
        ]}),
        json!({"triggers": [{"kind": "schedule", "cron": "* * * * *", "overlap": "queue"}], "steps": [
            {"id": "poll", "type": "loop", "until": "steps.read or input | length", "max": 2, "steps": [call("read", "get"), {"id": "nap", "type": "sleep", "for": "20s"}]},
        ]}),
        json!({"guards": grant("thread_replies", "draft_only"), "steps": [{"id": "say", "type": "reply", "text": "seen"}], "triggers": [
            {"kind": "message_arrival", "dedupe": "trigger.message.text | length"},
            {"kind": "event", "type": "run.failed"},
        ]}),
        json!({"guards": with(grant("pay", "auto_act_limited"), json!({"budget": {"max_tokens": 60}})), "steps": [
            {"id": "each", "type": "for_each", "items": [1, 2], "concurrency": 2, "steps": [
                {"id": "think", "type": "model", "prompt": "{{ input.text }}", "tools": ["get", "pay"], "max_turns": 3,
                 "output_schema": {"type": "integer"}, "timeout": "2m"},
            ]},
        ]}),
    ]
}

/// What happens next, and a number that picks what it happens to.
pub type Happening = (u8, usize);
pub const KINDS_OF_HAPPENING: u8 = 28;

struct History {
    world: World,
    agents: Vec<Name>,
    /// Writes that may have reached their tool.
    written: HashSet<(Id, Name)>,
    seen_tokens: HashSet<u64>,
}

fn pick<T: Clone>(items: impl IntoIterator<Item = T>, number: usize) -> Option<T> {
    let items: Vec<T> = items.into_iter().collect();
    items.get(number % items.len().max(1)).cloned()
}

impl History {
    fn new() -> History {
        let mut world = World::new();
        world.template(json!({"agentType": "child", "ir": {"guards": grant("pay", "auto_act_limited"), "steps": [call("write", "pay"), call("read", "get")]}}));
        let agents = programs().into_iter().map(|ir| world.agent(ir)).collect();
        world.holds_evaluations = true;
        History { world, agents, written: HashSet::new(), seen_tokens: HashSet::new() }
    }

    /// Open steps, each with the approval that it waits for.
    fn open_steps(&self, is_wanted: fn(&Phase) -> bool) -> Vec<(Id, Name, Option<Id>)> {
        let approval = |phase: &Phase| if let Phase::Approval(approval) = phase { Some(approval.id) } else { None };
        let runs = self.world.leader.state.live.runs.values().map(|tracked| &tracked.run);
        let steps = runs.flat_map(|run| run.open.iter().map(move |(path, step)| (run.id, path, &step.phase)));
        let mut found: Vec<_> = steps
            .filter(|(.., phase)| is_wanted(phase))
            .map(|(run, path, phase)| (run, path.clone(), approval(phase)))
            .collect();
        found.sort();
        found
    }

    fn command(&self, (kind, number): Happening) -> Option<Command> {
        let (agent, run) =
            (pick(self.agents.clone(), number)?, pick(self.open_steps(|_| true), number).map(|(run, ..)| run));
        let text = "x".repeat([1, 2, 70_000][number / 5 % 3]);
        Some(match kind {
            0..=3 => Command::StartRun { agent, input: self.world.keep(&json!({"text": text})) },
            4 => Command::PostMessage(Box::new(Message::new("thread".into(), "person".into(), text))),
            5 => Command::Signal { run: run?, name: "go".into(), body: Json::null() },
            6 => {
                let approval = pick(self.open_steps(|phase| matches!(phase, Phase::Approval(_))), number)?.2?;
                Command::DecideApproval { approval, approve: number % 3 > 0, comment: None }
            }
            7 => {
                let (run, step, _) = pick(self.open_steps(|phase| matches!(phase, Phase::Unresolved(_))), number)?;
                Command::Resolve {
                    run,
                    step: Some(step),
                    attempt: None,
                    resolution: [Resolution::Done, Resolution::Failed][number % 2],
                    output: Json::null(),
                }
            }
            8 if number % 3 == 0 => Command::Cancel(run?),
            8 => Command::PutAgent {
                key: Some(agent),
                source: AgentSource::Ir(definition(&pick(programs(), number / 5)?)),
            },
            9 if number % 7 == 0 => Command::Revoke { agent },
            9 => Command::Pause { agent },
            10 => Command::Resume { agent },
            _ => {
                let drafts = self
                    .world
                    .events()
                    .filter_map(|event| if let Event::DraftCreated(draft) = event { Some(draft.id) } else { None });
                Command::SendDraft { draft: pick(drafts, number)?, args: None }
            }
        })
    }

    fn happen(&mut self, (kind, number): Happening) {
        let input = match kind {
            0..=11 => self.command((kind, number)).map(|command| Input::Request(Box::new(self.world.request(command)))),
            12..=16 => self.world.calls.remove(number % self.world.calls.len().max(1)).map(|call| {
                let outcome = match number / 3 % 7 {
                    0 => lost(),
                    1 => CallOutcome::Failed(Failure::new("tool_error", "400")),
                    2 => CallOutcome::NotTaken,
                    other => done(json!(other % 2)),
                };
                if matches!(outcome, CallOutcome::NotTaken) {
                    self.written.remove(&(call.run, call.step.clone()));
                }
                report(&call, outcome)
            }),
            24.. => self.world.turns.remove(number % self.world.turns.len().max(1)).map(|turn| match number / 3 % 7 {
                0 => turn_report(&turn, Err(lost())),
                1 => self.world.model_reply(&turn, "1", &[]),
                2 => self.world.model_reply(&turn, "no number", &[]),
                3 => self.world.model_reply(&turn, &"x".repeat(70_000), &["pay", "unlisted"]),
                _ => self.world.model_reply(&turn, "", &["pay", "get"]),
            }),
            _ => None,
        };
        let world = &mut self.world;
        match (input, kind) {
            (Some(input), _) => drop(world.leader.decide(input, world.now)),
            (_, 17 | 18) => _ = world.finish_evaluation(),
            (_, 19 | 20) => world.now = world.now.plus(number as u64 % 40 * 1_000),
            _ => (0..number % 6).for_each(|_| _ = world.leader.work(world.now)),
        }
        if number % 23 == 0 {
            world.crash("3s");
        }
        world.commit();
        self.check_calls();
    }

    fn check_calls(&mut self) {
        for call in self.world.calls.iter().filter(|call| call.tool.writes && self.seen_tokens.insert(call.token)) {
            assert!(self.written.insert((call.run, call.step.clone())), "{} was sent twice", call.step);
        }
    }

    /// With people and tools that answer everything, every run must end.
    fn wind_down(&mut self) {
        self.world.holds_evaluations = false;
        self.agents.clone().into_iter().for_each(|agent| drop(self.world.send(Command::Resume { agent })));
        let started = self.world.runs();
        for round in 0..400 {
            if started.iter().all(|run| self.world.leader.state.live.run(*run).is_none_or(|run| run.ending.is_some())) {
                return;
            }
            while !self.world.calls.is_empty() {
                self.check_calls();
                self.world.reply(done(json!(1)));
            }
            while !self.world.turns.is_empty() {
                self.world.model_says("1", &[]);
            }
            [5, 6, 7]
                .into_iter()
                .filter_map(|kind| self.command((kind, round)))
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|command| drop(self.world.send(command)));
            self.world.pass("10s");
        }
        panic!("runs are stuck: {:?}", self.world.of_runs("/waiting_for"));
    }
}

pub fn live_through(happenings: &[Happening]) -> World {
    let mut history = History::new();
    happenings.iter().for_each(|happening| history.happen(*happening));
    history.world
}

/// Folds `log` on from `state`, and writes the rows to `disk`.
pub fn fold<'a>(state: &mut State, disk: &Disk, log: impl IntoIterator<Item = &'a Vec<Entry>>) {
    for entries in log {
        entries.iter().for_each(|entry| state.apply(entry));
        let records: Vec<_> = entries.iter().filter_map(as_record).collect();
        disk.project(state.live.clock.position, &records, state.take_rows(0));
    }
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    prop::collection::vec((0..KINDS_OF_HAPPENING, 0..10_000usize), 1..120)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn recovery_from_every_prefix_of_the_log_reaches_the_same_state(happenings in happenings()) {
        let world = live_through(&happenings);
        let (mut from_the_start, disk) = (State::default(), Disk::default());
        for (length, commit) in (1..).zip(&world.log) {
            fold(&mut from_the_start, &disk, [commit]);
            let mut restored = State::restore(&disk);
            prop_assert!(restored.live == from_the_start.live, "the checkpoint after {length} commits differs");
            world.log[length..].iter().flatten().for_each(|entry| restored.apply(entry));
            prop_assert!(restored.live == world.leader.state.live, "recovery from {length} commits differs");
        }
    }

    #[test]
    fn no_write_is_sent_twice_and_every_run_ends_and_replays(happenings in happenings()) {
        let mut history = History::new();
        happenings.into_iter().for_each(|happening| history.happen(happening));
        history.wind_down();
        let is_parked = |event: &Event| matches!(event, Event::Run { change: RunEvent::Parked { .. }, .. });
        prop_assert!(!history.world.events().any(is_parked));
        for run in history.world.runs() {
            prop_assert_eq!(history.world.replay(run, None), None);
            let ends_step = |change: &StepEvent| matches!(change, StepEvent::Completed { .. } | StepEvent::Failed { .. } | StepEvent::Cancelled);
            let mut ended = HashSet::new();
            for (_, record) in history.world.records(run) {
                if let Event::Run { change: RunEvent::Step { step, change }, .. } = record.event {
                    prop_assert!(!ended.contains(&step), "{step} went on after it had ended");
                    ended.extend(ends_step(&change).then_some(step));
                }
            }
        }
    }
}
