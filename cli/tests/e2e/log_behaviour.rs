//! One suite of what weir relies on in a log. The simulator's log must pass it as JetStream does.

#[path = "../../../workers/tests/simulator/memory_log.rs"]
mod memory_log;

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt};
use weir_workers::jetstream;
use weir_workers::leadership::{Deposed, Log, Unstored};

use self::memory_log::MemoryLog;
use crate::support::*;

#[test]
fn in_memory() {
    block_on(behaves(MemoryLog::default()));
}

#[test]
fn on_one_replica() {
    let broker = Broker::start();
    let log = open(&broker.url("private"));
    assert!(!log.is_replicated());
    block_on(behaves(log));
}

#[test]
fn on_three_replicas() {
    let cluster = Cluster::start();
    let log = open(&cluster.url("private"));
    assert!(log.is_replicated());
    block_on(behaves(log));
}

fn open(url: &str) -> jetstream::Log {
    let access = url.to_owned().into();
    block_on(async { jetstream::Log::open(&jetstream::Account::connect(&access, "default").await?).await }).unwrap()
}

fn frame(text: impl ToString) -> Bytes {
    text.to_string().into()
}

async fn behaves(log: impl Log) {
    let mut from_the_start = Box::pin(log.tail(0));
    assert_eq!((log.last_sequence().await, log.frame_at(1).await.unwrap()), (0, None));

    log.try_append(0, frame("first")).await.unwrap();
    for wrong in [0, 2] {
        assert!(matches!(log.try_append(wrong, frame("stray")).await, Err(Unstored::GuardFailed)), "after {wrong}");
    }
    assert_eq!(log.append(0, frame("first")).await, Ok(()), "its own frame, sent again");
    assert_eq!(log.append(0, frame("another's")).await, Err(Deposed::Fenced));

    let mut stored = vec![frame("first")];
    for after in 1..=20 {
        let rivals = [0, 1, 2, 3].map(|rival| frame(format!("{after} by {rival}")));
        let outcomes = join_all(rivals.iter().map(|frame| log.append(after, frame.clone()))).await;
        stored.extend(rivals.into_iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()).map(|(frame, _)| frame));
        assert_eq!(stored.len() as u64, after + 1, "one of the rivals wins: {outcomes:?}");
    }

    for reaches_the_log in [true, false] {
        let (after, large) = (stored.len() as u64, frame(format!("{reaches_the_log}").repeat(100_000)));
        let lossy = LosesOne { log: &log, reaches_the_log, has_lost: AtomicBool::new(false) };
        assert_eq!(lossy.append(after, large.clone()).await, Ok(()));
        stored.push(large);
    }

    let all: Vec<(u64, Bytes)> = (1..).zip(stored).collect();
    assert_eq!(log.last_sequence().await, all.len() as u64);
    assert_eq!((log.frame_at(7).await.unwrap(), log.frame_at(99).await.unwrap()), (Some(all[6].1.clone()), None));
    assert!(from_the_start.by_ref().take(all.len()).collect::<Vec<_>>().await == all);
    assert!(log.tail(5).take(all.len() - 5).collect::<Vec<_>>().await == all[5..]);
    log.append(all.len() as u64, frame("live")).await.unwrap();
    assert_eq!(from_the_start.next().await, Some((all.len() as u64 + 1, frame("live"))));
}

/// Loses the first append, or its ack.
struct LosesOne<'a, L> {
    log: &'a L,
    reaches_the_log: bool,
    has_lost: AtomicBool,
}

impl<'a, L: Log> Log for LosesOne<'a, L> {
    async fn try_append(&self, after: u64, frame: Bytes) -> Result<(), Unstored> {
        if self.has_lost.swap(true, Ordering::Relaxed) {
            return self.log.try_append(after, frame).await;
        } else if self.reaches_the_log {
            self.log.try_append(after, frame).await?;
        }
        Err(Unstored::Unknown("no ack".to_owned()))
    }

    async fn frame_at(&self, sequence: u64) -> Result<Option<Bytes>> {
        self.log.frame_at(sequence).await
    }

    async fn last_sequence(&self) -> u64 {
        self.log.last_sequence().await
    }

    fn tail(&self, after: u64) -> impl Stream<Item = (u64, Bytes)> + Send + use<'a, L> {
        self.log.tail(after)
    }

    fn is_replicated(&self) -> bool {
        self.log.is_replicated()
    }

    async fn pause(&self) {
        self.log.pause().await;
    }
}
