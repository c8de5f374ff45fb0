//! Reads the log from its first frame, with the objects that it names, and checks both on the way.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use weir_schemas::json::links_in;
use weir_schemas::log::{ChainReader, Entry, Head};
use weir_schemas::object::inner_objects;

use crate::Worker;
use crate::jetstream::{Objects, RETRY_PAUSE};
use crate::leadership::Log;

/// Far longer than an election.
const BROKER_PATIENCE: Duration = Duration::from_secs(60);
/// An object that is named again after this many others is read again.
const REMEMBERED_OBJECTS: usize = 65_536;

/// A commit's entries, with their encoded sizes.
pub type Entries = Vec<(Entry, usize)>;

/// It says nothing of whether anything is damaged.
#[derive(Debug, thiserror::Error)]
#[error("the broker does not answer for {0}; try again")]
pub struct Unanswered(&'static str);

pub struct Walk<'a> {
    pub chain: ChainReader,
    end: Head,
    frames: BoxStream<'static, (u64, Bytes)>,
    objects: &'a Objects,
    named: Vec<String>,
    seen: HashSet<String>,
}

impl Walk<'_> {
    pub async fn new(worker: &Worker, end: Head) -> Result<Walk<'_>> {
        patiently("the log's length", worker.log.end_from(end.sequence)).await??;
        let (chain, named, seen) = Default::default();
        Ok(Walk { chain, end, frames: worker.log.tail(0).boxed(), objects: &worker.objects, named, seen })
    }

    /// With its commit, if it ends one.
    pub async fn next_frame(&mut self) -> Result<Option<(Bytes, Option<Entries>)>> {
        let read = self.chain.head.sequence;
        if read >= self.end.sequence {
            ensure!(
                self.chain.head == self.end,
                "frame {read} of the log is not the one that the views were made from"
            );
            return Ok(None);
        }
        let (sequence, frame) = patiently("a frame", self.frames.next()).await?.ok_or(Unanswered("a frame"))?;
        let entries = self.chain.read(sequence, &frame);
        let entries = entries.with_context(|| format!("frame {sequence} of the log is unusable"))?;
        self.named.extend(links_in(&entries).iter().map(|link| link.name.clone()));
        Ok(Some((frame, entries)))
    }

    /// The next of the objects that the frames so far name, or what is wrong with it.
    pub async fn next_object(&mut self) -> Result<Option<Result<(String, Bytes), String>>, Unanswered> {
        if self.seen.len() >= REMEMBERED_OBJECTS {
            self.seen.clear();
        }
        let Some(name) = std::iter::from_fn(|| self.named.pop()).find(|name| self.seen.insert(name.clone())) else {
            return Ok(None);
        };
        let checked = patiently("an object", examine(self.objects, &name)).await?.and_then(|bytes| {
            self.named.extend(inner_objects(&name, &bytes).ok_or("is not what its name says: it was altered")?);
            Ok(bytes)
        });
        Ok(Some(match checked {
            Ok(bytes) => Ok((name, bytes.into())),
            Err(cause) => Err(format!("the object {name}, which frame {} names, {cause}", self.chain.head.sequence)),
        }))
    }
}

/// Asks until the broker answers. Damage counts the second time: another writer of the same object replaces its chunks.
async fn examine(objects: &Objects, name: &str) -> Result<Vec<u8>, &'static str> {
    let mut seemed_damaged = false;
    loop {
        match objects.examine(name).await {
            Some(found) if found.is_ok() || seemed_damaged => return found,
            found => seemed_damaged = found.is_some(),
        }
        tokio::time::sleep(4 * RETRY_PAUSE).await;
    }
}

async fn patiently<T>(what: &'static str, asking: impl Future<Output = T>) -> Result<T, Unanswered> {
    tokio::time::timeout(BROKER_PATIENCE, asking).await.map_err(|_| Unanswered(what))
}
