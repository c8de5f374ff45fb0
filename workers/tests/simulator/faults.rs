//! What happens to machines.

use std::sync::Arc;
use std::time::Duration;

use weir_workers::leadership::{Log, Node, Route};

use crate::executor::OUTSIDE;
use crate::worker::Worker;
use crate::world::World;

#[derive(Clone, Copy)]
pub enum Fault {
    Crash,
    LostDisk,
    Freeze,
    Partition,
    Estrangement,
    ClockJump,
    PlannedStop,
}

impl Fault {
    pub const ALL: &[Fault] = &[
        Fault::Crash,
        Fault::LostDisk,
        Fault::Freeze,
        Fault::Partition,
        Fault::Estrangement,
        Fault::ClockJump,
        Fault::PlannedStop,
    ];
}

/// Picks on the leader more often than not. No more than `at_once` machines are in trouble at a time.
pub fn strike(world: &Arc<World>, fault: Fault, at_once: usize) {
    let mut workers = world.workers();
    workers.retain(|worker| !world.machines[worker.wire.machine].lock().is_in_trouble);
    let leader = workers.iter().find(|worker| matches!(*worker.seat().route.borrow(), Route::Here(_))).cloned();
    let has_room = world.machines.len() - workers.len() < at_once;
    let victim = leader.filter(|_| !world.executor.one_in(3)).or_else(|| world.executor.pick(workers));
    let Some(victim) = victim.filter(|_| has_room) else { return };
    world.machines[victim.wire.machine].lock().is_in_trouble = true;
    world.executor.spawn(OUTSIDE, async move {
        befall(&victim, fault).await;
        victim.world.machines[victim.wire.machine].lock().is_in_trouble = false;
    });
}

async fn befall(worker: &Arc<Worker>, fault: Fault) {
    let (world, machine) = (&worker.world, &worker.world.machines[worker.wire.machine]);
    let a_while = || world.executor.sleep_up_to_ms(8_000);
    match fault {
        Fault::Crash | Fault::LostDisk => {
            world.count("crash");
            worker.kill();
            if matches!(fault, Fault::LostDisk) {
                let mut machine = machine.lock();
                (machine.disk, machine.head) = Default::default();
            }
            a_while().await;
            Worker::start(world, worker.wire.machine);
        }
        Fault::Freeze => {
            world.count("freeze");
            world.executor.set_frozen(worker.owner, true);
            a_while().await;
            world.executor.set_frozen(worker.owner, false);
        }
        Fault::Partition => {
            world.count("partition");
            let end = world.log.last_sequence().await;
            machine.lock().cut_at = Some(end);
            a_while().await;
            machine.lock().cut_at = None;
        }
        Fault::Estrangement => {
            world.count("estrangement");
            machine.lock().is_estranged = true;
            a_while().await;
            machine.lock().is_estranged = false;
        }
        Fault::ClockJump => {
            world.count("clock jump");
            machine.lock().clock_ahead_ms = world.executor.below(90_000) as i64 - 20_000;
        }
        Fault::PlannedStop => {
            world.count("planned stop");
            worker.seat().wind_down(&**worker).await;
            // As the API does: no new requests, and time for those under way.
            machine.lock().worker = None;
            world.executor.sleep(Duration::from_secs(2)).await;
            worker.seat().closing.cancel();
            tokio::select! {
                biased;
                () = worker.stopped.cancelled() => {}
                () = world.executor.sleep(Duration::from_secs(10)) => world.count("stop cut short"),
            }
            worker.kill();
            Worker::start(world, worker.wire.machine);
        }
    }
}
