//! What a cluster adds: times with no leader, requests that nobody answers, and brokers that are cut off from the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use async_nats::jetstream::stream::{Info, Stream};
use async_nats::{Client, ConnectOptions, ReconnectToServer};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, MissedTickBehavior, sleep};

use super::Account;

/// How long a start waits for the brokers to find each other and elect their leaders.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// An election takes 4 to 9 seconds.
const ELECTION: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_secs(1);
const CHECK_PAUSE: Duration = Duration::from_secs(2);

/// An error that waiting will not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lasting(pub String);

impl Account {
    /// For a start: on a cluster, tries again until the brokers can answer.
    pub async fn once_available<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let (began, mut has_warned) = (Instant::now(), false);
        loop {
            let error = match attempt().await {
                Err(error) if self.replicas() > 1 && !error.is::<Lasting>() && began.elapsed() < START_PATIENCE => {
                    error
                }
                outcome => return outcome,
            };
            if began.elapsed() > ASK_AGAIN && !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("waiting for the brokers: {error:#}");
            }
            sleep(ASK_AGAIN / 4).await;
        }
    }
}

/// The first answer to a request that is sent each second. One that is sent during an election, or that falls to a
/// broker which has just died, is dropped without a word.
pub async fn insistently<F: Future>(ask: impl Fn() -> F) -> F::Output {
    let (mut asked, mut turns) = (FuturesUnordered::from_iter([ask()]), std::pin::pin!(sleep(ASK_AGAIN)));
    loop {
        tokio::select! {
            biased;
            Some(answer) = asked.next() => return answer,
            () = &mut turns => {
                asked.push(ask());
                turns.as_mut().reset(Instant::now() + ASK_AGAIN);
            }
        }
    }
}

/// While a stream has no leader, any replica answers with as much as it happens to have.
pub fn ensure_led(info: &Info) -> Result<()> {
    let is_led = info.config.num_replicas <= 1 || info.cluster.as_ref().is_some_and(|group| group.leader.is_some());
    ensure!(is_led, "the stream {} has no leader", info.config.name);
    Ok(())
}

/// This takes no quorum: a leader that is cut off goes on answering for a while after it has been replaced.
pub async fn led_info(stream: &Stream) -> Result<Info> {
    let info = insistently(|| stream.get_info()).await?;
    ensure_led(&info).map(|()| info)
}

/// Set while the client leaves a broker on purpose. Left to itself, it prefers whichever has refused it least often, and
/// so would return for ever to a useless one that has never been down.
#[derive(Clone, Default)]
pub struct Leaving(Arc<AtomicBool>);

impl Leaving {
    pub fn steer(&self, options: ConnectOptions) -> ConnectOptions {
        let leaving = self.0.clone();
        options.reconnect_to_server_callback(move |servers, _| {
            let any = servers
                .into_iter()
                .min_by_key(|_| crate::random::<8>())
                .filter(|_| leaving.swap(false, Ordering::Relaxed));
            std::future::ready(any.map(|server| ReconnectToServer { addr: server.addr, delay: None }))
        })
    }
}

/// A broker that is cut off from the others, or has a full disk, still answers pings, so the client would stay with it.
pub async fn leave_useless_brokers(client: Client, leaving: Leaving) {
    let (mut last_well, mut left) = (Instant::now(), None);
    let mut checks = tokio::time::interval_at(Instant::now() + CHECK_PAUSE, CHECK_PAUSE);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failures = 0;
    loop {
        checks.tick().await;
        let reply = tokio::time::timeout(CHECK_PAUSE, client.request("$JS.API.INFO", Default::default())).await;
        let reply = reply.ok().and_then(Result::ok).map(|reply| reply.payload).unwrap_or_default();
        if serde_json::from_slice::<serde_json::Value>(&reply).is_ok_and(|info| info["error"].is_null()) {
            (last_well, left, failures) = (Instant::now(), None, 0);
            continue;
        }
        failures += 1;
        // The client picks at random, and may have come back to the same one.
        let broker = Some(client.server_info().server_name);
        if left == broker || (failures > 1 && last_well.elapsed() > ELECTION) {
            if left != broker {
                tracing::warn!(
                    "JetStream does not answer at {}; trying another broker",
                    client.server_info().server_name
                );
            }
            (last_well, left) = (Instant::now(), broker);
            leaving.0.store(true, Ordering::Relaxed);
            drop(client.force_reconnect().await);
        }
    }
}
