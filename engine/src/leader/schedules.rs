//! Cron slots. Each becomes one run or is counted as missed, by the same event that moves the schedule past it.

use serde_json::json;
use weir_schemas::cron::Cron;
use weir_schemas::expression::Halt;
use weir_schemas::ir::{CatchUp, Overlap, Program, TriggerKind};
use weir_schemas::log::{Agent, AgentStatus, Event, Firing, Missed, Provenance, Schedule};
use weir_schemas::time::MINUTE_MS;
use weir_schemas::{Digest, Failure, Json, Name, Time};

use super::triggers::{Screened, screen_now};
use super::{Leader, Timer};

/// A slot this late is overdue even if a leader was in office, as after a suspend or a jump of the clock.
const OVERDUE_MS: u64 = MINUTE_MS;
/// Slots that one `schedule.missed` counts, which bounds the time that it takes.
const SLOTS_PER_COUNT: u64 = 10_000;

pub(super) fn timers(agent: &Agent) -> impl Iterator<Item = (Time, Timer)> {
    let schedules = agent.setup.schedules.iter().filter(|_| agent.status == AgentStatus::Active);
    schedules.filter_map(|schedule| Some((schedule.next?, Timer::Slot(agent.id.clone(), schedule.id))))
}

struct Rule<'a> {
    id: Digest,
    place: u32,
    cron: &'a Cron,
    overlap: Overlap,
    catch_up: CatchUp,
}

fn rule(program: &Program, wanted: Digest) -> Option<Rule<'_>> {
    (0..).zip(&program.triggers).find_map(|(place, trigger)| match &trigger.kind {
        TriggerKind::Schedule { id, cron, overlap, catch_up } if *id == wanted => {
            Some(Rule { id: *id, place, cron, overlap: *overlap, catch_up: *catch_up })
        }
        _ => None,
    })
}

impl Leader {
    /// The definition that has the schedule, and the schedule's next slot if that has come.
    fn due_slot(&self, agent: &Name, schedule: Digest) -> Option<(Digest, Time)> {
        let setup = &self.state.live.lineage(agent).next()?.setup;
        let next = setup.schedules.iter().find(|known| known.id == schedule)?.next;
        Some((setup.definition, next.filter(|slot| *slot <= self.now)?))
    }

    pub(super) fn slot_is_due(&mut self, agent: &Name, schedule: Digest) {
        let Some((definition, slot)) = self.due_slot(agent, schedule) else { return };
        let Ok(program) = self.program(definition) else { return };
        let Some(rule) = rule(&program, schedule) else { return };
        let overdue_before = self.began.max(Time(self.now.0 - OVERDUE_MS as i64));
        let is_missed = |slot: Time, next: Option<Time>| match rule.catch_up {
            CatchUp::All => false,
            CatchUp::Latest => next.is_some_and(|next| next < overdue_before),
            CatchUp::None => slot < overdue_before,
        };
        let reason = || Failure::new("catch_up", "they came due while no worker was running");
        let resumed_at = self.agent(agent).map(|agent| agent.resumed_at).unwrap_or_default();
        let paused = || Failure::new("paused", "the agent was paused");
        let is_counted = match slot <= resumed_at {
            true => self.count_missed(agent, &rule, slot, |slot, _| slot <= resumed_at, paused),
            false => self.count_missed(agent, &rule, slot, is_missed, reason),
        };
        if !is_counted {
            self.fire_slot(agent, definition, &rule, slot);
        }
        self.timers.extend(self.state.live.lineage(agent).take(1).flat_map(timers));
    }

    /// Records slots as missed, from `first` for as long as `is_missed(slot, the next)`. Says whether there were any.
    fn count_missed(
        &mut self,
        agent: &Name,
        rule: &Rule,
        first: Time,
        is_missed: impl Fn(Time, Option<Time>) -> bool,
        reason: impl FnOnce() -> Failure,
    ) -> bool {
        let (mut count, mut last, mut next) = (0, first, Some(first));
        while let Some(slot) = next.filter(|_| count < SLOTS_PER_COUNT) {
            let after = rule.cron.next_after(slot);
            if !is_missed(slot, after) {
                break;
            }
            (count, last, next) = (count + 1, slot, after);
        }
        if count > 0 {
            self.emit_agent(
                agent,
                Event::ScheduleMissed(Box::new(Missed {
                    schedule: rule.id,
                    count,
                    first,
                    last,
                    next,
                    reason: reason(),
                })),
            );
        }
        count > 0
    }

    fn fire_slot(&mut self, agent: &Name, definition: Digest, rule: &Rule, slot: Time) {
        let trigger = Json::small(&json!({"kind": "schedule", "scheduled_for": slot}));
        let firing = Firing {
            agent: agent.clone(),
            definition,
            place: rule.place,
            later_places: Vec::new(),
            trigger,
            thread: None,
            hops: 0,
            provenance: Provenance { since: slot, trace: None },
        };
        // A slot has no large value to look at, so a condition that is over the small budget is at fault.
        let result = self
            .screening(&firing)
            .map_err(Failure::from)
            .and_then(|job| screen_now(job.as_ref()).map_err(Halt::into_failure));
        let earlier = self.state.live.activity(agent).and_then(|activity| activity.by_schedule.get(&rule.id));
        let reason = match self.screened(&firing, result) {
            Screened::Dropped(field) => Failure::new(field, format!("the trigger's `{field}` passed over it")),
            Screened::Suppressed(reason) => reason,
            Screened::Passes(_) if rule.overlap == Overlap::Skip && earlier.is_some() => {
                Failure::new("overlap", "an earlier slot's run had not ended")
            }
            Screened::Passes(mut origin) => {
                if let Some(earlier) = earlier.filter(|_| rule.overlap == Overlap::Cancel) {
                    self.cancel_runs(earlier.iter().copied().collect(), "the schedule's next slot came");
                }
                let extra = origin.extra.get_or_insert_default();
                extra.schedule = Some((rule.id, rule.overlap == Overlap::Queue));
                extra.advances = Some(Schedule { id: rule.id, next: rule.cron.next_after(slot) });
                let Err(refusal) = self.create_run(agent, *origin) else { return };
                refusal.into()
            }
        };
        self.count_missed(agent, rule, slot, |missed, _| missed == slot, || reason);
    }
}
