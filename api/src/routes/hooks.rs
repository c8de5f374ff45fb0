//! Webhooks. The address is the credential, with a signature besides where the trigger asks for one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use ring::hmac;
use schemars::JsonSchema;
use serde::Serialize;
use weir_engine::command::{self, Caller, Command};
use weir_schemas::ir::{Signature, TriggerKind};
use weir_schemas::log::{Resource, Role};
use weir_schemas::{Id, Name, Raw, Refusal};

use crate::agent_view::webhook_token;
use crate::call::{Upload, caller_span};
use crate::reply::{self, Reply};
use crate::route::{JSON, Route, post, shape_of};
use crate::{Api, auth};

pub fn routes() -> Vec<Route> {
    vec![
        post("/hooks/{agent}/{token}", receive, "Fire a webhook trigger")
            .open()
            .takes(JSON, shape_of::<Raw>())
            .answers::<Fired>(202),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Fired {
    /// Null if the trigger's conditions started no run.
    run_id: Option<Id>,
}

async fn receive(
    State(api): State<Arc<Api>>,
    path: Result<Path<(Name, String)>, PathRejection>,
    request: Request,
) -> Reply {
    let unknown =
        || Refusal::new(404, "hook_not_found", "no webhook has this address; it is the agent's `triggers[].url`");
    let (Path((id, token)), worker) = (path.map_err(|_| unknown())?, &api.worker);
    // Checked first, so that a wrong address costs no read.
    let is_right = |ordinal: &usize| auth::is_same_secret(&token, &webhook_token(worker, &id, *ordinal));
    let ordinal = (0..weir_schemas::limits::TRIGGERS_PER_AGENT).find(is_right).ok_or_else(unknown)?;
    worker.catch_up().await?;
    let agent = worker.views().await.agent(&id).filter(|agent| agent.status.is_live()).ok_or_else(unknown)?;
    let program = worker.program(agent.setup.definition)?;
    let (place, trigger) = program.webhooks().nth(ordinal).ok_or_else(unknown)?;
    let signature = if let TriggerKind::Webhook { verify } = &trigger.kind { verify.as_ref() } else { None };

    let (parts, body) = request.into_parts();
    let upload = Upload::read(&api, body).await?;
    let body = upload.work(|bytes| {
        signature.map_or(Ok(()), |signature| verify(signature, &parts.headers, bytes))?;
        read_body(&parts.headers, bytes)
    })?;
    let headers = Raw::of(&harmless_headers(&parts.headers, signature));
    let trigger = Raw::object([("kind", &Raw::of("inbound_webhook")), ("body", &body), ("headers", &headers)]);
    let trigger = worker.keep(agent.tenant.as_ref(), trigger).await?;
    let request = command::Request {
        caller: Caller {
            trace: caller_span(&api, &parts),
            ..Caller::new(Role::Member, agent.tenant.unwrap_or_default(), None)
        },
        idempotency: upload.idempotency(&parts, token.as_bytes()),
        command: Command::Webhook { agent: id, definition: agent.setup.definition, place: place as u32, trigger },
        inbox: None,
    };
    let run = if let Resource::Run(run) = worker.submit(request).await? { Some(run) } else { None };
    reply::json(202, &Fired { run_id: run })
}

/// HMAC-SHA256 of the body in hex, with or without GitHub's `sha256=` in front.
fn verify(Signature { header, variable }: &Signature, headers: &HeaderMap, body: &[u8]) -> Result<(), Refusal> {
    let secret = std::env::var(variable.as_str()).unwrap_or_default();
    let secret = secret.trim_end_matches(['\r', '\n']);
    if secret.is_empty() {
        return Err(Refusal::new(503, "secret_missing", format!("set {variable} in the environment of `weir serve`")));
    }
    let given = headers.get(header.as_str()).and_then(|value| value.to_str().ok()).unwrap_or_default().trim();
    let tag = hex::decode(given.strip_prefix("sha256=").unwrap_or(given)).unwrap_or_default();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body, &tag).map_err(|_| {
        Refusal::new(
            401,
            "invalid_signature",
            format!("`{header}` is not the HMAC-SHA256 of the body under the trigger's secret"),
        )
    })
}

fn read_body(headers: &HeaderMap, body: &[u8]) -> Result<Raw, Refusal> {
    let content_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default().to_lowercase();
    match Raw::parse_body(body) {
        Ok(json) => Ok(json),
        Err(error) if content_type.contains("json") => Err(error.into()),
        Err(_) if content_type.contains("x-www-form-urlencoded") => {
            Ok(Raw::of(&url::form_urlencoded::parse(body).collect::<BTreeMap<_, _>>()))
        }
        Err(_) => Ok(Raw::of(&String::from_utf8_lossy(body))),
    }
}

/// Leaves out those that carry a credential, since the rest go in the log.
fn harmless_headers<'a>(headers: &'a HeaderMap, signature: Option<&Signature>) -> BTreeMap<&'a str, String> {
    const SENSITIVE: [&str; 8] =
        ["authorization", "cookie", "signature", "token", "secret", "api-key", "apikey", "password"];
    let is_sensitive = |name: &str| {
        SENSITIVE.iter().any(|word| name.contains(word))
            || signature.is_some_and(|own| own.header.eq_ignore_ascii_case(name))
    };
    let values =
        headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
    // A proxy may repeat the address in a header of its own.
    values.filter(|(name, value)| !is_sensitive(name) && !value.contains("/hooks/")).collect()
}
