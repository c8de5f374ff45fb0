//! The `cluster` command: the headline workload on three replicas, and how long a failover interrupts it.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use super::network::{BROKERS, Machine, WORKERS};
use super::{Cluster, LOG};
use crate::feed::Feed;
use crate::figures::{Target, median, milliseconds, number, percentile};
use crate::http::Endpoint;
use crate::process::{Worker, eventually};
use crate::round::{self, Case, Engine, Timing};
use crate::weir::{WeirWithTool, message, tool_steps};

/// Clients that send commands through a failover, and the pause after each answer.
const PROBES: usize = 4;
const PROBE_PAUSE: Duration = Duration::from_millis(2);

#[derive(clap::Args)]
pub struct Options {
    /// Clients at once; several may be given, with commas
    #[arg(long, default_value = "1,256", value_delimiter = ',')]
    clients: Vec<NonZeroUsize>,
    /// How often each kind of failover is timed
    #[arg(long, default_value = "5")]
    failovers: NonZeroUsize,
    #[command(flatten)]
    timing: Timing,
}

pub async fn run(folder: PathBuf, options: Options) -> Result<()> {
    let cluster = Cluster::new(folder, &WORKERS[..2], "cluster")?;
    cluster.start_all().await?;
    throughput(&cluster, &options).await?;

    println!("\nfailover                     longest pause, ms: median    worst   requests   failed   target");
    for (name, failure, target) in [
        ("kill -9 of the leader", Failure::Leader(Signal::KILL), Some(Target::Under(3_000.0))),
        ("SIGTERM to the leader", Failure::Leader(Signal::TERM), Some(Target::Under(200.0))),
        ("kill -9 of the log's broker", Failure::Broker(Signal::KILL), None),
        ("SIGTERM to the log's broker", Failure::Broker(Signal::TERM), None),
    ] {
        let (mut pauses_ms, mut sent, mut failed) = (Vec::new(), 0, 0);
        for _ in 0..options.failovers.get() {
            let outage = failover(&cluster, failure).await?;
            pauses_ms.push(milliseconds(outage.longest_pause));
            (sent, failed) = (sent + outage.sent, failed + outage.failed);
        }
        ensure!(failed == 0 || !matches!(failure, Failure::Leader(Signal::TERM)), "{name} failed {failed} requests");
        let worst = percentile(&pauses_ms, 100);
        let verdict = target.map(|target| format!("{target} {}", target.verdict(worst))).unwrap_or_default();
        let [median, worst] = [median(&pauses_ms), worst].map(number);
        println!("{name:45} {median:>8} {worst:>8} {sent:10} {failed:8}   {verdict}");
    }
    Ok(())
}

async fn leader_and_standby(cluster: &Cluster) -> Result<(Machine, Machine)> {
    let leader = eventually("a leader", async || Ok(cluster.leading_worker().await)).await?;
    Ok((leader, if leader == WORKERS[0] { WORKERS[1] } else { WORKERS[0] }))
}

async fn throughput(cluster: &Cluster, options: &Options) -> Result<()> {
    let ((leader, standby), url) = (leader_and_standby(cluster).await?, cluster.operator_url(BROKERS[0]));
    let api = cluster.endpoint(leader);
    api.call(&api.post("/v1/tools", &json!({"name": "work", "effect": "read", "transport": {"kind": "nats"}}))).await?;
    let (tool, _) =
        Worker::spawn(Command::new(std::env::current_exe()?).args(["tool", &url, "weir.default.tools.work"]))?;
    let mut servers = vec![("leader", cluster.pid(leader)), ("standby", cluster.pid(standby))];
    servers.extend(BROKERS.map(|broker| ("broker", cluster.pid(broker))));
    let mut engine = Replicated { api, feed: Feed::connect(&url).await?, tool, servers, runs_answered: 0 };
    for (name, worker) in [("the leader", leader), ("the standby", standby)] {
        engine.api = cluster.endpoint(worker);
        println!("through {name}\n{}", round::HEADING);
        for clients in &options.clients {
            let case = Case { steps: 3, clients: clients.get() };
            println!("{}", round::warm_and_measure(&mut engine, case, options.timing).await?.row());
        }
    }
    Ok(())
}

struct Replicated {
    api: Endpoint,
    feed: Feed,
    tool: Worker,
    servers: Vec<(&'static str, u32)>,
    runs_answered: usize,
}

impl Engine for Replicated {
    fn endpoint(&self) -> &Endpoint {
        &self.api
    }

    fn servers(&self) -> Vec<(&'static str, u32)> {
        self.servers.clone()
    }

    fn worker(&mut self) -> &mut Worker {
        &mut self.tool
    }

    async fn request(&self, steps: usize) -> Result<Bytes> {
        let agent = self.api.call(&self.api.post("/v1/agents", &tool_steps(steps))).await?.text("/id")?;
        Ok(self.api.post(&format!("/v1/agents/{agent}/runs?wait=60s"), &json!({"input": {}})))
    }

    fn check_answer(body: &[u8], steps: usize) -> Result<()> {
        WeirWithTool::check_answer(body, steps)
    }

    async fn catch_up(&self) -> Result<()> {
        self.feed.catch_up_with(&self.api).await
    }

    async fn audit(&mut self, runs: usize, _steps: usize) -> Result<()> {
        self.runs_answered += runs;
        // The count is taken on any one replica, which may be a moment behind.
        let counted = async || Ok(Some(self.feed.count("run.completed").await?).filter(|n| *n >= self.runs_answered));
        ensure!(eventually("the runs on the feed", counted).await? == self.runs_answered, "the feed has too many runs");
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Failure {
    Leader(Signal),
    Broker(Signal),
}

struct Outage {
    /// Between two successes, of any of the clients.
    longest_pause: Duration,
    sent: usize,
    failed: usize,
}

/// The clients stay with the standby, and repeat nothing.
async fn failover(cluster: &Cluster, failure: Failure) -> Result<Outage> {
    let (leader, standby) = leader_and_standby(cluster).await?;
    let (victim, signal) = match failure {
        Failure::Leader(signal) => (leader, signal),
        Failure::Broker(signal) => {
            (eventually("a broker", async || Ok(cluster.leading_broker(LOG).await)).await?, signal)
        }
    };
    let api = cluster.endpoint(standby);
    let request = api.post("/v1/messages", &message("bench", "failover", "Still there?"));
    let (successes, failed, is_over) = (RefCell::new(Vec::new()), Cell::new(0), Cell::new(false));
    let probe = async || {
        while !is_over.get() {
            match api.call(&request).await {
                Ok(_) => successes.borrow_mut().push(Instant::now()),
                Err(_) => failed.set(failed.get() + 1),
            }
            sleep(PROBE_PAUSE).await;
        }
    };
    let goes_on = async || {
        let wanted = successes.borrow().len() + 50 * PROBES;
        eventually("commands to succeed", async || Ok((successes.borrow().len() >= wanted).then_some(()))).await
    };
    let fail = async {
        let survived = async { goes_on().await.and(cluster.end(victim, signal).await).and(goes_on().await) }.await;
        is_over.set(true);
        survived
    };
    tokio::join!(fail, join_all((0..PROBES).map(|_| probe()))).0?;

    cluster.start(victim)?;
    for machine in cluster.machines() {
        cluster.until_well(machine).await?;
    }
    let (successes, failed) = (successes.into_inner(), failed.get());
    let longest_pause = successes.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default();
    Ok(Outage { longest_pause, sent: successes.len() + failed, failed })
}
