//! What is live, in order and in memory. On disk it lies among the tombstones of all that has ended.

use std::collections::BTreeMap;

use weir_engine::rows::{Row, decode_row};
use weir_engine::state::LiveRun;
use weir_schemas::log::{Agent, AgentStatus};
use weir_schemas::{Id, Name};

#[derive(Default)]
pub struct LiveIndex {
    pub runs: BTreeMap<Id, LiveRun>,
    /// By position.
    pub agents: BTreeMap<u64, LiveAgent>,
    /// The agents that should be running, by host and position.
    pub launches: BTreeMap<(Name, u64), Name>,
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
        self.runs.insert(run.id, run);
    }

    pub fn put_agent(&mut self, row: &[u8]) {
        let Agent { id, position, tenant, status, launch, parent, setup, .. } = decode_row(row);
        let has_schedule = !setup.schedules.is_empty();
        match launch {
            Some(launch) if launch.run.is_some() => self.launches.insert((launch.host, position), id.clone()),
            other => other.and_then(|launch| self.launches.remove(&(launch.host, position))),
        };
        match status.is_live() {
            true => self.agents.insert(position, LiveAgent { id, tenant, status, parent, has_schedule }),
            false => self.agents.remove(&position),
        };
    }

    /// An agent that ended and was reopened has both rows, so all of a batch's [`Row::EndedAgent`]s must come first.
    pub fn change(&mut self, row: &Row, value: Option<&[u8]>) {
        match (row, value) {
            (Row::LiveRun(_), Some(value)) => self.put_run(value),
            (Row::LiveRun(id), None) => drop(self.runs.remove(id)),
            (Row::LiveAgent(_) | Row::EndedAgent(_), Some(value)) => self.put_agent(value),
            _ => {}
        }
    }
}
