//! The views: a local cache of the log, arranged for reading. They can be deleted at any time that the worker is down.
//!
//! `events` holds records in chunks by position, `lists` holds positions (see [`List`]), and `rows` holds the engine's
//! rows with the place in the log that all three have reached.

mod audit;
mod calendar;
mod census;
mod grants;
mod lists;
mod live_index;
mod overview;
mod pending;
mod projector;
mod queries;
mod reader;
mod tallies;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use fjall::compaction::Leveled;
use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use parking_lot::RwLock;
use weir_engine::rows::{Archive, Row, Table};
use weir_schemas::Id;
use weir_schemas::log::{Head, Record, decode, encode};

pub(crate) use self::audit::Audit;
pub use self::lists::{List, Owner};
use self::live_index::LiveIndex;
use self::pending::Pending;
pub use self::projector::Commit;
pub(crate) use self::projector::Projector;
pub use self::reader::{Direction, EventReader};
pub use self::tallies::INTERVALS_MS;
pub use self::workspace::{Activity, Known, Query, Side};

/// Raise it when anything stored here changes shape: views of another version are rebuilt.
const VIEW_VERSION: u32 = 6;
/// Sorts after every engine row.
const MARK_KEY: &[u8] = b"\xffmark";
const CACHE_BYTES: u64 = 16 << 20;
const MEMTABLE_BYTES: u64 = 4 << 20;
/// The fsync of a larger file keeps the broker's, on the same disk, waiting for a tenth of a second.
const TABLE_BYTES: u64 = 4 << 20;
/// With two, fjall's first thread spins for as long as the other compacts.
const THREADS: usize = 3;
/// The least that fjall allows. It bounds what opening has to read.
const JOURNAL_BYTES: u64 = 64 << 20;

pub struct Views {
    path: PathBuf,
    database: Database,
    events: Keyspace,
    lists: Keyspace,
    rows: Keyspace,
    live: RwLock<LiveIndex>,
    pending: RwLock<Pending>,
}

/// A failed read must not pass for "absent": that could repeat a command. The worker stops on a panic.
fn stored<T>(result: fjall::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        panic!("cannot use the views ({error}); stop weir and delete them, and they will be rebuilt")
    })
}

impl Views {
    /// Returns the views and how far they reach. What cannot be opened is discarded.
    pub(crate) fn open(path: &Path) -> Result<(Views, Head)> {
        Views::try_open(path).or_else(|error| {
            tracing::warn!("rebuilding the views: {error:#}");
            Views::create(path)
        })
    }

    pub(crate) fn create(path: &Path) -> Result<(Views, Head)> {
        if path.exists() {
            std::fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Views::try_open(path).with_context(|| format!("cannot create the views in {}", path.display()))
    }

    fn try_open(path: &Path) -> Result<(Views, Head)> {
        let database = Database::builder(path).cache_size(CACHE_BYTES).max_journaling_size(JOURNAL_BYTES);
        let database = database.worker_threads(THREADS).open()?;
        // Indexes and filters go through the cache, so memory does not grow with the log.
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .compaction_strategy(Arc::new(Leveled::default().with_table_target_size(TABLE_BYTES)))
                .index_block_pinning_policy(PinningPolicy::new([true, false]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        };
        let (events, lists, rows) = (
            database.keyspace("events", options)?,
            database.keyspace("lists", options)?,
            database.keyspace("rows", options)?,
        );
        let head = match rows.get(MARK_KEY)? {
            Some(mark) if decode::<u32>(&mark)? != VIEW_VERSION => anyhow::bail!("another version of weir made them"),
            Some(mark) => decode::<(u32, Head)>(&mark)?.1,
            None => Head::default(),
        };
        let pending = RwLock::new(Pending::read(&rows));
        let views = Views { path: path.to_owned(), database, events, lists, rows, live: RwLock::default(), pending };
        for row in views.rows.prefix([Table::LiveRuns as u8]) {
            views.live.write().put_run(&row.value()?);
        }
        for row in views.rows.prefix([Table::LiveAgents as u8]) {
            views.live.write().put_agent(&row.value()?);
        }
        Ok((views, head))
    }

    pub fn archive(&self) -> &dyn Archive {
        self
    }

    pub fn reader(&self) -> EventReader<'_> {
        EventReader::new(self)
    }
}

impl Archive for Views {
    fn read(&self, row: &Row, with: &mut dyn FnMut(&[u8])) {
        stored(self.rows.get(encode(row))).into_iter().for_each(|value| with(&value));
    }

    fn scan(&self, table: Table, with: &mut dyn FnMut(&[u8])) {
        match table {
            Table::LiveRuns => self.live.read().runs.values().for_each(|run| with(&encode(run))),
            _ => self.rows.prefix([table as u8]).for_each(|row| with(&stored(row.value()))),
        }
    }

    fn run_records(&self, run: Id, with: &mut dyn FnMut(u64, &Record)) {
        self.reader().run(run).into_iter().for_each(|(position, record)| with(position, &record));
    }
}
