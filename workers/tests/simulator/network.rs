//! The log as one machine reaches it: late, lossy, and at times not at all.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use tokio::sync::oneshot;
use weir_workers::leadership::{Log, Unstored};

use crate::executor::OUTSIDE;
use crate::world::World;

const ACK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Wire {
    pub world: Arc<World>,
    pub machine: usize,
}

impl Wire {
    pub fn cut_at(&self) -> Option<u64> {
        self.world.machines[self.machine].lock().cut_at
    }

    pub fn is_estranged(&self) -> bool {
        self.world.machines[self.machine].lock().is_estranged
    }

    /// One message's way.
    pub async fn travel(&self) {
        self.world.executor.sleep_up_to_ms(4).await;
    }

    async fn delay(&self, mishap: &'static str) {
        self.world.executor.sleep_up_to_ms(if self.world.strikes(mishap, 150) { 7_000 } else { 4 }).await;
    }

    async fn connected(&self) {
        while self.cut_at().is_some() {
            self.pause().await;
        }
    }

    /// `None` if there is no answer in time.
    pub async fn await_answer<T>(&self, answer: oneshot::Receiver<T>, patience: Duration) -> Option<T> {
        tokio::select! {
            biased;
            Ok(answer) = answer => Some(answer),
            () = self.world.executor.sleep(patience) => None,
        }
    }

    /// A replica that is cut off with the worker goes on answering.
    async fn readable_end(&self) -> u64 {
        self.travel().await;
        let end = match self.cut_at().filter(|_| self.is_replicated()) {
            Some(stale) => stale,
            None => {
                self.connected().await;
                self.world.log.last_sequence().await
            }
        };
        self.delay("late read").await;
        end
    }

    async fn store(&self, after: u64, frame: Bytes) -> Result<(), Unstored> {
        let World { log, is_replicating, .. } = &*self.world;
        if !self.is_replicated() {
            return log.try_append(after, frame).await;
        } else if log.last_sequence().await != after || is_replicating.swap(true, Ordering::Relaxed) {
            return Err(Unstored::GuardFailed);
        }
        self.delay("slow replication").await;
        is_replicating.store(false, Ordering::Relaxed);
        log.try_append(after, frame).await
    }
}

impl Log for Wire {
    async fn try_append(&self, after: u64, frame: Bytes) -> Result<(), Unstored> {
        let ((ack, acked), wire) = (oneshot::channel(), self.clone());
        if self.cut_at().is_none() && !self.world.strikes("lost append", 400) {
            self.world.executor.spawn(OUTSIDE, async move {
                wire.delay("late append").await;
                let stored = wire.store(after, frame).await;
                wire.delay("late ack").await;
                if wire.cut_at().is_none() && !wire.world.strikes("lost ack", 200) {
                    drop(ack.send(stored));
                }
            });
        }
        self.await_answer(acked, ACK_TIMEOUT).await.unwrap_or(Err(Unstored::Unknown("no ack".to_owned())))
    }

    async fn frame_at(&self, sequence: u64) -> Result<Option<Bytes>> {
        if sequence <= self.readable_end().await { self.world.log.frame_at(sequence).await } else { Ok(None) }
    }

    async fn last_sequence(&self) -> u64 {
        self.readable_end().await
    }

    fn tail(&self, after: u64) -> impl Stream<Item = (u64, Bytes)> + Send + use<> {
        let wire = self.clone();
        self.world.log.tail(after).then(move |frame| {
            let wire = wire.clone();
            async move {
                wire.world.executor.sleep_up_to_ms(2).await;
                wire.connected().await;
                frame
            }
        })
    }

    fn is_replicated(&self) -> bool {
        self.world.is_replicated
    }

    async fn pause(&self) {
        self.world.executor.sleep(Duration::from_millis(50)).await;
    }
}
