//! One connection's worth of server-sent events.

use std::io;
use std::pin::Pin;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use reqwest::header;
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, Lines};
use tokio_util::io::StreamReader;

use super::{Client, Route, parse_answer};

pub struct EventStream {
    /// The id that it begins after, which `latest` does not tell.
    pub after: Option<String>,
    lines: Lines<Pin<Box<dyn AsyncBufRead>>>,
}

impl EventStream {
    pub async fn open(client: &Client, route: Route) -> Result<Self> {
        let request = client.http.get(route.0).header(header::ACCEPT, "text/event-stream");
        let response = client.send(request).await.map_err(|error| client.explain(error))?;
        let after = response.headers().get("events-after").and_then(|id| id.to_str().ok()).map(str::to_owned);
        let body: Pin<Box<dyn AsyncBufRead>> =
            Box::pin(StreamReader::new(response.bytes_stream().map_err(io::Error::other)));
        Ok(Self { after, lines: body.lines() })
    }

    /// The next event, or none once the connection is gone. An event that was cut off is not returned.
    pub async fn next(&mut self) -> Result<Option<Value>> {
        let mut data = String::new();
        while let Ok(Some(line)) = self.lines.next_line().await {
            if let Some(part) = line.strip_prefix("data:") {
                data.push_str(part);
            } else if line.is_empty() && !data.is_empty() {
                return parse_answer(data.as_bytes()).map(Some).context("the server sent an event that is not JSON");
            }
        }
        Ok(None)
    }
}
