//! Going back over a recorded run: replay and fork.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::block_in_place;
use weir_engine::command::{Command, Fork};
use weir_engine::replay::Divergence;
use weir_engine::trace::run_change;
use weir_schemas::ir::{Catalog, Definition, EveryTool, Program};
use weir_schemas::log::{Origin, Record, Role, RunEvent};
use weir_schemas::reader::{Fields, Node};
use weir_schemas::{Id, Refusal};
use weir_workers::views::Views;

use super::runs;
use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};
use crate::route::{Route, post};

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/runs/{id}/replay", replay, "Decide a run again from the log")
            .keeps_no_receipt()
            .reads(|node| read_replay(node, &EveryTool))
            .answers::<Replay>(200),
        runs::starting(post("/v1/runs/{id}/fork", fork, "Start a run that keeps this one's earlier results"))
            .reads(|node| read_fork(node, &EveryTool)),
    ]
}

struct Recorded {
    records: Vec<(u64, Record)>,
    origin: Arc<Origin>,
}

impl Recorded {
    fn read(views: &Views, id: Id) -> Result<Recorded, Refusal> {
        let records = block_in_place(|| views.reader().run(id));
        let Some(RunEvent::Created(origin)) = records.first().and_then(|(_, first)| run_change(first)) else {
            return Err(Refusal::not_found("run", id));
        };
        Ok(Recorded { origin: origin.clone(), records })
    }

    fn tools<'a>(&'a self, views: &'a Views) -> Tools<'a> {
        Tools::new(views, self.records[0].1.tenant.as_ref(), &[])
    }
}

#[derive(Serialize, JsonSchema)]
struct Replay<'a> {
    matches: bool,
    divergence: Option<&'a Divergence>,
}

/// The IR to use in place of the run's own.
type Edit = Option<(Definition, Program)>;

fn read_edit(fields: &mut Fields, tools: &dyn Catalog) -> Edit {
    Program::read(&fields.optional("ir")?, tools)
}

fn read_replay(node: Node, tools: &dyn Catalog) -> Option<Edit> {
    Some(read_edit(&mut node.fields()?, tools))
}

fn read_fork(node: Node, tools: &dyn Catalog) -> Option<(Edit, String)> {
    let mut fields = node.fields()?;
    Some((read_edit(&mut fields, tools), fields.required("from_step")?.string()?))
}

async fn replay(call: Call) -> Reply {
    let (id, _) = runs::find(&call).await?;
    let views = call.views().await?;
    let recorded = Recorded::read(views, id)?;
    let edited = call.read(|node| read_replay(node, &recorded.tools(views)))?;
    let divergence = block_in_place(|| {
        let original = call.worker().program(recorded.origin.definition)?;
        let program = edited.map_or_else(|| original.clone(), |(_, program)| Arc::new(program));
        let records = recorded.records.iter().map(|(position, record)| (*position, record));
        Ok::<_, Refusal>(weir_engine::replay::replay(records, original, program, call.worker().loader()))
    })?;
    reply::json(200, &Replay { matches: divergence.is_none(), divergence: divergence.as_deref() })
}

async fn fork(call: Call) -> Reply {
    let (from, agent) = runs::find(&call).await?;
    call.caller.require(Role::Member)?;
    let views = call.views().await?;
    let recorded = Recorded::read(views, from)?;
    let (edited, from_step) = call.read(|node| read_fork(node, &recorded.tools(views)))?;
    let (edited, program) = match edited {
        Some((definition, program)) => {
            (Some(definition.clone()), call.worker().programs.remember(definition.digest, &definition.source, program))
        }
        None => (None, call.worker().program(recorded.origin.definition)?),
    };
    let kept = block_in_place(|| {
        weir_engine::fork::kept_before(recorded.records.iter().map(|(_, record)| record), &program, &from_step)
    })?;
    runs::answer_start(
        &call,
        Command::Fork(Box::new(Fork { agent, from, origin: recorded.origin, edited, kept })),
        None,
    )
    .await
}
