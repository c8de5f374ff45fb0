//! `weir sandbox-init`: the first process in a sandbox. It lays out the files, passes a loopback port on to the proxy's
//! socket, and starts the agent. It also ends the sandbox at its deadline, which thus holds while the host is down.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use weir_schemas::Name;
use weir_schemas::workstation::{SANDBOX_HOME, SANDBOX_PROJECT};

use super::files::ARCHIVE;
use crate::GRACE;
use crate::redact::Redactor;

/// The host's folder with the two sockets and the archive, as the sandbox sees it.
pub const DOOR: &str = "/.weir/door";
pub const ORDERS_SOCKET: &str = "orders.sock";
pub const PROXY_SOCKET: &str = "proxy.sock";
/// As `timeout` and shells have them.
pub const TIMED_OUT: i32 = 124;
pub const NOT_STARTED: i32 = 127;
const ROOTS_FILE: &str = "/.weir/roots.pem";
const SYSTEM_ROOTS: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
const ROOTS_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"];
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];

/// It comes through a socket, since the runtime would keep a container's variables on disk.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub command: Vec<String>,
    pub environment: BTreeMap<Name, String>,
    /// The spellings of the secrets that are in `environment`.
    pub hidden: Vec<String>,
    pub authority_pem: Option<String>,
    pub deadline: Option<Timestamp>,
    pub has_terminal: bool,
}

/// Returns the exit code.
pub async fn run() -> Result<i32> {
    // Anywhere else, what it signals below would be all of a user's processes.
    ensure!(std::process::id() == 1, "this command is for weir's own use");
    let mut asked_to_stop = signal(SignalKind::terminate())?;
    let orders = tokio::select! {
        orders = take_orders() => orders,
        _ = asked_to_stop.recv() => return Ok(128 + Signal::TERM.as_raw()),
    };
    lay_out().context("cannot unpack the workstation's files")?;
    let (program, arguments) = orders.command.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).envs(&orders.environment).current_dir(SANDBOX_PROJECT);
    let proxy = open_relay().await?;
    command.envs(PROXY_VARIABLES.map(|name| (name, &proxy)));
    if let Some(authority) = &orders.authority_pem {
        let system = SYSTEM_ROOTS.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        fs::write(ROOTS_FILE, format!("{authority}{system}"))?;
        command.envs(ROOTS_VARIABLES.map(|name| (name, ROOTS_FILE)));
    }
    let mut copying = None;
    if !orders.has_terminal {
        let (printed, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        copying = Some(tokio::task::spawn_blocking(move || copy_redacted(printed, &orders.hidden)));
    }
    let agent = match command.spawn() {
        Ok(agent) => Pid::from_child(&agent),
        Err(error) => {
            eprintln!("weir: cannot run `{program}` in this image: {error}; install it there, or set `command`");
            return Ok(NOT_STARTED);
        }
    };
    drop(command);

    let mut ending = tokio::task::spawn_blocking(move || reap_until(agent));
    let stopped_with = tokio::select! {
        code = &mut ending => Ok(code?),
        _ = asked_to_stop.recv() => Err(128 + Signal::TERM.as_raw()),
        () = super::until(orders.deadline) => Err(TIMED_OUT),
    };
    // Group 1 stands for every other process.
    _ = kill_process_group(Pid::INIT, Signal::TERM);
    let all_gone = async {
        if stopped_with.is_err() {
            drop(ending.await);
        }
        drop(futures_util::future::OptionFuture::from(copying).await);
    };
    drop(tokio::time::timeout(GRACE, all_gone).await);
    Ok(stopped_with.unwrap_or_else(|code| code))
}

async fn take_orders() -> Orders {
    let ask = || async {
        let mut text = Vec::new();
        UnixStream::connect(Path::new(DOOR).join(ORDERS_SOCKET)).await.ok()?.read_to_end(&mut text).await.ok()?;
        serde_json::from_slice(&text).ok()
    };
    loop {
        match ask().await {
            Some(orders) => return orders,
            None => tokio::time::sleep(Duration::from_millis(25)).await,
        }
    }
}

/// In here, so that the files are the agent's own and the host never opens an archive that it was sent.
fn lay_out() -> io::Result<()> {
    match File::open(Path::new(DOOR).join(ARCHIVE)) {
        Ok(archive) => tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(SANDBOX_HOME)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    fs::create_dir_all(SANDBOX_PROJECT)
}

/// Returns the proxy's URL.
async fn open_relay() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        loop {
            let Ok((mut client, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            tokio::spawn(async move {
                client.set_nodelay(true)?;
                let mut proxy = UnixStream::connect(Path::new(DOOR).join(PROXY_SOCKET)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut proxy).await
            });
        }
    });
    Ok(url)
}

/// The runtime writes what is printed to its disk, so secrets must be out before then.
fn copy_redacted(mut printed: impl Read, hidden: &[String]) -> io::Result<()> {
    let (mut redactor, mut buffer, mut stdout) = (Redactor::new(hidden), vec![0; 16 << 10], io::stdout());
    loop {
        let count = printed.read(&mut buffer)?;
        stdout.write_all(&if count == 0 { redactor.finish(&[]) } else { redactor.push(&buffer[..count]) })?;
        stdout.flush()?;
        if count == 0 {
            return Ok(());
        }
    }
}

/// Every orphan in the sandbox becomes this process's child.
fn reap_until(agent: Pid) -> i32 {
    loop {
        if let Ok(Some((ended, status))) = rustix::process::wait(WaitOptions::empty())
            && ended == agent
        {
            return status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or_default());
        }
    }
}
