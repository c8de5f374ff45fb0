//! What only an operator does: verifying, backing up, and resuming after a restore.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::CACHE_CONTROL;
use futures_util::StreamExt;
use serde_json::json;
use weir_engine::command::Command;
use weir_schemas::Refusal;
use weir_schemas::log::Role;

use crate::call::Call;
use crate::reply::{self, Reply};

pub async fn verify(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let findings = call.api.closing.run_until_cancelled(call.worker().verify()).await;
    reply::json(200, &findings.ok_or_else(|| Refusal::unavailable("this worker is stopping"))??)
}

pub async fn backup(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let mut pieces = call.worker().backup().await?;
    let pieces = futures_util::stream::poll_fn(move |context| pieces.poll_recv(context)).map(Ok::<_, Infallible>);
    let mut response = reply::typed(200, "application/octet-stream", Body::from_stream(pieces));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

pub async fn effects(call: Call) -> Reply {
    let clock = call.views().await?.clock();
    reply::json(200, &json!({"paused": clock.effects_paused, "doubts_work_before": clock.doubts_before}))
}

pub async fn resume(call: Call) -> Reply {
    let sends_writes = call.read(|node| Some(node.fields()?.flag("send_writes").unwrap_or(false)))?;
    call.submit(Command::ResumeEffects { sends_writes }).await?;
    effects(call).await
}
