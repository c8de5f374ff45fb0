//! The workspace's part of the views: the message index, who and which threads have been active, and the items that
//! are outstanding.
//!
//! Messages are indexed in segments. A new one only joins the tail, which a search reads whole. When the tail holds
//! some thousands it is inverted into a segment of a few hundred rows, so no row is written for each word, and nothing
//! is kept in memory.

mod activity;
mod index;
mod lookups;
mod reindexing;
mod search;

use fjall::{Keyspace, OwnedWriteBatch, Readable, Snapshot};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_engine::rows::decode_row;
use weir_schemas::log::{Event, encode, encode_into};
use weir_schemas::workspace::{ItemChange, ItemKind};

pub use self::activity::{Activity, Side};
pub use self::lookups::Known;
pub(super) use self::reindexing::{INDEX_KEYS, Reindexing};
pub use self::search::Query;
use super::{Owner, Views, stored};
use crate::{HashMap, Logged};

/// Starts each of these keys among the lists. No [`List`](super::List) does.
const KEY_MARK: u8 = 0xf0;

/// A segment's number or a position, big-endian so that it sorts.
type Number = [u8; 8];

#[derive(Serialize)]
enum Key<'a> {
    Filling,
    /// By the segment that it will be, then the position of its first message.
    Tail(Number, Number),
    Span(Number),
    Messages(Number),
    /// The terms that start with this byte.
    Terms(Number, u8),
    /// The threads of a segment, by their last messages.
    Threads(&'a Owner, Number),
    Activity(Side, &'a Owner, &'a str),
    // Those above are the message index: see `INDEX_KEYS`.
    Outstanding(ItemKind, &'a Owner, Number),
    Vip(&'a Owner, &'a str),
}

impl Key<'_> {
    fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![KEY_MARK];
        encode_into(self, &mut bytes);
        bytes
    }
}

/// What all keys start with that differ from this one only in their last part, which is empty text.
fn prefix(mut key: Vec<u8>) -> Vec<u8> {
    key.pop();
    key
}

/// The views at one instant, since sealing a segment moves messages from one place to another.
struct Still {
    snapshot: Snapshot,
    lists: Keyspace,
}

impl Still {
    fn bytes(&self, key: &Key) -> Option<fjall::Slice> {
        stored(self.snapshot.get(&self.lists, key.bytes()))
    }

    fn get<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        self.bytes(key).map(|bytes| decode_row(&bytes))
    }

    /// The rows whose keys end in a number below `before`.
    fn range<'a>(&self, key: impl Fn(Number) -> Key<'a>, before: u64) -> fjall::Iter {
        self.snapshot.range(&self.lists, key([0; 8]).bytes()..key(before.to_be_bytes()).bytes())
    }
}

fn value<T: DeserializeOwned>(row: fjall::Guard) -> T {
    decode_row(&stored(row.value()))
}

impl Views {
    fn still(&self) -> Still {
        Still { snapshot: self.database.snapshot(), lists: self.lists.clone() }
    }

    pub(super) fn write_workspace(&self, batch: &mut OwnedWriteBatch, records: &[&Logged]) {
        let (mut messages, mut outstanding, mut vips) = (Vec::new(), HashMap::default(), HashMap::default());
        for Logged { position, record, .. } in records {
            match &record.event {
                Event::MessageReceived { .. } => messages.extend(index::Indexed::of(*position, record)),
                Event::Item { change, item } => {
                    let entry = outstanding.entry(item.id).or_insert((item, *change == ItemChange::Created));
                    entry.0 = item;
                }
                Event::PersonSaved { person, .. } => _ = vips.insert((&record.tenant, &person.id), person.vip),
                Event::PersonDeleted { id, .. } => _ = vips.insert((&record.tenant, id), false),
                _ => {}
            }
        }
        if !messages.is_empty() {
            self.still().add(batch, messages);
        }
        for ((tenant, id), is_vip) in vips {
            let key = Key::Vip(&Owner::tenant(tenant.as_ref()), id).bytes();
            if is_vip { batch.insert(&self.lists, key, []) } else { batch.remove(&self.lists, key) }
        }
        for (id, (item, is_new)) in outstanding {
            for owner in [Owner::All, Owner::tenant(item.tenant.as_ref())] {
                let key = Key::Outstanding(item.kind, &owner, id.position().to_be_bytes()).bytes();
                if item.status.is_outstanding() {
                    batch.insert(&self.lists, key, encode(&id));
                } else if !is_new {
                    batch.remove(&self.lists, key);
                }
            }
        }
    }
}
