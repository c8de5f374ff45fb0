//! Many documents at once, with what each changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use weir_engine::command::{AgentSource, Batch, Command, Document};
use weir_schemas::ir::EveryTool;
use weir_schemas::log::{Change, ChangeAction, Member, Resource, Setup};
use weir_schemas::names::check_key;
use weir_schemas::reader::Node;
use weir_schemas::registry::Registration;
use weir_schemas::tool::Tool;
use weir_schemas::{Name, Raw};
use weir_workers::views::Views;

use super::{agents, templates};
use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};
use crate::route::{Route, post};

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/apply", apply, "Bring templates, tools and agents in line with documents")
            .reads(read_any)
            .answers::<Applied>(200),
    ]
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Template,
    Tool,
    Agent,
}

#[derive(Serialize, JsonSchema)]
struct Applied {
    changes: Vec<AppliedChange>,
}

#[derive(Serialize, JsonSchema)]
struct AppliedChange {
    /// `agent`, `template` or `tool`.
    kind: &'static str,
    name: Name,
    action: ChangeAction,
    before: Option<Raw>,
    after: Option<Raw>,
    warnings: Vec<String>,
}

/// Each document's kind and key, with the document unread.
type Listed<'a> = Vec<(Kind, Name, Node<'a>)>;

async fn apply(call: Call) -> Reply {
    call.spend_budget()?;
    let views = call.views().await?;
    let batch = call.read(|node| read_batch(&call, views, &node))?;
    // The plan comes first, so that what is about to be replaced can still be read.
    let mut changes =
        changes_of(call.submit_as(Command::Apply(Box::new(Batch { dry: true, ..batch.clone() })), None).await?)?;
    let befores: BTreeMap<Member, Option<Raw>> =
        changes.iter().map(|change| (change.member.clone(), current(views, &change.member))).collect();
    if !batch.dry {
        changes = changes_of(call.submit(Command::Apply(Box::new(batch.clone()))).await?)?;
    }
    let shown = changes.iter().enumerate().map(|(index, Change { member, action })| {
        let (kind, name) = match member {
            Member::Agent { key, .. } => ("agent", key),
            Member::Template { agent_type } => ("template", agent_type),
            Member::Tool { name, .. } => ("tool", name),
        };
        let (after, warnings) = batch.documents.get(index).map(|document| written(views, document)).unzip();
        let before = befores.get(member).cloned().flatten();
        AppliedChange {
            kind,
            name: name.clone(),
            action: *action,
            before,
            after,
            warnings: warnings.unwrap_or_default(),
        }
    });
    reply::json(200, &Applied { changes: shown.collect() })
}

fn changes_of(resource: Resource) -> Result<Vec<Change>, reply::Problem> {
    if let Resource::Changes(changes) = resource { Ok(changes) } else { Err(reply::unexpected()) }
}

/// The batch comes with no documents yet.
fn read_outline<'a>(node: &Node<'a>) -> Option<(Batch, Listed<'a>)> {
    let mut fields = node.fields()?;
    let (dry, prune) = (fields.flag("dry").unwrap_or(false), fields.flag("prune").unwrap_or(false));
    let set =
        if prune { fields.required("set") } else { fields.optional("set") }.and_then(|set| set.checked(check_key));
    let listed = fields.required("documents")?.list(|item| {
        let mut fields = item.fields()?;
        let kind = fields.tag("kind", &[("template", Kind::Template), ("tool", Kind::Tool), ("agent", Kind::Agent)]);
        let key = if kind == Some(Kind::Agent) {
            fields.required("key").and_then(|key| key.checked(check_key))
        } else {
            fields.label("key")
        };
        Some((kind?, key.unwrap_or_default(), fields.required("document")?))
    });
    Some((Batch { documents: Vec::new(), set, prune, dry }, listed))
}

fn read_any(node: Node) -> Option<()> {
    for (kind, _, document) in read_outline(&node)?.1 {
        match kind {
            Kind::Template => drop(Registration::read(&document, &EveryTool)),
            Kind::Tool => drop(Tool::read(&document, &Name::default())),
            Kind::Agent => drop(agents::read_any(document)),
        }
    }
    Some(())
}

fn read_batch(call: &Call, views: &Views, node: &Node) -> Option<Batch> {
    let ((batch, listed), tenant) = (read_outline(node)?, &call.caller.tenant);
    // Tools first, since the other documents may name them.
    let tools: Vec<_> = listed
        .iter()
        .map(|(kind, _, node)| (*kind == Kind::Tool).then(|| Tool::read(node, tenant).map(Arc::new)).flatten())
        .collect();
    let pending: Vec<Arc<Tool>> = tools.iter().flatten().cloned().collect();
    let (for_templates, for_agents) = (Tools::new(views, None, &pending), Tools::new(views, Some(tenant), &pending));
    let registrations: Vec<_> = listed
        .iter()
        .map(|(kind, _, node)| (*kind == Kind::Template).then(|| Registration::read(node, &for_templates)).flatten())
        .collect();
    let types: Vec<Name> = registrations.iter().flatten().map(|known| known.template.agent_type.clone()).collect();
    let read = listed.into_iter().zip(tools).zip(registrations);
    let documents = read.filter_map(|(((kind, key, node), tool), registration)| match kind {
        Kind::Tool => tool.map(Document::Tool),
        Kind::Template => registration.map(|registration| Document::Template(Box::new(registration))),
        Kind::Agent => {
            for_agents.read_agent(&node, call.worker(), &types).map(|source| Document::Agent { key, source })
        }
    });
    Some(Batch { documents: documents.collect(), ..batch })
}

fn from_template(agent_type: &Name, params: Option<&Raw>) -> Raw {
    let plain = Raw::of(&json!({"template": agent_type}));
    params.map_or(plain.clone(), |params| plain.with_field("params", params))
}

fn current(views: &Views, member: &Member) -> Option<Raw> {
    match member {
        Member::Template { agent_type } => templates::document(views, &views.template(agent_type)?, None),
        Member::Tool { home, name } => {
            views.namesakes(name).iter().find(|tool| tool.home == home).map(|tool| tool.document.clone())
        }
        Member::Agent { tenant, key } => {
            let setup = views.agent_by_key(tenant, key).filter(|agent| agent.status.is_live())?.setup;
            setup.template.filter(|(_, revision)| *revision != Setup::CURATED_REVISION).map_or_else(
                || views.definition(setup.definition),
                |(agent_type, _)| Some(from_template(&agent_type, setup.params.as_ref())),
            )
        }
    }
}

/// A document as it would read back, and its warnings.
fn written(views: &Views, document: &Document) -> (Raw, Vec<String>) {
    match document {
        Document::Template(registration) => {
            let kept = views.template(&registration.template.agent_type).map(|known| known.status);
            let status = registration.status.or(kept).map_or(Raw::of("active"), |status| Raw::of(&status));
            (registration.document.with_field("status", &status), registration.warnings())
        }
        Document::Tool(tool) => (tool.document.clone(), tool.warnings()),
        Document::Agent { source: AgentSource::Ir(definition) | AgentSource::Curated { definition, .. }, .. } => {
            (definition.source.clone(), Vec::new())
        }
        Document::Agent { source: AgentSource::Template { agent_type, params }, .. } => {
            (from_template(agent_type, params.as_ref()), Vec::new())
        }
    }
}
