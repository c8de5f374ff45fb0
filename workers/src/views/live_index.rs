//! What is live, in order and in memory. On disk it lies among the tombstones of all that has ended.

use std::collections::BTreeMap;

use weir_engine::rows::{Row, decode_row};
use weir_engine::state::LiveRun;
use weir_schemas::log::{Agent, AgentStatus, RunStatus};
use weir_schemas::{Id, Name};

use super::census::Census;

#[derive(Default)]
pub struct LiveIndex {
    pub runs: BTreeMap<Id, LiveRun>,
    /// By position.
    pub agents: BTreeMap<u64, LiveAgent>,
    /// The agents that should be running, by host and position.
    pub launches: BTreeMap<(Name, u64), Name>,
    pub run_counts: Census<RunStatus>,
    pub agent_counts: Census,
}

pub struct LiveAgent {
    pub id: Name,
    pub tenant: Option<Name>,
    pub status: AgentStatus,
    pub parent: Option<Name>,
    pub has_schedule: bool,
}

impl LiveIndex {
    pub fn put_run(&mut self, row: &[u8]) {
        let run: LiveRun = decode_row(row);
        self.remove_run(run.id);
        self.run_counts.add(run.tenant.as_ref(), run.status);
        self.runs.insert(run.id, run);
    }

    fn remove_run(&mut self, id: Id) {
        if let Some(run) = self.runs.remove(&id) {
            self.run_counts.remove(run.tenant.as_ref(), run.status);
        }
    }

    pub fn put_agent(&mut self, row: &[u8]) {
        let Agent { id, position, tenant, status, launch, parent, setup, .. } = decode_row(row);
        let has_schedule = !setup.schedules.is_empty();
        match launch {
            Some(launch) if launch.run.is_some() => self.launches.insert((launch.host, position), id.clone()),
            other => other.and_then(|launch| self.launches.remove(&(launch.host, position))),
        };
        if self.agents.remove(&position).is_some() {
            self.agent_counts.remove(tenant.as_ref(), ());
        }
        if status.is_live() {
            self.agent_counts.add(tenant.as_ref(), ());
            self.agents.insert(position, LiveAgent { id, tenant, status, parent, has_schedule });
        }
    }

    /// An agent that ended and was reopened has both rows, so all of a batch's [`Row::EndedAgent`]s must come first.
    pub fn change(&mut self, row: &Row, value: Option<&[u8]>) {
        match (row, value) {
            (Row::LiveRun(_), Some(value)) => self.put_run(value),
            (Row::LiveRun(id), None) => self.remove_run(*id),
            (Row::LiveAgent(_) | Row::EndedAgent(_), Some(value)) => self.put_agent(value),
            _ => {}
        }
    }
}
