//! One connection's worth of server-sent events.

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header;
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use super::{Client, Route, parse_answer};

pub struct EventStream {
    /// The id that it begins after, which `latest` does not tell.
    pub after: Option<String>,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
}

impl EventStream {
    pub async fn open(client: &Client, route: Route) -> Result<Self> {
        let request = client.http.get(route.0).header(header::ACCEPT, "text/event-stream");
        let response = client.send(request).await.map_err(|error| client.explain(error))?;
        let after = response.headers().get("events-after").and_then(|id| id.to_str().ok()).map(str::to_owned);
        Ok(Self { after, events: SseStream::from_bytes_stream(response.bytes_stream()).boxed() })
    }

    /// The next event, or none once the connection is gone. An event that was cut off is not returned.
    pub async fn next(&mut self) -> Result<Option<Value>> {
        while let Some(Ok(event)) = self.events.next().await {
            if let Some(data) = event.data {
                return parse_answer(data.as_bytes()).map(Some).context("the server sent an event that is not JSON");
            }
        }
        Ok(None)
    }
}
