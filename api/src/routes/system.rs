//! Health, metrics, the description, large values, and the answer for a route that is not there.

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::http::{Method, Uri};
use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::log::Role;
use weir_schemas::names::{NOBODY, check_name, excerpt};
use weir_schemas::{Raw, Refusal};

use crate::call::Call;
use crate::reply::{self, Problem, Reply};
use crate::route::{JSON, Route, get, shape_of};
use crate::{Api, openapi};

pub fn routes() -> Vec<Route> {
    vec![
        get("/healthz", health, "Say that this worker is up").open().answers::<Health>(200),
        get("/readyz", readiness, "Say that this worker can serve").open().answers::<Health>(200),
        get("/openapi.json", description, "Describe the API").open().answers::<Raw>(200),
        get("/metrics", metrics, "Read the metrics").answers_with(
            200,
            "application/openmetrics-text",
            shape_of::<String>(),
        ),
        get("/v1/objects/{tenant}/{hash}", object, "Read a large value").answers::<Raw>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

async fn health() -> Reply {
    reply::json(200, &Health { status: "ok" })
}

/// Ready means that a leader vouches for what this worker would show.
async fn readiness(State(api): State<Arc<Api>>) -> Reply {
    if api.worker.is_stopping() {
        return Err(Refusal::unavailable("this worker is stopping").into());
    }
    api.worker.catch_up().await?;
    health().await
}

async fn description() -> Reply {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi::document(&super::all()).to_string());
    Ok(reply::typed(200, JSON, tokio::task::block_in_place(|| DOCUMENT.as_str())))
}

async fn metrics(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    Ok(reply::typed(200, "application/openmetrics-text; version=1.0.0; charset=utf-8", call.worker().metrics().await))
}

async fn object(call: Call) -> Reply {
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
    Refusal::new(
        404,
        "route_not_found",
        format!("there is no route {method} {}; see /openapi.json", excerpt(uri.path())),
    )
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
