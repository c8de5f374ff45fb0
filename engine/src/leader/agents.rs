//! Finding an agent; and pausing, resuming and revoking it with all that descends from it.

use std::borrow::Cow;

use weir_schemas::log::{Agent, AgentStatus, Event, Resource, RunEvent};
use weir_schemas::{Id, Name, Refusal};

use super::{Leader, Work, schedules};
use crate::command::{Answer, Caller};
use crate::rows::Row;

impl Leader {
    pub(super) fn agent(&self, id: &Name) -> Option<Cow<'_, Agent>> {
        match self.state.live.agents.get(id) {
            Some(resident) => Some(Cow::Borrowed(&resident.agent)),
            None => self.look_up(Row::EndedAgent(id.clone())).map(Cow::Owned),
        }
    }

    pub(super) fn find_agent(&self, caller: &Caller, id_or_key: &Name) -> Result<Cow<'_, Agent>, Refusal> {
        let by_key =
            || self.agent(&self.look_up(Row::AgentKey { tenant: caller.tenant.clone(), key: id_or_key.clone() })?);
        let found = self.agent(id_or_key).filter(|agent| caller.sees(agent.tenant.as_ref())).or_else(by_key);
        found.ok_or_else(|| Refusal::not_found("agent", id_or_key))
    }

    /// Emits an event that may change which of the agent's slots are due.
    pub(super) fn emit_rearming(&mut self, id: &Name, event: Event) {
        for timer in self.state.live.lineage(id).take(1).flat_map(schedules::timers) {
            self.timers.remove(&timer);
        }
        self.emit_agent(id, event);
        self.timers.extend(self.state.live.lineage(id).take(1).flat_map(schedules::timers));
    }

    /// The agent and its descendants in memory, parents first, leaving out each branch whose top `enters` refuses.
    fn subtree(&self, root: &Name, enters: impl Fn(&Agent) -> bool) -> Vec<Name> {
        let (mut found, mut next) = (vec![root.clone()], 0);
        while let Some(resident) = found.get(next).and_then(|id| self.state.live.agents.get(id)) {
            let children = resident.children.iter().filter(|child| self.state.live.lineage(child).take(1).all(&enters));
            found.extend(children.cloned());
            next += 1;
        }
        found
    }

    fn status(&self, id: &Name) -> Option<AgentStatus> {
        self.state.live.lineage(id).next().map(|agent| agent.status)
    }

    pub(super) fn unfinished_runs(&self, agent: &Name) -> Vec<Id> {
        self.state.live.activity(agent).into_iter().flat_map(|activity| activity.runs.iter().copied()).collect()
    }

    pub(super) fn revoke(&mut self, caller: &Caller, id_or_key: &Name) -> Answer {
        let agent = self.find_agent(caller, id_or_key)?;
        let (id, reason) = (agent.id.clone(), format!("revoked by {}", caller.signature()));
        match agent {
            _ if agent.status == AgentStatus::Revoked => {}
            Cow::Owned(ended) => {
                self.emit(ended.tenant.clone(), Some(id), Event::AgentRevoked { reason, ended: Some(Box::new(ended)) })
            }
            Cow::Borrowed(_) => {
                let subtree = self.subtree(&id, |agent| agent.status != AgentStatus::Revoked);
                let runs = subtree.iter().flat_map(|id| self.unfinished_runs(id)).collect();
                for member in &subtree {
                    let reason =
                        if *member == id { reason.clone() } else { format!("its ancestor `{id}` was revoked") };
                    self.emit_rearming(member, Event::AgentRevoked { reason, ended: None });
                }
                self.cancel_runs(runs, &format!("agent `{id}` was {reason}"));
            }
        }
        Ok(Resource::Nothing)
    }

    /// The agent's id, if it or a descendant is live.
    fn find_resident(&self, caller: &Caller, id_or_key: &Name) -> Result<Name, Refusal> {
        match self.find_agent(caller, id_or_key)? {
            Cow::Borrowed(agent) => Ok(agent.id.clone()),
            Cow::Owned(ended) => Err(ended.not_active()),
        }
    }

    pub(super) fn pause(&mut self, caller: &Caller, id_or_key: &Name) -> Answer {
        let id = self.find_resident(caller, id_or_key)?;
        if let Some(waiting) = self.agent(&id).filter(|agent| agent.status == AgentStatus::AwaitingConsent) {
            return Err(waiting.not_active());
        }
        let is_held = |agent: &Agent| agent.paused_by.as_ref() == Some(&agent.id);
        if !self.state.live.lineage(&id).take(1).all(is_held) {
            for member in self.subtree(&id, |agent| !is_held(agent)) {
                // One that an ancestor has paused stays so; a pause of its own also outlasts that ancestor's.
                if matches!(self.status(&member), Some(AgentStatus::Active | AgentStatus::Pending))
                    || (member == id && self.status(&id) == Some(AgentStatus::Paused))
                {
                    self.emit_rearming(&member, Event::AgentPaused { by: id.clone() });
                    self.set_runs_paused(&member, true);
                }
            }
        }
        Ok(Resource::Agent { id, created: false })
    }

    pub(super) fn resume(&mut self, caller: &Caller, id_or_key: &Name) -> Answer {
        let id = self.find_resident(caller, id_or_key)?;
        if let Some(holder) = self.state.live.lineage(&id).skip(1).find_map(|ancestor| ancestor.paused_by.as_ref()) {
            return Err(Refusal::new(
                409,
                "parent_not_active",
                format!("its ancestor `{holder}` is paused; resume that one"),
            ));
        }
        for member in self.subtree(&id, |agent| agent.paused_by.as_ref() != Some(&agent.id)) {
            if self.status(&member) == Some(AgentStatus::Paused) {
                self.emit_rearming(&member, Event::AgentResumed);
                self.set_runs_paused(&member, false);
            }
        }
        Ok(Resource::Agent { id, created: false })
    }

    fn set_runs_paused(&mut self, agent: &Name, paused: bool) {
        for id in self.unfinished_runs(agent) {
            if self.state.live.run(id).is_some_and(|run| run.paused != paused) {
                self.emit_run(id, if paused { RunEvent::Paused } else { RunEvent::Resumed });
                self.consequences.extend((!paused).then_some(Work::Revive(id)));
            }
        }
    }

    /// Makes an agent that has completed or failed active for one more run. Whatever stops its ancestors stops it.
    pub(super) fn reopen(&mut self, id: &Name) -> Result<(), Refusal> {
        let mut lineage = Vec::new();
        let mut next = Some(id.clone());
        while let Some(agent) = next.and_then(|id| self.agent(&id)) {
            if matches!(agent.status, AgentStatus::Revoked | AgentStatus::Paused) {
                return Err(agent.not_active());
            }
            self.require_consent_given(&agent.id)?;
            next = agent.parent.clone();
            if let Cow::Owned(archived) = agent {
                lineage.insert(0, archived);
            }
        }
        let agent = self.agent(id).ok_or_else(|| Refusal::not_found("agent", id))?;
        if agent.status != AgentStatus::Active {
            self.emit(agent.tenant.clone(), Some(id.clone()), Event::AgentReopened { lineage });
        }
        Ok(())
    }
}
