//! Questions about all that is live, answered from memory.

use std::collections::HashSet;

use weir_schemas::Name;
use weir_schemas::log::{AgentStatus, RunStatus};

use super::live_index::{LiveAgent, LiveIndex};
use super::{Owner, Views};

impl LiveIndex {
    /// Newest first, each with its position.
    fn agents_where(
        &self,
        owner: &Owner,
        before: Option<u64>,
        most: usize,
        is_wanted: impl Fn(&LiveAgent) -> bool,
    ) -> Vec<(u64, Name)> {
        let older = self.agents.range(..before.unwrap_or(u64::MAX)).rev();
        let wanted = older.filter(|(_, agent)| owner.holds(agent.tenant.as_ref(), &agent.id) && is_wanted(agent));
        wanted.map(|(position, agent)| (*position, agent.id.clone())).take(most).collect()
    }
}

impl Views {
    /// Newest first, each with its position.
    pub fn live_agents(
        &self,
        owner: &Owner,
        status: AgentStatus,
        before: Option<u64>,
        most: usize,
    ) -> Vec<(u64, Name)> {
        self.live.read().agents_where(owner, before, most, |agent| agent.status == status)
    }

    /// The live agents that have no live parent.
    pub fn live_roots(&self, owner: &Owner, before: Option<u64>, most: usize) -> Vec<(u64, Name)> {
        let live = self.live.read();
        let ids: HashSet<&Name> = live.agents.values().map(|agent| &agent.id).collect();
        live.agents_where(owner, before, most, |agent| agent.parent.as_ref().is_none_or(|parent| !ids.contains(parent)))
    }

    pub fn scheduled_agents(&self, owner: &Owner, before: Option<u64>, most: usize) -> Vec<(u64, Name)> {
        self.live.read().agents_where(owner, before, most, |agent| agent.has_schedule)
    }

    pub fn count_live_agents(&self, owner: &Owner) -> usize {
        self.live.read().agent_counts.count(owner, ())
    }

    pub fn count_unfinished_runs(&self, owner: &Owner, status: RunStatus) -> usize {
        self.live.read().run_counts.count(owner, status)
    }
}
