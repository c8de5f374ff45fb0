//! Writes commits into the views, on a thread of its own. It waits for a reader or a full batch before it writes,
//! so a short run's rows are written once or not at all.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;
use weir_engine::rows::{Bytes, Row, RowChange};
use weir_schemas::log::{Head, encode, encode_into};

use super::reader::{CHUNK_RECORDS, decode_chunk, encode_positions, event_key};
use super::{List, MARK_KEY, VIEW_VERSION, Views, stored};
use crate::{HashMap, Logged};

const LINGER: Duration = Duration::from_millis(100);
/// A reader waits for up to two batches, so they are kept short.
const BATCH_BYTES: usize = 768 << 10;
/// Past this much unwritten, those who commit must wait.
const BACKLOG_BYTES: usize = 3 * BATCH_BYTES / 2;
const SHARED_RECORD_BYTES: usize = 16 << 10;
const POSITIONS_PER_ROW: usize = 512;

pub struct Commit {
    pub head: Head,
    pub records: Vec<Arc<Logged>>,
    pub rows: Vec<RowChange>,
}

#[derive(Default)]
struct Backlog {
    commits: Vec<Commit>,
    size_bytes: usize,
    is_wanted: bool,
    is_closed: bool,
}

pub struct Projector {
    backlog: Arc<(Mutex<Backlog>, Condvar)>,
    /// The sequence of the last frame that the views have.
    pub reached: watch::Receiver<u64>,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl Projector {
    pub fn start(views: Arc<Views>, head: Head) -> std::io::Result<Projector> {
        let backlog: Arc<(Mutex<Backlog>, Condvar)> = Arc::default();
        let (on_reached, reached) = watch::channel(head.sequence);
        let shared = backlog.clone();
        let thread = std::thread::Builder::new().name("projector".to_owned()).spawn(move || {
            while let Some(commits) = next_batch(&shared) {
                let remedy =
                    || format!("cannot write the views in {}; see that its disk has room", views.path.display());
                on_reached.send_replace(views.write(&commits).with_context(remedy)?.sequence);
            }
            Ok(())
        })?;
        Ok(Projector { backlog, reached, thread: Mutex::new(Some(thread)) })
    }

    pub fn push(&self, commit: Commit) {
        let mut backlog = self.backlog.0.lock();
        backlog.size_bytes +=
            commit.records.iter().map(|logged| logged.memory_bytes()).sum::<usize>() + 128 * commit.rows.len();
        backlog.commits.push(commit);
        if backlog.commits.len() == 1 || backlog.size_bytes >= BATCH_BYTES {
            self.backlog.1.notify_one();
        }
    }

    pub fn is_behind(&self) -> bool {
        self.backlog.0.lock().size_bytes >= BACKLOG_BYTES
    }

    /// Returns once the views have the frame at `sequence`, which must have been pushed.
    pub async fn reach(&self, sequence: u64) {
        if *self.reached.borrow() < sequence {
            self.backlog.0.lock().is_wanted = true;
            self.backlog.1.notify_one();
            if self.reached.clone().wait_for(|reached| *reached >= sequence).await.is_err() {
                // The views will never have it, and the worker is ending.
                std::future::pending().await
            }
        }
    }

    /// Writes what is left, and ends the thread.
    pub fn close(&self) -> Result<()> {
        self.backlog.0.lock().is_closed = true;
        self.backlog.1.notify_one();
        let thread = self.thread.lock().take();
        thread.map_or(Ok(()), |thread| thread.join().map_err(|_| anyhow!("the projector crashed")).flatten())
    }
}

fn next_batch((backlog, wake): &(Mutex<Backlog>, Condvar)) -> Option<Vec<Commit>> {
    let mut backlog = backlog.lock();
    wake.wait_while(&mut backlog, |backlog| backlog.commits.is_empty() && !backlog.is_closed);
    wake.wait_while_for(
        &mut backlog,
        |backlog| !backlog.is_wanted && !backlog.is_closed && backlog.size_bytes < BATCH_BYTES,
        LINGER,
    );
    (backlog.size_bytes, backlog.is_wanted) = (0, false);
    Some(std::mem::take(&mut backlog.commits)).filter(|commits| !commits.is_empty())
}

impl Views {
    /// One atomic batch. A reader may see it half applied, so what is pointed at goes in before what points.
    pub(super) fn write(&self, commits: &[Commit]) -> fjall::Result<Head> {
        let mut batch = self.database.batch();
        let records: Vec<&Logged> = commits.iter().flat_map(|commit| &commit.records).map(|logged| &**logged).collect();
        for chunk in records.chunk_by(|a, b| a.position / CHUNK_RECORDS == b.position / CHUNK_RECORDS) {
            self.write_chunk(&mut batch, chunk);
        }

        let mut rows: HashMap<&Row, Option<&Bytes>> = HashMap::default();
        rows.extend(commits.iter().flat_map(|commit| &commit.rows).map(|(row, value)| (row, value.as_ref())));
        let mut deletions = Vec::new();
        for (row, value) in &rows {
            match (row, value) {
                (_, Some(value)) => batch.insert(&self.rows, encode(row), &value[..]),
                (Row::LiveRun(id), None) if !self.live.read().runs.contains_key(id) => {}
                (_, None) => deletions.push(encode(row)),
            }
        }
        // Most of what is deleted was made in this same batch, and needs no tombstone.
        deletions
            .into_iter()
            .filter(|key| stored(self.rows.contains_key(key)))
            .for_each(|key| batch.remove(&self.rows, key));

        let mut lists: HashMap<List, Vec<u64>> = HashMap::default();
        for logged in &records {
            List::each_of(&logged.record, |list| lists.entry(list).or_default().push(logged.position));
        }
        for (list, positions) in &lists {
            for part in positions.chunks(POSITIONS_PER_ROW) {
                batch.insert(&self.lists, list.key(part[part.len() - 1]), encode_positions(part));
            }
        }

        self.write_workspace(&mut batch, &records);
        self.write_pending(&mut batch, &records);
        self.write_tallies(&mut batch, &records);

        let head = commits[commits.len() - 1].head;
        batch.insert(&self.rows, MARK_KEY, encode(&(VIEW_VERSION, head)));
        batch.commit()?;
        let (ended, others): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|(row, _)| matches!(row, Row::EndedAgent(_)));
        let mut live = self.live.write();
        ended.into_iter().chain(others).for_each(|(row, value)| live.change(row, value.map(|value| &value[..])));
        Ok(head)
    }

    fn write_chunk(&self, batch: &mut fjall::OwnedWriteBatch, records: &[&Logged]) {
        let (key, first_slot) = (event_key(records[0].position, false), (records[0].position % CHUNK_RECORDS) as usize);
        let earlier = if first_slot > 0 { stored(self.events.get(key)) } else { None };
        let mut slots = earlier.as_deref().map(decode_chunk).unwrap_or_default();
        // Position 0 is no event's, nor are those that a restore passed over.
        slots.resize(first_slot, &[]);
        let mut chunk =
            Vec::with_capacity(records.iter().map(|logged| logged.size_bytes.min(SHARED_RECORD_BYTES) + 3).sum());
        encode_into(&(first_slot + records.len()), &mut chunk);
        slots.into_iter().for_each(|slot| encode_into(&Slot(slot), &mut chunk));
        let mut encoded = Vec::new();
        for logged in records {
            encoded.clear();
            encode_into(&logged.record, &mut encoded);
            if encoded.len() > SHARED_RECORD_BYTES {
                batch.insert(&self.events, event_key(logged.position, true), std::mem::take(&mut encoded));
            }
            encode_into(&Slot(&encoded), &mut chunk);
        }
        batch.insert(&self.events, key, chunk);
    }
}

/// Bytes, encoded in one piece and not one by one.
struct Slot<'a>(&'a [u8]);

impl serde::Serialize for Slot<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}
