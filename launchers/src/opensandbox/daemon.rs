//! The daemon that OpenSandbox puts in each sandbox, which takes files and runs commands.

use std::io;
use std::path::Path;

use futures_util::{StreamExt, stream};
use hyper::body::Bytes;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use reqwest::{Body, Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::ReaderStream;
use weir_schemas::limits;

use crate::Fault;
use crate::rest::{self, Api, PATIENCE};

pub const PORT: u16 = 44772;
const CURSOR_HEADER: &str = "execd-commands-tail-cursor";

pub struct Daemon<'a> {
    pub api: &'a Api,
    pub client: &'a Client,
    pub url: String,
    pub headers: HeaderMap,
}

impl Daemon<'_> {
    fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/{path}", self.url)).headers(self.headers.clone())
    }

    pub async fn upload(&self, source: &Path, target: &str) -> Result<(), Fault> {
        const BOUNDARY: &str = "weir-4f0c1d7be2a94c6b8d35a1e7f9c02b68";
        let part = |name: &str| {
            format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"{name}\"\r\n\r\n")
        };
        let head = format!("{}{}\r\n{}", part("metadata"), json!({"path": target, "mode": 644}), part("file"));
        let (tail, file) = (format!("\r\n--{BOUNDARY}--\r\n"), tokio::fs::File::open(source).await?);
        let length = file.metadata().await?.len() + (head.len() + tail.len()) as u64;
        let text = |text: String| stream::iter([io::Result::Ok(Bytes::from(text))]);
        let request = self.call(Method::POST, "files/upload").header(CONTENT_LENGTH, length);
        let request = request.header(CONTENT_TYPE, format!("multipart/form-data; boundary={BOUNDARY}"));
        let body = Body::wrap_stream(text(head).chain(ReaderStream::new(file)).chain(text(tail)));
        self.api.send("take the files", request.body(body), &[]).await.map(drop)
    }

    pub async fn download(&self, path: &str) -> Result<Option<Response>, Fault> {
        self.api
            .send("give the project", self.call(Method::GET, "files/download").query(&[("path", path)]), &[404])
            .await
    }

    /// Returns the command's id once it has ended or, with `background`, started.
    pub async fn run(&self, command: &Value) -> Result<String, Fault> {
        let silent = || Fault::failed("OpenSandbox gave its command no id");
        let response = self.api.send("run a command", self.call(Method::POST, "command").json(command), &[]).await?;
        let (mut lines, mut id) = (rest::body(response.ok_or_else(silent)?).take(limits::LOG_BYTES).lines(), None);
        while let Some(line) = lines.next_line().await.map_err(|error| self.api.unreachable(error))? {
            // Its events are lines of JSON, with or without the prefix of server-sent events.
            let event: Value = serde_json::from_str(line.trim_start_matches("data:")).unwrap_or_default();
            match event["type"].as_str() {
                Some("init") => id = event["text"].as_str().map(str::to_owned),
                Some("error") => {
                    return Err(Fault::failed(format!(
                        "a command in its sandbox failed: {:.1000}",
                        event["error"].to_string()
                    )));
                }
                _ => {}
            }
        }
        id.ok_or_else(silent)
    }

    /// `None` if it knows no such command.
    pub async fn status(&self, id: &str) -> Result<Option<Value>, Fault> {
        self.api
            .find("show the command", self.call(Method::GET, &format!("command/status/{id}")).timeout(PATIENCE))
            .await
    }

    pub async fn interrupt(&self, id: &str) -> Result<(), Fault> {
        let request = self.call(Method::DELETE, "command").query(&[("id", id)]).timeout(PATIENCE);
        self.api.send("stop the command", request, &[]).await.map(drop)
    }

    /// What was printed after `cursor`, and the next cursor.
    pub async fn printed(&self, id: &str, cursor: u64) -> Result<Option<(Response, u64)>, Fault> {
        let request = self.call(Method::GET, &format!("command/{id}/logs?cursor={cursor}")).timeout(PATIENCE);
        let response = self.api.send("show the log", request, &[404]).await?;
        Ok(response.and_then(|response| {
            let next = response.headers().get(CURSOR_HEADER)?.to_str().ok()?.parse().ok()?;
            Some((response, next))
        }))
    }
}
