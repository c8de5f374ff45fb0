use weir_engine::command::Command;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Approval, ApprovalStatus, Event, RunEvent, StepEvent};
use weir_schemas::reader::Node;
use weir_schemas::{Json, Refusal};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, get, post};

const STATUSES: &[(&str, ApprovalStatus)] = &[
    ("pending", ApprovalStatus::Pending),
    ("approved", ApprovalStatus::Approved),
    ("denied", ApprovalStatus::Denied),
    ("expired", ApprovalStatus::Expired),
    ("cancelled", ApprovalStatus::Cancelled),
];

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/approvals", list, "List approvals").choice("status", STATUSES).lists::<Approval>(),
        get("/v1/approvals/{id}", show, "Read an approval").answers::<Approval>(200),
        post("/v1/approvals/{id}/approve", |call| decide(call, true), "Approve a call")
            .reads(read_comment)
            .answers::<Approval>(200),
        post("/v1/approvals/{id}/deny", |call| decide(call, false), "Deny a call")
            .reads(read_comment)
            .answers::<Approval>(200),
    ]
}

async fn list(call: Call) -> Reply {
    let (status, views) = (call.choice("status", STATUSES)?, call.views().await?);
    call.page_of_questions(EventType::ApprovalRequested, status == Some(ApprovalStatus::Pending), |record| {
        let Event::Run { change: RunEvent::Step { change: StepEvent::ApprovalRequested(asked), .. }, .. } =
            record.event
        else {
            return None;
        };
        views.approval(asked.id).filter(|approval| status.is_none_or(|status| status == approval.status))
    })
    .await
}

async fn show(call: Call) -> Reply {
    let id = call.id("approval")?;
    let found = call.views().await?.approval(id).filter(|approval| call.caller.sees(approval.tenant_id.as_ref()));
    let mut approval = found.ok_or_else(|| Refusal::not_found("approval", id))?;
    approval.args = Json::Inline(call.worker().load(&approval.args).await?);
    reply::json(200, &approval)
}

fn read_comment(node: Node) -> Option<Option<String>> {
    Some(node.fields()?.empty_is_absent().label("comment").map(String::from))
}

async fn decide(call: Call, approve: bool) -> Reply {
    let comment = call.read(read_comment)?;
    call.submit(Command::DecideApproval { approval: call.id("approval")?, approve, comment }).await?;
    show(call).await
}
