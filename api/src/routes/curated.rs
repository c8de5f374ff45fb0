use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use weir_engine::command::Command;
use weir_schemas::Raw;
use weir_schemas::curated::{Curated, Summary};
use weir_schemas::reader::Node;

use super::agents;
use crate::agent_view::AgentView;
use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};
use crate::route::{Route, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/agent-templates", list, "List the curated agents").lists::<Summary>(),
        get("/v1/agent-templates/{id}", show, "Read a curated agent").answers::<CuratedAgentWithIr>(200),
        post("/v1/agents/from-template", install, "Install a curated agent")
            .reads(read_choice)
            .answers::<AgentView>(201),
    ]
}

async fn list(call: Call) -> Reply {
    call.page_by_name(Curated::ALL.iter().map(|curated| (curated.id.to_owned(), curated.summary())).collect())
}

#[derive(Serialize, JsonSchema)]
struct CuratedAgentWithIr {
    #[serde(flatten)]
    summary: Summary,
    ir: Value,
}

async fn show(call: Call) -> Reply {
    let curated = Curated::find(&call.param(0))?;
    reply::json(200, &CuratedAgentWithIr { summary: curated.summary(), ir: curated.ir() })
}

fn read_choice(node: Node) -> Option<(String, Option<Raw>)> {
    let mut fields = node.fields()?;
    let params = fields.optional("params").and_then(|params| params.document());
    Some((fields.required("template_id")?.string()?, params))
}

async fn install(call: Call) -> Reply {
    call.spend_budget()?;
    let (id, params) = call.read(read_choice)?;
    let views = call.views().await?;
    let source = Tools::new(views, Some(&call.caller.tenant), &[]).install(
        Curated::find(&id)?,
        params.as_ref(),
        call.worker(),
    )?;
    agents::answer(&call, Command::PutAgent { key: None, source }).await
}
