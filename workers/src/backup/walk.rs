//! Reads the log from its first frame, with the objects that it names, and checks both on the way.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use weir_schemas::json::links_in;
use weir_schemas::log::{ChainReader, Entry, Head};
use weir_schemas::object::inner_objects;

use crate::Worker;
use crate::jetstream::{Objects, Tail};

const FRAME_PATIENCE: Duration = Duration::from_secs(60);
/// An object that is named again after this many others is read again.
const REMEMBERED_OBJECTS: usize = 65_536;

/// A commit's entries, with their encoded sizes.
pub type Entries = Vec<(Entry, usize)>;

pub struct Walk<'a> {
    pub chain: ChainReader,
    end: Head,
    frames: Tail,
    objects: &'a Objects,
    named: Vec<String>,
    seen: HashSet<String>,
}

impl Walk<'_> {
    pub async fn new(worker: &Worker, end: Head) -> Result<Walk<'_>> {
        let (account, (chain, named, seen)) = (&worker.private, Default::default());
        let open =
            || async { account.jetstream.get_stream(account.stream_name("LOG")).await.context("cannot open the log") };
        let stream = account.once_available(open).await?;
        let last = stream.cached_info().state.last_sequence;
        ensure!(last >= end.sequence, "the log has lost frames {} to {}", last + 1, end.sequence);
        Ok(Walk { chain, end, frames: Tail::new(account, stream, 0), objects: &worker.objects, named, seen })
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
        let next = tokio::time::timeout(FRAME_PATIENCE, self.frames.next()).await;
        let (sequence, message) = next.ok().with_context(|| format!("the broker does not send frame {}", read + 1))?;
        let entries = self.chain.read(sequence, &message.payload);
        let entries = entries.with_context(|| format!("frame {sequence} of the log is unusable"))?;
        self.named.extend(links_in(&entries).iter().map(|link| link.name.clone()));
        Ok(Some((message.payload, entries)))
    }

    /// The next of the objects that the frames so far name, or what is wrong with it.
    pub async fn next_object(&mut self) -> Option<Result<(String, Bytes), String>> {
        if self.seen.len() >= REMEMBERED_OBJECTS {
            self.seen.clear();
        }
        let name = std::iter::from_fn(|| self.named.pop()).find(|name| self.seen.insert(name.clone()))?;
        let checked = self.objects.get_or_give_up(&name).await.and_then(|bytes| {
            self.named.extend(inner_objects(&name, &bytes).ok_or("is not what its name says: it was altered")?);
            Ok(bytes)
        });
        Some(match checked {
            Ok(bytes) => Ok((name, bytes.into())),
            Err(cause) => Err(format!("the object {name}, which frame {} names, {cause}", self.chain.head.sequence)),
        })
    }
}
