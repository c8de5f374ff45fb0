//! A `weir serve` with its defaults, in a data directory of its own.

mod with_tool;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
pub use with_tool::{WeirWithTool, tool_step, tool_steps};

use crate::feed::Feed;
use crate::http::{Endpoint, Response};
use crate::load::{self, CROWD, Load, Until};
use crate::process::{Server, Usage};
use crate::workspace;

pub struct Weir {
    pub api: Endpoint,
    pub feed: Feed,
    pub nats_url: String,
    /// From starting the process until it had answered a write and a read.
    pub startup: Duration,
    api_key: String,
    binary: PathBuf,
    broker_pid: u32,
    // Fields drop in order: the server stops before its data goes.
    server: Server,
    data: TempDir,
}

pub struct Stopped {
    binary: PathBuf,
    pub data: TempDir,
}

#[derive(Deserialize)]
struct ConnectionFile {
    url: String,
    api_key: String,
    nats_url: String,
    pid: u32,
}

/// The binary, out of reach of the caller's own settings. Where to find nats-server is no such setting.
fn command(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    workspace::remove_variables(&mut command, |name| {
        (name.starts_with("WEIR_") && name != "WEIR_NATS_SERVER") || name.starts_with("OTEL_")
    });
    command
}

pub fn message(sender: &str, thread: &str, text: &str) -> Value {
    json!({"sender": sender, "thread_id": thread, "text": text})
}

impl Stopped {
    pub fn new(binary: &Path) -> Result<Self> {
        Ok(Self { binary: binary.to_owned(), data: workspace::scratch()? })
    }

    pub async fn start(self) -> Result<Weir> {
        self.start_with(&[]).await
    }

    pub async fn start_with(self, variables: &[(&str, &str)]) -> Result<Weir> {
        let Self { binary, data } = self;
        let mut serve = command(&binary);
        serve.envs(variables.iter().copied());
        serve.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(data.path());
        let began = Instant::now();
        let mut server = Server::spawn("weir", &mut serve)?;
        let pid = server.process.pid();
        let first_answers = async || {
            let file: ConnectionFile = serde_json::from_slice(&std::fs::read(data.path().join("connection.json"))?)?;
            anyhow::ensure!(file.pid == pid, "connection.json is the last server's");
            let address = file.url.trim_start_matches("http://").trim_end_matches('/').parse()?;
            let api = Endpoint { address, headers: format!("authorization: Bearer {}\r\n", file.api_key) };
            api.call(&api.post("/v1/messages", &message("bench", "start", "Ready?"))).await?;
            api.call(&api.get("/v1/runs?limit=1")).await?;
            Ok((api, file))
        };
        let (api, ConnectionFile { api_key, nats_url, .. }) = server.wait_for("weir to answer", first_answers).await?;
        let startup = began.elapsed();
        let feed = Feed::connect(&nats_url).await?;
        let broker_pid = std::fs::read_to_string(data.path().join("broker/nats-server.pid"))?.trim().parse()?;
        Ok(Weir { api, feed, nats_url, startup, api_key, binary, broker_pid, server, data })
    }
}

impl Weir {
    pub async fn start(binary: &Path) -> Result<Self> {
        Stopped::new(binary)?.start().await
    }

    pub fn stop(mut self, signal: Signal) -> Result<Stopped> {
        self.server.process.stop(signal)?;
        Ok(Stopped { binary: self.binary, data: self.data })
    }

    pub fn data(&self) -> &Path {
        self.data.path()
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.server.process.pid())
    }

    pub fn broker_usage(&self) -> Result<Usage> {
        Usage::of(self.broker_pid)
    }

    /// The nats-server that it found or fetched.
    pub fn broker_binary(&self) -> PathBuf {
        format!("/proc/{}/exe", self.broker_pid).into()
    }

    /// The command line, aimed at this server.
    pub fn cli(&self) -> Command {
        let mut command = command(&self.binary);
        command.env("WEIR_URL", format!("http://{}", self.api.address)).env("WEIR_API_KEY", &self.api_key);
        command
    }

    pub async fn get(&self, path: &str) -> Result<Response> {
        self.api.call(&self.api.get(path)).await
    }

    /// The value of one series of `/metrics`.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        let text = String::from_utf8(self.get("/metrics").await?.body.into())?;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("/metrics has no {series}"))?.parse()?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Response> {
        self.api.call(&self.api.post(path, body)).await
    }

    /// Posts `body(0)` to `body(count - 1)` from many clients at once.
    pub async fn post_many(&self, path: &str, count: usize, body: impl Fn(usize) -> Value) -> Result<Load> {
        let request = |index| self.api.post(path, &body(index));
        load::drive(&self.api, CROWD, Until::Sent(count), request, |_| Ok(())).await
    }

    /// Returns the new agent's id.
    pub async fn create_agent(&self, ir: &Value) -> Result<String> {
        self.post("/v1/agents", ir).await?.text("/id")
    }

    pub fn run_request(&self, agent: &str, input: &Value) -> Bytes {
        self.api.post(&format!("/v1/agents/{agent}/runs?wait=60s"), &json!({"input": input}))
    }

    pub async fn register_nats_tool(&self, name: &str) -> Result<()> {
        self.post("/v1/tools", &json!({"name": name, "effect": "read", "transport": {"kind": "nats"}})).await.map(drop)
    }

    pub async fn catch_up(&self) -> Result<()> {
        self.feed.catch_up_with(&self.api).await
    }

    /// Checks that, once weir has come to rest, the feed holds just this many events of a type.
    pub async fn expect_events(&self, kind: &str, count: usize) -> Result<()> {
        let mut found = None;
        loop {
            self.catch_up().await?;
            let earlier = found.replace(self.feed.count(kind).await?);
            if found >= Some(count) || found == earlier {
                return self.feed.expect(kind, count).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
