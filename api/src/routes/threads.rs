use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::{Name, Refusal, Time};
use weir_workers::views::{Activity, Side};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, get};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/threads", list, "List threads").lists::<Thread>(),
        get("/v1/threads/{id}", show, "Read a thread's counts").answers::<Thread>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Thread {
    id: Name,
    tenant_id: Option<Name>,
    message_count: u64,
    first_message_at: Time,
    last_message_at: Time,
}

fn view(thread: &Activity) -> Thread {
    Thread {
        id: thread.name.clone(),
        tenant_id: thread.tenant.clone(),
        message_count: thread.message_count,
        first_message_at: thread.first_at,
        last_message_at: thread.last_at,
    }
}

async fn list(call: Call) -> Reply {
    let (views, before) = (call.views().await?, call.position_cursor()?);
    let threads = tokio::task::block_in_place(|| views.threads(&call.owner(), before));
    call.page(threads.map(|thread| (thread.last_position, view(&thread))))
}

async fn show(call: Call) -> Reply {
    let found = call.views().await?.activity(Side::Thread, Some(&call.caller.tenant), &[call.param(0)]);
    reply::json(200, &view(found.first().ok_or_else(|| Refusal::not_found("thread", call.param(0)))?))
}
