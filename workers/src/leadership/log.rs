//! What weir needs of a log, and the guarded append that fences a former leader.

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::Stream;

/// How often a replicated log is asked again before it is taken to have lost frames. At a pause of 50 ms this is longer
/// than a server that is cut off goes on answering for its stream.
const TRIES_FOR_A_SHORT_LOG: u32 = 600;

/// Either way an earlier try of the same message may have landed, or may yet, so only reading back tells.
#[derive(Debug, thiserror::Error)]
pub enum Unstored {
    #[error("another message got there first")]
    GuardFailed,
    #[error("{0}")]
    Unknown(String),
}

/// This worker no longer leads.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Deposed {
    /// Another has appended, and this one's frame is surely not in the log.
    Fenced,
    /// The log is shorter than this worker knows it to be. Following it will say so.
    LogShortened,
}

/// Frames, numbered from 1.
pub trait Log: Send + Sync {
    /// One try at storing the frame, if the last one is `after`.
    fn try_append(&self, after: u64, frame: Bytes) -> impl Future<Output = Result<(), Unstored>> + Send;
    fn frame_at(&self, sequence: u64) -> impl Future<Output = Result<Option<Bytes>>> + Send;
    /// Waits for the log if it is away.
    fn last_sequence(&self) -> impl Future<Output = u64> + Send;
    /// Every frame after this one, with its sequence, in order and for ever.
    fn tail(&self, after: u64) -> impl Stream<Item = (u64, Bytes)> + Send + use<Self>;
    /// A replica that is cut off answers reads for a while, with what it last knew. Only an append proves anything.
    fn is_replicated(&self) -> bool;
    /// The time between two tries.
    fn pause(&self) -> impl Future<Output = ()> + Send;

    /// Appends the frame that follows sequence `after`. It tries until it knows whether the frame landed.
    fn append(&self, after: u64, frame: Bytes) -> impl Future<Output = Result<(), Deposed>> + Send {
        async move {
            for tries in 0u32.. {
                let Err(unstored) = self.try_append(after, frame.clone()).await else { break };
                // No other worker writes these bytes: they chain to this leader's own election.
                match self.frame_at(after + 1).await {
                    Ok(Some(landed)) => return if landed == frame { Ok(()) } else { Err(Deposed::Fenced) },
                    // Otherwise what failed the guard is still being replicated, and may be an earlier try of this.
                    Ok(None) if matches!(unstored, Unstored::GuardFailed) && self.end_from(after).await.is_err() => {
                        return Err(Deposed::LogShortened);
                    }
                    _ if tries.is_power_of_two() => {
                        tracing::warn!("cannot append to the log, and will keep trying: {unstored}")
                    }
                    _ => {}
                }
                self.pause().await;
            }
            Ok(())
        }
    }

    /// The last sequence, for a reader who has seen the frame at `known`.
    fn end_from(&self, known: u64) -> impl Future<Output = Result<u64>> + Send {
        async move {
            let mut end = self.last_sequence().await;
            for _ in 0..TRIES_FOR_A_SHORT_LOG {
                if end >= known || !self.is_replicated() {
                    break;
                }
                self.pause().await;
                end = self.last_sequence().await;
            }
            ensure!(end >= known, "the log has lost frames {} to {known}: restore the broker's store", end + 1);
            Ok(end)
        }
    }
}
