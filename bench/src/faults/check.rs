//! The checker. It knows only what an outsider can: the clients' acks, the tools' calls, and the feed.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Deserialize;

/// A command that starts one run, with one write. Its token is its place in [`History::commands`].
#[derive(Clone, Default)]
pub struct Command {
    pub is_acknowledged: bool,
    /// The run that the answer named. The inbox names none.
    pub run: Option<String>,
}

/// A write, as its tool received it.
#[derive(Clone, Deserialize)]
pub struct Write {
    pub run_id: String,
    pub args: Token,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Token {
    pub token: Option<usize>,
}

#[derive(Clone, Deserialize)]
pub struct Event {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub time: Timestamp,
    pub subject: Option<String>,
    data: Data,
}

#[derive(Clone, Deserialize)]
struct Data {
    run_id: Option<String>,
    input: Option<Token>,
    trigger: Option<Trigger>,
    count: Option<i64>,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
}

#[derive(Clone, Deserialize)]
struct Trigger {
    scheduled_for: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct History {
    pub commands: Vec<Command>,
    pub writes: Vec<Write>,
    pub feed: Vec<Event>,
    /// Agents with a slot every second, from their creation.
    pub scheduled: Vec<String>,
    /// The Unix second up to which their slots must be accounted for.
    pub slots_until: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Breach {
    GapInFeed,
    CommandLost,
    CommandRepeated,
    WriteRepeated,
    WriteUnrecorded,
    WriteMissing,
    RunUnfinished,
    TooFewCompleted,
    SlotLost,
    SlotRepeated,
}

#[derive(Default)]
pub struct Verdict {
    pub breaches: BTreeMap<Breach, Vec<String>>,
    pub runs_completed: usize,
    /// Runs that wait for a person, as weir cannot know whether their write arrived.
    pub runs_unresolved: usize,
    pub slots_fired: usize,
    pub slots_missed: usize,
}

pub fn check(history: &History) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.check_feed(&history.feed);
    verdict.check_runs(history);
    // Leaving every run to a person would break no other rule.
    let (completed, unresolved) = (verdict.runs_completed, verdict.runs_unresolved);
    if completed == 0 || completed < 3 * unresolved {
        verdict
            .note(Breach::TooFewCompleted, format!("{completed} runs completed, and {unresolved} wait for a person"));
    }
    history.scheduled.iter().for_each(|agent| verdict.check_slots(history, agent));
    verdict
}

impl Verdict {
    fn note(&mut self, breach: Breach, detail: String) {
        self.breaches.entry(breach).or_default().push(detail);
    }

    fn check_feed(&mut self, feed: &[Event]) {
        let mut previous = 0_u64;
        for event in feed {
            let position = event.id.parse().unwrap_or_default();
            if position != previous + 1 {
                self.note(Breach::GapInFeed, format!("event {} follows {previous}", event.id));
            }
            previous = position;
        }
    }

    fn check_runs(&mut self, History { commands, writes, feed, .. }: &History) {
        let (mut runs, mut last_events) = (vec![Vec::new(); commands.len()], HashMap::new());
        for Event { kind, data, .. } in feed {
            let Some(run) = data.run_id.as_deref() else { continue };
            last_events.insert(run, kind.as_str());
            if let Some(token) = data.input.and_then(|input| input.token) {
                runs[token].push(run);
            }
        }
        let mut writes_by_token = vec![0; commands.len()];
        for Write { run_id, args } in writes {
            let token = args.token.filter(|token| *token < commands.len());
            token.iter().for_each(|token| writes_by_token[*token] += 1);
            if !token.is_some_and(|token| runs[token].contains(&run_id.as_str())) {
                self.note(Breach::WriteUnrecorded, format!("run {run_id} made a write, and is not on the feed"));
            }
        }
        for (token, ((command, runs), writes)) in commands.iter().zip(runs).zip(writes_by_token).enumerate() {
            let is_kept = command.run.as_deref().map_or(!runs.is_empty(), |named| runs.contains(&named));
            if command.is_acknowledged && !is_kept {
                self.note(Breach::CommandLost, format!("command {token}, answered with {:?}", command.run));
            }
            if runs.len() > 1 {
                self.note(Breach::CommandRepeated, format!("command {token} started {runs:?}"));
            }
            if writes > 1 {
                self.note(Breach::WriteRepeated, format!("command {token} was written {writes} times, by {runs:?}"));
            }
            for run in runs {
                match last_events[run] {
                    "run.completed" if writes == 0 => {
                        self.note(Breach::WriteMissing, format!("run {run} completed, and its write never came"));
                    }
                    "run.completed" => self.runs_completed += 1,
                    "step.unresolved" => self.runs_unresolved += 1,
                    other => self.note(Breach::RunUnfinished, format!("run {run} got as far as {other}")),
                }
            }
        }
    }

    fn check_slots(&mut self, history: &History, agent: &str) {
        let (mut slots, mut created) = (BTreeMap::<i64, usize>::new(), None);
        for Event { id, kind, time, data, .. } in history.feed.iter().filter(|it| it.subject.as_deref() == Some(agent))
        {
            created.get_or_insert(time.as_second());
            if let Some(slot) = data.trigger.as_ref().and_then(|trigger| trigger.scheduled_for) {
                *slots.entry(slot.as_second()).or_default() += 1;
                self.slots_fired += 1;
            } else if let ("schedule.missed", Some(first), Some(last)) = (kind.as_str(), data.first, data.last) {
                let missed = first.as_second()..=last.as_second();
                if data.count != Some(missed.end() - missed.start() + 1) {
                    self.note(Breach::SlotLost, format!("event {id} counts {:?} slots in {missed:?}", data.count));
                }
                self.slots_missed += missed.clone().count();
                missed.for_each(|slot| *slots.entry(slot).or_default() += 1);
            }
        }
        let Some(created) = created else { return self.note(Breach::CommandLost, format!("the creation of {agent}")) };
        let last = slots.last_key_value().map_or(0, |(slot, _)| *slot).max(history.slots_until);
        for slot in created + 1..=last {
            match slots.get(&slot) {
                Some(1) => {}
                Some(times) => self.note(Breach::SlotRepeated, format!("{agent} has slot {slot} {times} times")),
                None => self.note(Breach::SlotLost, format!("{agent} lacks slot {slot}")),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Breach::*;
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn push(history: &mut History, kind: &str, subject: &str, data: Value) {
        let id = (history.feed.len() + 1).to_string();
        let event = json!({"id": id, "type": kind, "time": at(100), "subject": subject, "data": data});
        history.feed.push(serde_json::from_value(event).unwrap());
    }

    fn start(history: &mut History, token: usize, run: &str, then: &str) {
        push(history, "run.started", "payer", json!({"run_id": run, "input": {"token": token}}));
        push(history, then, "payer", json!({"run_id": run}));
    }

    fn fire(history: &mut History, slot: i64) {
        push(history, "run.started", "clock", json!({"run_id": "r", "trigger": {"scheduled_for": at(slot)}}));
    }

    fn miss(history: &mut History, first: i64, last: i64, count: i64) {
        push(history, "schedule.missed", "clock", json!({"first": at(first), "last": at(last), "count": count}));
    }

    fn write(token: usize, run: &str) -> Write {
        Write { run_id: run.to_owned(), args: Token { token: Some(token) } }
    }

    /// A completed run, one from the inbox whose write may have been lost, a command that nobody answered, and more of
    /// the first.
    fn sound() -> History {
        let acknowledged = |run: Option<&str>| Command { is_acknowledged: true, run: run.map(str::to_owned) };
        let mut history = History {
            commands: vec![acknowledged(Some("a")), acknowledged(None), Command::default()],
            writes: vec![write(0, "a")],
            feed: Vec::new(),
            scheduled: vec!["clock".to_owned()],
            slots_until: 105,
        };
        push(&mut history, "agent.spawned", "clock", json!({}));
        push(&mut history, "tool.registered", "", json!({}));
        start(&mut history, 0, "a", "run.completed");
        start(&mut history, 1, "b", "step.unresolved");
        for token in 3..10 {
            let run = token.to_string();
            history.commands.push(acknowledged(Some(&run)));
            history.writes.push(write(token, &run));
            start(&mut history, token, &run, "run.completed");
        }
        fire(&mut history, 101);
        miss(&mut history, 102, 104, 3);
        fire(&mut history, 105);
        history
    }

    #[track_caller]
    fn assert_finds(breaches: &[Breach], spoil: impl FnOnce(&mut History)) {
        let mut history = sound();
        spoil(&mut history);
        assert_eq!(check(&history).breaches.into_keys().collect::<Vec<_>>(), breaches);
    }

    #[test]
    fn a_sound_history_passes() {
        let Verdict { breaches, runs_completed, runs_unresolved, slots_fired, slots_missed } = check(&sound());
        assert_eq!((breaches.len(), runs_completed, runs_unresolved, slots_fired, slots_missed), (0, 8, 1, 2, 3));
        assert_finds(&[], |history| history.writes.push(write(1, "b")));
        assert_finds(&[], |history| start(history, 2, "c", "step.unresolved"));
    }

    #[test]
    fn a_command_that_is_lost_repeated_or_left_unfinished_is_caught() {
        assert_finds(&[CommandLost], |history| history.commands[2].is_acknowledged = true);
        assert_finds(&[CommandLost], |history| history.commands[0].run = Some("another".to_owned()));
        assert_finds(&[CommandRepeated], |history| start(history, 1, "c", "step.unresolved"));
        assert_finds(&[RunUnfinished], |history| start(history, 2, "c", "step.started"));
        assert_finds(&[RunUnfinished], |history| start(history, 2, "c", "run.failed"));
        assert_finds(&[TooFewCompleted], |history| {
            let completions = history.feed.iter_mut().filter(|event| event.kind == "run.completed");
            completions.take(2).for_each(|event| event.kind = "step.unresolved".to_owned());
        });
    }

    #[test]
    fn a_write_that_is_repeated_unrecorded_or_only_claimed_is_caught() {
        assert_finds(&[WriteRepeated], |history| history.writes.push(write(0, "a")));
        assert_finds(&[WriteUnrecorded], |history| history.writes.push(write(2, "c")));
        assert_finds(&[WriteMissing], |history| drop(history.writes.remove(0)));
    }

    #[test]
    fn a_slot_that_is_lost_or_repeated_is_caught() {
        assert_finds(&[SlotLost], |history| history.slots_until += 1);
        assert_finds(&[SlotLost], |history| fire(history, 107));
        assert_finds(&[SlotLost], |history| history.feed[0].time = at(99));
        assert_finds(&[SlotLost], |history| miss(history, 106, 108, 2));
        assert_finds(&[SlotRepeated], |history| fire(history, 105));
        assert_finds(&[SlotRepeated], |history| fire(history, 103));
    }

    #[test]
    fn an_event_that_is_missing_repeated_or_out_of_order_is_caught() {
        assert_finds(&[GapInFeed], |history| drop(history.feed.remove(1)));
        assert_finds(&[GapInFeed], |history| history.feed.insert(1, history.feed[1].clone()));
        assert_finds(&[GapInFeed], |history| history.feed.swap(0, 1));
    }
}
