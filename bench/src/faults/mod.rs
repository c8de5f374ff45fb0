//! The `faults` command: three brokers and three workers under load, while things break.

mod check;
mod clients;
mod nemesis;
mod plan;
mod tools;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::{Client, jetstream};
use fastrand::Rng;
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};

use self::check::{Event, History, Verdict, check};
use self::clients::Clients;
use self::nemesis::Nemesis;
use self::plan::{Fault, Plan};
use self::tools::Writes;
use crate::cluster::network::{BROKERS, Machine, WORKERS};
use crate::cluster::{Cluster, FEED};
use crate::process::{PATIENCE, eventually};

/// After the last fault, how long the checker's complaints may go without getting fewer.
const SETTLING: Duration = Duration::from_secs(60);
const EXAMPLES: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// Decides the faults and the mix of commands [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// The least number of runs to have acknowledged
    #[arg(long, default_value = "100000")]
    runs: usize,
    /// How many faults to spread over them
    #[arg(long, default_value = "100")]
    faults: usize,
    /// The most commands to send in a second
    #[arg(long, default_value = "1000")]
    rate: NonZeroU32,
}

pub async fn run(folder: PathBuf, options: Options) -> Result<()> {
    let cluster = Cluster::new(folder, &WORKERS, "faults")?;
    let nemesis = Nemesis::new(&cluster)?;
    cluster.start_all().await?;
    tokio::select! {
        outcome = load_and_check(&cluster, &nemesis, options) => outcome,
        failure = nemesis.supervise() => failure,
    }
}

async fn load_and_check(cluster: &Cluster, nemesis: &Nemesis<'_>, options: Options) -> Result<()> {
    let (seed, began) = (options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), Instant::now());
    println!("seed {seed}");
    let mut random = Rng::with_seed(seed);
    let plan = Plan::new(options.faults, &mut random);
    let brokers =
        try_join_all(BROKERS.map(async |broker| crate::tool::connect(&cluster.operator_url(broker)).await)).await?;
    let workers = WORKERS.map(|worker| cluster.endpoint(worker)).to_vec();
    let (agents, writes) = tools::serve(&workers[0], &brokers).await?;
    let clients = Clients::new(&agents, workers, &brokers, options.rate.get());

    let reach = async |count: usize| {
        eventually("commands to be acknowledged", async || Ok((clients.acknowledged.get() >= count).then_some(())))
            .await
    };
    // Each fault waits for its share of the runs, and for some since the last fault, so that all meet a busy cluster.
    let strike = async |faults: &[Fault], among: [Machine; 3]| {
        let share = options.runs / (faults.len() + 1);
        for (index, fault) in faults.iter().enumerate() {
            reach(((index + 1) * share).max(clients.acknowledged.get() + share / 10 + 1)).await?;
            nemesis.strike(*fault, among, clients.acknowledged.get()).await?;
            // With two brokers harmed at once there is no quorum, and nothing to learn.
            if among == BROKERS {
                nemesis.until_well(&among).await?;
            }
        }
        nemesis.until_well(&among).await
    };
    let faults = async {
        tokio::try_join!(strike(&plan.for_workers, WORKERS), strike(&plan.for_brokers, BROKERS))?;
        reach(options.runs).await?;
        nemesis.until_well(&WORKERS).await?;
        clients.is_over.set(true);
        anyhow::Ok(())
    };
    tokio::try_join!(faults, clients.run(random).map(Ok))?;

    nemesis.say("checking".to_owned());
    let mut history = History {
        commands: clients.commands.take(),
        scheduled: agents.scheduled.clone(),
        slots_until: jiff::Timestamp::now().as_second(),
        ..History::default()
    };
    let Verdict { breaches, runs_completed, runs_unresolved, slots_fired, slots_missed } =
        settle(&mut history, &brokers[0], &writes).await?;
    println!("{} faults in {:.0?}", options.faults, began.elapsed());
    println!("{} commands, {} acknowledged", history.commands.len(), clients.acknowledged.get());
    println!("{runs_completed} runs completed, {runs_unresolved} wait for a person, {} writes", history.writes.len());
    println!("{slots_fired} slots fired, {slots_missed} counted as missed, {} events", history.feed.len());

    let mut findings: Vec<_> = breaches.into_iter().map(|(breach, cases)| (format!("{breach:?}"), cases)).collect();
    findings.push(("WrongAnswer".to_owned(), clients.wrong_answers.take()));
    findings.push(("Crash".to_owned(), nemesis.crashes.take()));
    findings.push(("Panic".to_owned(), cluster.panics()?));
    let unverified = try_join_all(WORKERS.map(|worker| cluster.verify(worker))).await?;
    findings.push(("Damage".to_owned(), unverified.into_iter().flatten().collect()));
    findings.retain(|(_, cases)| !cases.is_empty());
    for (name, cases) in &findings {
        println!("FAILED: {name}, {} times", cases.len());
        cases.iter().take(EXAMPLES).for_each(|case| println!("  {case}"));
    }
    ensure!(findings.is_empty(), "the checks failed with seed {seed}");
    println!("no acknowledged command lost, no write sent twice, every slot fired once or counted, no gap in the feed");
    Ok(())
}

/// Reads on while work is still ending. More reading can mend only what is missing, never what is there twice.
async fn settle(history: &mut History, broker: &Client, writes: &Writes) -> Result<Verdict> {
    let (mut fewest, mut since) = (usize::MAX, Instant::now());
    loop {
        // A new consumer may not yet be known to the broker that is asked for its messages.
        let began = Instant::now();
        while let Err(error) = timeout(PATIENCE, read_feed(broker, &mut history.feed)).await? {
            ensure!(began.elapsed() < PATIENCE, error.context("reading the feed"));
            sleep(Duration::from_millis(250)).await;
        }
        history.writes.extend(writes.take());
        let verdict = check(history);
        let complaints = verdict.breaches.values().map(Vec::len).sum();
        if complaints == 0 || (complaints >= fewest && since.elapsed() > SETTLING) {
            return Ok(verdict);
        } else if complaints < fewest {
            (fewest, since) = (complaints, Instant::now());
        }
        sleep(Duration::from_secs(2)).await;
    }
}

/// Adds what the stream has after the events that were read before.
async fn read_feed(broker: &Client, feed: &mut Vec<Event>) -> Result<()> {
    let stream = jetstream::new(broker.clone()).get_stream(FEED).await?;
    let end = stream.cached_info().state.last_sequence;
    let deliver_policy = DeliverPolicy::ByStartSequence { start_sequence: feed.len() as u64 + 1 };
    let config = pull::Config { deliver_policy, ack_policy: AckPolicy::None, ..Default::default() };
    let consumer = stream.create_consumer(pull::Config { memory_storage: true, num_replicas: 1, ..config }).await?;
    let mut messages = consumer.stream().max_messages_per_batch(2_000).messages().await?;
    while (feed.len() as u64) < end {
        let message = messages.next().await.context("the consumer ended")??;
        let sequence = message.info().map_err(|error| anyhow!(error))?.stream_sequence;
        ensure!(sequence == feed.len() as u64 + 1, "the stream gave message {sequence} after {}", feed.len());
        feed.push(serde_json::from_slice(&message.payload).with_context(|| format!("message {sequence}"))?);
    }
    Ok(())
}
