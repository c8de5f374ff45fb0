//! An agent's own credential: `weir_agent_<id>.<generation>.<secret>`. It is derived, so it is stored nowhere.

use weir_schemas::Name;

use crate::Worker;

pub struct Credential {
    pub agent: Name,
    /// Renewing gives the next. The first use of one ends all before it.
    pub generation: u64,
}

impl Credential {
    const PREFIX: &str = weir_launchers::CREDENTIAL_PREFIX;

    /// What the text claims to be. Only comparing it with [`Credential::text`] tells whether it is.
    pub fn claimed_by(text: &str) -> Option<Credential> {
        let (agent, rest) = text.strip_prefix(Credential::PREFIX)?.split_once('.')?;
        Some(Credential { agent: agent.into(), generation: rest.split_once('.')?.0.parse().ok()? })
    }

    pub fn text(&self, worker: &Worker) -> String {
        let claim = format!("{}.{}", self.agent, self.generation);
        format!("{}{claim}.{}", Credential::PREFIX, worker.derive_secret("agent credential", claim.as_bytes()))
    }
}

impl Worker {
    /// What a launched agent gets as `WEIR_TOKEN`.
    pub fn agent_token(&self, agent: &Name) -> String {
        Credential { agent: agent.clone(), generation: 0 }.text(self)
    }
}
