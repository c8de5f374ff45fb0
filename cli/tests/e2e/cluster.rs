//! weir on three brokers.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use async_nats::{HeaderMap, Request};
use rustix::process::Signal;

use crate::support::*;

const LOG: (&str, &str) = ("private", "WEIR_DEFAULT_LOG");
const STREAMS: [(&str, &str); 5] = [
    LOG,
    ("private", "WEIR_DEFAULT_SECRET"),
    ("private", "OBJ_WEIR_DEFAULT_OBJECTS"),
    ("public", "WEIR_DEFAULT_EVENTS"),
    ("public", "WEIR_DEFAULT_INBOX"),
];

/// Sends the request under one key until it gets something other than a 503.
#[track_caller]
fn insist(weir: &Client, key: &str, method: &str, path: &str, body: &str) -> Reply {
    let keyed = weir.with_header("Idempotency-Key", key);
    eventually(path, || Some(keyed.send(method, path, body)).filter(|reply| reply.status != 503))
}

/// Until the worker that prints to `output` has connected, and found no leader.
fn wait_for_an_election(output: &Path) {
    let printed = || std::fs::read_to_string(output).unwrap_or_default();
    wait_until("the worker to wait", || printed().contains("waiting for the brokers"));
}

#[test]
fn workers_that_start_together_before_an_election_share_one_log_on_three_replicas() {
    let mut cluster = Cluster::configure([FSYNC; 3]);
    cluster.launch(0);
    let mut workers = [(); 3].map(|()| cluster.worker());
    let outputs = workers.each_ref().map(|worker| worker.path("serve.log"));
    thread::scope(|scope| {
        workers.iter_mut().for_each(|worker| drop(scope.spawn(|| worker.launch())));
        outputs.iter().for_each(|output| wait_for_an_election(output));
        (1..3).for_each(|broker| cluster.launch(broker));
    });

    let hooked = ir(json!([say("hi")])).with(json!({"triggers": [{"kind": "inbound_webhook"}]}));
    let agent = insist(&workers[0], "agent", "POST", "/v1/agents", &hooked.to_string()).is(201).id();
    let hooks = workers.each_ref().map(|worker| {
        let url = insist(worker, "", "GET", &format!("/v1/agents/{agent}"), "").is(200)["triggers"][0].text("url");
        url.split_once("/hooks/").unwrap().1.to_owned()
    });
    assert!(hooks.iter().all(|hook| *hook == hooks[0]), "they derive it from one secret: {hooks:?}");
    for (account, stream) in STREAMS {
        let info = cluster.ask(account, &format!("STREAM.INFO.{stream}"), Value::Null);
        info["config"].has(json!({"num_replicas": 3, "storage": "file", "allow_direct": false}));
    }
}

#[test]
fn nothing_is_lost_or_repeated_as_streams_change_leaders_and_brokers_fail() {
    let mut cluster = Cluster::start();
    let workers = [(); 2].map(|()| cluster.worker().started());
    let pay = Endpoint::echo().write_tool(&workers[0], "pay");
    let steps = json!([tool_step("pay", json!({"size": "{{ input.text | length }}"}))]);
    let agent = workers[0].agent(json!({"steps": steps, "guards": allow("pay")}));
    let (runs, mut sizes) = (format!("/v1/agents/{agent}/runs"), Vec::new());
    let mut work = |cluster: &Cluster| {
        // One large enough for the object store, through the standby; and one through the inbox.
        let (large, small) = (100_000 + sizes.len(), sizes.len());
        let body = json!({"input": {"text": "x".repeat(large)}}).to_string();
        let run = insist(&workers[1], &large.to_string(), "POST", &runs, &body).is(202).id();
        cluster.leader_of("public", "WEIR_DEFAULT_INBOX");
        let command = json!({"agent_id": agent, "input": {"text": "x".repeat(small)}});
        cluster.connect("public").publish("weir.default.in.default.run", "", command);
        sizes.extend([large, small]);
        pay.called(sizes.len());
        let read = || insist(&workers[1], "", "GET", &format!("/v1/runs/{run}"), "").is(200);
        settle("the run to complete", read, |run| run["status"] == "completed");
    };

    work(&cluster);
    STREAMS.iter().for_each(|(account, stream)| cluster.step_down(account, stream));
    work(&cluster);
    let leader = cluster.leader_of(LOG.0, LOG.1);
    cluster.crash(leader);
    work(&cluster);
    cluster.launch(leader);
    work(&cluster);

    let mut paid: Vec<usize> = serde_json::from_value(pay.args().pluck("/size")).unwrap();
    paid.sort();
    sizes.sort();
    assert_eq!(paid, sizes);
    workers[0].ended_runs(&agent, sizes.len());
    let (events, nats) = (workers[1].events(), cluster.connect("public"));
    settle("the feed", || nats.feed(), |feed| *feed == events);
}

#[test]
fn a_worker_leaves_a_broker_that_is_cut_off_from_the_rest() {
    let [own, nobodys] = [(); 2].map(|()| format!("127.0.0.1:{}", quiet_port()));
    let routes = format!("server_name: alone\ncluster {{ name: test, listen: {own}, routes: [nats://{nobodys}] }}");
    let alone = Broker::configure(FSYNC, &format!("{routes}\n{ACCOUNTS}")).started();
    let mut cluster = Cluster::configure([FSYNC; 3]);
    let urls = |account| format!("{},{}", alone.url(account), cluster.url(account));
    let mut worker = worker_at(&urls("private"), &urls("public"));
    let output = worker.path("serve.log");
    thread::scope(|scope| {
        scope.spawn(|| worker.launch());
        wait_for_an_election(&output);
        (0..3).for_each(|broker| cluster.launch(broker));
    });
    assert!(worker.output().contains("JetStream does not answer at alone"), "{}", worker.output());
    worker.run_once(json!([say("hi")])).has(json!({"status": "completed"}));
}

/// weir's fence is this header and nothing else.
#[test]
fn of_writers_that_expect_the_same_last_sequence_one_wins_whoever_leads_the_stream() {
    let mut cluster = Cluster::start();
    cluster.ask("private", "STREAM.CREATE.RACE", json!({"name": "RACE", "subjects": ["race"], "num_replicas": 3}));
    let (end, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let write = |(writer, nats): (usize, Nats)| {
        let mut acknowledged = Vec::new();
        while !is_over.load(Relaxed) {
            let (after, mut headers) = (end.load(Relaxed), HeaderMap::new());
            headers.insert("Nats-Expected-Last-Sequence", after.to_string());
            let body = format!("{after} {writer}");
            let request = Request::new().headers(headers).payload(body.clone().into());
            let reply = block_on(nats.client.send_request("race", request.timeout(Some(Duration::from_secs(1)))));
            let ack: Value = reply.map(|reply| serde_json::from_slice(&reply.payload).unwrap()).unwrap_or_default();
            match ack["error"]["description"].as_str() {
                Some(refusal) => {
                    end.store(refusal.rsplit(' ').next().and_then(|last| last.parse().ok()).unwrap_or(after), Relaxed)
                }
                None => acknowledged.extend(ack["seq"].as_u64().map(|sequence| (sequence as usize, body))),
            }
            thread::sleep(Duration::from_millis(2));
        }
        acknowledged
    };
    let acknowledged: Vec<_> = thread::scope(|scope| {
        // One at each broker, so that not all of them freeze with it.
        let writers =
            [0, 1, 2].map(|writer| (writer, cluster.connect_to(writer, "private"))).map(|it| scope.spawn(|| write(it)));
        let faults = scope.spawn(|| {
            let goes_on = || {
                let from = end.load(Relaxed);
                wait_until("more messages", || end.load(Relaxed) > from + 30);
            };
            for _ in 0..3 {
                goes_on();
                cluster.step_down("private", "RACE");
            }
            let leader = cluster.leader_of("private", "RACE");
            cluster.signal(leader, Signal::STOP);
            goes_on();
            cluster.signal(leader, Signal::CONT);
            goes_on();
            cluster.crash(cluster.leader_of("private", "RACE"));
            goes_on();
        });
        let ended = faults.join();
        is_over.store(true, Relaxed);
        ended.unwrap();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let last = acknowledged.iter().map(|(sequence, _)| *sequence).max().unwrap();
    let read = |sequence: usize| {
        let message = cluster.ask("private", "STREAM.MSG.GET.RACE", json!({"seq": sequence}))["message"].text("data");
        String::from_utf8(base64::Engine::decode(&base64::prelude::BASE64_STANDARD, message).unwrap()).unwrap()
    };
    let stored: Vec<String> = (1..=last).map(read).collect();
    for (after, body) in stored.iter().enumerate() {
        assert!(body.starts_with(&format!("{after} ")), "`{body}` is stored after {after}");
    }
    acknowledged.iter().for_each(|(sequence, body)| assert_eq!(stored[sequence - 1], *body));
}

#[test]
fn one_broker_that_does_not_fsync_or_a_stream_on_too_few_replicas_is_refused() {
    let mut cluster = Cluster::configure([FSYNC, "", FSYNC]);
    (0..3).for_each(|broker| cluster.launch(broker));
    let inbox = json!({"name": "WEIR_DEFAULT_INBOX", "subjects": ["weir.default.in.>"], "num_replicas": 1});
    cluster.ask("public", "STREAM.CREATE.WEIR_DEFAULT_INBOX", inbox);
    let refusal = |worker: Weir| json!(finish(&mut worker.serve_command()).exits(1).stderr);
    settle(
        "the broker to be named",
        || refusal(cluster.worker()),
        |said| said.to_string().contains("fsync: broker-1."),
    );
    refusal(cluster.worker().args(&["--accept-no-fsync"]))
        .mentions("INBOX")
        .mentions("num_replicas must be at least 3");
}

#[test]
fn a_replaced_leader_does_not_publish_the_past_again() {
    let (mut private, mut public) = (Broker::start(), Broker::start());
    let worker = || worker_at(&private.url("private"), &public.url("public"));
    let frozen = worker().env("WEIR_LOG", "weir_workers::jetstream=debug").started();
    let successor = worker().started();
    let agent = frozen.agent(json!([for_each("{{ range(600) | list }}", set_step("same", "{{ item }}"))]));
    frozen.signal(Signal::STOP);
    insist(&successor, "", "GET", "/readyz", "").is(200);
    successor.run(&agent, json!({}));
    let (events, nats) = (successor.events(), public.connect("public"));
    assert!(events.items().len() > 1_100, "more than it looks back through");
    settle("the feed", || nats.feed(), |feed| *feed == events);

    // It wakes to find the feed's connection lost, and cannot learn from the log that it leads no more.
    private.crash();
    public.crash();
    public.launch();
    frozen.signal(Signal::CONT);
    let nats = public.connect("public");
    wait_until("it to hold back", || {
        let stored = nats.stream("WEIR_DEFAULT_EVENTS").unwrap().cached_info().state.messages;
        assert!(stored <= events.items().len() as u64, "the feed has grown to {stored} events");
        frozen.output().contains("cannot tell whether this worker still leads")
    });
}
