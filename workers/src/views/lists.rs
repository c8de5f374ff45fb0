//! The lists that events are filed in. A list holds positions, and everything listed is found through its event.

use serde::Serialize;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Event, Record, RunEvent, RunStatus, encode};
use weir_schemas::names::NOBODY;
use weir_schemas::{Id, Name};

#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize)]
pub enum List {
    /// Of [`Owner::All`], this is the log itself, and is not stored.
    Events(Owner),
    /// Not kept for an agent.
    OfType(Owner, EventType),
    /// The first event of each run.
    Runs(Owner),
    /// The last event of each run that ended so.
    RunsEnded(Owner, RunStatus),
    /// By the position of the run's first event, big-endian so that new rows land next to each other.
    Run([u8; 8]),
    /// The `agent.spawned` event of each of an agent's children.
    Children(Name),
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize)]
pub enum Owner {
    All,
    Tenant(Name),
    Agent(Name),
}

impl Owner {
    pub fn tenant(tenant: Option<&Name>) -> Owner {
        Owner::Tenant(tenant.cloned().unwrap_or(Name::const_new(NOBODY)))
    }

    pub fn holds(&self, tenant: Option<&Name>, agent: &Name) -> bool {
        match self {
            Owner::All => true,
            Owner::Tenant(own) => tenant == Some(own),
            Owner::Agent(own) => own == agent,
        }
    }
}

impl List {
    pub const LOG: List = List::Events(Owner::All);

    pub fn run(id: Id) -> List {
        List::Run(id.position().to_be_bytes())
    }

    /// Calls `file` with each stored list that the record belongs in.
    pub fn each_of(record: &Record, mut file: impl FnMut(List)) {
        let event_type = record.event.event_type();
        let tenant = || Owner::tenant(record.tenant.as_ref());
        let agent = || record.agent.clone().map(Owner::Agent);
        file(List::Events(tenant()));
        file(List::OfType(Owner::All, event_type));
        file(List::OfType(tenant(), event_type));
        agent().into_iter().for_each(|agent| file(List::Events(agent)));
        if let Event::AgentSpawned { agent, .. } = &record.event {
            agent.parent.iter().for_each(|parent| file(List::Children(parent.clone())));
        }
        let Event::Run { run, change } = &record.event else { return };
        file(List::run(*run));
        let owners = || [Owner::All, tenant()].into_iter().chain(agent());
        match (change, change.ending()) {
            (RunEvent::Created(_), _) => owners().for_each(|owner| file(List::Runs(owner))),
            (_, Some(status)) => owners().for_each(|owner| file(List::RunsEnded(owner, status))),
            _ => {}
        }
    }

    /// The key of the row whose last position is `position`. No list's encoding starts with another's.
    pub(super) fn key(&self, position: u64) -> Vec<u8> {
        let mut key = encode(self);
        key.extend(position.to_be_bytes());
        key
    }
}
