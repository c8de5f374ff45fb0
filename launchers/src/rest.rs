//! What the Docker, Kubernetes and OpenSandbox APIs have in common: JSON, and errors with a `message`.

use std::io;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::{ClientBuilder, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;

use crate::{Fault, client_for};

/// For a call that waits for nothing.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A runtime is reached directly, wherever it is.
pub fn client(url: &url::Url) -> ClientBuilder {
    client_for(url).no_proxy()
}

/// A runtime, as messages name it.
pub struct Api(pub String);

impl Api {
    pub fn unreachable(&self, error: impl Into<anyhow::Error>) -> Fault {
        Fault::Unreachable(format!("cannot reach {}: {}", self.0, error.into().root_cause()))
    }

    /// `None` if the status is one of `expected`. `purpose` completes "refused to".
    pub async fn send(
        &self,
        purpose: &str,
        request: RequestBuilder,
        expected: &[u16],
    ) -> Result<Option<Response>, Fault> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        if status.is_success() || expected.contains(&status.as_u16()) {
            return Ok(status.is_success().then_some(response));
        }
        let body: serde_json::Value = response.json().await.unwrap_or_default();
        let cause = body["message"].as_str().map_or_else(|| status.to_string(), str::to_owned);
        let message = format!("{} refused to {purpose}: {cause:.1000}", self.0);
        let is_passing = status == StatusCode::TOO_MANY_REQUESTS || status.as_u16() > 501;
        Err(if is_passing { Fault::Unreachable(message) } else { Fault::failed(message) })
    }

    /// `None` if there is no such thing.
    pub async fn find<T: DeserializeOwned>(&self, purpose: &str, request: RequestBuilder) -> Result<Option<T>, Fault> {
        let Some(response) = self.send(purpose, request, &[404]).await? else { return Ok(None) };
        response.json().await.map(Some).map_err(|error| self.unreachable(error))
    }
}

/// For calls about a launch that may be running: a refusal says nothing about how it is doing.
pub fn passing(fault: Fault) -> Fault {
    Fault::Unreachable(fault.message())
}

pub fn body(response: Response) -> impl AsyncBufRead + Unpin {
    StreamReader::new(Box::pin(response.bytes_stream().map_err(io::Error::other)))
}
