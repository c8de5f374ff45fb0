//! Messages, webhooks and events, and the runs that they start. A run commits with what triggered it, so each
//! happens exactly once.

use std::sync::Arc;

use compact_str::ToCompactString;
use weir_schemas::cloud_event::{self, EventType};
use weir_schemas::expression::Halt;
use weir_schemas::ir::{Program, Trigger, TriggerKind};
use weir_schemas::log::{AgentStatus, Event, Firing, Interest, Note, Origin, Provenance, Record, Resource};
use weir_schemas::requests::Message;
use weir_schemas::{Digest, Failure, Id, Json, Name, Raw, Refusal, limits};

use super::{Cause, Leader, Work};
use crate::command::{Answer, Subject};
use crate::effect::Effect;
use crate::evaluate::{Evaluated, Job, Task, Variables};
use crate::rows::Row;

/// An event, and the agents that listened for its type when it happened.
pub(super) struct Announcement {
    position: u64,
    record: Record,
    hops: u8,
    provenance: Provenance,
    listeners: Vec<Name>,
}

/// The run that a firing would start, or why it starts none.
pub(super) enum Screened {
    Passes(Box<Origin>),
    Dropped(&'static str),
    Suppressed(Failure),
}

impl Leader {
    /// `poster` is the agent whose reply this is.
    pub(super) fn receive_message(
        &mut self,
        tenant: Option<&Name>,
        poster: Option<Name>,
        mut message: Message,
    ) -> Resource {
        let known =
            |id: &Name| self.look_up(Row::Message { tenant: tenant.cloned().unwrap_or_default(), id: id.clone() });
        if let Some(position) = message.id.as_ref().and_then(known) {
            return Resource::Message { position };
        }
        let position = self.next_position();
        let id = message.id.get_or_insert_with(|| self.next_id().to_compact_string()).clone();
        message.sent_at.get_or_insert(self.now);
        let lower = message.to_lowercase();
        let interests =
            [Interest::AnyMessage, Interest::Sender(lower.sender.clone()), Interest::Thread(lower.thread_id.clone())];
        let candidates = interests.into_iter().flat_map(|interest| self.state.live.interested(tenant, interest));
        let mut listeners: Vec<Name> = candidates.filter(|agent| Some(*agent) != poster.as_ref()).cloned().collect();
        listeners.sort_unstable();
        listeners.dedup();

        let raw = Raw::of(&message);
        let kept = self.keeper(tenant).keep(raw.clone());
        let (thread_id, sender) = (message.thread_id.clone(), message.sender.clone());
        let (opening, is_human) = (kept.inline().is_none().then(|| Raw::of(&message.opening())), poster.is_none());
        self.emit(tenant.cloned(), poster, Event::MessageReceived { id, thread_id, sender, message: kept, opening });
        if is_human {
            self.record_promises(tenant, &message, &lower.text);
        }
        if !listeners.is_empty() {
            let trigger = self.shared_trigger(tenant, "message_arrival", "message", raw, listeners.len());
            for agent in listeners {
                self.fire_matching(
                    &agent,
                    &trigger,
                    Some(&message.thread_id),
                    self.cause.hops,
                    |kind, names| matches!(kind, TriggerKind::Message(filter) if filter.admits(&lower, names)),
                );
            }
        }
        Resource::Message { position }
    }

    /// A run's `trigger`. One that many runs would each copy into the log goes to the object store once.
    fn shared_trigger(&mut self, tenant: Option<&Name>, kind: &str, field: &str, value: Raw, copies: usize) -> Json {
        const SMALL_BYTES: usize = 4 << 10;
        let is_costly = value.text().len() > SMALL_BYTES && value.text().len() * copies > 16 * limits::INLINE_BYTES;
        let mut keeper = self.keeper(tenant);
        let value = if is_costly { keeper.store(&value) } else { keeper.keep(value) };
        keeper.map([("kind", &Json::small(kind)), (field, &value)])
    }

    pub(super) fn receive_webhook(&mut self, agent: Name, definition: Digest, place: u32, trigger: Json) -> Answer {
        let found = self.agent(&agent).ok_or_else(|| Refusal::not_found("agent", &agent))?;
        if found.status != AgentStatus::Active {
            return Err(found.not_active());
        } else if found.setup.definition != definition {
            return Err(Refusal::unavailable("the agent changed while this was checked; send it again"));
        }
        self.check_capacity(Some(&agent))?;
        let fired = self.fire(Firing {
            agent,
            definition,
            place,
            later_places: Vec::new(),
            trigger,
            thread: None,
            hops: 0,
            provenance: self.cause.provenance,
        });
        Ok(fired.map_or(Resource::Nothing, Resource::Run))
    }

    /// Notes a record that some agent's `event` trigger listens for.
    pub(super) fn overhear(&mut self, record: &Record) {
        if !self.state.live.has_event_interests() || self.cause.is_test {
            return;
        }
        let interested = self.state.live.interested(record.tenant.as_ref(), Interest::Event(record.event.event_type()));
        let listeners: Vec<Name> = interested.filter(|agent| Some(*agent) != record.agent.as_ref()).cloned().collect();
        if !listeners.is_empty() {
            self.announcements.push_back(Announcement {
                position: self.next_position(),
                record: record.clone(),
                hops: self.cause.hops,
                provenance: self.cause.provenance,
                listeners,
            });
        }
    }

    pub(super) fn announce(&mut self) {
        let (mut direct, mut knock_on) = (self.announcements.len(), 0);
        while let Some(Announcement { position, record, hops, provenance, listeners }) = self.announcements.pop_front()
        {
            // Agents that react to each other's starts multiply at each hop, all within this decision.
            knock_on += if direct > 0 { 0 } else { listeners.len() };
            direct = direct.saturating_sub(1);
            let hops = if knock_on > limits::KNOCK_ON_FIRINGS { hops.max(limits::TRIGGER_HOPS + 1) } else { hops };
            let event_type = record.event.event_type();
            self.cause = Cause { hops, is_test: false, provenance };
            self.suppresses_silently = event_type == EventType::TriggerSuppressed;
            let event = cloud_event::raw(&self.term.source, position, &record);
            let trigger = self.shared_trigger(record.tenant.as_ref(), "event", "event", event, listeners.len());
            for agent in listeners {
                self.fire_matching(
                    &agent,
                    &trigger,
                    None,
                    hops,
                    |kind, _| matches!(kind, TriggerKind::Event { event_type: wanted } if *wanted == event_type),
                );
            }
        }
        self.suppresses_silently = false;
    }

    /// Fires the agent's first trigger that matches and whose `when` holds: one cause starts one run of an agent.
    fn fire_matching(
        &mut self,
        id: &Name,
        trigger: &Json,
        thread: Option<&Name>,
        hops: u8,
        matches: impl Fn(&TriggerKind, &[&str]) -> bool,
    ) {
        let Some(agent) = self.state.live.lineage(id).next().filter(|agent| agent.status == AgentStatus::Active) else {
            return;
        };
        let (definition, names) =
            (agent.setup.definition, [id.clone(), agent.setup.name.clone(), agent.key.clone().unwrap_or(id.clone())]);
        let program = match self.program(definition) {
            Ok(program) => program,
            Err(refusal) => return self.suppress(id, "any", refusal.into()),
        };
        let names = names.each_ref().map(Name::as_str);
        let mut places =
            (0..).zip(&program.triggers).filter(|(_, own)| matches(&own.kind, &names)).map(|(place, _)| place);
        if let Some(place) = places.next() {
            let (trigger, thread, later_places) = (trigger.clone(), thread.cloned(), places.collect());
            let provenance = self.cause.provenance;
            self.fire(Firing { agent: id.clone(), definition, place, later_places, trigger, thread, hops, provenance });
        }
    }

    /// The run, if one starts now. Behind a firing that is deferred it is deferred too, so that runs keep their order.
    fn fire(&mut self, firing: Firing) -> Option<Id> {
        if self.state.live.deferred_firings(&firing.agent).next().is_none() {
            return self.screen(None, firing, None);
        }
        match self.check_capacity(Some(&firing.agent)) {
            Ok(()) => _ = self.defer(None, firing),
            Err(refusal) => _ = self.settle(&firing, Err(refusal.into())),
        }
        None
    }

    fn defer(&mut self, number: Option<u64>, firing: Firing) -> u64 {
        let number = number.unwrap_or(self.state.live.clock.firings_deferred + 1);
        self.note(Note::FiringDeferred { number, firing: Box::new(firing) });
        number
    }

    /// Tries the firing's triggers in turn, until one passes or is too costly to try here. `number` is its own if it
    /// has been deferred, and `known` is the result for its present trigger if that has come back.
    fn screen(
        &mut self,
        number: Option<u64>,
        mut firing: Firing,
        mut known: Option<Result<Evaluated, Failure>>,
    ) -> Option<Id> {
        loop {
            let result = match (known.take(), self.screening(&firing)) {
                (Some(result), _) => result,
                (None, Err(refusal)) => Err(refusal.into()),
                (None, Ok(job)) => match (screen_now(job.as_ref()), job) {
                    (Err(Halt::OverBudget), Some(job)) => {
                        let subject = Subject::Firing(self.defer(number, firing));
                        self.output.effects.push(Effect::Evaluate(subject, Box::new(job)));
                        return None;
                    }
                    (result, _) => result.map_err(Halt::into_failure),
                },
            };
            if matches!(result, Ok(Evaluated::Screen { passes: false, .. })) && !firing.later_places.is_empty() {
                firing.place = firing.later_places.remove(0);
                continue;
            }
            number.into_iter().for_each(|number| self.note(Note::FiringSettled { number }));
            let run = self.settle(&firing, result);
            self.consequences.extend(number.map(|_| Work::Screen(firing.agent)));
            return run;
        }
    }

    /// `None` if the trigger has no conditions.
    pub(super) fn screening(&self, firing: &Firing) -> Result<Option<Job>, Refusal> {
        let program = self.program(firing.definition)?;
        if trigger_of(&program, firing).is_none_or(|trigger| trigger.when.is_none() && trigger.dedupe.is_none()) {
            return Ok(None);
        }
        let tenant = self.agent(&firing.agent).and_then(|agent| agent.tenant.clone());
        let variables =
            Variables::at_start(&firing.agent, tenant.as_ref(), &Arc::new(self.origin_of(firing)?), self.now);
        Ok(Some(Job { program, variables, task: Task::Screen { place: firing.place } }))
    }

    fn origin_of(&self, firing: &Firing) -> Result<Origin, Refusal> {
        let origin = self.origin(&firing.agent, firing.trigger.clone(), Json::Inline(Raw::empty_object()))?;
        let (thread, extra) = (firing.thread.clone(), self.inherit(firing.provenance));
        Ok(Origin { definition: firing.definition, thread, hops: firing.hops, extra, ..origin })
    }

    /// Takes up the agent's oldest deferred firing.
    pub(super) fn screen_deferred(&mut self, agent: &Name) {
        let Some(number) = self.state.live.deferred_firings(agent).next() else { return };
        self.screen(Some(number), self.state.live.firings[&number].clone(), None);
    }

    pub(super) fn take_screening(&mut self, number: u64, result: Result<Evaluated, Failure>) {
        let Some(firing) = self.state.live.firings.get(&number).cloned() else { return };
        self.screen(Some(number), firing, Some(result));
    }

    fn settle(&mut self, firing: &Firing, result: Result<Evaluated, Failure>) -> Option<Id> {
        let started = match self.screened(firing, result) {
            Screened::Passes(origin) => self.create_run(&firing.agent, *origin).map_err(Failure::from),
            Screened::Dropped(_) => return None,
            Screened::Suppressed(reason) => Err(reason),
        };
        let reason = match started {
            Ok(run) => return Some(run),
            Err(reason) => reason,
        };
        let kind =
            self.program(firing.definition).ok().and_then(|program| Some(trigger_of(&program, firing)?.kind.name()));
        let cause = Cause { hops: firing.hops.saturating_add(1), is_test: false, provenance: firing.provenance };
        let outer = std::mem::replace(&mut self.cause, cause);
        self.suppress(&firing.agent, kind.unwrap_or("any"), reason);
        self.cause = outer;
        None
    }

    pub(super) fn screened(&self, firing: &Firing, result: Result<Evaluated, Failure>) -> Screened {
        let dedupe = match result {
            Ok(Evaluated::Screen { passes: true, dedupe }) => dedupe,
            Ok(_) => return Screened::Dropped("when"),
            Err(failure) => return Screened::Suppressed(failure),
        };
        if dedupe.is_some_and(|dedupe| self.look_up::<Id>(Row::Dedupe(dedupe)).is_some()) {
            return Screened::Dropped("dedupe");
        }
        let origin = match self.agent(&firing.agent) {
            Some(agent) if agent.status != AgentStatus::Active => Err(agent.not_active()),
            _ if firing.hops > limits::TRIGGER_HOPS => Err(Refusal::new(
                409,
                "hop_limit",
                format!("runs have triggered one another {} times in a row, or too many at once", limits::TRIGGER_HOPS),
            )),
            _ => self.check_capacity(Some(&firing.agent)).and_then(|()| self.origin_of(firing)),
        };
        origin.map_or_else(
            |refusal| Screened::Suppressed(refusal.into()),
            |mut origin| {
                dedupe.into_iter().for_each(|dedupe| origin.extra.get_or_insert_default().dedupe = Some(dedupe));
                Screened::Passes(Box::new(origin))
            },
        )
    }

    fn suppress(&mut self, agent: &Name, kind: &str, reason: Failure) {
        if !self.suppresses_silently {
            let tenant = self.agent(agent).and_then(|agent| agent.tenant.clone());
            self.emit(tenant, Some(agent.clone()), Event::TriggerSuppressed { kind: kind.into(), reason });
        }
    }
}

fn trigger_of<'a>(program: &'a Program, firing: &Firing) -> Option<&'a Trigger> {
    program.triggers.get(firing.place as usize)
}

pub(super) fn screen_now(job: Option<&Job>) -> Result<Evaluated, Halt> {
    job.map_or(Ok(Evaluated::Screen { passes: true, dedupe: None }), |job| job.run(None, &mut Vec::new()))
}
