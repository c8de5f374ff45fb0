//! Planned stops, with another worker there to take over.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::*;

fn leads(worker: &Weir) -> bool {
    worker.fetch("/metrics").text.contains("weir_leading 1")
}

fn pay_and_look() -> Value {
    json!({"steps": [tool_step("pay", json!({})), tool_step("look", json!({}))], "guards": allow("pay")})
}

#[test]
fn the_standby_leads_while_the_stopping_worker_finishes_its_calls() {
    let broker = Broker::start();
    let mut first = broker.worker().started();
    let (pay, look) = (Endpoint::echo().write_tool(&first, "pay"), Endpoint::echo().read_tool(&first, "look"));
    let second = broker.worker().started();
    pay.hold();
    look.hold();
    let runs =
        [pay_and_look(), json!([tool_step("look", json!({}))])].map(|ir| first.begin(&first.agent(ir), json!({})));
    pay.called(1);
    look.called(1);

    first.signal(Signal::TERM);
    wait_until("the standby to lead", || leads(&second));
    for worker in [&first, &second] {
        assert_eq!(worker.run_once(json!([say("hi")]))["status"], "completed");
    }
    assert_eq!(runs.each_ref().map(|run| second.read_run(run)["status"].clone()), ["running", "running"]);
    pay.release();
    look.release();
    runs.iter().for_each(|run| drop(second.ends(run, "completed")));
    assert_eq!(first.wait_for_exit().code(), Some(0));
    assert_eq!((pay.count(), look.count()), (1, 2), "nothing was called again");
}

#[test]
fn a_call_that_was_handed_over_is_recorded_even_if_the_successor_dies() {
    let broker = Broker::start();
    let mut first = broker.worker().started();
    let (pay, _look) = (Endpoint::echo().write_tool(&first, "pay"), Endpoint::echo().read_tool(&first, "look"));
    let mut second = broker.worker().started();
    pay.hold();
    let run = first.begin(&first.agent(pay_and_look()), json!({}));
    pay.called(1);
    first.signal(Signal::TERM);
    wait_until("the standby to lead", || leads(&second));
    second.crash();
    pay.release();
    assert_eq!(first.wait_for_exit().code(), Some(0));

    second.launch();
    second.ends(&run, "completed");
    assert_eq!(pay.count(), 1);
}

#[test]
fn no_request_fails_while_the_other_workers_are_restarted_in_turn() {
    let broker = Broker::start();
    let mut restarted = [broker.worker().started(), broker.worker().started()];
    let steady = broker.worker().started();
    let (pay, _look) = (Endpoint::echo().write_tool(&steady, "pay"), Endpoint::echo().read_tool(&steady, "look"));
    let (agent, is_over, client) =
        (steady.agent(pay_and_look()), AtomicBool::new(false), steady.with_key(steady.key()));
    let runs: usize = std::thread::scope(|scope| {
        let keep_running = || {
            let more = std::iter::repeat(()).take_while(|()| !is_over.load(Ordering::Relaxed));
            more.map(|()| assert_eq!(client.run(&agent, json!({}))["status"], "completed")).count()
        };
        let clients = [(); 4].map(|()| scope.spawn(keep_running));
        for worker in &mut restarted {
            pay.called(pay.count() + 8);
            worker.stop();
            worker.launch();
        }
        is_over.store(true, Ordering::Relaxed);
        clients.map(|client| client.join().unwrap()).iter().sum()
    });
    assert_eq!(pay.count(), runs);
}
