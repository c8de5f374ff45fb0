//! Runs agents on one machine: as processes, containers, pods or sandboxes. What it starts outlives weir, and is found again by
//! its agent's id.
//!
//! A launch has a folder in `live/` from before anything is created until all of it is gone, and its log in `logs/`.

mod container;
mod http;
mod launch;
mod log;
mod opensandbox;
mod pod;
mod process;
mod redact;
mod rest;
mod sandbox;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use url::Url;
use weir_schemas::workstation::TerminalSize;
use weir_schemas::{Failure, Name, Raw, Refusal, limits};

use self::container::Containers;
pub use self::http::{ClientCache, client_for, is_loopback};
use self::launch::Exit;
pub use self::launch::{Launch, Place, Started};
pub use self::log::{Log, Piece};
pub use self::opensandbox::OpenSandbox;
use self::opensandbox::OpenSandboxes;
pub use self::pod::Cluster;
use self::pod::Pods;
use self::process::Processes;
pub use self::process::supervise;
pub use self::redact::{CREDENTIAL_PREFIX, redact_credentials};
use self::sandbox::Sandboxes;
pub use self::sandbox::files::Layout;
pub use self::sandbox::init::run as init_sandbox;
pub use self::sandbox::{Origin, Rule, Sandbox, Secret};

/// Between being asked to stop and being killed.
const GRACE: Duration = Duration::from_secs(5);
const KIND_FILE: &str = "launcher.json";
const ENDINGS_PER_PRUNING: usize = 50;

pub struct Settings {
    pub directory: PathBuf,
    /// Tells this host's pods and networks from those of other hosts. A valid label value.
    pub owner: String,
    /// weir's API, as agents reach it. Containers reach a loopback address through a gateway.
    pub api_url: Url,
    pub docker_socket: PathBuf,
    /// With one, images run as pods.
    pub cluster: Option<Cluster>,
    /// With one, sandboxes run there.
    pub open_sandbox: Option<OpenSandbox>,
}

/// Each call can be repeated, by this weir or by a later one, to the same effect.
trait Launcher: Send + Sync {
    /// Whether its runtime is there at all.
    fn check(&self) -> Attempt<'_, ()>;
    /// Adopts the launch if it is there, ended or not, and otherwise creates it. It is never dropped half-way, so
    /// a long wait gives way to `unwanted`.
    fn start<'a>(&'a self, launch: &'a Launch, unwanted: &'a CancellationToken) -> Attempt<'a, Started>;
    /// Fills the log meanwhile.
    fn wait<'a>(&'a self, place: &'a Place) -> Attempt<'a, Exit>;
    /// Stops it if it runs, and leaves nothing of it.
    fn remove<'a>(&'a self, place: &'a Place) -> Attempt<'a, ()>;
}

type Attempt<'a, T> = BoxFuture<'a, Result<T, Fault>>;

enum Fault {
    Final(Failure),
    /// The runtime did not answer, so the launch may be in any state.
    Unreachable(String),
}

impl Fault {
    fn failed(message: impl Into<String>) -> Fault {
        Fault::Final(Failure::new("launch_failed", message))
    }

    fn lost(what: &str) -> Fault {
        Fault::Final(Failure::new("launch_lost", format!("its {what} is gone, and left no exit code")))
    }

    fn unwanted() -> Fault {
        Fault::Final(Failure::new("cancelled", "it was stopped before it had started"))
    }

    fn message(self) -> String {
        let (Fault::Final(Failure { message, .. }) | Fault::Unreachable(message)) = self;
        message
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Fault {
        Fault::failed(format!("its host cannot use the launch's files: {error}"))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Kind {
    Process,
    Container,
    Pod,
    Sandbox,
    OpenSandbox,
}

pub struct Launchers {
    directory: PathBuf,
    processes: Processes,
    containers: Arc<Containers>,
    pods: Option<Pods>,
    sandboxes: Sandboxes,
    open_sandboxes: Option<OpenSandboxes>,
    endings: AtomicUsize,
}

impl Launchers {
    /// It asks nothing of a runtime until there is something to launch there.
    pub fn new(settings: Settings) -> anyhow::Result<Launchers> {
        let Settings { directory, owner, api_url, docker_socket, cluster, open_sandbox } = settings;
        let containers = Arc::new(Containers::new(docker_socket, api_url.clone(), owner.clone(), directory.clone()));
        Ok(Launchers {
            processes: Processes::new(api_url.clone()),
            sandboxes: Sandboxes::new(containers.clone()),
            open_sandboxes: open_sandbox.map(OpenSandboxes::new).transpose()?,
            containers,
            pods: cluster.map(|cluster| Pods::new(cluster, owner, api_url)).transpose()?,
            endings: AtomicUsize::new(0),
            directory,
        })
    }

    /// Whether each runtime that this host would use answers.
    pub async fn check_runtimes(&self) -> Vec<(&'static str, Result<(), String>)> {
        let mut results = Vec::new();
        for (name, kind) in
            [("containers", Kind::Container), ("Kubernetes", Kind::Pod), ("OpenSandbox", Kind::OpenSandbox)]
        {
            if let Ok(launcher) = self.launcher(kind) {
                results.push((name, launcher.check().await.map_err(Fault::message)));
            }
        }
        results
    }

    pub async fn type_in(&self, agent: &Name, keys: Vec<u8>, size: Option<TerminalSize>) -> Result<(), Refusal> {
        self.sandboxes.type_in(agent, keys, size).await
    }

    /// Ends when a terminal next shows something, counted from this call.
    pub fn next_print(&self) -> impl Future<Output = ()> {
        self.sandboxes.printed.notified()
    }

    pub fn place(&self, agent: &Name) -> Place {
        let [directory, log] = ["live", "logs"].map(|folder| self.directory.join(folder).join(agent.as_str()));
        Place { agent: agent.clone(), directory, log: Log::new(log) }
    }

    /// The agents of which anything may be left.
    pub fn found(&self) -> Vec<Name> {
        let entries = fs::read_dir(self.directory.join("live")).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
    }

    /// Adds this host's pods to what is [`found`](Self::found): a host in a cluster seldom keeps its disk.
    pub async fn find_pods(&self) {
        let Some(pods) = &self.pods else { return };
        for agent in persist("list the pods", || Box::pin(pods.agents())).await.unwrap_or_default() {
            drop(self.place(&agent).write(KIND_FILE, &Kind::Pod));
        }
    }

    /// A runtime that is away fails a new launch, and is waited for by one that it may already hold.
    pub async fn start(&self, launch: &Launch, unwanted: &CancellationToken) -> Result<Started, Failure> {
        let (place, recorded) = (&launch.place, launch.place.read(KIND_FILE));
        let kind = recorded.unwrap_or(match (&launch.runtime.image, &self.pods) {
            _ if launch.sandbox.is_some() && self.open_sandboxes.is_some() => Kind::OpenSandbox,
            _ if launch.sandbox.is_some() => Kind::Sandbox,
            (None, _) => Kind::Process,
            (Some(_), None) => Kind::Container,
            (Some(_), Some(_)) => Kind::Pod,
        });
        if recorded.is_none() && !launch.has_started {
            launch.check()?;
            let checked = async { self.launcher(kind)?.check().await }.await;
            checked.map_err(|fault| Failure::new("runtime_unavailable", fault.message()))?;
        }
        let attempt = || async {
            if unwanted.is_cancelled() {
                return Err(Fault::unwanted());
            }
            place.write(KIND_FILE, &kind)?;
            self.launcher(kind)?.start(launch, unwanted).await
        };
        persist(&format!("start {}", place.agent), || Box::pin(attempt())).await
    }

    /// The output of a launch that has been started, once it has ended.
    pub async fn wait(&self, place: &Place) -> Result<Raw, Failure> {
        let attempt = || async {
            self.launcher(place.read(KIND_FILE).ok_or_else(|| Fault::lost("folder on its host"))?)?.wait(place).await
        };
        persist(&format!("watch {}", place.agent), || Box::pin(attempt())).await?.outcome(&place.agent)
    }

    /// Returns once only its log is left.
    pub async fn remove(&self, place: &Place) {
        if let Some(kind) = place.read(KIND_FILE) {
            let attempt = || async {
                self.launcher(kind)?.remove(place).await.map_err(|fault| Fault::Unreachable(fault.message()))
            };
            drop(persist(&format!("stop {}", place.agent), || Box::pin(attempt())).await);
        }
        drop(fs::remove_dir_all(&place.directory));
        if self.endings.fetch_add(1, Ordering::Relaxed).is_multiple_of(ENDINGS_PER_PRUNING) {
            log::prune(&self.directory.join("logs"), &self.found(), limits::ENDED_LOGS_PER_HOST);
            sandbox::files::prune_projects(&self.directory.join("logs"));
        }
    }

    fn launcher(&self, kind: Kind) -> Result<&dyn Launcher, Fault> {
        match (kind, &self.pods) {
            (Kind::Process, _) => Ok(&self.processes),
            (Kind::Container, _) => Ok(&*self.containers),
            (Kind::Sandbox, _) => Ok(&self.sandboxes),
            (Kind::OpenSandbox, _) => match &self.open_sandboxes {
                Some(open_sandboxes) => Ok(open_sandboxes),
                None => Err(Fault::Unreachable("it is on OpenSandbox, and --opensandbox is no longer set".to_owned())),
            },
            (Kind::Pod, Some(pods)) => Ok(pods),
            (Kind::Pod, None) => Err(Fault::Unreachable("it is a pod, and --kubernetes is no longer set".to_owned())),
        }
    }
}

/// Tries until the runtime gives an answer.
async fn persist<'a, T>(what: &str, attempt: impl Fn() -> Attempt<'a, T>) -> Result<T, Failure> {
    let mut pause = Duration::from_millis(250);
    loop {
        match attempt().await {
            Ok(done) => return Ok(done),
            Err(Fault::Final(failure)) => return Err(failure),
            Err(Fault::Unreachable(cause)) => tracing::warn!("cannot {what}, and will try again: {cause}"),
        }
        tokio::time::sleep(pause).await;
        pause = (2 * pause).min(Duration::from_secs(15));
    }
}
