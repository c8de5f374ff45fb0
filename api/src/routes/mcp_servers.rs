use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::Command;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Event, Role};
use weir_schemas::mcp::{McpServer, McpSettings};
use weir_schemas::{Name, Raw, Refusal};
use weir_workers::views::{Direction, List, Owner, Views};

use super::tools::Effect;
use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/mcp-servers", list, "List MCP servers").lists::<ServerView>(),
        post("/v1/mcp-servers", register, "Register an MCP server and its tools")
            .reads(|node| McpSettings::read(&node))
            .answers::<ServerView>(201),
        get("/v1/mcp-servers/{name}", show, "Read an MCP server").answers::<ServerView>(200),
        delete("/v1/mcp-servers/{name}", remove, "Delete an MCP server and its tools").answers_nothing(),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "McpServer")]
struct ServerView {
    name: Name,
    tenant_id: Name,
    document: Raw,
    tools: Vec<McpTool>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct McpTool {
    name: Name,
    /// What its server calls it.
    mcp_name: Option<String>,
    effect: Effect,
    idempotent: bool,
    capability: Name,
}

fn view(views: &Views, server: &McpServer) -> ServerView {
    let tools = server.tools.iter().flat_map(|name| views.namesakes(name)).filter(|tool| server.owns(tool));
    let tools = tools.map(|tool| McpTool {
        name: tool.name.clone(),
        mcp_name: tool.mcp_origin().map(|origin| origin.tool),
        effect: Effect::of(&tool),
        idempotent: tool.idempotent,
        capability: tool.capability.clone(),
    });
    let McpServer { name, home, document, warnings, .. } = server.clone();
    ServerView { name, tenant_id: home, document, tools: tools.collect(), warnings }
}

async fn answer(call: &Call, status: u16, name: &Name) -> Reply {
    let views = call.views().await?;
    let server = views.mcp_server(&call.caller.tenant, name).ok_or_else(|| Refusal::not_found("mcp_server", name))?;
    reply::json(status, &tokio::task::block_in_place(|| view(views, &server)))
}

async fn register(call: Call) -> Reply {
    // Before anything is started or asked: the engine's own check would come too late.
    call.caller.require(Role::Admin)?;
    let settings = call.read(|node| McpSettings::read(&node))?;
    let listed = weir_workers::list_mcp_tools(&settings.connection).await?;
    let listing = tokio::task::block_in_place(|| settings.listing(&call.caller.tenant, &listed))?;
    call.submit(Command::RegisterMcpServer(Box::new(listing))).await?;
    answer(&call, 201, &settings.name).await
}

async fn list(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let views = call.views().await?;
    let (mut reader, mut seen) = (views.reader(), HashSet::new());
    let past = reader.list(&List::OfType(Owner::All, EventType::McpServerRegistered), Direction::NewestFirst, None);
    let items = past.filter_map(|(_, record)| {
        let Event::McpServerRegistered(past) = record.event else { return None };
        let cursor = Some(format!("{}/{}", past.home, past.name)).filter(|cursor| seen.insert(cursor.clone()))?;
        Some((cursor, view(views, &views.mcp_server(&past.home, &past.name)?)))
    });
    call.page_by_name(tokio::task::block_in_place(|| items.collect()))
}

async fn show(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    answer(&call, 200, &call.param(0)).await
}

async fn remove(call: Call) -> Reply {
    call.submit(Command::DeleteMcpServer { name: call.param(0) }).await?;
    reply::no_content()
}
