//! Creating runs, and letting them out of the queue in order.

use std::sync::Arc;

use weir_schemas::log::{Admission, AgentStatus, Event, Mode, Origin, OriginExtra, Provenance, Resource, RunEvent};
use weir_schemas::{Digest, Failure, Id, Json, Name, Raw, Refusal, limits};

use super::{Cause, Leader, Moved, Work, launches};
use crate::command::{Answer, Caller, Fork, Subject};
use crate::effect::Effect;
use crate::evaluate::{Evaluated, Job, Task, Variables};
use crate::run::path::ROOT;

pub(super) fn plain_trigger(kind: &'static str) -> Json {
    Json::Inline(Raw::trusted([r#"{"kind":""#, kind, r#""}"#].concat()))
}

impl Leader {
    /// `test` is a test run's trigger and thread.
    pub(super) fn start_by_hand(
        &mut self,
        caller: &Caller,
        id_or_key: &Name,
        input: Json,
        test: Option<(Json, Option<Name>)>,
    ) -> Answer {
        let agent = self.find_agent(caller, id_or_key)?;
        launches::require_ir(&agent)?;
        if agent.status != AgentStatus::Active {
            return Err(agent.not_active());
        }
        let id = agent.id.clone();
        self.check_capacity(test.is_none().then_some(&id))?;
        let origin = match test {
            None => self.origin(&id, plain_trigger("manual"), input)?,
            Some((trigger, thread)) => Origin { mode: Mode::Test, thread, ..self.origin(&id, trigger, input)? },
        };
        self.create_run(&id, origin).map(Resource::Run)
    }

    pub(super) fn fork(&mut self, caller: &Caller, Fork { agent, from, origin, edited, kept }: Fork) -> Answer {
        let found = self.find_agent(caller, &agent)?;
        launches::require_ir(&found)?;
        // Other steps would act in the name of the agent's user.
        edited.iter().try_for_each(|_| caller.require_say_over(&found))?;
        let extra = OriginExtra {
            guarded_by: Some(found.setup.definition),
            source: edited.as_ref().and_then(|edited| self.unstored(edited)),
            forked_from: Some(from),
            kept,
            ..*self.inherit(self.cause.provenance).unwrap_or_default()
        };
        edited.iter().try_for_each(|edited| self.compile(edited).map(drop))?;
        self.check_capacity(Some(&agent))?;
        self.reopen_for(&agent, origin.mode)?;
        let definition = edited.map_or(origin.definition, |edited| edited.digest);
        self.create_run(&agent, Origin { definition, hops: 0, extra: Some(Box::new(extra)), ..(*origin).clone() })
            .map(Resource::Run)
    }

    /// A test run does not end its agent, so it must not reopen one.
    fn reopen_for(&mut self, id: &Name, mode: Mode) -> Result<(), Refusal> {
        match self.agent(id) {
            Some(agent) if mode == Mode::Test && agent.status != AgentStatus::Active => Err(agent.not_active()),
            _ => self.reopen(id),
        }
    }

    pub(super) fn check_capacity(&self, agent: Option<&Name>) -> Result<(), Refusal> {
        let queued =
            agent.and_then(|agent| self.state.live.activity(agent)).map_or(0, |activity| activity.queued.len());
        let queued = queued + agent.map_or(0, |agent| self.state.live.deferred_firings(agent).count());
        if queued >= limits::QUEUED_RUNS_PER_AGENT {
            let detail = format!("the agent has {queued} runs queued; wait, or raise its `concurrency.limit`");
            return Err(Refusal::new(429, "queue_full", detail));
        }
        if self.state.live.runs.len() >= limits::UNFINISHED_RUNS {
            let detail = format!(
                "{} runs are unfinished, the most that a namespace holds; wait, or cancel some",
                limits::UNFINISHED_RUNS
            );
            return Err(Refusal::new(429, "too_many_runs", detail));
        }
        if self.state.live.input_bytes >= limits::UNFINISHED_INPUT_BYTES {
            let detail = format!(
                "the inputs of unfinished runs come to {} MiB, the most that a namespace holds; wait, or cancel some",
                limits::UNFINISHED_INPUT_BYTES >> 20
            );
            return Err(Refusal::new(429, "too_many_runs", detail));
        }
        Ok(())
    }

    /// A live run of the agent's present revision.
    pub(super) fn origin(&self, agent: &Name, trigger: Json, input: Json) -> Result<Origin, Refusal> {
        let agent = self.agent(agent).ok_or_else(|| Refusal::not_found("agent", agent))?;
        Ok(Origin {
            definition: agent.setup.definition,
            mode: Mode::Live,
            trigger,
            input,
            agent_name: agent.setup.name.clone(),
            user: agent.user.clone(),
            params: agent.setup.params.clone(),
            thread: None,
            hops: 0,
            admission: Admission { key: None, admitted: false },
            extra: self.inherit(self.cause.provenance),
        })
    }

    pub(super) fn create_run(&mut self, agent: &Name, origin: Origin) -> Result<Id, Refusal> {
        let tenant = self.agent(agent).and_then(|agent| agent.tenant.clone());
        let mut origin = Arc::new(origin);
        // A key that fails here is asked for again like a costly one, so that failing has one path.
        let key = match self.key_job(agent, tenant.as_ref(), &origin)?.map(|job| job.run(None, &mut Vec::new())) {
            None => Some(Name::default()),
            Some(Ok(Evaluated::Key(key))) => Some(key),
            Some(_) => None,
        };
        let id = self.next_id();
        let admitted = key.as_ref().is_some_and(|key| self.has_room(agent, id, key, &origin));
        Arc::make_mut(&mut origin).admission = Admission { key, admitted };
        let provenance = Provenance { since: origin.extra().since.unwrap_or(self.now), trace: None };
        let cause = Cause { hops: origin.hops.saturating_add(1), is_test: origin.mode == Mode::Test, provenance };
        let outer = std::mem::replace(&mut self.cause, cause);
        self.emit(tenant, Some(agent.clone()), Event::Run { run: id, change: RunEvent::Created(origin) });
        self.cause = outer;
        match admitted {
            true => self.consequences.push_back(Work::Visit(id, ROOT.into())),
            false => self.for_run(id, |leader| leader.evaluate_key(id)),
        }
        Ok(id)
    }

    /// `None` if there is no key to evaluate. A sent draft is one call, outside any key's order.
    fn key_job(&self, agent: &Name, tenant: Option<&Name>, origin: &Arc<Origin>) -> Result<Option<Job>, Refusal> {
        let has_limit = self.agent(agent).is_some_and(|agent| agent.setup.concurrency_limit.is_some());
        if !has_limit || origin.extra().sent_by.is_some() {
            return Ok(None);
        }
        let program = self.program(origin.extra().guarded_by.unwrap_or(origin.definition))?;
        Ok(Some(Job {
            program,
            variables: Variables::at_start(agent, tenant, origin, self.now),
            task: Task::ConcurrencyKey,
        }))
    }

    /// Asks for the key of a run that has none yet.
    pub(super) fn evaluate_key(&mut self, id: Id) -> Moved {
        let run = self.run(id)?;
        if run.key.is_none() {
            match self.key_job(&run.agent, run.tenant.as_ref(), &run.origin)? {
                Some(job) => self.output.effects.push(Effect::Evaluate(Subject::Key(id), Box::new(job))),
                None => return self.take_key(id, Ok(Evaluated::Key(Name::default()))),
            }
        }
        Ok(())
    }

    pub(super) fn take_key(&mut self, id: Id, result: Result<Evaluated, Failure>) -> Moved {
        let run = self.run(id)?;
        let agent = run.agent.clone();
        match result {
            _ if run.key.is_some() => {}
            Ok(Evaluated::Key(key)) => self.emit_run(id, RunEvent::Keyed { key }),
            Ok(_) => {}
            Err(failure) => self.end_run(id, RunEvent::Failed(failure)),
        }
        self.consequences.push_back(Work::Visit(id, ROOT.into()));
        self.wake_all_queued(&agent);
        Ok(())
    }

    fn has_room(&self, agent: &Name, id: Id, key: &Name, origin: &Origin) -> bool {
        let extra = origin.extra();
        let Some(resident) =
            self.state.live.agents.get(agent).filter(|_| origin.mode == Mode::Live && extra.sent_by.is_none())
        else {
            return true;
        };
        let Some(activity) = &resident.activity else { return true };
        let is_first = |others: Option<&std::collections::BTreeSet<Id>>| {
            others.and_then(|others| others.first()).is_none_or(|first| *first >= id)
        };
        let line = activity.lines.get(key);
        extra.schedule.is_none_or(|(schedule, queues)| !queues || is_first(activity.by_schedule.get(&schedule)))
            && resident.agent.setup.concurrency_limit.is_none_or(|limit| {
                is_first(Some(&activity.unkeyed))
                    && is_first(line.map(|line| &line.waiting))
                    && line.is_none_or(|line| line.admitted < limit)
            })
    }

    /// Lets a queued run start if its turn has come.
    pub(super) fn admit(&mut self, id: Id) -> Moved {
        let run = self.run(id)?;
        let Some(key) = run.key.clone().filter(|key| self.has_room(&run.agent, id, key, &run.origin)) else {
            return Ok(());
        };
        let agent = run.agent.clone();
        self.emit_run(id, RunEvent::Admitted);
        self.consequences.push_back(Work::Visit(id, ROOT.into()));
        self.wake_next_queued(&agent, &key, None);
        Ok(())
    }

    pub(super) fn wake_next_queued(&mut self, agent: &Name, key: &Name, schedule: Option<Digest>) {
        let Some(activity) = self.state.live.activity(agent).filter(|activity| !activity.queued.is_empty()) else {
            return;
        };
        let of_key = activity.lines.get(key).and_then(|line| line.waiting.first());
        let of_schedule = schedule.and_then(|schedule| activity.by_schedule.get(&schedule)?.first());
        self.consequences.extend(of_key.into_iter().chain(of_schedule).map(|id| Work::Visit(*id, ROOT.into())));
    }

    pub(super) fn wake_all_queued(&mut self, agent: &Name) {
        let queued = self.state.live.activity(agent).into_iter().flat_map(|activity| &activity.queued);
        self.consequences.extend(queued.map(|id| Work::Visit(*id, ROOT.into())));
    }
}
