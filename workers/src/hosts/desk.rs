//! The leader's answers to hosts. Each rests on all that is committed, so a host never sees the log go back.

use std::sync::Arc;

use anyhow::Result;
use async_nats::Message;
use futures_util::StreamExt;
use weir_engine::command::{Input, Report};
use weir_engine::trace::run_change;
use weir_schemas::log::RunEvent;
use weir_schemas::runtime::LAUNCH_STEP;
use weir_schemas::{Name, Refusal};

use super::{DESK, Order, ToDesk, sandboxes};
use crate::Worker;
use crate::peers::unpack;

/// Subscribes, and returns the task that answers.
pub async fn serve(worker: &Arc<Worker>) -> Result<impl Future<Output = ()> + use<>> {
    let mut requests = worker.private.client.subscribe(worker.private.subject(DESK)).await?;
    let worker = worker.clone();
    Ok(async move {
        while let Some(request) = requests.next().await {
            tokio::spawn(answer(worker.clone(), request));
        }
    })
}

async fn answer(worker: Arc<Worker>, request: Message) {
    let link = worker.hosts();
    match unpack(&worker.objects, &request.payload).await {
        Some(ToDesk::Roster { host }) => link.reply(&request, roster(&worker, &host).await).await,
        Some(ToDesk::Order { agent }) => link.reply(&request, order(&worker, &agent).await).await,
        Some(ToDesk::Report { run, news }) => {
            let taken = worker.ask(Some(Input::Report(Report::Launch { run, news }))).await;
            link.reply(&request, taken.map(drop)).await
        }
        Some(ToDesk::Secrets { agent }) => link.reply(&request, sandboxes::fetch_secrets(&worker, &agent).await).await,
        None => tracing::warn!("a host runs another version of weir"),
    }
}

async fn roster(worker: &Worker, host: &Name) -> Result<Vec<Name>, Refusal> {
    worker.catch_up().await?;
    let views = worker.views().await;
    // A host acts on any roster, if only by stopping what is not in it. It asks again.
    match views.clock().effects_paused {
        true => Err(Refusal::unavailable("effects are paused")),
        false => Ok(views.launches(host)),
    }
}

async fn order(worker: &Worker, id: &Name) -> Result<Option<Order>, Refusal> {
    worker.catch_up().await?;
    let views = worker.views().await;
    let Some(agent) = views.agent(id) else { return Ok(None) };
    let Some((run, has_started)) = agent.launch.as_ref().and_then(|launch| Some((launch.run?, launch.has_started)))
    else {
        return Ok(None);
    };
    let first = worker.first_record(run).await;
    let Some(RunEvent::Created(origin)) = first.as_ref().and_then(|first| run_change(&first.record)) else {
        return Err(Refusal::not_found("run", run));
    };
    let identity = [
        ("AGENT_ID", Some(id)),
        ("AGENT_TYPE", agent.setup.template.as_ref().map(|(agent_type, _)| agent_type)),
        ("TENANT_ID", agent.tenant.as_ref()),
        ("USER_ID", agent.user.as_ref()),
        ("PARENT_ID", agent.parent.as_ref()),
    ];
    let identity = identity.map(|(name, value)| (name.into(), value.map(Name::to_string).unwrap_or_default()));
    let traceparent = worker.traceparent(run, LAUNCH_STEP, origin.trace()).map(|text| ("TRACEPARENT".into(), text));
    let (sandbox, token) = match agent.workstation {
        Some(_) => (sandboxes::describe(worker, &agent, &worker.load(&origin.input).await?), None),
        None => (Ok(None), Some(("WEIR_TOKEN".into(), worker.agent_token(id)))),
    };
    Ok(Some(Order {
        runtime: views.runtime(&agent).and_then(|runtime| Ok((runtime, sandbox?))).map_err(Into::into),
        variables: identity.into_iter().chain(token).chain(traceparent).collect(),
        input: origin.input.clone(),
        tenant: agent.tenant,
        run,
        has_started,
    }))
}
