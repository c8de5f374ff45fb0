//! Three brokers and some workers, set up as deploy/ has them: its secrets, its NATS configuration, TLS.

pub mod measure;
pub mod network;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, select_ok};
use rustix::process::Signal;
use serde_json::Value;

use self::network::{BROKERS, Machine};
use crate::http::{Endpoint, Response, excerpt};
use crate::process::{Server, eventually};
use crate::workspace;

pub const LOG: &str = "WEIR_DEFAULT_LOG";
pub const FEED: &str = "WEIR_DEFAULT_EVENTS";
const API_PORT: u16 = 8080;
const MONITOR_PORT: u16 = 8222;
const GLANCE: Duration = Duration::from_secs(2);

pub struct Cluster {
    pub workers: Vec<Machine>,
    folder: PathBuf,
    /// The folder of the servers' logs, one for each start.
    logs: &'static str,
    starts: Cell<usize>,
    /// From nats.env and weir.env.
    variables: HashMap<String, String>,
    servers: RefCell<HashMap<Machine, Server>>,
}

impl Cluster {
    /// Nothing is running yet. `folder` is from [`network::isolated`].
    pub fn new(folder: PathBuf, workers: &[Machine], logs: &'static str) -> Result<Cluster> {
        fs::remove_dir_all(workspace::directory(&format!("logs/{logs}"))?)?;
        workspace::directory(&format!("logs/{logs}"))?;
        let secrets = folder.join("secrets");
        let names = BROKERS.map(|broker| broker.to_string());
        workspace::complete(Command::new(deployed("make-secrets.sh")).arg(&secrets).args(names))?;
        let text = fs::read_to_string(secrets.join("nats.env"))? + &fs::read_to_string(secrets.join("weir.env"))?;
        let variables = text.lines().filter_map(|line| line.split_once('='));
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let (workers, starts, servers) = (workers.to_vec(), Cell::new(0), RefCell::default());
        let cluster = Cluster { workers, folder, logs, starts, variables, servers };
        cluster.machines().try_for_each(|machine| fs::create_dir(cluster.disk(machine)))?;
        Ok(cluster)
    }

    pub fn machines(&self) -> impl Iterator<Item = Machine> {
        BROKERS.into_iter().chain(self.workers.iter().copied())
    }

    pub fn disk(&self, machine: Machine) -> PathBuf {
        self.folder.join(machine.to_string())
    }

    pub fn data(&self, machine: Machine) -> PathBuf {
        self.disk(machine).join("data")
    }

    /// The workers start together, and before the brokers have a leader.
    pub async fn start_all(&self) -> Result<()> {
        BROKERS.into_iter().try_for_each(|broker| self.start(broker))?;
        let is_listening = async || Ok(self.ask(BROKERS[0], "/varz").await.ok().map(drop));
        eventually("a broker to listen", is_listening).await?;
        self.workers.iter().try_for_each(|worker| self.start(*worker))?;
        for machine in self.machines() {
            self.until_well(machine).await?;
        }
        Ok(())
    }

    pub fn start(&self, machine: Machine) -> Result<()> {
        let mut command;
        if let Machine::Broker(_) = machine {
            command = machine.command(self.folder.join("nats-server"));
            command.arg("-c").arg(deployed("nats/nats.conf")).env("NATS_NAME", machine.to_string());
            command.env("NATS_STORE", format!("{:?}", self.data(machine)));
        } else {
            command = machine.command(self.folder.join("weir"));
            command.args(["serve", "--nats-ca", "tls/ca.crt", "--listen", &format!("0.0.0.0:{API_PORT}")]);
            command.arg("--data").arg(self.data(machine)).env("WEIR_DOCKER", self.folder.join("no-docker.sock"));
        }
        command.envs(&self.variables).current_dir(self.folder.join("secrets"));
        let log = format!("{}/{machine}-{:03}", self.logs, self.starts.replace(self.starts.get() + 1));
        self.servers.borrow_mut().insert(machine, Server::spawn(&log, &mut command)?);
        Ok(())
    }

    pub fn pid(&self, machine: Machine) -> u32 {
        self.servers.borrow()[&machine].process.pid()
    }

    pub fn signal(&self, machine: Machine, signal: Signal) -> Result<()> {
        self.servers.borrow_mut().get_mut(&machine).context("it was never started")?.process.signal(signal)
    }

    /// Once it has ended, the last line that it printed.
    pub fn last_words(&self, machine: Machine) -> Result<Option<String>> {
        self.servers.borrow_mut().get_mut(&machine).context("it was never started")?.last_words()
    }

    /// Returns its last words.
    pub async fn end(&self, machine: Machine, signal: Signal) -> Result<String> {
        self.signal(machine, signal)?;
        eventually(&format!("{machine} to end"), async || self.last_words(machine)).await
    }

    /// A panic in one task need not end its process.
    pub fn panics(&self) -> Result<Vec<String>> {
        let mut panics = Vec::new();
        for entry in fs::read_dir(workspace::directory(&format!("logs/{}", self.logs))?)? {
            let path = entry?.path();
            let printed = fs::read_to_string(&path)?;
            let lines = printed.lines().filter(|line| line.contains("panicked at") || line.starts_with("panic: "));
            panics.extend(lines.map(|line| format!("{}: {line}", path.display())));
        }
        Ok(panics)
    }

    pub fn endpoint(&self, machine: Machine) -> Endpoint {
        let (port, headers) = match machine {
            Machine::Broker(_) => (MONITOR_PORT, String::new()),
            Machine::Worker(_) => (API_PORT, format!("authorization: Bearer {}\r\n", self.variables["WEIR_ADMIN_KEY"])),
        };
        Endpoint { address: (machine.address(), port).into(), headers }
    }

    /// The public account at one broker, as a user's own program has it.
    pub fn operator_url(&self, broker: Machine) -> String {
        format!("tls://operator:{}@{broker}:4222", self.variables["NATS_OPERATOR_PASSWORD"])
    }

    /// A GET that does not wait long, since the machine may be frozen.
    async fn ask(&self, machine: Machine, path: &str) -> Result<Response> {
        let endpoint = self.endpoint(machine);
        tokio::time::timeout(GLANCE, endpoint.call(&endpoint.get(path))).await?
    }

    /// A broker is well when its streams are up to date, and a worker when a leader vouches for it.
    pub async fn is_well(&self, machine: Machine) -> bool {
        self.ask(machine, if let Machine::Broker(_) = machine { "/healthz" } else { "/readyz" }).await.is_ok()
    }

    pub async fn until_well(&self, machine: Machine) -> Result<()> {
        let probe = async || {
            if let Some(words) = self.last_words(machine)? {
                anyhow::bail!("{machine} ended: {words}");
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
            Ok(self.is_well(machine).await.then_some(()))
        };
        eventually(&format!("{machine} to be well"), probe).await
    }

    /// What `weir verify` finds wrong with the log, the objects and this worker's views.
    pub async fn verify(&self, worker: Machine) -> Result<Option<String>> {
        let mut verify = tokio::process::Command::new(self.folder.join("weir"));
        verify.env("WEIR_URL", format!("http://{}", self.endpoint(worker).address));
        let output = verify.env("WEIR_API_KEY", &self.variables["WEIR_ADMIN_KEY"]).arg("verify").output().await?;
        let said = || format!("{worker}: {}", excerpt(&[&output.stdout[..], &output.stderr].concat()));
        Ok((!output.status.success()).then(said))
    }

    pub async fn leading_worker(&self) -> Option<Machine> {
        let leads = async |worker: Machine| {
            let metrics = self.ask(worker, "/metrics").await?.body;
            ensure!(str::from_utf8(&metrics)?.lines().any(|line| line == "weir_leading 1"));
            Ok(worker)
        };
        select_ok(self.workers.iter().map(|worker| Box::pin(leads(*worker)))).await.ok().map(|(worker, _)| worker)
    }

    /// The broker that says it leads the stream.
    pub async fn leading_broker(&self, stream: &str) -> Option<Machine> {
        let leads = async |broker: Machine| {
            let report = self.ask(broker, "/jsz?accounts=true&streams=true").await.ok()?.json().ok()?;
            let accounts = report["account_details"].as_array()?.iter();
            let mut streams = accounts.filter_map(|account| account["stream_detail"].as_array()).flatten();
            let is_led = |found: &Value| found["name"] == stream && found["cluster"]["leader"] == broker.to_string();
            streams.any(is_led).then_some(broker)
        };
        join_all(BROKERS.map(leads)).await.into_iter().flatten().next()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // One that is frozen or cut off would not stop when asked.
        self.servers.get_mut().values_mut().for_each(|server| drop(server.process.signal(Signal::KILL)));
    }
}

fn deployed(file: &str) -> PathBuf {
    Path::new(workspace::SOURCE).join("../deploy").join(file)
}
