use std::collections::HashSet;

use serde_json::json;
use weir_engine::command::Command;
use weir_engine::state::Registered;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Event, Resource, Role};
use weir_schemas::reader::integer_within;
use weir_schemas::registry::{Registration, TemplateStatus};
use weir_schemas::{Name, Raw, Refusal};
use weir_workers::views::{Direction, List, Owner, Views};

use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};

pub async fn register(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let views = call.views().await?;
    let registration = call.read(|node| Registration::read(&node, &Tools::new(views, None, &[])))?;
    let (agent_type, warnings) = (registration.template.agent_type.clone(), registration.warnings());
    let Resource::Template { revision } = call.submit(Command::RegisterTemplate(Box::new(registration))).await? else {
        return Err(reply::unexpected());
    };
    reply::json(201, &json!({"agentType": agent_type, "revision": revision, "warnings": warnings}))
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

pub async fn list(call: Call) -> Reply {
    let is_full = call.choice("detail", &[("full", true), ("names", false)])?.unwrap_or(false);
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
        Some((agent_type.to_string(), if is_full { document(views, &registered, None)? } else { Raw::of(&agent_type) }))
    });
    call.page_by_name(tokio::task::block_in_place(|| items.collect()))
}

pub fn find(views: &Views, agent_type: &Name) -> Result<Registered, Refusal> {
    views.template(agent_type).ok_or_else(|| Refusal::not_found("template", agent_type))
}

pub async fn show(call: Call) -> Reply {
    let revision =
        call.parsed("revision", |text| integer_within(text, 1..=u32::MAX.into()))?.map(|revision| revision as u32);
    let (views, agent_type) = (call.views().await?, call.param(0));
    let found = document(views, &find(views, &agent_type)?, revision);
    reply::json(
        200,
        &found.ok_or_else(|| {
            Refusal::not_found("revision", format_args!("{agent_type}@{}", revision.unwrap_or_default()))
        })?,
    )
}

pub async fn set_status(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let status = call.read(|node| node.fields()?.required("status")?.choice(TemplateStatus::ALL))?;
    call.submit(Command::SetTemplateStatus { agent_type: call.param(0), status }).await?;
    show(call).await
}

pub async fn remove(call: Call) -> Reply {
    call.submit(Command::DeleteTemplate { agent_type: call.param(0) }).await?;
    reply::no_content()
}
