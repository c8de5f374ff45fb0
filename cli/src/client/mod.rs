//! The HTTP client behind every command but `serve`.

mod event_stream;
mod local_server;
mod login;
mod problem;
mod target;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use weir_launchers::client_for;
use weir_schemas::limits::PAGE_MOST;
use weir_workers::random;

pub use self::event_stream::EventStream;
pub use self::login::Login;
pub use self::problem::Problem;
pub use self::target::{Target, variable};
use crate::output;

/// Long enough for another worker to take over, or for a broker to restart.
const RETRY_PATIENCE: Duration = Duration::from_secs(30);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(100);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_LOST_CONNECTIONS: u32 = 3;
/// Longer than any `?wait=` that a command asks for.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

/// A path and query whose parts are escaped, so that no name can change the route.
#[derive(Clone)]
pub struct Route(Url);

impl Route {
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.query_pairs_mut().append_pair(name, value);
        self
    }

    pub fn with_optional(self, name: &str, value: Option<&str>) -> Self {
        value.into_iter().fold(self, |route, value| route.with(name, value))
    }
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    tenant: Option<String>,
}

impl Client {
    pub fn new(url: &str, api_key: &str, tenant: Option<&str>) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|base| matches!(base.scheme(), "http" | "https"));
        let base =
            base.with_context(|| format!("`{url}` is not a server's address; write it like http://127.0.0.1:8080"))?;
        let mut key = HeaderValue::try_from(format!("Bearer {api_key}")).context("the API key is not a key")?;
        key.set_sensitive(true);
        let mut headers = HeaderMap::from_iter([(header::AUTHORIZATION, key)]);
        if let Some(tenant) = tenant {
            headers.insert("x-tenant-id", tenant.try_into().context("--tenant is not a tenant's id")?);
        }
        let http = client_for(&base).default_headers(headers).build()?;
        Ok(Self { http, base, tenant: tenant.map(str::to_owned) })
    }

    pub fn url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub fn route(&self, segments: &[&str]) -> Route {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(segments);
        Route(url)
    }

    pub async fn get(&self, route: Route) -> Result<Value> {
        Ok(self.call(self.http.get(route.0)).await?.1)
    }

    /// Like [`Client::get`], but a 404 is no failure.
    pub async fn find(&self, route: Route) -> Result<Option<Value>> {
        match self.get(route).await {
            Err(error) if error.downcast_ref().is_some_and(Problem::is_not_found) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// For an answer that is not JSON. It is asked for once.
    pub async fn get_bytes(&self, route: Route) -> Result<(HeaderMap, Vec<u8>)> {
        let reading = async {
            let response = self.send(self.http.get(route.0).timeout(ANSWER_TIMEOUT)).await?;
            Ok((response.headers().clone(), response.bytes().await?.into()))
        };
        reading.await.map_err(|error| self.explain(error))
    }

    pub async fn post(&self, route: Route, body: &Value) -> Result<Value> {
        let key = hex::encode(random::<16>());
        Ok(self.call(self.http.post(route.0).header("idempotency-key", key).json(body)).await?.1)
    }

    /// For an answer that takes as long as the log is long. It is asked for once.
    pub async fn start(&self, method: &str, route: Route) -> Result<Response> {
        self.send(self.http.request(method.parse()?, route.0)).await.map_err(|error| self.explain(error))
    }

    /// For bytes that the server can take twice.
    pub async fn post_bytes(&self, route: Route, bytes: Vec<u8>) -> Result<()> {
        self.call(self.http.post(route.0).body(bytes)).await.map(drop)
    }

    pub async fn post_bytes_once(&self, route: Route, bytes: Vec<u8>) -> Result<()> {
        self.send(self.http.post(route.0).timeout(ANSWER_TIMEOUT).body(bytes)).await.map(drop)
    }

    pub async fn delete(&self, route: Route) -> Result<()> {
        self.call(self.http.delete(route.0)).await.map(drop)
    }

    /// Up to `most` items of a list, or all of them.
    pub async fn list(&self, route: Route, most: Option<usize>) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        self.for_each(route, most, |item| {
            items.push(item);
            ControlFlow::Continue(())
        })
        .await?;
        Ok(items)
    }

    /// Visits a list's items, holding one page at a time.
    pub async fn for_each(
        &self,
        route: Route,
        most: Option<usize>,
        mut visit: impl FnMut(Value) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut remaining = most.unwrap_or(usize::MAX);
        let page_size = if self.tenant.is_some() { PAGE_MOST } else { remaining.min(PAGE_MOST) };
        let mut url = route.with("limit", &page_size.to_string()).0;
        loop {
            let (headers, Value::Array(page)) = self.call(self.http.get(url.clone())).await? else {
                bail!("{} did not answer with a list", self.url());
            };
            for item in page.into_iter().filter(|item| self.is_in_tenant(item)) {
                remaining -= 1;
                if visit(item).is_break() || remaining == 0 {
                    return Ok(());
                }
            }
            match next_page_query(&headers) {
                Some(query) if url.query() != Some(query) => url.set_query(Some(query)),
                _ => return Ok(()),
            }
        }
    }

    /// The server lists every tenant's things for an admin key, whichever tenant it names. Templates belong to none.
    pub fn is_in_tenant(&self, item: &Value) -> bool {
        let owner = item.get("data").map(|event_data| &event_data["tenant_id"]).or(item.get("tenant_id"));
        self.tenant.as_deref().zip(owner).is_none_or(|(wanted, owner)| owner == wanted)
    }

    /// Sends the request until it has an answer. Every request can be repeated: a POST keeps its idempotency key.
    async fn call(&self, request: RequestBuilder) -> Result<(HeaderMap, Value)> {
        let request = request.timeout(ANSWER_TIMEOUT);
        let (deadline, mut delay, mut lost_connections) = (Instant::now() + RETRY_PATIENCE, FIRST_RETRY_DELAY, 0);
        loop {
            let attempt = request.try_clone().expect("no request streams its body");
            let error = match self.attempt(attempt).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let is_first_failure = delay == FIRST_RETRY_DELAY;
            let wait = match (error.downcast_ref::<Problem>(), error.downcast_ref::<reqwest::Error>()) {
                (Some(problem), _) if problem.status == StatusCode::SERVICE_UNAVAILABLE => {
                    problem.retry_after.unwrap_or_default().max(delay)
                }
                // A server that was there a moment ago may be restarting; one that never was is not waited for.
                (_, Some(cause)) if cause.is_connect() && !is_first_failure => delay,
                (_, Some(cause)) if !cause.is_connect() && lost_connections < MAX_LOST_CONNECTIONS => {
                    lost_connections += 1;
                    delay
                }
                _ => return Err(self.explain(error)),
            };
            if wait > deadline.saturating_duration_since(Instant::now()) {
                return Err(self.explain(error));
            }
            if is_first_failure {
                output::say("The server is not answering just now; trying again.");
            }
            tokio::time::sleep(wait).await;
            delay = LONGEST_RETRY_DELAY.min(delay * 2);
        }
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<(HeaderMap, Value)> {
        let response = self.send(request).await?;
        let headers = response.headers().clone();
        if response.status() == StatusCode::NO_CONTENT {
            return Ok((headers, Value::Null));
        }
        let body = parse_answer(&response.bytes().await?);
        Ok((headers, body.with_context(|| format!("{} did not answer with JSON; is it a weir server?", self.url()))?))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await?;
        if response.status().is_success() { Ok(response) } else { Err(Problem::read(response).await.into()) }
    }

    /// Replaces the HTTP library's chain of causes with its root, and what to do about it.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(cause) = error.downcast_ref::<reqwest::Error>() else { return error };
        let (url, root) = (self.url(), error.root_cause());
        if cause.is_connect() {
            anyhow::anyhow!("cannot reach a server at {url}: {root}\n{}", target::HOW_TO_CONNECT)
        } else {
            anyhow::anyhow!(
                "lost the connection to {url}: {root}\nThe request may have taken effect; check before repeating it."
            )
        }
    }
}

/// An answer wraps users' values, which may already be nested as deeply as the parser allows by itself.
fn parse_answer(bytes: &[u8]) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    parser.disable_recursion_limit();
    Value::deserialize(&mut parser)
}

/// Only the link's query is taken, so the key goes nowhere new and a proxy's path prefix is kept.
fn next_page_query(headers: &HeaderMap) -> Option<&str> {
    let link = headers.get(header::LINK)?.to_str().ok()?.split(", ").find(|link| link.ends_with("rel=\"next\""))?;
    Some(link.split_once('?')?.1.split_once('>')?.0)
}
