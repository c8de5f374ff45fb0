//! Three workers, their users and their tools in one thread, with faults drawn from a seed. The engine, the sequencer
//! and the succession are weir's own; the log, the network, the disks and the clocks are simulated.
//!
//! `WEIR_SEEDS=7` runs one seed again, and `WEIR_SEEDS=0..5000` many.

mod agents;
mod checker;
#[path = "../../../engine/tests/core/disk.rs"]
#[expect(dead_code, reason = "its object store is for the core's tests")]
mod disk;
mod executor;
mod faults;
mod memory_log;
mod network;
mod tools;
mod users;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use weir_engine::State;
use weir_engine::command::Command;
use weir_workers::leadership::Node;

use crate::agents::{KINDS, SETUP, SLOT_MS};
use crate::executor::OUTSIDE;
use crate::faults::Fault;
use crate::worker::Worker;
use crate::world::{MACHINES, World};

const USUAL_SEEDS: Range<u64> = 0..40;
/// Each takes a tenth of a second on average.
const MOVES: usize = 400;
const SETTLING: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
struct Weather {
    faults: &'static [Fault],
    machines_at_once: usize,
    is_stormy: bool,
}

const STORM: Weather = Weather { faults: Fault::ALL, machines_at_once: MACHINES, is_stormy: true };

#[test]
fn nothing_is_lost_or_repeated_under_faults_and_all_work_then_ends() {
    let seeds = std::env::var("WEIR_SEEDS").ok().map_or(USUAL_SEEDS, |seeds| match seeds.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => seeds.parse().map(|seed| seed..seed + 1).unwrap(),
    });
    let mut tally = BTreeMap::<_, u64>::new();
    for seed in seeds.clone() {
        simulate(seed, STORM).tally.lock().iter().for_each(|(kind, count)| *tally.entry(*kind).or_default() += count);
    }
    println!("{tally:#?}");
    let kinds = ["crash", "freeze", "partition", "clock jump", "lost ack", "late ack", "duplicate outcome", "term"];
    assert!(seeds.count() < 10 || kinds.iter().all(|kind| tally.contains_key(kind)), "the storm spared them");
}

#[test]
fn a_seed_gives_the_same_log_each_time() {
    let last_hash = |seed| simulate(seed, STORM).checker().chain.head.hash;
    let first = [2, 3].map(last_hash);
    assert_eq!(first, [2, 3].map(last_hash));
    assert_ne!(first[0], first[1]);
}

#[test]
fn planned_stops_fail_no_command_and_interrupt_no_call() {
    for seed in 0..10 {
        let world = simulate(seed, Weather { faults: &[Fault::PlannedStop], machines_at_once: 2, is_stormy: false });
        let tally = world.tally.lock().clone();
        assert!(tally["term"] > 3, "seed {seed}: {tally:?}");
        assert_eq!([tally.get("command failed"), tally.get("stop cut short")], [None, None], "seed {seed}");
        assert_eq!(world.checker().interrupted_calls, 0, "seed {seed}");
    }
}

#[test]
fn workers_that_reach_the_log_but_not_each_other_do_not_keep_replacing_each_other() {
    for seed in 0..4 {
        let world = simulate(seed, Weather { faults: &[Fault::Estrangement], machines_at_once: 1, is_stormy: false });
        let (faults, elections) = (world.tally.lock()["estrangement"], world.checker().chain.head.epoch);
        assert!(elections <= 3 * faults, "seed {seed}: {elections} elections for {faults} faults");
    }
}

fn simulate(seed: u64, weather: Weather) -> Arc<World> {
    let world = World::new(seed);
    let life = std::panic::AssertUnwindSafe(|| world.executor.run(live(world.clone(), weather)));
    assert!(std::panic::catch_unwind(life).is_ok(), "seed {seed} failed; WEIR_SEEDS={seed} runs it again");
    world.machines.iter().for_each(|machine| drop(std::mem::take(&mut *machine.lock())));
    world
}

async fn live(world: Arc<World>, weather: Weather) {
    let chance = &world.executor;
    (0..MACHINES).for_each(|machine| Worker::start(&world, machine));
    for command in SETUP.iter() {
        users::send(&world, command.clone(), None).await.unwrap().unwrap();
    }
    chance.spawn(OUTSIDE, users::attend(world.clone()));
    world.is_stormy.store(weather.is_stormy, Ordering::Relaxed);
    for _ in 0..MOVES {
        match chance.below(30) {
            0 => faults::strike(&world, *chance.pick(weather.faults).unwrap(), weather.machines_at_once),
            1..=2 => chance.spawn(OUTSIDE, users::meddle(world.clone())),
            3..=7 => chance.spawn(OUTSIDE, users::start_run(world.clone())),
            8..=15 => chance.spawn(OUTSIDE, users::read(world.clone())),
            _ => {}
        }
        chance.sleep_up_to_ms(200).await;
    }
    mend(&world).await;
    check_the_end(&world).await;
}

async fn until(world: &World, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = world.executor.elapsed() + SETTLING;
    while !holds() {
        assert!(world.executor.elapsed() < deadline, "this never came to be: {what}");
        world.executor.sleep(Duration::from_millis(100)).await;
    }
}

async fn mend(world: &World) {
    world.is_stormy.store(false, Ordering::Relaxed);
    until(world, "every machine is up", || world.machines.iter().all(|machine| !machine.lock().is_in_trouble)).await;
    let lead_ms = world.checker().state.live.clock.time.0 - world.now_on(0).0 + world.machines[0].lock().clock_ahead_ms;
    world.machines.iter().for_each(|machine| machine.lock().clock_ahead_ms = lead_ms.max(0));
    // Until the last of the meddling has been answered or given up.
    world.executor.sleep(Duration::from_secs(10)).await;
    for kind in KINDS.iter() {
        while users::send(world, Command::Resume { agent: kind.key.clone() }, None).await.is_none() {}
    }
}

async fn check_the_end(world: &World) {
    let (began, owed) = (world.now_on(0), world.checker().unfinished_runs());
    until(world, "every run has ended", || !world.checker().unfinished_runs().iter().any(|run| owed.contains(run)))
        .await;
    let is_past = |next: &weir_schemas::Time| next.plus(SLOT_MS) > began;
    until(world, "every slot is fired or counted", || world.checker().next_slots.values().all(is_past)).await;
    assert!(world.checker().writes_done.is_subset(&world.payments.lock()), "a write is done that never took effect");

    let workers = world.workers();
    let has_all = |worker: &Arc<Worker>| *worker.projected().borrow() == world.checker().chain.head.sequence;
    until(world, "every worker has the whole log", || workers.iter().all(has_all)).await;
    let rows = workers[0].disk.rows.lock().unwrap().clone();
    for worker in &workers {
        assert!(State::restore(&*worker.disk).live == world.checker().state.live, "the views differ from the log");
        assert!(*worker.disk.rows.lock().unwrap() == rows, "the workers' rows differ");
    }
}
