use std::time::Duration;

use weir_engine::command::Command;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Draft, DraftStatus, Event, Resource};
use weir_schemas::reader::Node;
use weir_schemas::{Json, Raw, Refusal};

use super::runs;
use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post};

const SEND_WAIT: Duration = Duration::from_secs(30);
const STATUSES: &[(&str, DraftStatus)] =
    &[("pending", DraftStatus::Pending), ("sent", DraftStatus::Sent), ("discarded", DraftStatus::Discarded)];

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/drafts", list, "List drafts, by default the pending ones").choice("status", STATUSES).lists::<Draft>(),
        get("/v1/drafts/{id}", show, "Read a draft").answers::<Draft>(200),
        delete("/v1/drafts/{id}", discard, "Discard a draft").answers_nothing(),
        post("/v1/drafts/{id}/send", send, "Make a draft's call").reads(read_edit).answers::<Draft>(200),
    ]
}

async fn list(call: Call) -> Reply {
    let (status, views) = (call.choice("status", STATUSES)?.unwrap_or(DraftStatus::Pending), call.views().await?);
    call.page_of_questions(EventType::DraftCreated, status == DraftStatus::Pending, |record| {
        let Event::DraftCreated(created) = record.event else { return None };
        views.draft(created.id).filter(|draft| draft.status == status)
    })
    .await
}

async fn find(call: &Call) -> Result<Draft, Refusal> {
    let id = call.id("draft")?;
    call.views()
        .await?
        .draft(id)
        .filter(|draft| call.caller.sees(draft.tenant_id.as_ref()))
        .ok_or_else(|| Refusal::not_found("draft", id))
}

async fn show(call: Call) -> Reply {
    let draft = find(&call).await?;
    reply::json(200, &Draft { args: Json::Inline(call.worker().load(&draft.args).await?), ..draft })
}

fn read_edit(node: Node) -> Option<Option<Raw>> {
    Some(node.fields()?.optional("args").map(|args| args.raw()))
}

async fn send(call: Call) -> Reply {
    let draft = find(&call).await?;
    let args = match call.read(read_edit)? {
        Some(edited) => Some(call.keep_for(&draft.agent_id, edited).await?),
        None => None,
    };
    let Resource::Run(run) = call.submit(Command::SendDraft { draft: draft.id, args }).await? else {
        return Err(reply::unexpected());
    };
    if let Some(failure) = runs::trace(&call, run, Some(SEND_WAIT)).await?.error
        && find(&call).await?.status == DraftStatus::Pending
    {
        let status = match failure.code.as_str() {
            "invalid_arguments" => 422,
            "tool_error" => 502,
            _ => 409,
        };
        return Err(Refusal::new(status, &failure.code, format!("{}; the draft is kept", failure.message)).into());
    }
    show(call).await
}

async fn discard(call: Call) -> Reply {
    call.submit(Command::DiscardDraft(call.id("draft")?)).await?;
    reply::no_content()
}
