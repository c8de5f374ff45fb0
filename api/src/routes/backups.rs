//! What only an operator does: verifying, backing up, and resuming after a restore.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::CACHE_CONTROL;
use futures_util::StreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::Command;
use weir_schemas::log::Role;
use weir_schemas::reader::Node;
use weir_schemas::{Refusal, Time};
use weir_workers::backup::Findings;

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, get, post, shape_of};

const BACKUP_TYPE: &str = "application/octet-stream";

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/verify", verify, "Check the whole log and its large values")
            .keeps_no_receipt()
            .answers::<Findings>(200),
        get("/v1/backup", backup, "Download a backup").answers_with(200, BACKUP_TYPE, shape_of::<String>()),
        get("/v1/effects", effects, "Say whether a restore has paused effects").answers::<Effects>(200),
        post("/v1/effects/resume", resume, "Resume effects after a restore").reads(read_resume).answers::<Effects>(200),
    ]
}

async fn verify(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let findings = call.api.closing.run_until_cancelled(call.worker().verify()).await;
    reply::json(200, &findings.ok_or_else(|| Refusal::unavailable("this worker is stopping"))??)
}

async fn backup(call: Call) -> Reply {
    call.caller.require(Role::Admin)?;
    let mut pieces = call.worker().backup().await?;
    let pieces = futures_util::stream::poll_fn(move |context| pieces.poll_recv(context)).map(Ok::<_, Infallible>);
    let mut response = reply::typed(200, BACKUP_TYPE, Body::from_stream(pieces));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

#[derive(Serialize, JsonSchema)]
struct Effects {
    paused: bool,
    doubts_work_before: Option<Time>,
}

async fn effects(call: Call) -> Reply {
    let clock = call.views().await?.clock();
    reply::json(200, &Effects { paused: clock.effects_paused, doubts_work_before: clock.doubts_before })
}

fn read_resume(node: Node) -> Option<bool> {
    Some(node.fields()?.flag("send_writes").unwrap_or(false))
}

async fn resume(call: Call) -> Reply {
    let sends_writes = call.read(read_resume)?;
    call.submit(Command::ResumeEffects { sends_writes }).await?;
    effects(call).await
}
