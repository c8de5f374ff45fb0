//! A user's consent to one type of agent spawning another. A child that lacks it exists, and waits.

use weir_schemas::log::{Agent, AgentStatus, Consent, ConsentStatus, Event, Resource, RunEvent};
use weir_schemas::{Id, Name, Refusal};

use super::{Leader, Work};
use crate::command::{Answer, Caller};
use crate::rows::Row;

impl Leader {
    /// The consent that this spawn needs, if any: the one in force, or else one that is asked for.
    pub(super) fn consent_to_spawn(&mut self, parent: &Agent, child_type: &Name) -> Option<Consent> {
        let (_, ttl_ms) = *parent.setup.delegation.as_ref()?.consents.iter().find(|(gated, _)| gated == child_type)?;
        let request = Consent {
            id: self.next_id(),
            tenant_id: parent.tenant.clone(),
            user_id: parent.user.clone(),
            parent_type: parent.setup.template.as_ref().map_or(&parent.id, |(agent_type, _)| agent_type).clone(),
            child_type: child_type.clone(),
            status: ConsentStatus::Pending,
            ttl_ms,
            requested_at: self.now,
            granted_at: None,
            expires_at: None,
            decided_by: None,
        };
        // This parent's revision may allow less time than the one that asked did.
        let is_fresh = |granted_at| ttl_ms.is_none_or(|ttl_ms| self.now.ms_since(granted_at) < ttl_ms);
        let latest = self.look_up(Row::LatestConsent(request.question())).and_then(|id| self.consent(id));
        let standing = latest.filter(|latest| {
            matches!(latest.status, ConsentStatus::Pending | ConsentStatus::Granted)
                && latest.granted_at.is_none_or(is_fresh)
        });
        standing.or_else(|| {
            self.emit_agent(&parent.id, Event::ConsentChanged(Box::new(request.clone())));
            Some(request)
        })
    }

    fn consent(&self, id: Id) -> Option<Consent> {
        self.look_up::<Consent>(Row::Consent(id)).map(|consent| consent.as_of(self.now))
    }

    /// So that a fork cannot run what was never let start.
    pub(super) fn require_consent_given(&self, agent: &Name) -> Result<(), Refusal> {
        let consent = self.look_up(Row::AgentConsent(agent.clone())).and_then(|id| self.consent(id));
        match consent.filter(|consent| matches!(consent.status, ConsentStatus::Pending | ConsentStatus::Revoked)) {
            Some(Consent { id, .. }) => {
                Err(Refusal::new(409, "agent_not_active", format!("agent `{agent}` lacks the consent `{id}`")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn decide_consent(&mut self, caller: &Caller, id: Id, grant: bool) -> Answer {
        let found = self.consent(id).filter(|consent| caller.sees(consent.tenant_id.as_ref()));
        let mut consent = found.ok_or_else(|| Refusal::not_found("consent", id))?;
        if !caller.is_user_or_admin(consent.user_id.as_ref()) {
            return Err(Refusal::forbidden("only the user whose consent this is, or an admin, may decide it"));
        }
        match (consent.status, grant) {
            (ConsentStatus::Granted, true) | (ConsentStatus::Revoked, false) => return Ok(Resource::Nothing),
            (ConsentStatus::Pending, true) => {
                (consent.status, consent.granted_at) = (ConsentStatus::Granted, Some(self.now));
                consent.expires_at = consent.ttl_ms.map(|ttl_ms| self.now.plus(ttl_ms));
            }
            (_, true) => {
                let detail = "this consent was revoked or has expired; the next spawn asks for a new one";
                return Err(Refusal::new(409, "consent_closed", detail));
            }
            (_, false) => consent.status = ConsentStatus::Revoked,
        }
        consent.decided_by = Some(caller.signature());
        let children = self.agents_under(&consent);
        self.emit(consent.tenant_id.clone(), None, Event::ConsentChanged(Box::new(consent)));
        for child in &children {
            match grant {
                true => self.admit_consented(child),
                false => drop(self.revoke(caller, child)?),
            }
        }
        Ok(Resource::Nothing)
    }

    /// Those in memory, oldest first.
    fn agents_under(&self, consent: &Consent) -> Vec<Name> {
        let agents = self.state.live.agents.values().map(|resident| &resident.agent);
        let mut found: Vec<&Agent> = agents
            .filter(|agent| {
                agent.parent.is_some() && agent.tenant == consent.tenant_id && agent.user == consent.user_id
            })
            .filter(|agent| self.look_up(Row::AgentConsent(agent.id.clone())) == Some(consent.id))
            .collect();
        found.sort_unstable_by_key(|agent| agent.position);
        found.into_iter().map(|agent| agent.id.clone()).collect()
    }

    /// Lets a waiting child start, unless an ancestor was paused meanwhile: then it goes on with that one.
    fn admit_consented(&mut self, id: &Name) {
        if self.agent(id).is_none_or(|agent| agent.status != AgentStatus::AwaitingConsent) {
            return;
        }
        let holder = self.state.live.lineage(id).find_map(|agent| agent.paused_by.clone());
        self.emit_rearming(id, Event::AgentConsented);
        if let Some(by) = holder.clone() {
            self.emit_rearming(id, Event::AgentPaused { by });
        }
        for run in self.unfinished_runs(id) {
            self.emit_run(run, if holder.is_some() { RunEvent::Paused } else { RunEvent::Resumed });
            self.consequences.push_back(Work::Revive(run));
        }
    }
}
