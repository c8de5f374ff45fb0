//! A log in memory, with no faults of its own.

use anyhow::Result;
use bytes::Bytes;
use futures_util::Stream;
use tokio::sync::watch;
use weir_workers::leadership::{Log, Unstored};

#[derive(Default)]
pub struct MemoryLog {
    pub frames: watch::Sender<Vec<Bytes>>,
}

impl Log for MemoryLog {
    async fn try_append(&self, after: u64, frame: Bytes) -> Result<(), Unstored> {
        let follows = |frames: &mut Vec<Bytes>| (frames.len() as u64 == after).then(|| frames.push(frame)).is_some();
        self.frames.send_if_modified(follows).then_some(()).ok_or(Unstored::GuardFailed)
    }

    async fn frame_at(&self, sequence: u64) -> Result<Option<Bytes>> {
        Ok(self.frames.borrow().get(sequence as usize - 1).cloned())
    }

    async fn last_sequence(&self) -> u64 {
        self.frames.borrow().len() as u64
    }

    fn tail(&self, after: u64) -> impl Stream<Item = (u64, Bytes)> + Send + use<> {
        futures_util::stream::unfold((self.frames.subscribe(), after), async |(mut frames, after)| {
            let frame = frames.wait_for(|frames| frames.len() as u64 > after).await.ok()?[after as usize].clone();
            Some(((after + 1, frame), (frames, after + 1)))
        })
    }

    fn is_replicated(&self) -> bool {
        false
    }

    async fn pause(&self) {
        tokio::task::yield_now().await;
    }
}
