use serde_json::json;
use weir_engine::command::{CallOutcome, Command, Input};
use weir_schemas::log::{Resolution, Resource};
use weir_schemas::{Failure, Id, Json, limits};

use crate::world::*;

fn paying(world: &mut World) -> Id {
    world.run(json!({"steps": [call("a", "pay")], "guards": grant("pay", "auto_act_limited")}))
}

#[test]
fn an_outcome_and_the_next_intent_are_one_commit() {
    let mut world = World::new();
    world
        .run(json!({"steps": [call("a", "get"), with(call("b", "get"), json!({"args": {"n": "{{ steps.a + 1 }}"}}))]}));
    world.then(&["run.started", "step.started a"]);

    let commits = world.log.len();
    world.reply(done(json!(41)));
    world.then(&["step.completed a", "step.started b"]);
    assert_eq!((world.log.len() - commits, &world.calls[0].args), (1, &Json::small(&json!({"n": 42}))));
}

#[test]
fn a_read_backs_off_and_fails_after_its_attempts() {
    let mut world = World::new();
    let run = world.run(json!({"steps": [with(call("a", "get"), json!({"retry": {"max_attempts": 3}}))]}));
    let first = world.reply(lost());
    world.then(&["step.retrying a"]);
    world.pass("999ms");
    world.then(&[]);
    world.pass("1ms");
    world.then(&["step.dispatched a"]);
    let second =
        world.reply(CallOutcome::TurnedAway { error: Failure::new("tool_error", "429"), retry_after_ms: Some(30_000) });
    assert_eq!((first.call_id(), second.intent.attempt), (second.call_id(), 2));
    world.pass("29s");
    world.then(&[]);
    world.pass("1s");
    world.reply(lost());
    world.then(&["step.failed a", "run.failed"]);
    assert_eq!(world.trace(run)["steps"][0]["attempts"], 3);
}

#[test]
fn a_repeated_or_stale_outcome_changes_nothing() {
    let mut world = World::new();
    world.run(json!({"steps": [call("a", "get"), call("b", "get")]}));
    let cut = world.calls.pop_front().unwrap();
    world.restart("1s");
    world.then(&["step.retrying a", "step.dispatched a"]);
    world.answer(&cut, done(json!("stale")));
    world.then(&[]);
    let answered = world.reply(done(json!("fresh")));
    world.answer(&answered, done(json!("again")));
    world.then(&[]);
}

#[test]
fn a_five_minute_call_within_its_timeout_is_made_once() {
    let mut world = World::new();
    world.run(json!({"steps": [with(call("a", "get"), json!({"timeout": "10m"}))]}));
    world.pass("5m");
    world.then(&[]);
    assert_eq!(world.reply(done(json!(1))).timeout_ms, 600_000);
    assert!(world.calls.is_empty());
}

#[test]
fn a_write_cut_by_a_crash_waits_until_its_late_outcome_settles_it() {
    let mut world = World::new();
    let run = paying(&mut world);
    world.restart("1s");
    world.then(&["step.unresolved a"]);
    world.pass("30d");
    world.restart("1s");
    world.then(&[]);
    assert_eq!(world.trace(run)["waiting_for"][0]["kind"], "resolution");
    world.reply(done(json!("paid")));
    world.then(&["step.completed a", "run.completed"]);
    assert!(world.calls.is_empty());
}

#[test]
fn only_a_person_has_an_unknown_write_sent_again() {
    let mut world = World::new();
    let run = paying(&mut world);
    let first = world.reply(lost());
    world.then(&["step.unresolved a"]);
    let retry =
        Command::Resolve { run, step: None, attempt: None, resolution: Resolution::Retry, output: Json::null() };
    world.send(retry.clone()).unwrap();
    world.then(&["step.resolved a", "step.dispatched a"]);
    assert_eq!(world.send(retry).unwrap_err().code, "nothing_to_resolve");
    assert_eq!((world.calls.len(), world.calls[0].call_id()), (1, first.call_id()));
}

#[test]
fn word_about_an_earlier_attempt_does_not_send_a_write_again() {
    let mut world = World::new();
    let run = paying(&mut world);
    world.reply(lost());
    let retry =
        |attempt| Command::Resolve { run, step: None, attempt, resolution: Resolution::Retry, output: Json::null() };
    world.send(retry(Some(1))).unwrap();
    world.reply(lost());
    assert_eq!(world.trace(run)["waiting_for"][0]["attempt"], 2);
    assert_eq!(world.send(retry(Some(1))).unwrap_err().code, "other_attempt");
    assert!(world.calls.is_empty());
}

#[test]
fn a_successor_waits_for_the_calls_that_were_handed_over_but_not_for_ever() {
    let mut world = World::new();
    let (_finished, _abandoned) = (paying(&mut world), paying(&mut world));
    world.leader.resign(Some(28_000));
    world.commit();
    world.restart("10ms");
    world.then(&[]);
    world.reply(done(json!("paid")));
    world.then(&["step.completed a", "run.completed"]);
    world.restart("27s");
    world.then(&[]);
    world.pass("1s");
    world.then(&["step.unresolved a"]);
}

#[test]
fn the_inputs_of_unfinished_runs_are_held_to_a_limit() {
    let mut world = World::new();
    let agent = world.agent(json!({"steps": [{"id": "go", "type": "wait", "signal": "go"}]}));
    let start = Command::StartRun { agent, input: world.keep(&json!("x".repeat(limits::INLINE_BYTES - 2))) };
    let mut decide = |command| world.leader.decide(Input::Request(Box::new(world.request(command))), world.now);
    let taken: Vec<_> = std::iter::from_fn(|| decide(start.clone()).ok()).take(5_000).collect();
    assert_eq!(
        taken.len(),
        limits::UNFINISHED_INPUT_BYTES.div_ceil(limits::INLINE_BYTES + r#"{"kind":"manual"}"#.len())
    );
    assert_eq!(decide(start.clone()).unwrap_err().code, "too_many_runs");
    let Resource::Run(first) = taken[0] else { panic!("{:?}", taken[0]) };
    decide(Command::Cancel(first)).unwrap();
    decide(start).unwrap();
}

#[test]
fn calls_with_no_worker_use_no_attempts_and_only_one_probes() {
    let mut world = World::new();
    let runs = [paying(&mut world), paying(&mut world), paying(&mut world)];
    (0..3).for_each(|_| drop(world.reply(CallOutcome::NotTaken)));
    for _ in 0..20 {
        world.pass("50ms");
        assert!(world.calls.len() <= 1);
        world.calls.pop_front().into_iter().for_each(|probe| world.answer(&probe, CallOutcome::NotTaken));
    }
    assert_eq!(world.of_runs("/waiting_for/0/kind"), ["worker"; 3]);

    world.restart("1s");
    (0..3).for_each(|_| assert_eq!(world.reply(done(json!(1))).intent.attempt, 1));
    assert_eq!(runs.map(|run| world.trace(run)["status"].clone()), ["completed"; 3]);
}

#[test]
fn a_tool_gets_a_bounded_number_of_calls_at_once() {
    let mut world = World::new();
    let run = world.run(json!({"steps": [{"id": "all", "type": "for_each", "items": "{{ range(700) }}", "concurrency": 700, "steps": [call("a", "get")]}]}));
    assert_eq!(world.calls.len(), limits::CALLS_IN_FLIGHT_PER_TOOL);
    (0..700).for_each(|_| drop(world.reply(done(json!(1)))));
    assert_eq!(world.trace(run)["output"], json!(vec![1; 700]));
}

#[test]
fn a_tool_with_no_worker_does_not_hold_up_another_tenants_namesake() {
    let mut world = World::new();
    paying(&mut world);
    world.reply(CallOutcome::NotTaken);
    world.tenant = "globex".into();
    world.tool(json!({"name": "pay"}));
    paying(&mut world);
    assert_eq!(world.reply(done(json!(1))).tenant.unwrap(), "globex");
}
