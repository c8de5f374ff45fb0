//! All that outlives a worker: the log, the machines, and what the tools and the checker have seen.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use weir_schemas::log::Head;
use weir_schemas::{Digest, Time};
use weir_workers::leadership::{Commit, Door};

use crate::checker::Checker;
use crate::disk::Disk;
use crate::executor::Executor;
use crate::memory_log::MemoryLog;
use crate::worker::Worker;

pub const MACHINES: usize = 3;
/// 2027-01-04, at midnight.
const START: Time = Time(1_799_020_800_000);

pub struct World {
    pub executor: Arc<Executor>,
    pub log: MemoryLog,
    pub is_replicated: bool,
    /// A frame has passed the guard, and is not yet on enough replicas to be read.
    pub is_replicating: AtomicBool,
    /// Whether messages are lost and late, and tools misbehave.
    pub is_stormy: AtomicBool,
    pub machines: [Mutex<Machine>; MACHINES],
    pub listeners: Mutex<BTreeMap<Digest, (Arc<Worker>, Door)>>,
    /// The writes that took effect, by call id.
    pub payments: Mutex<BTreeSet<Digest>>,
    /// How often each kind of thing happened.
    pub tally: Mutex<BTreeMap<&'static str, u64>>,
    checker: Mutex<Checker>,
}

#[derive(Default)]
pub struct Machine {
    pub worker: Option<Arc<Worker>>,
    pub disk: Arc<Disk>,
    /// How far the disk reaches, and what a crash would keep from it.
    pub head: Head,
    pub unprojected: VecDeque<Commit>,
    pub clock_ahead_ms: i64,
    /// While it is cut off: the length of the log when that began.
    pub cut_at: Option<u64>,
    /// It reaches the log, and no other worker.
    pub is_estranged: bool,
    pub is_in_trouble: bool,
}

impl World {
    pub fn new(seed: u64) -> Arc<World> {
        let (log, is_replicating, is_stormy, machines, listeners, payments, tally, checker) = Default::default();
        let (executor, is_replicated) = (Executor::new(seed), seed % 2 == 1);
        Arc::new(World {
            executor,
            log,
            is_replicated,
            is_replicating,
            is_stormy,
            machines,
            listeners,
            payments,
            tally,
            checker,
        })
    }

    pub fn now_on(&self, machine: usize) -> Time {
        Time(START.0 + self.executor.elapsed().as_millis() as i64 + self.machines[machine].lock().clock_ahead_ms)
    }

    pub fn workers(&self) -> Vec<Arc<Worker>> {
        self.machines.iter().filter_map(|machine| machine.lock().worker.clone()).collect()
    }

    pub fn count(&self, happening: &'static str) {
        *self.tally.lock().entry(happening).or_default() += 1;
    }

    /// Whether this mishap happens now.
    pub fn strikes(&self, mishap: &'static str, one_in: u64) -> bool {
        let strikes = self.is_stormy.load(Ordering::Relaxed) && self.executor.one_in(one_in);
        strikes.then(|| self.count(mishap)).is_some()
    }

    /// Having read all that the log holds.
    pub fn checker(&self) -> MappedMutexGuard<'_, Checker> {
        MutexGuard::map(self.checker.lock(), |checker| {
            checker.read(&self.log.frames.borrow());
            checker
        })
    }
}
