//! Makes the message index again, to compare it. Its rows depend on which messages were written together, so this
//! groups them as the index under test did.

use std::collections::BTreeSet;
use std::ops::Range;

use fjall::{Database, Keyspace, KeyspaceCreateOptions, Snapshot};
use weir_schemas::log::decode;

use super::index::{Indexed, Span};
use super::{KEY_MARK, Key, Still};
use crate::Logged;
use crate::views::Views;

/// From [`Key::Filling`] to before [`Key::Outstanding`].
pub const INDEX_KEYS: Range<[u8; 2]> = [KEY_MARK, 0]..[KEY_MARK, 7];
/// More than a segment and a batch can hold, so only a damaged index comes to it.
const MOST_MESSAGES: usize = 65_536;

pub struct Reindexing {
    database: Database,
    index: Keyspace,
    /// The first position of each segment, and of each row of the tail.
    starts: BTreeSet<u64>,
    group: Vec<Indexed>,
}

impl Reindexing {
    pub fn new(snapshot: &Snapshot, lists: &Keyspace, remade: &Views) -> fjall::Result<Reindexing> {
        let found = Still { snapshot: snapshot.clone(), lists: lists.clone() };
        let spans = found.range(Key::Span, u64::MAX);
        let of_spans = spans.filter_map(|row| Some(decode::<Span>(&row.value().ok()?).ok()?.first_position));
        let tail = found.range(|segment| Key::Tail(segment, [0; 8]), u64::MAX);
        let of_tail = tail.filter_map(|row| Some(u64::from_be_bytes(*row.key().ok()?.last_chunk()?)));
        let index = remade.database.keyspace("index", KeyspaceCreateOptions::default)?;
        let starts = of_spans.chain(of_tail).collect();
        Ok(Reindexing { database: remade.database.clone(), index, starts, group: Vec::new() })
    }

    pub fn take(&mut self, logged: &Logged) -> fjall::Result<()> {
        if self.starts.contains(&logged.position) || self.group.len() >= MOST_MESSAGES {
            self.write()?;
        }
        self.group.extend(Indexed::of(logged.position, &logged.record));
        Ok(())
    }

    pub fn finish(&mut self) -> fjall::Result<Keyspace> {
        self.write().map(|()| self.index.clone())
    }

    fn write(&mut self) -> fjall::Result<()> {
        if !self.group.is_empty() {
            let (still, mut batch) =
                (Still { snapshot: self.database.snapshot(), lists: self.index.clone() }, self.database.batch());
            still.add(&mut batch, std::mem::take(&mut self.group));
            batch.commit()?;
        }
        Ok(())
    }
}
