//! An authenticated request: every route but the open ones takes one, so none can forget the key or the limits.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::Method;
use axum::http::request::Parts;
use futures_util::StreamExt;
use tokio::sync::OwnedSemaphorePermit;
use weir_engine::command::{self, Caller, Command, Idempotency};
use weir_schemas::log::{Agent, Resource, Role, SpanRef};
use weir_schemas::reader::{self, Node, choose};
use weir_schemas::{Digest, Id, Json, Name, Raw, Refusal, limits};
use weir_workers::Worker;
use weir_workers::views::{Owner, Views};

use crate::reply::Problem;
use crate::{Api, auth};

/// The choices of a parameter that is on or off.
pub const FLAG: &[(&str, bool)] = &[("true", true), ("false", false)];
const BODY_PATIENCE: Duration = Duration::from_secs(120);

pub struct Call {
    pub api: Arc<Api>,
    pub caller: Caller,
    pub key: Option<Id>,
    pub parts: Parts,
    params: RawPathParams,
    body: Upload,
}

pub struct Upload {
    pub bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<Api>> for Call {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Call, Problem> {
        let AgentCall(call) = AgentCall::from_request(request, api).await?;
        match call.caller.agent {
            Some(_) => {
                Err(Refusal::forbidden("an agent's credential is not good for this route; it needs a key").into())
            }
            None => Ok(call),
        }
    }
}

/// For the few routes that an agent's credential may use as well as a key. A plain [`Call`] refuses one.
pub struct AgentCall(pub Call);

impl FromRequest<Arc<Api>> for AgentCall {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<AgentCall, Problem> {
        let (mut parts, body) = request.into_parts();
        let (mut caller, key) = auth::authenticate(api, &parts.headers).await?;
        caller.trace = caller_span(api, &parts);
        let params = RawPathParams::from_request_parts(&mut parts, &()).await;
        let params = params.map_err(|_| Refusal::new(400, "invalid_path", "the path is not UTF-8 once decoded"))?;
        Ok(AgentCall(Call { body: Upload::read(api, body).await?, api: api.clone(), caller, key, parts, params }))
    }
}

impl Upload {
    pub async fn read(api: &Api, body: Body) -> Result<Upload, Refusal> {
        let (size, mut chunks) = (body.size_hint(), body.into_data_stream());
        let most_bytes = size.upper().map_or(limits::BODY_BYTES, |declared| declared as usize);
        let mut upload = Upload { bytes: Vec::new(), _room: None };
        let receiving =
            async {
                while most_bytes <= limits::BODY_BYTES && upload.bytes.len() <= limits::BODY_BYTES {
                    let Some(chunk) = chunks.next().await else { return Ok(true) };
                    upload.bytes.extend_from_slice(&chunk.map_err(|error| {
                        Refusal::new(400, "invalid_body", format!("cannot read the body: {error}"))
                    })?);
                    if upload.bytes.len() > limits::INLINE_BYTES && upload._room.is_none() {
                        upload._room = api.body_room.clone().acquire_many_owned(most_bytes as u32).await.ok();
                    }
                }
                Ok(false)
            };
        let too_slow = |_| Refusal::new(408, "body_timeout", "the body took more than two minutes to arrive");
        if tokio::time::timeout(BODY_PATIENCE, receiving).await.map_err(too_slow).flatten()? {
            return Ok(upload);
        }
        // Most clients send the whole body before they read the answer, and would see only a broken connection.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(10), chunks.count()));
        Err(Refusal::new(413, "body_too_large", format!("a body holds at most {} MiB", limits::BODY_BYTES >> 20)))
    }

    /// Does work that grows with the body, without holding up other requests if the body is large.
    pub fn work<T>(&self, work: impl FnOnce(&[u8]) -> T) -> T {
        if self.bytes.len() > limits::INLINE_BYTES {
            tokio::task::block_in_place(|| work(&self.bytes))
        } else {
            work(&self.bytes)
        }
    }

    /// `owner` keeps one caller's keys apart from another's.
    pub fn idempotency(&self, parts: &Parts, owner: &[u8]) -> Option<Idempotency> {
        let key = parts.headers.get("idempotency-key").filter(|key| parts.method == Method::POST && !key.is_empty())?;
        let body = self
            .work(|bytes| Raw::parse_body(bytes).map_or_else(|_| Digest::of(&[bytes]), |body| body.content_digest()));
        Some(Idempotency {
            key: Digest::of(&[owner, key.as_bytes()]),
            request: Digest::of(&[parts.uri.path().as_bytes(), &body.0]),
        })
    }
}

pub fn caller_span(api: &Api, parts: &Parts) -> Option<SpanRef> {
    api.worker.caller_span(|| parts.headers.get("traceparent")?.to_str().ok())
}

pub fn invalid_parameter(name: &str, cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(400, "invalid_parameter", format!("`{name}` {cause}"))
}

impl Call {
    pub fn worker(&self) -> &Arc<Worker> {
        &self.api.worker
    }

    /// The path's parameter at `index`.
    pub fn param(&self, index: usize) -> Name {
        self.params.iter().nth(index).map(|(_, value)| value.into()).unwrap_or_default()
    }

    /// The path's first parameter, as the id of a `kind`.
    pub fn id(&self, kind: &str) -> Result<Id, Refusal> {
        let text = self.params.iter().next().map_or("", |(_, value)| value);
        Id::parse(text).ok_or_else(|| Refusal::not_found(kind, text))
    }

    pub fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut pairs = url::form_urlencoded::parse(self.parts.uri.query()?.as_bytes());
        pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    }

    pub fn parsed<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>, Refusal> {
        self.query(name).map(|text| parse(&text)).transpose().map_err(|cause| invalid_parameter(name, cause))
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Refusal> {
        self.parsed(name, |given| choose(given, choices))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.body.bytes
    }

    pub fn json(&self) -> Result<Raw, Refusal> {
        Ok(self.body.work(Raw::parse_body)?)
    }

    pub fn read<T>(&self, read: impl FnOnce(Node) -> Option<T>) -> Result<T, Refusal> {
        self.body.work(|bytes| Ok(reader::read(&Raw::parse_body(bytes)?, read)?))
    }

    /// The views, with every write that was acknowledged before this request.
    pub async fn views(&self) -> Result<&Arc<Views>, Refusal> {
        self.worker().catch_up().await?;
        Ok(self.worker().views().await)
    }

    pub fn idempotency(&self) -> Option<Idempotency> {
        let Caller { role, tenant, user, agent, .. } = &self.caller;
        let has_key = self.parts.headers.contains_key("idempotency-key");
        has_key
            .then(|| self.body.idempotency(&self.parts, format!("{role:?} {tenant} {user:?} {agent:?}").as_bytes()))
            .flatten()
    }

    pub async fn submit(&self, command: Command) -> Result<Resource, Refusal> {
        self.submit_as(command, self.idempotency()).await
    }

    pub async fn submit_as(&self, command: Command, idempotency: Option<Idempotency>) -> Result<Resource, Refusal> {
        self.worker().submit(command::Request { caller: self.caller.clone(), command, idempotency, inbox: None }).await
    }

    /// For a create, a dry run or a test run.
    pub fn spend_budget(&self) -> Result<(), Problem> {
        self.caller.require(Role::Member)?;
        self.key
            .filter(|_| !self.caller.is_admin())
            .map_or(Ok(()), |key| self.api.write_budget.spend(key, "creates, dry runs and test runs by one key"))
    }

    /// Whose things the caller's lists hold.
    pub fn owner(&self) -> Owner {
        if self.caller.is_admin() { Owner::All } else { Owner::Tenant(self.caller.tenant.clone()) }
    }

    /// An agent finds only itself and its descendants.
    pub async fn agent(&self, id_or_key: &Name) -> Result<Agent, Refusal> {
        let views = self.views().await?;
        let found = views.agent(id_or_key).filter(|agent| self.caller.sees(agent.tenant.as_ref()));
        found
            .or_else(|| views.agent_by_key(&self.caller.tenant, id_or_key))
            .filter(|agent| self.caller.agent.as_ref().is_none_or(|own| views.descends_from(agent, own)))
            .ok_or_else(|| Refusal::not_found("agent", id_or_key))
    }

    /// Keeps a value for one of an agent's runs. A large one is stored under that agent's tenant.
    pub async fn keep_for(&self, agent: &Name, value: Raw) -> Result<Json, Refusal> {
        if value.text().len() <= limits::INLINE_BYTES {
            return Ok(Json::Inline(value));
        }
        self.caller.require_actor()?;
        Box::pin(async { self.worker().keep(self.agent(agent).await?.tenant.as_ref(), value).await }).await
    }
}
