//! This terminal, joined to a sandbox's.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::Value;
use termion::raw::IntoRawMode;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use weir_schemas::workstation::TerminalSize;

use super::arguments::{Common, identifier};
use super::logs;
use crate::client::Client;
use crate::display::{failure, items};
use crate::output;

/// Ctrl-], as in telnet.
const DETACH_KEY: u8 = 0x1d;
/// Leaves the alternate screen, stops mouse and paste reports, and shows the cursor, in plain style.
const RESET: &[u8] = b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?2004l\x1b[?25h\x1b[0m";

#[derive(Args)]
pub struct Options {
    /// The sandbox's id
    #[arg(value_parser = identifier)]
    id: String,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { id, common }: Options) -> Result<()> {
    let client = common.connect()?;
    let layout = client.get(client.route(&["v1", "agents", &id, "sandbox"])).await?;
    ensure!(layout["terminal"] == true, "`{id}` was spawned with no terminal; see its output with `weir logs {id} -f`");
    ensure!(own_size().is_some(), "this needs a terminal; see its output with `weir logs {id} -f`");
    attach(&common, &id, &layout).await
}

/// `None` unless stdin and stdout are a terminal.
pub fn own_size() -> Option<TerminalSize> {
    let size = termion::terminal_size().ok().filter(|(columns, rows)| *columns > 0 && *rows > 0);
    let size = size.map_or(TerminalSize::USUAL, |(columns, rows)| TerminalSize { rows, columns });
    (io::stdin().is_terminal() && io::stdout().is_terminal()).then_some(size)
}

/// Until the sandbox ends, which fails this if it failed, or the person leaves.
pub async fn attach(common: &Common, id: &str, layout: &Value) -> Result<()> {
    output::say("Attached. Ctrl-] leaves it running.");
    let mut screen = io::stdout().into_raw_mode()?;
    let has_ended = tokio::select! {
        shown = show(common, id) => shown.map(|()| true),
        typed = pass_on_keys(common, id) => typed.map(|()| false),
    };
    drop(screen.write_all(RESET).and_then(|()| screen.flush()));
    drop(screen);
    if !has_ended? {
        output::say(format!("\nIt goes on. Return with: weir attach {id}"));
        return Ok(());
    }
    if layout["mounted"] != true {
        output::say(format!("Get its work with: weir fetch {id}"));
    }
    check_outcome(&common.connect()?, id).await
}

/// Fails if the agent's one run has.
pub async fn check_outcome(client: &Client, id: &str) -> Result<()> {
    let runs = client.get(client.route(&["v1", "agents", id, "runs"])).await?;
    match items(&runs).first().filter(|run| run["error"].is_object()) {
        Some(run) => bail!("`{id}` ended: {}", failure(&run["error"])),
        None => Ok(()),
    }
}

/// The one place where bytes reach the terminal unescaped: drawing on it is what the agent is attached for.
async fn show(common: &Common, id: &str) -> Result<()> {
    let mut offset = 0;
    loop {
        let piece = logs::read_patiently(common, id, offset).await?;
        io::stdout().write_all(&piece.bytes).and_then(|()| io::stdout().flush())?;
        offset = piece.offset + piece.bytes.len();
        if piece.is_last {
            return Ok(());
        }
    }
}

async fn pass_on_keys(common: &Common, id: &str) -> Result<()> {
    let (typing, mut typed) = mpsc::channel(64);
    std::thread::spawn(move || {
        let mut buffer = [0; 4 << 10];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer)
            && typing.blocking_send(buffer[..count].to_vec()).is_ok()
        {}
    });
    let (mut resized, mut terminated) = (signal(SignalKind::window_change())?, signal(SignalKind::terminate())?);
    let (mut client, mut keys, mut size) = (common.connect()?, Vec::new(), own_size());
    loop {
        let leaves_at = keys.iter().position(|key| *key == DETACH_KEY);
        keys.truncate(leaves_at.unwrap_or(keys.len()));
        let mut route = client.route(&["v1", "agents", id, "sandbox", "terminal"]);
        if let Some(size) = size {
            route = route.with("rows", &size.rows.to_string()).with("columns", &size.columns.to_string());
        }
        // Keys that may not have arrived are dropped: typing a command twice would be worse.
        if client.post_bytes_once(route, keys).await.is_err() {
            client = common.connect().unwrap_or(client);
        }
        if leaves_at.is_some() {
            return Ok(());
        }
        (keys, size) = tokio::select! {
            _ = resized.recv() => (Vec::new(), own_size()),
            _ = terminated.recv() => return Ok(()),
            first = typed.recv() => {
                let Some(first) = first else { return Ok(()) };
                let waiting = std::iter::from_fn(|| typed.try_recv().ok()).take(16).flatten();
                (first.into_iter().chain(waiting).collect(), None)
            }
        };
    }
}
