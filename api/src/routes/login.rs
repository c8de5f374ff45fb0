//! The two steps of a login at the identity provider. They need no key, and the second ends in one.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::{Caller, Command, NewKey, Request};
use weir_schemas::log::{Resource, Role};
use weir_schemas::reader::Node;
use weir_schemas::{Id, Raw, Refusal, Time, limits, reader};

use super::keys;
use crate::Api;
use crate::login::{Invitation, Person, Progress, Provider};
use crate::reply::{self, Problem, Reply};
use crate::route::{Route, post};

pub fn routes() -> Vec<Route> {
    vec![
        post("/oauth/device", begin, "Begin a login at the identity provider")
            .keeps_no_receipt()
            .open()
            .answers::<Invitation>(200),
        post("/oauth/device/token", poll, "Ask whether a login has been confirmed")
            .keeps_no_receipt()
            .open()
            .reads(read_device_code)
            .answers::<keys::CreatedKey>(201)
            .answers::<LoginPending>(202),
    ]
}

#[derive(Serialize, JsonSchema)]
struct LoginPending {
    /// `authorization_pending`, or `slow_down` to ask five seconds less often.
    status: &'static str,
}

fn read_device_code(node: Node) -> Option<String> {
    node.fields()?.required("device_code")?.string()
}

/// Anybody can call these, and each call is one to the provider, so all callers share a budget.
fn provider(api: &Api) -> Result<&Provider, Problem> {
    let absent =
        || Refusal::new(404, "login_not_configured", "this server has no identity provider; log in with a key");
    let provider = api.login.as_ref().ok_or_else(absent)?;
    api.write_budget.spend(Id::new(Time::default(), 0, 0), "calls to the identity provider")?;
    Ok(provider)
}

async fn begin(State(api): State<Arc<Api>>) -> Reply {
    reply::json(200, &provider(&api)?.invite().await?)
}

async fn poll(State(api): State<Arc<Api>>, body: Body) -> Reply {
    let provider = provider(&api)?;
    let unread = |_| Refusal::new(400, "invalid_body", "send only {\"device_code\": …}");
    let body = Raw::parse_body(&to_bytes(body, limits::INLINE_BYTES).await.map_err(unread)?)?;
    let device_code = reader::read(&body, read_device_code)?;
    let Person { user, role, tenant, roles } = match provider.poll(&device_code).await? {
        Progress::Pending => return reply::json(202, &LoginPending { status: "authorization_pending" }),
        Progress::SlowDown => return reply::json(202, &LoginPending { status: "slow_down" }),
        Progress::Done(person) => person,
    };
    let caller = Caller::new(Role::Admin, tenant.clone(), None);
    let key = NewKey { role, tenant: Some(tenant), user: Some(user), roles, lifetime_ms: Some(provider.lifetime_ms) };
    let request = Request { caller, command: Command::CreateKey(Box::new(key)), idempotency: None, inbox: None };
    let Resource::Key(id) = api.worker.submit(request).await? else { return Err(reply::unexpected()) };
    keys::created(&api.worker, id)
}
