use std::collections::HashSet;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};
use weir_engine::command::Command;
use weir_engine::state::Registered;
use weir_schemas::cloud_event::EventType;
use weir_schemas::ir::EveryTool;
use weir_schemas::log::{Event, Resource, Role};
use weir_schemas::reader::{Node, integer_within};
use weir_schemas::registry::{Registration, TemplateStatus};
use weir_schemas::{Name, Raw, Refusal};
use weir_workers::views::{Direction, List, Owner, Views};

use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, patch, post};

const DETAILS: &[(&str, bool)] = &[("full", true), ("names", false)];
pub const REVISIONS: RangeInclusive<u64> = 1..=u32::MAX as u64;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/templates", list, "List templates' types, or their documents")
            .choice("detail", DETAILS)
            .choice("status", TemplateStatus::ALL)
            .lists::<TypeOrDocument>(),
        post("/v1/templates", register, "Register a template, or a revision of one")
            .reads(|node| Registration::read(&node, &EveryTool))
            .answers::<RegisteredTemplate>(201),
        get("/v1/templates/{type}", show, "Read a template as it was posted")
            .number("revision", REVISIONS)
            .answers::<Posted>(200),
        patch("/v1/templates/{type}", set_status, "Set a template's status").reads(read_status).answers::<Posted>(200),
        delete("/v1/templates/{type}", remove, "Delete a disabled template").answers_nothing(),
    ]
}

/// A template as it was posted, in any of the spellings that weir takes.
type Posted = Map<String, Value>;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum TypeOrDocument {
    Type(Name),
    Document(#[schemars(with = "Posted")] Raw),
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RegisteredTemplate {
    agent_type: Name,
    revision: u32,
    warnings: Vec<String>,
}

async fn register(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let views = call.views().await?;
    let registration = call.read(|node| Registration::read(&node, &Tools::new(views, None, &[])))?;
    let (agent_type, warnings) = (registration.template.agent_type.clone(), registration.warnings());
    let Resource::Template { revision } = call.submit(Command::RegisterTemplate(Box::new(registration))).await? else {
        return Err(reply::unexpected());
    };
    reply::json(201, &RegisteredTemplate { agent_type, revision, warnings })
}

/// The document as it was posted, but for its `status`.
pub fn document(views: &Views, registered: &Registered, revision: Option<u32>) -> Option<Raw> {
    let (revision, _) =
        registered.revisions.iter().rfind(|(number, _)| revision.is_none_or(|wanted| wanted == *number))?;
    Some(
        views
            .template_revision(&registered.agent_type, *revision)?
            .1
            .with_field("status", &Raw::of(&registered.status)),
    )
}

async fn list(call: Call) -> Reply {
    let is_full = call.choice("detail", DETAILS)?.unwrap_or(false);
    let wanted = call.choice("status", TemplateStatus::ALL)?;
    let is_listed = |status| wanted.map_or(status != TemplateStatus::Disabled, |wanted| wanted == status);
    let views = call.views().await?;
    let (mut reader, mut seen) = (views.reader(), HashSet::new());
    let registrations =
        reader.list(&List::OfType(Owner::All, EventType::TemplateRegistered), Direction::NewestFirst, None);
    let items = registrations.filter_map(|(_, record)| {
        let Event::TemplateRegistered { registration, .. } = record.event else { return None };
        let agent_type = Some(registration.template.agent_type).filter(|agent_type| seen.insert(agent_type.clone()))?;
        let registered = views.template(&agent_type).filter(|registered| is_listed(registered.status))?;
        Some((
            agent_type.to_string(),
            if is_full {
                TypeOrDocument::Document(document(views, &registered, None)?)
            } else {
                TypeOrDocument::Type(agent_type)
            },
        ))
    });
    call.page_by_name(tokio::task::block_in_place(|| items.collect()))
}

pub fn find(views: &Views, agent_type: &Name) -> Result<Registered, Refusal> {
    views.template(agent_type).ok_or_else(|| Refusal::not_found("template", agent_type))
}

async fn show(call: Call) -> Reply {
    let revision = call.parsed("revision", |text| integer_within(text, REVISIONS))?.map(|revision| revision as u32);
    let (views, agent_type) = (call.views().await?, call.param(0));
    let found = document(views, &find(views, &agent_type)?, revision);
    reply::json(
        200,
        &found.ok_or_else(|| {
            Refusal::not_found("revision", format_args!("{agent_type}@{}", revision.unwrap_or_default()))
        })?,
    )
}

fn read_status(node: Node) -> Option<TemplateStatus> {
    node.fields()?.required("status")?.choice(TemplateStatus::ALL)
}

async fn set_status(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let status = call.read(read_status)?;
    call.submit(Command::SetTemplateStatus { agent_type: call.param(0), status }).await?;
    show(call).await
}

async fn remove(call: Call) -> Reply {
    call.submit(Command::DeleteTemplate { agent_type: call.param(0) }).await?;
    reply::no_content()
}
