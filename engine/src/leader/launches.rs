//! Launched agents. The engine records where one should run and what its host reports; the host does the rest.
//!
//! | The `launch` step | Report | Result |
//! |---|---|---|
//! | `Waiting` | `Started` | `Launched`, and a pending agent becomes active |
//! | `Waiting`, `Launched` | `Ended` | the step completes or fails |
//! | `Launched` | `Started` | nothing: the host has adopted it |
//! | ended | any | nothing |

use weir_schemas::log::{Agent, AgentStatus, Event, Placement, Resource, StepEvent};
use weir_schemas::runtime::LAUNCH_STEP;
use weir_schemas::{Id, Name, Refusal};

use super::steps::spec;
use super::{Leader, Moved};
use crate::command::{Answer, Caller, LaunchNews};
use crate::effect::Effect;
use crate::run::{Phase, flow};

/// A launch is named by its agent's id, so an agent has only the one.
pub(super) fn require_ir(agent: &Agent) -> Result<(), Refusal> {
    let kind = match (&agent.workstation, &agent.launch) {
        (Some(_), _) => "a workstation",
        (None, Some(_)) => "an image or a command",
        (None, None) => return Ok(()),
    };
    let detail = format!("agent `{}` is {kind}, which runs once and as it is; spawn another", agent.id);
    Err(Refusal::new(409, "agent_is_launched", detail))
}

impl Leader {
    /// A child runs beside its parent, which can then reach it.
    pub(super) fn place(&self, asked: Option<Name>, parent: Option<&Name>) -> Box<Placement> {
        let beside_parent = || Some(self.placement(parent?)?.host.clone());
        let host = asked.or_else(beside_parent).unwrap_or_else(|| self.term.host.clone());
        Box::new(Placement { host, ..Placement::default() })
    }

    pub(super) fn placement(&self, agent: &Name) -> Option<&Placement> {
        self.state.live.agents.get(agent)?.agent.launch.as_deref()
    }

    pub(super) fn host_of(&self, run: Id) -> Option<Name> {
        Some(self.placement(&self.state.live.run(run)?.agent)?.host.clone())
    }

    pub(super) fn wake_host(&mut self, run: Id) {
        self.output.effects.extend(self.host_of(run).map(Effect::WakeHost));
    }

    pub(super) fn take_launch_news(&mut self, id: Id, news: LaunchNews) -> Moved {
        let (run, path) = (self.run(id)?, Name::const_new(LAUNCH_STEP));
        let Some(step) = run.open.get(&path) else { return Ok(()) };
        let agent = run.agent.clone();
        match news {
            LaunchNews::Started { .. } if step.phase == Phase::Launched => {}
            LaunchNews::Started { address } => {
                self.emit_step(id, &path, StepEvent::Launched { address });
                self.activate(&agent);
            }
            LaunchNews::Ended(Ok(output)) => self.emit_step(id, &path, flow::completed(output)),
            LaunchNews::Ended(Err(failure)) => {
                let change = flow::failed(spec(&*self.program_of(run)?, &path)?, failure);
                self.emit_step(id, &path, change);
            }
        }
        Ok(())
    }

    /// An agent reports in, which may be before its host has said that it started.
    pub(super) fn register(&mut self, caller: &Caller, id_or_key: &Name) -> Answer {
        let agent = self.find_agent(caller, id_or_key)?;
        if !agent.status.is_live() || agent.status == AgentStatus::AwaitingConsent {
            return Err(agent.not_active());
        }
        let id = agent.id.clone();
        if agent.launch.as_ref().is_some_and(|launch| !launch.has_registered) {
            self.emit_agent(&id, Event::AgentRegistered);
            self.activate(&id);
        }
        Ok(Resource::Agent { id, created: false })
    }

    fn activate(&mut self, id: &Name) {
        if self.agent(id).is_some_and(|agent| agent.status == AgentStatus::Pending) {
            self.emit_agent(id, Event::AgentActivated);
        }
    }
}
