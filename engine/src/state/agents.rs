//! How events change agents, and when an agent leaves memory.

use std::collections::BTreeSet;

use weir_schemas::log::{Agent, AgentStatus, Event, Interest, Placement, Schedule, StepEvent};
use weir_schemas::{Id, Name};

use super::{Activity, Live, State};
use crate::rows::Row;

#[derive(PartialEq, Debug)]
pub struct Resident {
    pub agent: Agent,
    /// Those in memory.
    pub children: BTreeSet<Name>,
    /// Absent while it has no unfinished run.
    pub activity: Option<Box<Activity>>,
}

impl Live {
    /// The agent, then its ancestors.
    pub fn lineage(&self, id: &str) -> impl Iterator<Item = &Agent> {
        let find = |id: &str| self.agents.get(id).map(|resident| &resident.agent);
        std::iter::successors(find(id), move |agent| find(agent.parent.as_ref()?))
    }

    pub fn interested(&self, tenant: Option<&Name>, interest: Interest) -> impl Iterator<Item = &Name> {
        let first = (interest, tenant.cloned(), Name::default());
        let from_first = self.interests.range(first.clone()..);
        from_first
            .take_while(move |(interest, tenant, _)| (interest, tenant) == (&first.0, &first.1))
            .map(|(_, _, agent)| agent)
    }

    pub fn has_event_interests(&self) -> bool {
        matches!(self.interests.last(), Some((Interest::Event(_), ..)))
    }

    /// Its parent must be in memory already.
    pub(super) fn house(&mut self, agent: Agent) {
        if let Some(parent) = agent.parent.as_ref().and_then(|parent| self.agents.get_mut(parent)) {
            parent.children.insert(agent.id.clone());
        }
        self.interests.extend(interests(&agent));
        self.agents.insert(agent.id.clone(), Box::new(Resident { agent, children: BTreeSet::new(), activity: None }));
    }
}

fn interests(agent: &Agent) -> impl Iterator<Item = (Interest, Option<Name>, Name)> {
    let listed = agent.setup.interests.iter().filter(|_| agent.status == AgentStatus::Active);
    listed.map(|interest| (interest.clone(), agent.tenant.clone(), agent.id.clone()))
}

impl State {
    pub(super) fn apply_agent_event(&mut self, id: &Name, event: &Event) {
        match event {
            Event::AgentSpawned { agent, source } => {
                self.store_definition(agent.setup.definition, source.as_ref());
                if let Some((tenant, key)) = agent.tenant.clone().zip(agent.key.clone()) {
                    self.rows.put(Row::AgentKey { tenant, key }, id);
                }
                self.live.house((**agent).clone());
                self.write_agent(id);
            }
            Event::AgentUpdated { setup, short_lived, source } => {
                self.store_definition(setup.definition, source.as_ref());
                self.restate(id, |agent| (agent.setup, agent.short_lived) = ((**setup).clone(), *short_lived));
            }
            Event::AgentReopened { lineage } => {
                for agent in lineage {
                    self.live.house(agent.clone());
                    self.write_agent(&agent.id);
                }
                self.restate(id, |agent| (agent.status, agent.short_lived) = (AgentStatus::Active, true));
            }
            Event::AgentPaused { by } => self.set_status(id, AgentStatus::Paused, Some(by.clone())),
            Event::AgentResumed | Event::AgentConsented => {
                let now = self.live.clock.time;
                self.restate(id, |agent| {
                    (agent.status, agent.paused_by, agent.resumed_at) = (agent.running_status(), None, now)
                })
            }
            Event::AgentActivated => {
                self.restate(id, |agent| (agent.status, agent.paused_by) = (agent.running_status(), None))
            }
            Event::AgentRegistered => self.change_placement(id, |launch| launch.has_registered = true),
            Event::CredentialRenewed { generation } => self.rows.put(Row::Credential(id.clone()), generation),
            Event::AgentCompleted => self.set_status(id, AgentStatus::Completed, None),
            Event::AgentFailed(_) => self.set_status(id, AgentStatus::Failed, None),
            Event::AgentRevoked { ended: None, .. } => self.set_status(id, AgentStatus::Revoked, None),
            Event::AgentRevoked { ended: Some(agent), .. } => {
                self.rows
                    .put(Row::EndedAgent(id.clone()), &Agent { status: AgentStatus::Revoked, ..(**agent).clone() });
            }
            Event::ScheduleMissed(missed) => {
                self.advance_schedule(id, Schedule { id: missed.schedule, next: missed.next })
            }
            _ => {}
        }
    }

    /// Keeps the agent in line with its `launch` step, so that hosts need to read no runs.
    pub(super) fn follow_launch(&mut self, id: &Name, run: Id, change: &StepEvent) {
        self.change_placement(id, |launch| match change {
            StepEvent::Started { .. } | StepEvent::Resolved { .. } => launch.run = Some(run),
            StepEvent::Launched { address } => (launch.has_started, launch.address) = (true, address.clone()),
            _ => (launch.run, launch.address) = (None, None),
        });
    }

    fn change_placement(&mut self, id: &Name, change: impl FnOnce(&mut Placement)) {
        if let Some(launch) = self.live.agents.get_mut(id).and_then(|resident| resident.agent.launch.as_mut()) {
            change(launch);
            self.write_agent(id);
        }
    }

    fn set_status(&mut self, id: &Name, status: AgentStatus, paused_by: Option<Name>) {
        self.restate(id, |agent| (agent.status, agent.paused_by) = (status, paused_by));
        self.evict_agent(id);
    }

    /// For a change that may alter what triggers the agent.
    fn restate(&mut self, id: &Name, change: impl FnOnce(&mut Agent)) {
        let Some(resident) = self.live.agents.get_mut(id) else { return };
        for interest in interests(&resident.agent) {
            self.live.interests.remove(&interest);
        }
        change(&mut resident.agent);
        self.live.interests.extend(interests(&resident.agent));
        self.write_agent(id);
    }

    pub(super) fn advance_schedule(&mut self, id: &Name, advanced: Schedule) {
        let schedules =
            self.live.agents.get_mut(id).into_iter().flat_map(|resident| &mut resident.agent.setup.schedules);
        schedules.filter(|schedule| schedule.id == advanced.id).for_each(|schedule| *schedule = advanced);
        self.write_agent(id);
    }

    pub(super) fn write_agent(&mut self, id: &Name) {
        if let Some(resident) = self.live.agents.get(id) {
            self.rows.put(Row::LiveAgent(id.clone()), &resident.agent);
        }
    }

    /// Moves the agent to the archive if nothing live depends on it, and then its ancestors likewise.
    pub(super) fn evict_agent(&mut self, id: &Name) {
        let is_spent = |resident: &Resident| {
            !resident.agent.status.is_live() && resident.children.is_empty() && resident.activity.is_none()
        };
        let mut next = Some(id.clone());
        while let Some(id) = next.filter(|id| self.live.agents.get(id).is_some_and(|resident| is_spent(resident))) {
            let Some(resident) = self.live.agents.remove(&id) else { return };
            next = resident.agent.parent.clone();
            if let Some(parent) = next.as_ref().and_then(|parent| self.live.agents.get_mut(parent)) {
                parent.children.remove(&id);
            }
            self.rows.put(Row::EndedAgent(id.clone()), &resident.agent);
            self.rows.delete(Row::LiveAgent(id));
        }
    }
}
