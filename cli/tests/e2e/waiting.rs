//! `sleep`, `wait`, cancelling, and `?wait`.

use crate::support::*;

#[test]
fn a_sleep_keeps_its_deadline_across_a_crash() {
    let mut weir = Weir::start();
    let sleeper =
        |fields| weir.agent(json!([json!({"id": "nap", "type": "sleep"}).with(fields), set_step("woke", "{{ now }}")]));
    let long = weir.begin(&sleeper(json!({"for": "{{ input.days }}d"})), json!({"days": 400}));
    let timer = weir.waits_for(&long, "timer");
    assert!(timer["until"].time() > jiff::Timestamp::now() + seconds(399 * 86_400));
    let until = sleeper(json!({"until": "{{ input.at }}"}));
    weir.run(&until, json!({"at": "2001-01-01T00:00:00Z"}))
        .has(json!({"status": "completed", "steps": [{"output": null}, {}]}));
    weir.run(&until, json!({"at": "teatime"})).has(failure("expression_error"));
    let deadline = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 2).unwrap();
    let short = weir.begin(&until, json!({"at": deadline}));

    weir.crash_and_rebuild();
    assert!(weir.ends(&short, "completed")["output"].time() >= deadline);
    assert_eq!(weir.waits_for(&long, "timer"), timer);
    weir.assert_replays(&short);
}

#[test]
fn early_signals_are_kept_in_order_and_each_is_used_once() {
    let mut weir = Weir::start();
    let items = for_each(json!([1, 2, 3]), wait_step("item"));
    let run = weir.begin(&weir.agent(json!([wait_step("start"), items])), json!({}));
    weir.signal_run(&run, "item", json!("first"));
    let repeated = weir.with_header("Idempotency-Key", "second");
    (0..2).for_each(|_| repeated.signal_run(&run, "item", json!([2])));
    weir.crash_and_restart();
    weir.waits_for(&run, "signal").has(json!({"step": "start"}));
    weir.signal_run(&run, "start", Value::Null);
    weir.waits_for(&run, "signal").has(json!({"step": "each[2].item", "name": "item"}));
    weir.poke(&format!("/v1/runs/{run}/signals/item")).is(200);
    assert_eq!(weir.ends(&run, "completed")["output"], json!(["first", [2], {}]));
    weir.poke(&format!("/v1/runs/{run}/signals/item")).is(409);
    weir.assert_replays(&run);

    let impatient = wait_step("never").with(json!({"timeout": "30ms", "on_error": "continue"}));
    assert_eq!(weir.run_once(json!([impatient, say("{{ errors.never.code }}")]))["answer"], "timeout");
}

#[test]
fn a_wait_takes_the_first_matching_event_of_its_tenant_since_the_run_began() {
    let mut weir = Weir::start();
    let answer = json!({"id": "answer", "type": "wait", "event": "message.received",
        "match": "event.data.thread_id == input.thread"});
    let agent = weir.agent(json!([wait_step("go"), answer]));
    weir.message("early", "before the run");
    let [early, late] = ["early", "late"].map(|thread| weir.begin(&agent, json!({"thread": thread})));
    weir.message("early", "kept");
    weir.message("early", "second");
    weir.crash_and_restart();
    for run in [&early, &late] {
        weir.signal_run(run, "go", json!({}));
    }
    weir.ends(&early, "completed")["output"]
        .has(json!({"type": "message.received", "data": {"message": {"text": "kept"}}}));

    weir.waits_for(&late, "event").has(json!({"step": "answer"}));
    weir.with_header("X-Tenant-Id", "globex").message("late", "another tenant's");
    weir.message("late", "awaited");
    assert_eq!(weir.ends(&late, "completed")["output"]["data"]["message"]["text"], "awaited");
    for run in [&early, &late] {
        weir.assert_replays(run);
    }
}

#[test]
fn cancelling_ends_a_run_whatever_it_is_doing() {
    let weir = Weir::start();
    let echo = Endpoint::echo().read_tool(&weir, "echo");
    let after = tool_step("echo", json!({})).with(json!({"id": "after"}));
    echo.hold();
    let runs = [tool_step("echo", json!({})), wait_step("never"), json!({"id": "nap", "type": "sleep", "for": "1h"})]
        .map(|step| weir.begin(&weir.agent(json!([step, after])), json!({})));
    echo.called(1);
    for run in &runs {
        weir.poke(&format!("/v1/runs/{run}/cancel")).is(200).has(json!({"status": "cancelled"}));
    }
    echo.release();
    let completed = weir.run_once(json!([after])).id();
    for run in &runs {
        weir.ends(run, "cancelled").has(json!({"steps": [{"status": "cancelled"}]}));
        weir.assert_replays(run);
    }
    assert_eq!((echo.count(), weir.events_of("run.cancelled", 3).items().len()), (2, 3));
    weir.poke(&format!("/v1/runs/{completed}/cancel")).is(200).has(json!({"status": "completed"}));
}

#[test]
fn a_waiting_request_returns_at_the_end_or_at_its_deadline() {
    let weir = Weir::start();
    let agent = weir.agent(json!([{"id": "nap", "type": "sleep", "for": "{{ input.nap }}"}]));
    let slow = weir.post(&format!("/v1/agents/{agent}/runs?wait=50ms"), json!({"input": {"nap": "1h"}})).is(202);
    slow.has(json!({"status": "waiting", "ended_at": null, "waiting_for": [{"kind": "timer", "step": "nap"}]}));
    let quick = weir.begin(&agent, json!({"nap": "300ms"}));
    assert_eq!(weir.get(&format!("/v1/runs/{quick}?wait=60s"))["status"], "completed");
    assert_eq!(weir.get("/v1/runs?status=waiting").only()["id"], slow["id"]);
}

#[test]
fn a_pause_ends_every_wait_for_its_runs_since_it_needs_a_person() {
    let weir = Weir::start();
    let agent = weir.agent(json!([wait_step("go")]));
    std::thread::scope(|scope| {
        let held = scope.spawn(|| weir.post(&format!("/v1/agents/{agent}/runs?wait=10m"), json!({})));
        let command = scope.spawn(|| weir.cli(&["run", &agent]));
        let waiting = json!({"waiting_for": [{"kind": "signal"}], "needs_person": false});
        wait_until("both runs", || weir.runs(&agent).matching(waiting.clone()).items().len() == 2);
        weir.poke(&format!("/v1/agents/{agent}/pause")).is(200);
        wait_until("the held answer", || held.is_finished());
        held.join().unwrap().is(200).has(json!({"status": "waiting", "needs_person": true}));
        assert!(command.join().unwrap().exits(1).stderr.contains("its agent to be resumed"));
    });
    weir.poke(&format!("/v1/agents/{agent}/resume")).is(200);
    weir.runs(&agent).has(json!([{"needs_person": false}, {"needs_person": false}]));
}
