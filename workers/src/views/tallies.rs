//! Running totals, so that a chart or a schedule's misses cost the same however long the log is.

use fjall::OwnedWriteBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_engine::rows::decode_row;
use weir_schemas::log::{Event, Missed, RunStatus, encode};
use weir_schemas::time::{MINUTE_MS, SECOND_MS};
use weir_schemas::{Digest, Name, Time};

use super::{Owner, Views, stored};
use crate::{HashMap, Logged};

/// Sorts after every engine row.
const KEY_MARK: u8 = 0xfe;
const KEPT_MISSES: usize = 5;

/// The lengths of time that endings are counted by. Each is a multiple of the first.
pub const INTERVALS_MS: &[(&str, u64)] = &[("10s", 10 * SECOND_MS), ("1m", MINUTE_MS), ("1h", 60 * MINUTE_MS)];

#[derive(PartialEq, Eq, Hash, Serialize)]
enum Key {
    Endings { owner: Owner, interval_ms: u64, start: Time },
    Misses { agent: Name, schedule: Digest },
}

/// How many runs ended in each way.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Endings {
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
}

/// The slots of one schedule that got no run.
#[derive(Default, Serialize, Deserialize)]
pub struct Misses {
    pub count: u64,
    /// Newest first.
    pub latest: Vec<Missed>,
}

fn start_of(time: Time, interval_ms: u64) -> Time {
    Time(time.0 - time.0.rem_euclid(interval_ms as i64))
}

impl Views {
    pub(super) fn write_tallies(&self, batch: &mut OwnedWriteBatch, records: &[&Logged]) {
        let mut ended: HashMap<(Option<&Name>, Time), Endings> = HashMap::default();
        let mut misses: HashMap<Key, Misses> = HashMap::default();
        for Logged { record, .. } in records.iter().copied() {
            match (&record.event, &record.agent) {
                (Event::Run { change, .. }, _) => {
                    let Some(status) = change.ending() else { continue };
                    let start = start_of(record.time, INTERVALS_MS[0].1);
                    let endings = ended.entry((record.tenant.as_ref(), start)).or_default();
                    match status {
                        RunStatus::Completed => endings.completed += 1,
                        RunStatus::Failed => endings.failed += 1,
                        _ => endings.cancelled += 1,
                    }
                }
                (Event::ScheduleMissed(missed), Some(agent)) => {
                    let key = Key::Misses { agent: agent.clone(), schedule: missed.schedule };
                    let total = misses.entry(key).or_insert_with_key(|key| self.tally(key));
                    total.count += missed.count;
                    total.latest.insert(0, (**missed).clone());
                    total.latest.truncate(KEPT_MISSES);
                }
                _ => {}
            }
        }
        let mut endings: HashMap<Key, Endings> = HashMap::default();
        for ((tenant, time), more) in ended {
            for &(_, interval_ms) in INTERVALS_MS {
                for owner in [Owner::All, Owner::tenant(tenant)] {
                    let key = Key::Endings { owner, interval_ms, start: start_of(time, interval_ms) };
                    let total = endings.entry(key).or_insert_with_key(|key| self.tally(key));
                    total.completed += more.completed;
                    total.failed += more.failed;
                    total.cancelled += more.cancelled;
                }
            }
        }
        let rows = endings.iter().map(|(key, total)| (key, encode(total)));
        for (key, total) in rows.chain(misses.iter().map(|(key, total)| (key, encode(total)))) {
            batch.insert(&self.rows, encode(&(KEY_MARK, key)), total);
        }
    }

    fn tally<T: Default + DeserializeOwned>(&self, key: &Key) -> T {
        stored(self.rows.get(encode(&(KEY_MARK, key)))).map_or_else(T::default, |row| decode_row(&row))
    }

    /// The last `count` intervals up to the one that holds `now`, oldest first, each with its start.
    pub fn endings(&self, owner: &Owner, interval_ms: u64, count: u64, now: Time) -> Vec<(Time, Endings)> {
        let starts = (0..count).rev().map(|back| Time(start_of(now, interval_ms).0 - (back * interval_ms) as i64));
        starts.map(|start| (start, self.tally(&Key::Endings { owner: owner.clone(), interval_ms, start }))).collect()
    }

    pub fn misses(&self, agent: &Name, schedule: Digest) -> Misses {
        self.tally(&Key::Misses { agent: agent.clone(), schedule })
    }
}
