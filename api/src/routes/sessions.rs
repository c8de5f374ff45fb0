//! Signing in to the console, and out.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::{Refusal, Time};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, delete, post};
use crate::sessions::{Kind, Pass};
use crate::{Api, auth};

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/sign-in-links", create_link, "Make a one-time link to the console")
            .keeps_no_receipt()
            .answers::<SignInLink>(201),
        post("/v1/sessions", create, "Start a session, with a key or a link's code")
            .keeps_no_receipt()
            .answers::<Session>(201),
        delete("/v1/sessions/current", end, "End this session").answers_nothing(),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct SignInLink {
    /// To go after the server's address.
    path: String,
    expires_at: Time,
}

#[derive(Serialize, JsonSchema)]
pub struct Session {
    /// Good wherever the key is.
    token: String,
    expires_at: Time,
}

/// A session that could make another would never expire.
fn needs_key() -> Refusal {
    Refusal::forbidden("only an API key can start a session or make a sign-in link")
}

async fn create_link(call: Call) -> Reply {
    if Kind::claimed_by(auth::bearer(&call.parts.headers)?).is_some() {
        return Err(needs_key().into());
    }
    let link = Pass::issue(&call.api, Kind::Link, call.key);
    reply::json(201, &SignInLink { path: link.link_path(), expires_at: link.expires_at })
}

/// The bearer is a key, or a link's code.
async fn create(State(api): State<Arc<Api>>, headers: HeaderMap) -> Reply {
    let given = auth::bearer(&headers)?;
    let key = match Kind::claimed_by(given) {
        Some(Kind::Link) => {
            let link = Pass::check(&api, Kind::Link, given).await?;
            if link.key.is_some_and(|key| api.worker.key(key).is_none()) {
                return Err(Refusal::new(401, "unauthorized", "the key that made this link has been deleted").into());
            }
            link.spend(&api).await?;
            link.key
        }
        claimed => match auth::authenticate(&api, &headers).await? {
            (caller, key) if claimed.is_none() && caller.agent.is_none() => key,
            _ => return Err(needs_key().into()),
        },
    };
    let Pass { text, expires_at, .. } = Pass::issue(&api, Kind::Session, key);
    reply::json(201, &Session { token: text, expires_at })
}

async fn end(call: Call) -> Reply {
    let given = auth::bearer(&call.parts.headers)?;
    if Kind::claimed_by(given).is_none() {
        return Err(Refusal::new(409, "not_a_session", "this is a key, which DELETE /v1/keys/{id} ends").into());
    }
    Pass::check(&call.api, Kind::Session, given).await?.spend(&call.api).await?;
    reply::no_content()
}
