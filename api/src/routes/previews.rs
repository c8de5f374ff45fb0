//! Trying things without their effects: dry runs, test runs, and a schedule's next slots.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use weir_engine::command::{AgentSource, Command};
use weir_engine::delegation;
use weir_engine::dry_run::{Prediction, Setting, predict};
use weir_schemas::cron::Cron;
use weir_schemas::ir::{Program, TriggerKind};
use weir_schemas::log::Agent;
use weir_schemas::reader::Node;
use weir_schemas::requests::{Message, read_input};
use weir_schemas::{Name, Raw, Refusal, Time, limits};
use weir_workers::now;

use super::{agents, runs};
use crate::agent_view::lineage;
use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};
use crate::route::{Route, post};

const TEST_RUN_WAIT: Duration = Duration::from_secs(60);
const TEST_NAME: &str = "test";

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/agents/dry-run", dry_run_ir, "Predict what an IR would do")
            .keeps_no_receipt()
            .reads(agents::read_any)
            .answers::<Prediction>(200),
        post("/v1/agents/{id}/dry-run", dry_run_agent, "Predict what an agent would do")
            .keeps_no_receipt()
            .answers::<Prediction>(200),
        runs::starting(post("/v1/agents/{id}/test-run", test_run, "Run an agent, with its writes only proposed"))
            .reads(read_test),
        post("/v1/schedules/preview", schedule, "List a schedule's next slots")
            .keeps_no_receipt()
            .reads(read_schedule)
            .answers::<Vec<Time>>(200),
    ]
}

async fn dry_run_ir(call: Call) -> Reply {
    call.spend_budget()?;
    let views = call.views().await?;
    let source =
        call.read(|node| Tools::new(views, Some(&call.caller.tenant), &[]).read_agent(&node, call.worker(), &[]))?;
    let (AgentSource::Ir(definition) | AgentSource::Curated { definition, .. }) = source else {
        return Err(Refusal::invalid("/template", "is not a curated agent; send a registered template's `ir`").into());
    };
    let program = call.worker().programs.get(definition.digest, || Some(definition.source))?;
    dry_run(&call, &program, &[], Some(&call.caller.tenant)).await
}

async fn dry_run_agent(call: Call) -> Reply {
    let agent = call.agent(&call.param(0)).await?;
    call.spend_budget()?;
    let lineage = lineage(call.worker(), call.views().await?, agent)?;
    dry_run(&call, &lineage[0].1, &lineage, lineage[0].0.tenant.as_ref()).await
}

async fn dry_run(call: &Call, program: &Program, lineage: &[(Agent, Arc<Program>)], tenant: Option<&Name>) -> Reply {
    let views = call.views().await?;
    let may_spawn = |child_type: &Name| {
        let unknown = || Refusal::new(400, "unknown_agent_type", format!("no template `{child_type}` is registered"));
        views.template(child_type).ok_or_else(unknown)?.select(None)?;
        match lineage {
            [] => delegation::check_rules(&[(&program.name, program.delegation.as_ref())], child_type).map(drop),
            _ => delegation::check(&lineage.iter().map(|(agent, _)| agent).collect::<Vec<_>>(), child_type).map(drop),
        }
    };
    let setting = Setting {
        program,
        lineage,
        tool: &|name| views.tool(name, tenant),
        lack: &|tool| call.worker().services.lack(tool),
        may_spawn: &may_spawn,
        now: now(),
        has_model: call.worker().model.is_some(),
    };
    reply::json(200, &tokio::task::block_in_place(|| predict(&setting)))
}

fn read_test(node: Node) -> Option<(Option<String>, Raw, Option<Raw>)> {
    let mut fields = node.fields()?;
    let trigger = fields.optional("trigger").filter(|trigger| trigger.entries().is_some()).map(|trigger| trigger.raw());
    Some((fields.string("prompt"), read_input(&mut fields), trigger))
}

async fn test_run(call: Call) -> Reply {
    let agent = call.agent(&call.param(0)).await?;
    call.spend_budget()?;
    let (prompt, mut input, trigger) = call.read(read_test)?;
    if let Some(prompt) = &prompt {
        input = input.with_field("prompt", &Raw::of(prompt));
    }
    let program = call.worker().program(agent.setup.definition)?;
    let trigger = trigger.unwrap_or_else(|| sample_trigger(&program, prompt.unwrap_or_default()));
    let thread = trigger
        .decode::<serde_json::Value>()
        .ok()
        .and_then(|trigger| Some(trigger["message"]["thread_id"].as_str()?.into()));
    let tenant = agent.tenant.as_ref();
    let (input, trigger) = (call.worker().keep(tenant, input).await?, call.worker().keep(tenant, trigger).await?);
    runs::answer_start(&call, Command::TestRun { agent: agent.id, input, trigger, thread }, Some(TEST_RUN_WAIT)).await
}

/// What the agent's steps expect of `trigger`, where that can be made up from the prompt.
fn sample_trigger(program: &Program, prompt: String) -> Raw {
    let mut kinds = program.triggers.iter().map(|trigger| &trigger.kind);
    if let Some(TriggerKind::Message(filter)) = kinds.clone().find(|kind| matches!(kind, TriggerKind::Message(_))) {
        let [thread, sender] =
            [&filter.threads, &filter.senders].map(|listed| listed.first().cloned().unwrap_or(TEST_NAME.into()));
        let message =
            Message { id: Some(TEST_NAME.into()), sent_at: Some(now()), ..Message::new(thread, sender, prompt) };
        return Raw::of(&json!({"kind": "message_arrival", "message": message}));
    }
    match kinds.any(|kind| matches!(kind, TriggerKind::Schedule { .. })) {
        true => Raw::of(&json!({"kind": "schedule", "scheduled_for": now()})),
        false => Raw::of(&json!({"kind": "manual"})),
    }
}

fn read_schedule(node: Node) -> Option<(Cron, Time, usize)> {
    let mut fields = node.fields()?;
    let (cron, count) = (Cron::read(&mut fields), fields.integer("count", 1..=limits::PAGE_MOST as u64));
    let after = fields.optional("after").and_then(|after| after.parsed(Time::parse));
    Some((cron?, after.unwrap_or_else(now), count.unwrap_or(5) as usize))
}

async fn schedule(call: Call) -> Reply {
    let (cron, after, count) = call.read(read_schedule)?;
    reply::json(
        200,
        &std::iter::successors(cron.next_after(after), |slot| cron.next_after(*slot)).take(count).collect::<Vec<_>>(),
    )
}
