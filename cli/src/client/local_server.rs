//! Starts the local server for a command that finds none.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail};

use super::target::HOW_TO_CONNECT;
use super::{Client, Target};
use crate::data_dir::{self, Connection, START_PATIENCE};
use crate::output;

const READY_POLL: Duration = Duration::from_millis(10);

/// The command is meant for the server of this data directory, which is not running.
#[derive(Debug)]
pub struct NotRunning(pub PathBuf);

impl fmt::Display for NotRunning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "no server is running from {}\n{HOW_TO_CONNECT}", self.0.display())
    }
}

impl Target {
    /// `None` if it is the local server, and that is not running.
    pub fn connect_if_running(&self) -> Result<Option<Client>> {
        match self.connect_at_once() {
            Err(error) if error.is::<NotRunning>() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub async fn connect_or_start(&self) -> Result<Client> {
        match self.connect_at_once().map_err(|error| error.downcast::<NotRunning>()) {
            Ok(client) => Ok(client),
            Err(Ok(NotRunning(directory))) => start(&directory).await.and_then(|()| self.connect()),
            Err(Err(error)) => Err(error),
        }
    }
}

async fn start(directory: &Path) -> Result<()> {
    data_dir::create_private_dir(directory)?;
    // Commands that start at once take turns, and the later ones find the server up.
    let turn = data_dir::open_lock(&directory.join("start.lock"))?;
    turn.lock()?;
    let (log, mut listen) = (directory.join("serve.log"), None);
    while Connection::read(directory)?.is_none() {
        if let Some(server) = launch(directory, &log, listen).await? {
            output::say(format!(
                "Started a server in the background, at {}; `kill {}` ends it.",
                server.url, server.pid
            ));
            break;
        }
        let printed = fs::read_to_string(&log).unwrap_or_default();
        let is_chosen = env::var_os("WEIR_LISTEN").is_some() || env::var_os("WEIR_CONFIG").is_some();
        if printed.contains("cannot listen") && listen.is_none() && !is_chosen {
            listen = Some("127.0.0.1:0");
        } else if Connection::read(directory)?.is_none() {
            bail!("cannot start a server from {}. It printed:\n{}", directory.display(), printed.trim_end());
        }
    }
    Ok(())
}

/// `None` if it ended before it was ready.
async fn launch(directory: &Path, log: &Path, listen: Option<&str>) -> Result<Option<Connection>> {
    let output = File::options().write(true).create(true).truncate(true).mode(0o600).open(log)?;
    let mut serve = Command::new(env::current_exe()?);
    serve.args(["serve", "--unattended", "--data"]).arg(std::path::absolute(directory)?);
    serve.args(listen.into_iter().flat_map(|address| ["--listen", address]));
    // In a group of its own, it gets neither the terminal's Ctrl-C nor its hang-up.
    let mut server = serve.process_group(0).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
    let waiting = async {
        while server.try_wait()?.is_none() {
            if let Some(connection) = Connection::read(directory)? {
                return Ok(Some(connection));
            }
            tokio::time::sleep(READY_POLL).await;
        }
        Ok(None)
    };
    let outcome = tokio::time::timeout(START_PATIENCE, waiting).await;
    outcome.with_context(|| format!("the server is still starting; see {}", log.display()))?
}
