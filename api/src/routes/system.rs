//! Health, metrics, large values, and the answer for a route that is not there.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Method, Uri};
use serde_json::json;
use weir_schemas::Refusal;
use weir_schemas::log::Role;
use weir_schemas::names::{NOBODY, check_name, excerpt};

use crate::Api;
use crate::call::Call;
use crate::reply::{self, Problem, Reply};

pub async fn health() -> Reply {
    reply::json(200, &json!({"status": "ok"}))
}

/// Ready means that a leader vouches for what this worker would show.
pub async fn readiness(State(api): State<Arc<Api>>) -> Reply {
    if api.worker.is_stopping() {
        return Err(Refusal::unavailable("this worker is stopping").into());
    }
    api.worker.catch_up().await?;
    health().await
}

pub async fn metrics(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    Ok(reply::typed(200, "application/openmetrics-text; version=1.0.0; charset=utf-8", call.worker().metrics().await))
}

pub async fn object(call: Call) -> Reply {
    let (tenant, hash) = (call.param(0), call.param(1));
    let name = format!("{tenant}/{hash}");
    if !call.caller.sees(Some(&tenant))
        || (tenant != NOBODY && check_name(&tenant).is_err())
        || check_name(&hash).is_err()
    {
        return Err(Refusal::not_found("object", name).into());
    }
    reply::json(200, &call.worker().read_object(&name).await?)
}

pub async fn no_route(method: Method, uri: Uri) -> Problem {
    Refusal::new(404, "route_not_found", format!("there is no route {method} {}; see docs/api.md", excerpt(uri.path())))
        .into()
}

pub async fn wrong_method(method: Method) -> Problem {
    Refusal::new(
        405,
        "method_not_allowed",
        format!("this route does not take {method}; the `Allow` header has those that it does"),
    )
    .into()
}
