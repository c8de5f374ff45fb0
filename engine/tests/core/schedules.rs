use serde_json::{Value, json};
use weir_engine::command::Command;
use weir_schemas::log::Event;

use crate::world::*;

fn scheduled(trigger: Value, step: Value) -> Value {
    json!({"triggers": [with(json!({"kind": "schedule"}), trigger)], "steps": [step]})
}

fn instant() -> Value {
    json!({"id": "s", "type": "set"})
}

fn missed(world: &World) -> u64 {
    world.events().map(|event| if let Event::ScheduleMissed(missed) = event { missed.count } else { 0 }).sum()
}

fn hours(world: &World) -> Vec<String> {
    world.of_runs("/trigger/scheduled_for").iter().map(|slot| slot.as_str().unwrap()[11..13].to_owned()).collect()
}

#[test]
fn a_slot_looked_at_again_in_its_own_second_fires_once_and_the_next_is_not_skipped() {
    let mut world = World::new();
    world.agent(scheduled(json!({"cron": "* * * * * *"}), instant()));
    world.pass("1s");
    world.then(&["run.started", "step.started s", "step.completed s", "run.completed"]);
    world.restart("0s");
    world.then(&[]);
    world.pass("1s");
    assert_eq!(world.of_runs("/trigger/scheduled_for"), ["2027-01-04T00:00:01Z", "2027-01-04T00:00:02Z"]);
}

#[test]
fn a_slot_whose_commit_was_lost_fires_under_the_next_leader() {
    let mut world = World::new();
    world.agent(scheduled(json!({"cron": "@hourly"}), instant()));
    assert!(world.leader.work(world.now.plus(3_600_000)));
    world.restart("3601s");
    assert_eq!((hours(&world), missed(&world)), (vec!["01".to_owned()], 0));
}

#[test]
fn overdue_slots_follow_catch_up_and_each_is_run_or_counted() {
    for (catch_up, run) in [("latest", &["04", "05"][..]), ("all", &["01", "02", "03", "04", "05"]), ("none", &["05"])]
    {
        let mut world = World::new();
        world.agent(scheduled(json!({"cron": "@hourly", "catch_up": catch_up}), instant()));
        world.restart("4h30m");
        world.pass("1h");
        assert_eq!(
            (hours(&world), missed(&world)),
            (run.iter().map(|hour| hour.to_string()).collect(), 5 - run.len() as u64)
        );
    }
}

#[test]
fn thousands_of_overdue_agents_are_paced_so_that_requests_are_still_answered() {
    let mut world = World::new();
    for index in 0..5_000 {
        world.agent(scheduled(json!({"cron": "0 6 * * *", "catch_up": (["latest", "none"][index % 2])}), instant()));
    }
    world.crash("12h");
    for _ in 0..10 {
        assert!(world.leader.work(world.now));
        assert!(world.leader.output.entries.len() <= 5, "one piece of work is one agent's");
        world.commit();
    }
    world.settle();
    assert_eq!((world.runs().len(), missed(&world)), (2_500, 2_500));
}

#[test]
fn overlap_decides_what_a_slot_does_while_the_last_still_runs() {
    for (overlap, statuses) in [
        ("allow", &["waiting", "waiting"][..]),
        ("skip", &["waiting"]),
        ("queue", &["waiting", "queued"]),
        ("cancel", &["cancelled", "waiting"]),
    ] {
        let mut world = World::new();
        world.agent(scheduled(
            json!({"cron": "@hourly", "overlap": overlap}),
            json!({"id": "nap", "type": "sleep", "for": "90m"}),
        ));
        world.pass("2h");
        assert_eq!(world.of_runs("/status"), statuses, "{overlap}");
        assert_eq!(missed(&world), u64::from(overlap == "skip"));
        world.pass("30m");
        assert!(!world.of_runs("/status").contains(&json!("queued")));
    }
}

#[test]
fn an_edit_keeps_the_schedules_place_and_a_pause_counts_its_slots() {
    let mut world = World::new();
    let hourly = json!({"cron": "@hourly", "catch_up": "all"});
    let agent = world.agent(scheduled(hourly.clone(), instant()));
    world.crash("90m");
    world.put(Some(&agent), scheduled(hourly, json!({"id": "other", "type": "set"})));
    world.send(Command::Pause { agent: agent.clone() }).unwrap();
    world.pass("2h");
    world.send(Command::Resume { agent }).unwrap();
    world.pass("30m");
    assert_eq!((hours(&world), missed(&world)), (vec!["01".to_owned(), "04".to_owned()], 2));
}

#[test]
fn the_slots_of_a_long_pause_are_counted_a_part_at_a_time() {
    let mut world = World::new();
    let agent = world.agent(scheduled(json!({"cron": "* * * * * *", "catch_up": "all"}), instant()));
    world.send(Command::Pause { agent: agent.clone() }).unwrap();
    world.pass("25000s");
    let commits = world.log.len();
    world.send(Command::Resume { agent }).unwrap();
    assert_eq!((world.log.len() - commits, missed(&world), world.runs().len()), (4, 25_000, 0));
}

#[test]
fn slots_beyond_a_full_queue_are_counted_as_missed() {
    let mut world = World::new();
    world.agent(scheduled(
        json!({"cron": "* * * * * *", "overlap": "queue"}),
        json!({"id": "w", "type": "wait", "signal": "never"}),
    ));
    world.pass("1010s");
    assert_eq!((world.runs().len(), missed(&world)), (1_001, 9));
}
