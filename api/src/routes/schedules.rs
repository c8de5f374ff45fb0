//! Live agents' schedules, with the slots to come and those that got no run.

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::ir::TriggerKind;
use weir_schemas::log::{AgentStatus, Missed};
use weir_schemas::{Name, Time, limits};
use weir_workers::views::Views;

use crate::call::Call;
use crate::reply::Reply;
use crate::route::{Route, get};

const SHOWN_SLOTS: usize = 5;

pub fn routes() -> Vec<Route> {
    vec![get("/v1/schedules", list, "List schedules, with their next and missed slots").lists::<ScheduledAgent>()]
}

#[derive(Serialize, JsonSchema)]
pub struct ScheduledAgent {
    agent_id: Name,
    name: Name,
    status: AgentStatus,
    schedules: Vec<ScheduleView>,
}

#[derive(Serialize, JsonSchema)]
pub struct ScheduleView {
    cron: String,
    timezone: String,
    /// Empty unless the agent is active.
    next: Vec<Time>,
    missed_count: u64,
    /// The latest few, newest first.
    missed: Vec<MissedSlots>,
}

#[derive(Serialize, JsonSchema)]
pub struct MissedSlots {
    count: u64,
    first: Time,
    last: Time,
    reason: Name,
    detail: String,
}

async fn list(call: Call) -> Reply {
    let views = call.views().await?;
    let found = views.scheduled_agents(&call.owner(), call.position_cursor()?, limits::PAGE_MOST + 1);
    call.page(found.into_iter().filter_map(|(position, id)| Some((position, view(&call, views, id)?))))
}

fn view(call: &Call, views: &Views, agent_id: Name) -> Option<ScheduledAgent> {
    let agent = views.agent(&agent_id)?;
    let program = call.worker().program(agent.setup.definition).ok()?;
    let schedules = program.triggers.iter().filter_map(|trigger| {
        let TriggerKind::Schedule { id, cron, .. } = &trigger.kind else { return None };
        let first = agent.setup.schedules.iter().find(|schedule| schedule.id == *id)?.next;
        let slots =
            std::iter::successors(first.filter(|_| agent.status == AgentStatus::Active), |slot| cron.next_after(*slot));
        let (misses, identity) = (views.misses(&agent_id, *id), cron.identity());
        let (cron, timezone) = identity.rsplit_once(' ')?;
        Some(ScheduleView {
            cron: cron.to_owned(),
            timezone: timezone.to_owned(),
            next: slots.take(SHOWN_SLOTS).collect(),
            missed_count: misses.count,
            missed: (misses.latest.into_iter())
                .map(|Missed { count, first, last, reason, .. }| MissedSlots {
                    count,
                    first,
                    last,
                    reason: reason.code,
                    detail: reason.message,
                })
                .collect(),
        })
    });
    let schedules = schedules.collect();
    Some(ScheduledAgent { agent_id, name: agent.setup.name, status: agent.status, schedules })
}
