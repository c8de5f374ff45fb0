use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use weir_engine::command::Command;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Event, Role};
use weir_schemas::tool::Tool;
use weir_schemas::{Name, Refusal};
use weir_workers::views::{Direction, List, Owner};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post};

pub fn routes() -> Vec<Route> {
    let under = |all: &str| {
        [
            get(all, list, "List tools").lists::<ToolView>(),
            get(format!("{all}/{{name}}"), show, "Read a tool").answers::<ToolView>(200),
            delete(format!("{all}/{{name}}"), remove, "Delete a tool").answers_nothing(),
        ]
    };
    let registering = post("/v1/tools", register, "Register or replace a tool")
        .reads(|node| Tool::read(&node, &Name::default()))
        .answers::<RegisteredTool>(201);
    ["/v1/tools", "/v1/agent-tools"].into_iter().flat_map(under).chain([registering]).collect()
}

/// A tool with its defaults filled in.
#[derive(Serialize, JsonSchema)]
struct ToolView {
    name: Name,
    description: Value,
    effect: Effect,
    capability: Name,
    idempotent: bool,
    built_in: bool,
    input_schema: Value,
    output_schema: Value,
    #[serde(flatten)]
    whereabouts: Option<Whereabouts>,
}

/// Only an admin sees where a tool is and who else has it.
#[derive(Serialize, JsonSchema)]
struct Whereabouts {
    tenant_id: Option<Name>,
    tenants: Vec<Name>,
    transport: Value,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Read,
    Write,
}

impl Effect {
    pub fn of(tool: &Tool) -> Effect {
        if tool.writes { Effect::Write } else { Effect::Read }
    }
}

#[derive(Serialize, JsonSchema)]
struct RegisteredTool {
    #[serde(flatten)]
    tool: ToolView,
    warnings: Vec<String>,
}

fn view(call: &Call, tool: &Tool) -> ToolView {
    let document: Value = tool.document.decode().unwrap_or_default();
    ToolView {
        name: tool.name.clone(),
        description: document["description"].clone(),
        effect: Effect::of(tool),
        capability: tool.capability.clone(),
        idempotent: tool.idempotent,
        built_in: tool.is_built_in(),
        input_schema: document["input_schema"].clone(),
        output_schema: document["output_schema"].clone(),
        whereabouts: call.caller.is_admin().then(|| Whereabouts {
            tenant_id: (!tool.is_built_in()).then(|| tool.home.clone()),
            tenants: tool.tenants.clone(),
            transport: document["transport"].clone(),
        }),
    }
}

async fn register(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let tool = Arc::new(call.read(|node| Tool::read(&node, &call.caller.tenant))?);
    call.submit(Command::RegisterTool(tool.clone())).await?;
    reply::json(201, &RegisteredTool { tool: view(&call, &tool), warnings: tool.warnings() })
}

async fn list(call: Call) -> Reply {
    let views = call.views().await?;
    let (mut reader, mut seen) = (views.reader(), HashSet::new());
    let registrations = reader.list(&List::OfType(Owner::All, EventType::ToolRegistered), Direction::NewestFirst, None);
    let items = registrations.filter_map(|(_, record)| {
        let Event::ToolRegistered(past) = record.event else { return None };
        let cursor = Some(format!("{}/{}", past.home, past.name)).filter(|cursor| seen.insert(cursor.clone()))?;
        let current = if call.caller.is_admin() {
            views.namesakes(&past.name)
        } else {
            views.tool(&past.name, Some(&call.caller.tenant)).into_iter().collect()
        };
        let tool = current.into_iter().find(|tool| tool.home == past.home)?;
        Some((if call.caller.is_admin() { cursor } else { tool.name.to_string() }, view(&call, &tool)))
    });
    let is_in_force = |name| views.tool(name, Some(&call.caller.tenant)).is_some_and(|tool| tool.is_built_in());
    let built_in = Tool::built_ins().filter(|tool| is_in_force(&tool.name));
    let items = items.chain(built_in.map(|tool| (tool.name.to_string(), view(&call, tool))));
    call.page_by_name(tokio::task::block_in_place(|| items.collect()))
}

async fn show(call: Call) -> Reply {
    let (views, name, tenant) = (call.views().await?, call.param(0), &call.caller.tenant);
    let own = views.namesakes(&name).into_iter().find(|tool| call.caller.is_admin() && tool.home == tenant);
    let tool = own.or_else(|| views.tool(&name, Some(tenant))).ok_or_else(|| Refusal::not_found("tool", &name))?;
    reply::json(200, &view(&call, &tool))
}

async fn remove(call: Call) -> Reply {
    call.submit(Command::DeleteTool { name: call.param(0) }).await?;
    reply::no_content()
}
