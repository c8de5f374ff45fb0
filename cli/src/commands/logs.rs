use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use super::arguments::{Common, identifier};
use crate::client::{EventStream, Problem};
use crate::display::print_event;
use crate::output;

const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// A line that never ends is shown in parts.
const LONGEST_LINE_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct Options {
    /// The agent's id
    #[arg(value_parser = identifier)]
    id: String,

    /// Keep printing until it ends
    #[arg(long, short)]
    follow: bool,

    #[command(flatten)]
    common: Common,
}

pub struct Piece {
    pub offset: usize,
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let print = |line: &[u8]| {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_end_matches(['\n', '\r']);
        output::print(if options.common.json { json!({"line": line}).to_string() } else { line.to_owned() });
    };
    let (mut offset, mut unfinished) = (0, Vec::new());
    let first = match read(&options.common, &options.id, offset, options.follow).await {
        // The server is there, and the agent's host may yet come.
        Err(error) if options.follow && error.downcast_ref().is_some_and(|it: &Problem| !it.is_final()) => {
            read_patiently(&options.common, &options.id, offset).await
        }
        first => first,
    };
    let mut piece = match first {
        Err(error) if error.downcast_ref().is_some_and(Problem::is_final) => return show_events(&options, error).await,
        first => first?,
    };
    loop {
        if piece.offset > offset {
            output::say(format!("({} bytes are no longer kept)", piece.offset - offset));
        }
        offset = piece.offset + piece.bytes.len();
        unfinished.append(&mut piece.bytes);
        let is_last = piece.is_last || !options.follow;
        for line in std::mem::take(&mut unfinished).split_inclusive(|byte| *byte == b'\n') {
            match is_last || line.ends_with(b"\n") || line.len() > LONGEST_LINE_BYTES {
                true => print(line),
                false => unfinished = line.to_vec(),
            }
        }
        if is_last || output::is_closed() {
            return Ok(());
        }
        piece = read_patiently(&options.common, &options.id, offset).await?;
    }
}

/// weir does not run a bare or worktree workstation, so its events are all the log that it has.
async fn show_events(options: &Options, refusal: anyhow::Error) -> Result<()> {
    let client = options.common.connect()?;
    let agent = client.get(client.route(&["v1", "agents", &options.id])).await.unwrap_or_default();
    if !matches!(agent["workstation"]["workspace"].as_str(), Some("bare" | "worktree")) {
        return Err(refusal);
    }
    output::say("This workstation's agent prints in the terminal that you start it in. These are its events:");
    let route = client.route(&["v1", "agents", &options.id, "events"]);
    let print = |event: &Value| if options.common.json { output::print(event.to_string()) } else { print_event(event) };
    if !options.follow {
        client.list(route, None).await?.iter().for_each(print);
        return Ok(());
    }
    let mut stream = EventStream::open(&client, route).await?;
    while !output::is_closed() {
        let event = stream.next().await?.context("the connection was lost")?;
        print(&event);
        if event["type"] == "agent.revoked" || event["type"] == "agent.failed" {
            break;
        }
    }
    Ok(())
}

/// The agent outlives a restart of its server, and so does following it.
pub async fn read_patiently(common: &Common, id: &str, offset: usize) -> Result<Piece> {
    let mut has_said = false;
    loop {
        match read(common, id, offset, true).await {
            Err(error) if !error.downcast_ref().is_some_and(Problem::is_final) => {
                if !std::mem::replace(&mut has_said, true) {
                    output::say(match error.downcast_ref::<Problem>() {
                        Some(problem) => format!("Waiting, because {}.", problem.detail),
                        None => "The connection was lost; trying to resume.".to_owned(),
                    });
                }
                tokio::time::sleep(RECONNECT_DELAY).await;
            }
            outcome => return outcome,
        }
    }
}

/// Looks for the server anew each time, because a restarted one may be on another port.
async fn read(common: &Common, id: &str, offset: usize, waits: bool) -> Result<Piece> {
    let client = common.connect()?;
    let route = client.route(&["v1", "agents", id, "logs"]).with("after", &offset.to_string());
    let (headers, bytes) = client.get_bytes(route.with_optional("wait", waits.then_some("30s"))).await?;
    let offset = headers.get("log-offset").and_then(|offset| offset.to_str().ok()?.parse().ok());
    let is_last = headers.get("log-ended").is_some_and(|ended| ended == "true");
    Ok(Piece { offset: offset.context("the answer is not a weir log")?, bytes, is_last })
}
