//! Stopping, restarting and replacing workers, and losing the broker.

use futures_util::TryStreamExt;
use rustix::process::Signal;

use crate::support::*;

fn pay_twice() -> Value {
    let second = tool_step("pay", json!({"n": 2})).with(json!({"id": "second"}));
    json!({"steps": [tool_step("pay", json!({"n": 1})), second], "guards": allow("pay")})
}

#[test]
fn sigterm_finishes_calls_in_flight_and_the_next_start_does_the_rest() {
    let mut weir = Weir::start();
    let pay = Endpoint::echo().write_tool(&weir, "pay");
    pay.hold();
    let run = weir.begin(&weir.agent(pay_twice()), json!({}));
    pay.called(1);
    let open_stream = weir.follow("/v1/events");
    weir.signal(Signal::TERM);
    wait_until("the worker to stop being ready", || {
        !weir.try_send("GET", "/readyz", "").is_ok_and(|reply| reply.status == 200)
    });
    pay.release();
    assert_eq!(weir.wait_for_exit().code(), Some(0));
    assert!(open_stream.count() > 0);
    assert_eq!(processes_using(&weir.data()), []);

    weir.launch();
    weir.ends(&run, "completed");
    assert_eq!(pay.args(), json!([{"n": 1}, {"n": 2}]));
}

#[test]
fn every_view_is_the_same_after_a_restart_a_rebuild_or_on_a_new_machine() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    let _tools = ["pay", "note"].map(|name| Endpoint::echo().write_tool(&weir, name));
    weir.template("job", json!([say("hi")]), json!({}));
    weir.ends(&weir.spawn(json!({"agentType": "job", "tenantId": "acme"})).1, "completed");
    weir.message("t", "hello");
    let steps = json!([tool_step("note", json!({})), tool_step("pay", json!({}))]);
    let triggers = json!([{"kind": "inbound_webhook"}, {"kind": "schedule", "cron": "@yearly"}]);
    let run = weir.run_once(json!({"steps": steps, "triggers": triggers, "guards": grant("note", "draft_only")})).id();
    let lists =
        ["templates?detail=full", "agent-tools", "agents", "runs", "approvals", "drafts", "messages", "keys", "events"];
    let views = |weir: &Weir| lists.map(|list| weir.get(&format!("/v1/{list}")));
    let before = views(&weir);

    weir.stop();
    weir.launch();
    assert_eq!(views(&weir), before);
    weir.stop();
    for entry in std::fs::read_dir(weir.data().join("views")).unwrap() {
        // Only the files at the top are spoilt; a folder refuses the write.
        let _ = std::fs::write(entry.unwrap().path(), "damaged");
    }
    weir.launch();
    assert_eq!(views(&weir), before);
    weir.crash();
    let replacement = broker.worker().started();
    assert_eq!(views(&replacement), before);
    replacement.decide(&run, "approve");
    replacement.ends(&run, "completed");
}

#[test]
fn a_restart_does_not_read_the_whole_log_again() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    let agent = weir.agent(json!([say("hi")]));
    (0..100).for_each(|_| drop(weir.run(&agent, json!({}))));
    let log = broker.connect("private").stream("WEIR_DEFAULT_LOG").unwrap();
    let frames_read_by_launch = |weir: &mut Weir| -> u64 {
        let launched = jiff::Timestamp::now().as_nanosecond();
        weir.launch();
        let readers: Vec<_> = block_on(log.consumers().try_collect()).unwrap();
        let new_readers = readers.iter().filter(|reader| reader.created.unix_timestamp_nanos() >= launched);
        new_readers.map(|reader| reader.delivered.consumer_sequence).sum()
    };
    weir.stop();
    assert!(frames_read_by_launch(&mut weir) < 50);
    weir.stop();
    weir.lose_views();
    assert!(frames_read_by_launch(&mut weir) >= 100, "without views it must");
}

#[test]
fn namespaces_on_one_broker_share_nothing_and_views_follow_their_log() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    weir.agent(json!([say("hi")]));
    let neighbour = broker.worker().args(&["--namespace", "other"]).started();
    assert_eq!(neighbour.get("/v1/agents"), json!([]));
    let theirs = neighbour.agent(json!([say("hi")]));
    weir.stop();
    let moved = weir.args(&["--namespace", "other"]).started();
    assert_eq!(moved.get("/v1/agents").only().id(), theirs);
}

#[test]
fn each_worker_shows_a_write_at_once_and_a_standby_takes_over() {
    let broker = Broker::start();
    let mut leader = broker.worker().started();
    let pay = Endpoint::echo().write_tool(&leader, "pay");
    let standby = broker.worker().started();
    let mut stream = standby.follow("/v1/events");
    for (writer, reader) in [(&leader, &standby), (&standby, &leader)].repeat(5) {
        let member = reader.with_key(writer.user("member", "acme", "u").key());
        let run = writer.with_key(member.key()).run_once(json!([say("hi")]));
        assert_eq!(member.read_run(&run.id()), run);
    }
    standby.post("/spawn", json!({"agentType": "absent"})).refused(400, "unknown_agent_type");

    pay.hold();
    let run = standby.begin(&standby.agent(pay_twice()), json!({}));
    pay.called(1);
    leader.crash();
    pay.release();
    standby.events_when_ready();
    standby.waits_for(&run, "resolution");
    standby.post(&format!("/v1/runs/{run}/resolve"), json!({"step": "pay", "outcome": "done"})).is(200);
    standby.ends(&run, "completed");
    assert_eq!(pay.args(), json!([{"n": 1}, {"n": 2}]));

    leader.launch();
    let (events, nats) = (leader.events(), broker.connect("public"));
    assert_eq!(stream.first(events.items().len()), events);
    settle("the feed", || nats.feed(), |feed| *feed == events);
}

#[test]
fn a_frozen_leader_that_wakes_after_a_takeover_repeats_nothing() {
    let broker = Broker::start();
    let frozen = broker.worker().started();
    let pay = Endpoint::echo().write_tool(&frozen, "pay");
    let successor = broker.worker().started();
    let steps = json!([{"id": "nap", "type": "sleep", "for": "2s"}, wait_step("go"), tool_step("pay", json!({}))]);
    let run = frozen.begin(&frozen.agent(json!({"steps": steps, "guards": allow("pay")})), json!({}));
    frozen.signal(Signal::STOP);
    successor.events_when_ready();
    successor.signal_run(&run, "go", json!({}));
    let completed = successor.ends(&run, "completed");

    frozen.signal(Signal::CONT);
    assert_eq!(frozen.events_when_ready(), successor.events(), "it shows nothing stale");
    assert_eq!(frozen.read_run(&run), completed);
    let later = frozen.run_once(json!([say("hi")]));
    assert_eq!(successor.read_run(&later.id()), later);
    assert_eq!(pay.count(), 1);
}

#[test]
fn all_runs_end_when_the_broker_restarts_during_a_takeover() {
    let mut broker = Broker::start();
    let mut first = broker.worker().started();
    let look = Endpoint::echo().read_tool(&first, "look");
    let second = broker.worker().started();
    let agent = first.agent(json!([tool_step("look", json!({})).with(quick_retry(10)), say("done")]));
    look.hold();
    (0..250).for_each(|_| drop(first.begin(&agent, json!({}))));
    look.called(250);
    first.crash();
    look.called(251);
    broker.crash();
    look.release();
    broker.launch();
    second.events_when_ready();
    assert_eq!(second.ended_runs(&agent, 250).pluck("/answer"), json!(vec!["done"; 250]));
}

#[test]
fn without_its_broker_a_worker_refuses_writes_and_loses_nothing() {
    let mut broker = Broker::start();
    let weir = broker.worker().started();
    let pay = Endpoint::echo().write_tool(&weir, "pay");
    let agent = weir.agent(pay_twice());
    broker.crash();
    let keyed = weir.with_header("Idempotency-Key", "once");
    keyed.post(&format!("/v1/agents/{agent}/runs"), json!({"input": {}})).is(503);
    weir.fetch("/readyz").is(503);
    weir.fetch("/healthz").is(200);
    assert_eq!(pay.count(), 0, "nothing is acted on before it is stored");

    broker.launch();
    weir.events_when_ready();
    let run = keyed.begin(&agent, json!({}));
    assert_eq!(weir.runs(&agent).only().id(), run);
}

#[test]
fn a_worker_does_not_start_on_a_log_that_has_lost_what_it_saw() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    weir.agent(json!([say("hi")]));
    weir.stop();
    let (private, name) = (broker.connect("private"), "WEIR_DEFAULT_LOG");
    let (frames, settings) = (private.stored(name), private.stream(name).unwrap().cached_info().config.clone());
    block_on(private.jetstream().delete_stream(name)).unwrap();
    block_on(private.jetstream().create_stream(settings)).unwrap();
    let (subject, first) = frames[0].clone();
    block_on(block_on(private.jetstream().publish(subject, first.into())).unwrap()).unwrap();

    let refused = finish(&mut weir.serve_command()).exits(1);
    assert!(refused.stderr.contains("has lost frames"), "{}", refused.stderr);
    weir.lose_views();
    weir.launch();
    assert_eq!(weir.get("/v1/agents"), json!([]));
}

#[test]
fn a_leader_whose_feed_cannot_read_the_views_ends() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    weir.agent(json!([say("hi")]));
    (0..40).for_each(|_| drop(weir.message("general", "hello")));
    weir.stop();
    {
        let database = fjall::Database::builder(weir.data().join("views")).open().unwrap();
        let events = database.keyspace("events", Default::default).unwrap();
        events.insert(events.first_key_value().unwrap().key().unwrap(), [0xff]).unwrap();
    }
    block_on(broker.connect("public").jetstream().delete_stream("WEIR_DEFAULT_EVENTS")).unwrap();
    assert!(finish(&mut weir.serve_command()).exits(1).stderr.contains("tasks crashed"));
}

#[test]
fn a_large_command_that_no_leader_takes_leaves_nothing_behind() {
    let broker = Broker::start();
    let (mut leader, standby) = (broker.worker().started(), broker.worker().started());
    leader.crash();
    let steps: Vec<Value> = (0..20).map(|index| set_step(&format!("v{index}"), "x".repeat(40_000))).collect();
    let keyed = standby.with_header("Idempotency-Key", "large");
    wait_until("the standby to lead", || keyed.post("/v1/agents", json!({"steps": steps})).status == 201);
    let store = block_on(broker.connect("private").jetstream().get_object_store("WEIR_DEFAULT_OBJECTS")).unwrap();
    let objects = || block_on(async { store.list().await.unwrap().try_collect::<Vec<_>>().await.unwrap() });
    wait_until("its copies to go", || objects().iter().all(|object| !object.name.starts_with("_transit")));
}

#[test]
fn a_worker_stops_loudly_at_a_frame_that_is_not_its_logs() {
    let broker = Broker::start();
    let mut weir = broker.worker().started();
    weir.agent(json!([say("hi")]));
    weir.stop();
    broker.connect("private").publish("weir.default.log", "", "not a frame");
    let refused = finish(&mut weir.serve_command()).exits(1);
    assert!(refused.stderr.contains("frame"), "{}", refused.stderr);
}

impl Client {
    /// The events, once this worker can again vouch for its reads; until then it may only answer 503.
    #[track_caller]
    fn events_when_ready(&self) -> Value {
        eventually("a leader", || Some(self.fetch("/v1/events?limit=1000")).filter(|reply| reply.status != 503)).is(200)
    }
}
