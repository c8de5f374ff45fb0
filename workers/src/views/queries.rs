//! What the API asks of the views.

use std::sync::Arc;

use weir_engine::rows::{Row, Table};
use weir_engine::state::Registered;
use weir_schemas::log::{Agent, ApiKey, Approval, Draft, RunStatus};
use weir_schemas::mcp::McpServer;
use weir_schemas::registry::Template;
use weir_schemas::runtime::Runtime;
use weir_schemas::tool::{self, Tool};
use weir_schemas::{Digest, Id, Name, Raw, Refusal};

use super::{Owner, Views};

impl Views {
    pub fn agent(&self, id: &Name) -> Option<Agent> {
        self.archive().get(&Row::LiveAgent(id.clone())).or_else(|| self.archive().get(&Row::EndedAgent(id.clone())))
    }

    /// The latest agent that had the key, even if it has ended.
    pub fn agent_by_key(&self, tenant: &Name, key: &Name) -> Option<Agent> {
        self.agent(&self.archive().get(&Row::AgentKey { tenant: tenant.clone(), key: key.clone() })?)
    }

    /// The agent, then its ancestors.
    pub fn lineage(&self, agent: Agent) -> Vec<Agent> {
        std::iter::successors(Some(agent), |agent| self.agent(agent.parent.as_ref()?)).collect()
    }

    /// An agent counts as its own descendant.
    pub fn descends_from(&self, agent: &Agent, ancestor: &Name) -> bool {
        let parent_of = |id: &Name| self.agent(id)?.parent;
        std::iter::successors(Some(agent.id.clone()), parent_of).any(|id| id == *ancestor)
    }

    pub fn definition(&self, digest: Digest) -> Option<Raw> {
        self.archive().get(&Row::Definition(digest))
    }

    pub fn template(&self, agent_type: &Name) -> Option<Registered> {
        self.archive().get(&Row::Template(agent_type.clone())).filter(Registered::exists)
    }

    /// With its document. It outlives the type, for the agents that were spawned from it.
    pub fn template_revision(&self, agent_type: &Name, revision: u32) -> Option<(Template, Raw)> {
        self.archive().get(&Row::TemplateRevision(agent_type.clone(), revision))
    }

    /// The tools of this name, one for each tenant that registered one.
    pub fn namesakes(&self, name: &str) -> Vec<Arc<Tool>> {
        self.archive().get(&Row::Tools(name.into())).unwrap_or_default()
    }

    pub fn tool(&self, name: &str, tenant: Option<&Name>) -> Option<Arc<Tool>> {
        tool::choose(name, &self.namesakes(name), tenant).cloned()
    }

    /// Grouped by name.
    pub fn tools(&self) -> Vec<Vec<Arc<Tool>>> {
        self.all(Table::Tools)
    }

    pub fn mcp_server(&self, home: &Name, name: &Name) -> Option<McpServer> {
        self.archive().get(&Row::McpServer { home: home.clone(), name: name.clone() })
    }

    pub fn keys(&self) -> Vec<ApiKey> {
        self.all(Table::Keys)
    }

    pub fn approval(&self, id: Id) -> Option<Approval> {
        self.archive().get(&Row::Approval(id))
    }

    pub fn draft(&self, id: Id) -> Option<Draft> {
        self.archive().get(&Row::Draft(id))
    }

    /// Newest first.
    pub fn unfinished_runs(&self, owner: &Owner, status: RunStatus, before: Option<Id>, most: usize) -> Vec<Id> {
        let runs = &self.live.read().runs;
        let older = before.map_or_else(|| runs.range(..), |before| runs.range(..before)).rev().map(|(_, run)| run);
        older
            .filter(|run| run.status == status && owner.holds(run.tenant.as_ref(), &run.agent))
            .map(|run| run.id)
            .take(most)
            .collect()
    }

    pub fn count_runs(&self, status: RunStatus) -> usize {
        self.live.read().runs.values().filter(|run| run.status == status).count()
    }

    /// The agents that a host should be running, oldest first.
    pub fn launches(&self, host: &Name) -> Vec<Name> {
        let launches = &self.live.read().launches;
        launches.range((host.clone(), 0)..=(host.clone(), u64::MAX)).map(|(_, agent)| agent.clone()).collect()
    }

    /// The `runtimeSpec` of the revision that the agent was spawned from.
    pub fn runtime(&self, agent: &Agent) -> Result<Runtime, Refusal> {
        if let Some(workstation) = &agent.workstation {
            return Ok(Runtime { image: workstation.definition()?.compute.image, ..Runtime::default() });
        }
        let template =
            agent.setup.template.as_ref().and_then(|(name, revision)| self.template_revision(name, *revision));
        template.map_or(Ok(Runtime::default()), |(_, document)| Runtime::of(&document))
    }

    fn all<T: serde::de::DeserializeOwned>(&self, table: Table) -> Vec<T> {
        let mut rows = Vec::new();
        self.archive().each(table, |row| rows.push(row));
        rows
    }
}
