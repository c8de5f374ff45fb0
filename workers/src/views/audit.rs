//! Compares the views with what the log gives: it makes them again in a folder of their own, and goes through both.

use std::cmp::Ordering;
use std::iter::once;
use std::path::PathBuf;

use anyhow::{Context, Result};
use fjall::{Keyspace, Readable, Slice, Snapshot};
use weir_engine::State;
use weir_schemas::log::{Entry, Head, decode};

use super::reader::{CHUNK_RECORDS, running_sums};
use super::workspace::{INDEX_KEYS, Reindexing};
use super::{Commit, MARK_KEY, Views};
use crate::Logged;

const BATCH_BYTES: usize = 1 << 20;
const MOST_DIFFERENCES: usize = 10;

/// A key and its value, or why the next could not be read.
type Pair = Result<(Vec<u8>, Slice)>;

pub struct Audit {
    /// How far the views had come when it began.
    pub end: Head,
    snapshot: Snapshot,
    /// Events, rows and lists.
    found: [Keyspace; 3],
    state: State,
    unwritten: Vec<Commit>,
    unwritten_bytes: usize,
    reindexing: Reindexing,
    remade: Views,
    /// Last, so that it goes once the views in it are closed.
    _folder: Scratch,
}

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(std::fs::remove_dir_all(&self.0));
    }
}

fn head_in(mark: fjall::Result<Option<Slice>>) -> Result<Head> {
    Ok(decode::<(u32, Head)>(&mark?.context("the views are empty")?)?.1)
}

impl Views {
    /// The end of the last commit that they have.
    pub(crate) fn head(&self) -> Result<Head> {
        head_in(self.rows.get(MARK_KEY))
    }
}

impl Audit {
    pub fn begin(views: &Views) -> Result<Audit> {
        let (snapshot, folder) = (views.database.snapshot(), Scratch(views.path.with_extension("verify")));
        let (remade, _) = Views::create(&folder.0)?;
        Ok(Audit {
            end: head_in(snapshot.get(&views.rows, MARK_KEY))?,
            reindexing: Reindexing::new(&snapshot, &views.lists, &remade)?,
            snapshot,
            found: [&views.events, &views.rows, &views.lists].map(Keyspace::clone),
            state: State::default(),
            unwritten: Vec::new(),
            unwritten_bytes: 0,
            remade,
            _folder: folder,
        })
    }

    /// Takes the log's next commit, and says whether it is time to [write](Audit::write).
    pub fn take(&mut self, head: Head, entries: Vec<(Entry, usize)>) -> bool {
        let mut records = Vec::new();
        for (entry, size_bytes) in entries {
            self.state.apply(&entry);
            self.unwritten_bytes += size_of::<Logged>() + size_bytes;
            if let Entry::Record(record) = entry {
                records.push(Logged::new(self.state.live.clock.position, record, size_bytes));
            }
        }
        self.unwritten.push(Commit { head, records, rows: self.state.take_rows(head.sequence) });
        self.state.rows.forget_through(head.sequence);
        self.unwritten_bytes >= BATCH_BYTES || head == self.end
    }

    pub fn write(&mut self) -> fjall::Result<()> {
        self.remade.write(&self.unwritten)?;
        self.unwritten_bytes = 0;
        let mut records = self.unwritten.drain(..).flat_map(|commit| commit.records);
        records.try_for_each(|logged| self.reindexing.take(&logged))
    }

    /// Once it has taken every commit up to its end.
    pub fn differences(mut self) -> fjall::Result<Vec<String>> {
        let (index, [events, rows, lists]) = (self.reindexing.finish()?, &self.found);
        let (found, right, remade) = (&self.snapshot, &self.remade.database.snapshot(), &self.remade);
        let (before_index, after_index) = (..INDEX_KEYS.start, INDEX_KEYS.end..);
        let (number, name) = (
            |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_be_bytes),
            |key: &[u8]| key.escape_ascii().to_string(),
        );
        let events_at = |key: &[u8]| {
            let first = number(key.get(..8).unwrap_or_default()).saturating_mul(CHUNK_RECORDS);
            format!("events {first} to {}", first.saturating_add(CHUNK_RECORDS - 1))
        };
        let listing = |key: &[u8]| {
            let (list, position) = key.split_at(key.len().saturating_sub(8));
            format!("event {} in the list {}", number(position), name(list))
        };
        let (row, entry) =
            (|key: &[u8]| format!("the row {}", name(key)), |key: &[u8]| format!("the index entry {}", name(key)));
        let differences = [
            compare(pairs(found.iter(events)), pairs(right.iter(&remade.events)), events_at),
            compare(pairs(found.iter(rows)), pairs(right.iter(&remade.rows)), row),
            compare(
                listed(found.range(lists, before_index)),
                listed(right.range(&remade.lists, before_index)),
                listing,
            ),
            compare(pairs(found.range(lists, INDEX_KEYS)), pairs(right.iter(&index)), entry),
            compare(
                pairs(found.range(lists, after_index.clone())),
                pairs(right.range(&remade.lists, after_index)),
                entry,
            ),
        ];
        Ok(differences.concat())
    }
}

fn pairs(rows: fjall::Iter) -> impl Iterator<Item = Pair> {
    rows.map(|row| Ok(row.into_inner().map(|(key, value)| (key.to_vec(), value))?))
}

/// A pair for each position, since how a list is cut into rows depends on when it was written.
fn listed(rows: fjall::Iter) -> impl Iterator<Item = Pair> {
    pairs(rows).flat_map(|row| {
        let split = row.and_then(|(key, value)| {
            let (list, last) = key.split_last_chunk::<8>().context("a list's key is too short")?;
            let positions = running_sums(decode(&value)?);
            anyhow::ensure!(positions.last() == Some(&u64::from_be_bytes(*last)), "a list's row is misfiled");
            Ok(positions.into_iter().map(|at| Ok(([list, &at.to_be_bytes()].concat(), Slice::from([])))).collect())
        });
        split.unwrap_or_else(|error| once(Err(error)).collect::<Vec<Pair>>())
    })
}

/// Both are in the order of their keys.
fn compare(
    mut found: impl Iterator<Item = Pair>,
    mut right: impl Iterator<Item = Pair>,
    describe: impl Fn(&[u8]) -> String,
) -> Vec<String> {
    let mut differences = Vec::new();
    let mut walk = || -> Result<()> {
        let (mut ours, mut theirs) = (found.next().transpose()?, right.next().transpose()?);
        while differences.len() < MOST_DIFFERENCES {
            let (order, key) = match (&ours, &theirs) {
                (None, None) => break,
                (Some((key, _)), None) => (Ordering::Less, key),
                (None, Some((key, _))) => (Ordering::Greater, key),
                (Some((one, _)), Some((other, _))) => (one.cmp(other), one.min(other)),
            };
            differences.extend(match order {
                Ordering::Less => Some(format!("the views have {}, and the log does not", describe(key))),
                Ordering::Greater => Some(format!("the views lack {}", describe(key))),
                Ordering::Equal => (ours != theirs).then(|| format!("the views have {} wrong", describe(key))),
            });
            if order.is_le() {
                ours = found.next().transpose()?;
            }
            if order.is_ge() {
                theirs = right.next().transpose()?;
            }
        }
        Ok(())
    };
    let unreadable = walk().err().map(|error| format!("the views cannot be read: {error:#}"));
    differences.into_iter().chain(unreadable).collect()
}
