//! A workstation, as a container with no network. Its first process is weir's own [`init`], and its host answers it on
//! two unix sockets: one gives its orders, and the other is the [`proxy`].

pub(crate) mod files;
pub(crate) mod init;
mod kit;
mod policy;
mod proxy;
mod terminal;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};
use weir_schemas::workstation::{SANDBOX_HOME, SANDBOX_PROJECT, TerminalSize};
use weir_schemas::{Failure, Name, Refusal, limits};

use self::files::Layout;
use self::init::Orders;
use self::kit::Kit;
pub use self::policy::{Origin, Rule, Secret};
use self::proxy::{Certificates, Proxy};
use self::terminal::Terminal;
use crate::container::{self, Containers};
use crate::launch::Exit;
use crate::{Attempt, Fault, GRACE, Launch, Launcher, Place, Started};

/// Parts of a mounted project, and whether each is read-only. The catalogue says what the next sandbox is given, and git
/// runs its hooks and configuration outside. As a mount of its own, `.git` cannot be swapped for another.
const GUARDED: [(&str, bool); 4] = [(".weir", true), (".git", false), (".git/hooks", true), (".git/config", true)];
const CERTIFICATES_FILE: &str = "certificates.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Sandbox {
    pub command: Vec<String>,
    /// For a runtime that has no terminal to give.
    pub command_without_terminal: Vec<String>,
    pub rules: Vec<Rule>,
    pub secrets: Vec<Secret>,
    pub deadline: Option<Timestamp>,
    pub terminal: Option<TerminalSize>,
    pub awaits_upload: bool,
    /// A folder, and the inode that it has on the machine that asked.
    pub mount: Option<(String, u64)>,
}

impl Sandbox {
    /// It gets no credential, since it cannot reach the API.
    pub(crate) fn environment(&self, launch: &Launch) -> BTreeMap<Name, String> {
        let mut environment: BTreeMap<Name, String> =
            self.secrets.iter().map(|secret| (secret.name.clone(), secret.shown())).collect();
        environment.extend(launch.variables.iter().cloned().chain(launch.task().map(|task| ("TASK".into(), task))));
        environment.insert("HOME".into(), SANDBOX_HOME.to_owned());
        environment
    }

    /// `None` unless this host has the very folder that was asked for.
    fn project(&self) -> Option<(&Path, fs::Metadata)> {
        let (path, inode) = self.mount.as_ref()?;
        let found = fs::metadata(path).ok().filter(|found| found.is_dir() && found.ino() == *inode)?;
        Some((Path::new(path), found))
    }
}

/// Never, without a deadline. It looks at the clock again and again, since a timer stands still while a laptop sleeps.
pub(crate) async fn until(deadline: Option<Timestamp>) {
    let Some(deadline) = deadline else { return std::future::pending().await };
    while let wait_ms @ 1.. = left_ms(deadline) {
        tokio::time::sleep(Duration::from_millis(wait_ms.min(5_000))).await;
    }
}

pub(crate) fn left_ms(deadline: Timestamp) -> u64 {
    (deadline.as_millisecond() - Timestamp::now().as_millisecond()).try_into().unwrap_or(0)
}

pub(crate) fn is_past(deadline: Option<Timestamp>) -> bool {
    deadline.is_some_and(|deadline| left_ms(deadline) == 0)
}

pub(crate) fn timed_out() -> Fault {
    Fault::Final(Failure::new("timeout", "it was stopped at its `timeout`"))
}

/// A command is empty if the agent would have nothing to do.
pub(crate) fn check_command(command: &[String]) -> Result<(), Fault> {
    match command {
        [] => Err(Fault::failed("its sandbox has no terminal to take a task on; give --task, or define a `command`")),
        _ => Ok(()),
    }
}

pub struct Sandboxes {
    containers: Arc<Containers>,
    sessions: Mutex<HashMap<Name, Session>>,
    /// Told whenever a terminal has shown something.
    pub printed: Arc<Notify>,
}

/// What the host does for a running sandbox. Dropping it ends that.
struct Session {
    terminal: Option<Terminal>,
    _tasks: DropGuard,
}

impl Sandboxes {
    pub fn new(containers: Arc<Containers>) -> Sandboxes {
        Sandboxes { containers, sessions: Mutex::default(), printed: Arc::default() }
    }

    fn terminal(&self, agent: &Name) -> Option<Terminal> {
        self.sessions.lock().get(agent)?.terminal.clone()
    }

    pub async fn type_in(&self, agent: &Name, keys: Vec<u8>, size: Option<TerminalSize>) -> Result<(), Refusal> {
        let absent = || Refusal::new(409, "no_terminal", format!("agent `{agent}` has no running terminal"));
        let terminal = self.terminal(agent).ok_or_else(absent)?;
        if let Some(size) = size {
            terminal::resize(&self.containers, agent, size).await.map_err(|_| absent())?;
        }
        let full = |_| Refusal::new(429, "terminal_full", "the agent is not reading its terminal; wait a little");
        terminal.keys.try_send(keys).map_err(full)
    }

    async fn describe(&self, launch: &Launch, sandbox: &Sandbox, layout: &Layout) -> Result<Value, Fault> {
        let bind = |source: &Path, target: &str, is_read_only: bool| json!({"Type": "bind", "Source": source, "Target": target, "ReadOnly": is_read_only});
        let kit = Kit::find().await?;
        let mut mounts: Vec<Value> = kit.files.iter().map(|(source, target)| bind(source, target, true)).collect();
        mounts.push(bind(&launch.place.door(), init::DOOR, true));
        let mut container = container::confined(launch);
        if layout.is_mounted {
            let (path, folder) = sandbox.project().ok_or_else(|| Fault::failed("its project's folder has gone"))?;
            if launch.place.door().canonicalize()?.starts_with(path.canonicalize()?) {
                return Err(Fault::failed("the project holds its host's data directory; keep that outside it"));
            }
            mounts.push(bind(path, SANDBOX_PROJECT, false));
            for (part, is_read_only) in GUARDED {
                if path
                    .join(part)
                    .canonicalize()
                    .is_ok_and(|found| path.canonicalize().is_ok_and(|top| found == top.join(part)))
                {
                    mounts.push(bind(&path.join(part), &format!("{SANDBOX_PROJECT}/{part}"), is_read_only));
                }
            }
            // What it writes must be its owner's. A rootless runtime maps the container's root to that person.
            let (user, group) = if self.is_rootless().await? { (0, 0) } else { (folder.uid(), folder.gid()) };
            container["User"] = json!(format!("{user}:{group}"));
        }
        container["Entrypoint"] = json!(kit.entry_point);
        (container["Tty"], container["OpenStdin"]) = (json!(layout.has_terminal), json!(layout.has_terminal));
        let host = &mut container["HostConfig"];
        (host["NetworkMode"], host["Mounts"]) = (json!("none"), json!(mounts));
        (host["Memory"], host["MemorySwap"]) =
            (json!(limits::SANDBOX_MEMORY_BYTES), json!(limits::SANDBOX_MEMORY_BYTES));
        // Under SELinux it could otherwise use neither the sockets nor the project.
        host["SecurityOpt"] = json!(["no-new-privileges", "label=disable"]);
        if layout.has_terminal {
            host["LogConfig"] = json!({"Type": "none"});
        }
        Ok(container)
    }

    async fn is_rootless(&self) -> Result<bool, Fault> {
        let request = self.containers.call(Method::GET, "info");
        let info: Value = self.containers.api.find("describe itself", request).await?.unwrap_or_default();
        Ok(info["SecurityOptions"].as_array().is_some_and(|options| options.contains(&json!("name=rootless"))))
    }

    /// The agent starts once it has its orders, so a terminal that is attached before then misses nothing.
    async fn open_session(&self, launch: &Launch, sandbox: &Sandbox) -> Result<Session, Fault> {
        let (place, stop) = (&launch.place, CancellationToken::new());
        let mut session = Session { terminal: None, _tasks: stop.clone().drop_guard() };
        if let Some(size) = sandbox.terminal {
            let (containers, printed) = (self.containers.clone(), self.printed.clone());
            let terminal = Terminal::open(containers, place.agent.clone(), place.log.clone(), printed, stop.clone());
            session.terminal = Some(terminal.await?);
            if !launch.has_started {
                drop(terminal::resize(&self.containers, &place.agent, size).await);
            }
        }
        let (bound, inside): (Vec<&Secret>, Vec<&Secret>) =
            sandbox.secrets.iter().partition(|secret| !secret.hosts.is_empty());
        let tls_hosts = bound.iter().flat_map(|secret| &secret.hosts).filter(|origin| origin.is_tls);
        let tls_hosts: Vec<String> = tls_hosts.map(|origin| origin.host.to_string()).collect();
        let no_tls = |error: anyhow::Error| Fault::failed(format!("cannot make its proxy's certificate: {error}"));
        let needs_authority = !tls_hosts.is_empty();
        let certificates =
            place.read(CERTIFICATES_FILE).map_or_else(|| Certificates::issue(&place.agent, tls_hosts), Ok);
        let certificates = certificates.map_err(no_tls)?;
        place.write(CERTIFICATES_FILE, &certificates)?;
        let proxy = Proxy::new(
            &sandbox.rules,
            &sandbox.secrets,
            &place.log.hidden,
            certificates.acceptor().map_err(no_tls)?,
            stop.clone(),
        );
        proxy.start(listen(&place.door(), init::PROXY_SOCKET)?);

        let mut environment = sandbox.environment(launch);
        // Its own servers are reached directly, unless the list gives loopback to the host's.
        let direct = if sandbox.rules.iter().any(Rule::is_loopback) { "" } else { "localhost,127.0.0.1,::1" };
        environment.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), direct.to_owned())));
        environment.extend(sandbox.terminal.map(|_| ("TERM".into(), "xterm-256color".to_owned())));
        let orders = Orders {
            command: sandbox.command.clone(),
            environment,
            hidden: inside.iter().flat_map(|secret| weir_schemas::tool::spellings(&secret.value)).collect(),
            authority_pem: needs_authority.then_some(certificates.authority_pem),
            deadline: sandbox.deadline,
            has_terminal: sandbox.terminal.is_some(),
        };
        let (orders, listener) =
            (serde_json::to_vec(&orders).map_err(io::Error::from)?, listen(&place.door(), init::ORDERS_SOCKET)?);
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            while let Ok((mut asker, _)) = listener.accept().await {
                drop(asker.write_all(&orders).await);
            }
        }));
        Ok(session)
    }
}

/// Through the folder's descriptor, since a socket's whole path may have only 107 bytes.
fn listen(door: &Path, name: &str) -> io::Result<UnixListener> {
    let folder = File::open(door)?;
    drop(fs::remove_file(door.join(name)));
    let listener = UnixListener::bind(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))?;
    // The image may run as any user. The folders above keep this machine's users out.
    fs::set_permissions(door.join(name), Permissions::from_mode(0o666))?;
    Ok(listener)
}

impl Launcher for Sandboxes {
    fn check(&self) -> Attempt<'_, ()> {
        match cfg!(target_os = "linux") {
            true => self.containers.check(),
            false => {
                Box::pin(async { Err(Fault::failed("a sandbox's host must run Linux; use --host or OpenSandbox")) })
            }
        }
    }

    fn start<'a>(&'a self, launch: &'a Launch, unwanted: &'a CancellationToken) -> Attempt<'a, Started> {
        Box::pin(async move {
            let (place, containers) = (&launch.place, &self.containers);
            let sandbox = launch.sandbox.as_ref().ok_or_else(|| Fault::lost("definition"))?;
            check_command(&sandbox.command)?;
            let (is_mounted, has_terminal) = (sandbox.project().is_some(), sandbox.terminal.is_some());
            let layout = place.settle_layout(Layout { is_mounted, has_terminal, deadline: sandbox.deadline })?;
            let mut found = containers.inspect(place).await?;
            if !launch.has_started && found.as_ref().is_none_or(|found| found.is_unstarted()) {
                if sandbox.awaits_upload {
                    place.await_upload(unwanted).await?;
                }
                if is_past(sandbox.deadline) {
                    return Err(timed_out());
                }
                if found.is_none() {
                    containers.create(launch, &self.describe(launch, sandbox, &layout).await?, unwanted).await?;
                }
                containers.run(place, container::pack_folders(&["/.weir", SANDBOX_HOME])?).await?;
                found = containers.inspect(place).await?;
            }
            self.sessions.lock().remove(&place.agent);
            if !found.ok_or_else(|| Fault::lost("container"))?.has_ended() {
                let session = self.open_session(launch, sandbox).await?;
                self.sessions.lock().insert(place.agent.clone(), session);
            }
            Ok(Started::default())
        })
    }

    fn wait<'a>(&'a self, place: &'a Place) -> Attempt<'a, Exit> {
        Box::pin(async move {
            let layout = place.layout().ok_or_else(|| Fault::lost("folder on its host"))?;
            // The first process keeps the deadline, but the agent could interfere with it. The pause also lets a host
            // that was down read an exit that came in time.
            let overdue = async {
                until(layout.deadline).await;
                tokio::time::sleep(2 * GRACE).await;
            };
            let exit = tokio::select! {
                exit = self.containers.exit(place, !layout.has_terminal) => exit?,
                () = overdue => return Err(timed_out()),
            };
            if let Some(terminal) = self.terminal(&place.agent) {
                terminal.drain().await;
            }
            match exit.code as i32 {
                init::TIMED_OUT if is_past(layout.deadline) => Err(timed_out()),
                init::NOT_STARTED => Ok(Exit { cause: Some("a command was not found".to_owned()), ..exit }),
                _ => Ok(exit),
            }
        })
    }

    fn remove<'a>(&'a self, place: &'a Place) -> Attempt<'a, ()> {
        Box::pin(async move {
            let containers = &self.containers;
            containers.stop(place).await;
            self.sessions.lock().remove(&place.agent);
            if place.layout().is_some_and(|layout| !layout.is_mounted)
                && containers.inspect(place).await?.is_some_and(|found| !found.is_unstarted())
                && let Some(project) = containers.archive(place, SANDBOX_PROJECT).await?
            {
                place.keep_project(project).await?;
            }
            containers.delete(place).await
        })
    }
}
