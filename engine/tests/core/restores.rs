//! What a restored log does while it is paused, and which of its writes ask first.

use serde_json::{Value, json};
use weir_engine::State;
use weir_engine::command::Command;
use weir_schemas::log::{Event, Resolution};
use weir_schemas::{Id, Json, Time};

use crate::world::*;

fn payer(more: Value) -> Value {
    with(json!({"guards": grant("pay", "auto_act_limited"), "steps": [call("write", "pay")]}), more)
}

fn nap() -> Value {
    json!({"id": "nap", "type": "sleep", "for": "1m"})
}

fn resume(world: &mut World, sends_writes: bool) {
    world.send(Command::ResumeEffects { sends_writes }).unwrap();
}

fn resolve(world: &mut World, run: Id, resolution: Resolution) {
    world.send(Command::Resolve { run, step: None, attempt: None, resolution, output: Json::null() }).unwrap();
}

#[test]
fn nothing_moves_while_effects_are_paused_whatever_time_passes_or_leader_comes() {
    let mut world = World::new();
    let asking = world.run(json!({"steps": [call("write", "pay")]}));
    world.run(json!({"steps": [nap(), call("read", "get")]}));
    world.run(json!({"steps": [{"id": "think", "type": "model", "prompt": "?"}]}));
    world.agent(json!({"triggers": [{"kind": "schedule", "cron": "0 * * * *"}], "steps": [call("read", "get")]}));
    world.restore("1h");
    world.run(json!({"steps": [call("read", "get")]}));
    world.decide_approval(asking, "write", true).unwrap();
    world.pass("8d");
    world.then(&[]);
    world.restart("1s");
    world.then(&[]);
    assert!(world.calls.is_empty() && world.turns.is_empty());
    assert_eq!(world.of_runs("/waiting_for/0/kind"), ["effects_paused"; 4]);
    assert!(State::restore(&*world.disk).live == world.leader.state.live);

    resume(&mut world, false);
    assert_eq!((world.calls.len(), world.turns.len()), (3, 1));
    assert!(world.calls.iter().all(|call| !call.tool.writes));
    assert_eq!(world.trace(asking)["waiting_for"][0]["error"]["code"], "restored");
}

#[test]
fn each_write_of_a_restored_run_asks_and_goes_only_on_a_retry() {
    let mut world = World::new();
    let run = world.run(payer(json!({"steps": [nap(), call("first", "pay"), call("second", "pay")]})));
    world.restore("1h");
    resume(&mut world, false);
    resolve(&mut world, run, Resolution::Done);
    assert!(world.calls.is_empty());
    resolve(&mut world, run, Resolution::Retry);
    assert_eq!(world.reply(done(json!(1))).step, "second");
    assert_eq!(world.trace(run)["status"], "completed");
    assert_eq!(world.replay(run, None), None);
}

#[test]
fn doubt_passes_to_children_triggered_runs_and_overdue_slots_but_not_to_new_work() {
    let mut world = World::new();
    world.template(json!({"agentType": "child", "ir": payer(json!({}))}));
    world.agent(payer(json!({"triggers": [{"kind": "event", "type": "run.completed"}]})));
    world.agent(payer(json!({"triggers": [{"kind": "schedule", "cron": "30 * * * *"}]})));
    let spawn = json!({"id": "child", "type": "spawn", "template": "child", "wait": false});
    world.run(json!({"delegation": {"allowedChildTypes": ["child"]}, "guards": grant("pay", "auto_act_limited"), "steps": [nap(), spawn]}));
    world.restore("1h");
    resume(&mut world, false);
    assert_eq!(world.of_runs("/waiting_for/0/error/code")[1..], ["restored"; 3]);
    assert!(world.calls.is_empty());
    world.run(payer(json!({})));
    world.pass("31m");
    assert_eq!(world.calls.len(), 2);
}

#[test]
fn a_run_is_in_doubt_even_if_a_fast_clock_dated_it_after_the_restore() {
    let mut world = World::new();
    let run = world.run(payer(json!({"steps": [nap(), call("write", "pay")]})));
    world.restore_from(Time(world.now.0 - 7_200_000), "1h");
    resume(&mut world, false);
    assert!(world.calls.is_empty());
    assert_eq!(world.trace(run)["waiting_for"][0]["error"]["code"], "restored");
}

#[test]
fn sending_a_draft_that_a_restored_run_made_asks_first() {
    let mut world = World::new();
    let drafter = json!({"guards": grant("pay", "draft_only"), "steps": [nap(), call("write", "pay")]});
    world.run(drafter.clone());
    world.restore("1h");
    resume(&mut world, false);
    world.run(drafter);
    world.pass("2m");
    let made = |event: &Event| if let Event::DraftCreated(draft) = event { Some(draft.id) } else { None };
    let drafts: Vec<Id> = world.events().filter_map(made).collect();
    for (index, calls) in [0, 1].into_iter().enumerate() {
        world.send(Command::SendDraft { draft: drafts[index], args: None }).unwrap();
        assert_eq!(world.calls.len(), calls);
    }
    assert_eq!(world.of_runs("/waiting_for/0/error/code")[2], "restored");
}

#[test]
fn an_idempotent_write_goes_again_unasked_only_with_the_arguments_in_the_backup() {
    let mut world = World::new();
    world.tool(json!({"name": "pay", "idempotent": true}));
    let run = world.run(payer(json!({"steps": [call("first", "pay"), call("second", "pay")]})));
    let call_id = world.calls[0].call_id();
    world.restore("1h");
    resume(&mut world, false);
    assert_eq!(world.reply(done(json!(1))).call_id(), call_id);
    assert_eq!(world.trace(run)["waiting_for"][0]["kind"], "resolution");
}

#[test]
fn an_operator_can_vouch_for_all_writes_but_those_that_were_in_flight() {
    let mut world = World::new();
    let in_flight = world.run(payer(json!({})));
    let later = world.run(payer(json!({"steps": [nap(), call("write", "pay")]})));
    world.restore("1h");
    resume(&mut world, true);
    assert_eq!(world.calls.iter().map(|call| call.run).collect::<Vec<_>>(), [later]);
    assert_eq!(world.trace(in_flight)["waiting_for"][0]["kind"], "resolution");
}
