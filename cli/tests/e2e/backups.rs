//! Backing up a running server, and restoring it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use crate::support::*;

#[track_caller]
fn back_up(weir: &Weir, name: &str) -> PathBuf {
    let file = weir.path(name);
    weir.cli(&["backup", file.to_str().unwrap()]).exits(0);
    file
}

fn restore_command(file: &Path) -> Command {
    let mut command = weir_command();
    command.arg("restore").arg(file);
    command
}

fn restore_on(broker: &Broker, file: &Path) -> Command {
    let mut command = restore_command(file);
    command.args(["--nats", &broker.url("private"), "--nats-public", &broker.url("public")]);
    command
}

#[track_caller]
fn restored(file: &Path) -> Weir {
    let weir = Weir::configure();
    finish(restore_command(file).arg("--data").arg(weir.data())).exits(0);
    weir.started()
}

fn number(event: &Value) -> u64 {
    event.id().parse().unwrap()
}

#[test]
fn a_backup_made_under_load_brings_back_every_acknowledged_run_with_objects_and_keys() {
    let weir = Weir::start();
    let member = weir.user("member", "acme", "ann");
    let (agent, text) = (member.agent(json!([set_step("copy", "{{ input.text }}")])), "x".repeat(200_000));
    let large = member.run(&agent, json!({"text": text})).id();
    let (acknowledged, is_done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let (file, before) = std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) && acknowledged.lock().unwrap().len() < 5_000 {
                    let run = member.run(&agent, json!({"text": "small"})).id();
                    acknowledged.lock().unwrap().push(run);
                }
            });
        }
        wait_until("some load", || acknowledged.lock().unwrap().len() > 30);
        let before = acknowledged.lock().unwrap().clone();
        let file = back_up(&weir, "backup");
        is_done.store(true, Ordering::Relaxed);
        (file, before)
    });
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    member.fetch("/v1/backup").refused(403, "forbidden");
    assert!(weir.cli(&["backup", file.to_str().unwrap()]).exits(1).stderr.contains("exists"));

    let copy = restored(&file);
    assert_eq!(copy.key(), weir.key());
    let member = copy.with_key(member.key());
    before.iter().for_each(|run| _ = member.read_run(run).has(json!({"status": "completed"})));
    assert_eq!(member.read_run(&large)["output"], text);
    copy.cli(&["verify"]).exits(0);
}

#[test]
fn event_ids_pass_over_all_that_followed_the_backup_and_every_reader_crosses_the_gap() {
    let weir = Weir::start();
    let agent = weir.agent(json!([say("hello")]));
    weir.nats().publish("weir.default.in.default.run", "", json!({"agent_id": agent}));
    weir.ended_runs(&agent, 1);
    let (file, kept) = (back_up(&weir, "backup"), weir.events());
    weir.run(&agent, json!({}));

    let (mut last_used, count) = (number(weir.events().items().last().unwrap()), kept.items().len());
    // The same backup twice, and then the backup of a restored log.
    let mut copies: Vec<Weir> = Vec::new();
    for round in 0..3 {
        let mut copy = restored(&if round < 2 { file.clone() } else { back_up(&copies[1], "again") });
        let mut live = copy.follow("/v1/events");
        copy.cli(&["resume"]).exits(0);
        // The new inbox counts from 1 again.
        copy.nats().publish("weir.default.in.default.run", "", json!({"agent_id": agent}));
        copy.ended_runs(&agent, 2 + round / 2);
        let events = copy.events();
        assert_eq!(events.items()[..count], kept.items()[..]);
        events[count].has(json!({"type": "log.restored", "data": {"last_event_id": kept[count - 1]["id"]}}));
        assert!(number(events.matching(json!({"type": "log.restored"})).items().last().unwrap()) > last_used);
        assert_ascending_ids(&events);
        assert_eq!(live.first(events.items().len()), events);
        assert_eq!(copy.get_all("/v1/events?limit=2"), events);
        let in_the_gap = format!("/v1/events?after={}", count + 2);
        assert_eq!(copy.follow(&in_the_gap).first(1).only(), events[count]);
        copy.crash_and_rebuild();
        settle("the feed", || copy.nats().feed(), |feed| *feed == events);
        copy.cli(&["verify"]).exits(0);
        last_used = number(events.items().last().unwrap());
        copies.push(copy);
    }
}

#[test]
fn effects_stay_paused_across_restarts_and_a_write_of_the_lost_tail_is_not_sent_again() {
    let weir = Weir::start();
    let (pay, look) = (Endpoint::echo().write_tool(&weir, "pay"), Endpoint::echo().read_tool(&weir, "look"));
    let steps = json!([wait_step("go"), tool_step("look", json!({})), tool_step("pay", json!({}))]);
    let run = weir.begin(&weir.agent(json!({"guards": allow("pay"), "steps": steps})), json!({}));
    weir.waits_for(&run, "signal");
    let file = back_up(&weir, "backup");
    weir.signal_run(&run, "go", json!({}));
    weir.ends(&run, "completed");

    let mut copy = restored(&file);
    copy.signal_run(&run, "go", json!({}));
    let fresh = copy.run_once(json!({"guards": allow("pay"), "steps": [tool_step("pay", json!({}))]}));
    fresh.has(json!({"status": "waiting", "waiting_for": [{"kind": "effects_paused"}]}));
    copy.crash_and_rebuild();
    copy.waits_for(&run, "effects_paused");
    copy.get("/v1/effects").has(json!({"paused": true}));
    assert!(copy.cli(&["trace", &run]).exits(0).stdout.contains("weir resume"));
    copy.user("member", "default", "ann").poke("/v1/effects/resume").refused(403, "forbidden");
    assert_eq!((look.count(), pay.count()), (1, 1));

    copy.poke("/v1/effects/resume").is(200).has(json!({"paused": false}));
    copy.ends(&fresh.id(), "completed");
    copy.waits_for(&run, "resolution").has(json!({"step": "pay", "error": {"code": "restored"}}));
    copy.cli(&["resolve", &run, "--done"]).exits(0);
    copy.ends(&run, "completed");
    assert_eq!(pay.bodies().pluck("/run_id"), json!([run, fresh.id()]));
    assert_ne!(pay.bodies()[0]["call_id"], pay.bodies()[1]["call_id"]);
    copy.cli(&["resume", "--send-writes", "--json"]).exits(0).json().has(json!({"doubts_work_before": null}));
}

#[test]
fn views_that_outlive_a_restore_are_made_again_and_then_notice_lost_frames() {
    let mut weir = Weir::start();
    let (agent, file) = (weir.agent(json!([say("hello")])), back_up(&weir, "backup"));
    weir.run(&agent, json!({}));
    weir.stop();
    let (store, older) = (weir.data().join("broker"), weir.path("older"));
    fs::remove_dir_all(&store).unwrap();
    finish(restore_command(&file).arg("--data").arg(weir.data())).exits(0);
    finish(Command::new("cp").arg("-a").arg(&store).arg(&older)).exits(0);
    weir.launch();
    assert_eq!(weir.runs(&agent), json!([]));
    weir.stop();

    fs::remove_dir_all(&store).unwrap();
    fs::rename(older, store).unwrap();
    assert!(finish(&mut weir.serve_command()).exits(1).stderr.contains("has lost frames"));
}

#[test]
fn a_launch_waits_for_the_resume_and_one_that_was_owed_asks_first() {
    let (weir, scratch) = (Weir::start(), Scratch::new());
    let runtime = json!({"command": ["sh", "-c", format!("echo $AGENT_ID >> {}", scratch.path("started").display())]});
    weir.post("/v1/templates", json!({"agentType": "once", "runtimeSpec": runtime})).is(201);
    let (owed, owed_run) = weir.spawn(json!({"agentType": "once", "host": "later"}));
    weir.waits_for(&owed_run, "worker");

    let copy = Weir::configure().args(&["--host-name", "later"]);
    finish(restore_command(&back_up(&weir, "backup")).arg("--data").arg(copy.data())).exits(0);
    let copy = copy.started();
    let (fresh, fresh_run) = copy.spawn(json!({"agentType": "once"}));
    copy.waits_for(&fresh_run, "effects_paused");
    copy.cli(&["resume"]).exits(0);
    copy.ends(&fresh_run, "completed");
    copy.waits_for(&owed_run, "resolution");
    assert_eq!(scratch.lines("started"), [fresh.as_str()]);
    copy.cli(&["resolve", &owed_run, "--retry"]).exits(0);
    copy.ends(&owed_run, "completed");
    assert_eq!(scratch.lines("started"), [fresh, owed]);
}

#[test]
fn a_damaged_backup_is_refused_with_the_cause_and_nothing_is_written() {
    let weir = Weir::start();
    weir.run(&weir.agent(json!([say("hello")])), json!({"text": "x".repeat(100_000)}));
    let file = back_up(&weir, "backup");
    finish(weir_command().arg("verify").arg(&file)).exits(0);
    let whole = fs::read(&file).unwrap();
    let flipped = |place: usize| [&whole[..place], &[whole[place] ^ 1], &whole[place + 1..]].concat();
    let damages = [
        (Vec::new(), "cut short"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (flipped(17), "damaged at byte 14"),
        (flipped(40), "damaged between bytes"),
        (flipped(whole.len() / 2), "damaged between bytes"),
        ([&whole[..], b"\n"].concat(), "past its end"),
        (b"{}".to_vec(), "not a backup"),
    ];
    for (bytes, cause) in damages {
        fs::write(&file, bytes).unwrap();
        let refusal = finish(restore_command(&file).arg("--data").arg(weir.path("copy"))).exits(1).stderr;
        assert!(refusal.contains(cause) && !weir.path("copy").exists(), "{cause}: {refusal}");
        finish(weir_command().arg("verify").arg(&file)).exits(1);
    }
}

#[test]
fn a_restore_never_goes_over_existing_data() {
    let (mut weir, broker) = (Weir::start(), Broker::start());
    let (agent, file) = (weir.agent(json!([say("hello")])), back_up(&weir, "backup"));
    weir.stop();
    let is_refused = |command: &mut Command| assert!(finish(command).exits(1).stderr.contains("never goes over"));
    is_refused(restore_command(&file).arg("--data").arg(weir.data()));
    let outside = broker.worker().started();
    is_refused(&mut restore_on(&broker, &file));
    outside.cli(&["verify"]).exits(0);

    finish(restore_on(&broker, &file).args(["--namespace", "copy"])).exits(0);
    is_refused(restore_on(&broker, &file).args(["--namespace", "copy"]));
    let workers = [(); 2].map(|()| broker.worker().args(&["--namespace", "copy"]).started());
    workers[1].cli(&["resume"]).exits(0);
    workers[1].run(&agent, json!({})).has(json!({"answer": "hello"}));
    workers.iter().for_each(|worker| drop(worker.cli(&["verify"]).exits(0)));
}

#[test]
fn a_restore_that_is_cut_off_cannot_be_served_and_can_be_made_again() {
    let (weir, broker) = (Weir::start(), Broker::start());
    let agent = weir.agent(json!([say("hello")]));
    let (run, file) = (weir.run(&agent, json!({"text": "x".repeat(100_000)})).id(), back_up(&weir, "backup"));
    // An object store with no room holds the restore up part of the way through.
    let nats = broker.connect("private");
    let cramped = async_nats::jetstream::object_store::Config {
        bucket: "WEIR_DEFAULT_OBJECTS".into(),
        max_bytes: 1_024,
        ..Default::default()
    };
    block_on(nats.jetstream().create_object_store(cramped)).unwrap();
    let mut restoring = Process::spawn(&mut restore_on(&broker, &file), &weir.path("restore.log"));
    wait_until("the restore to stall", || fs::read_to_string(weir.path("restore.log")).unwrap().contains("try again"));
    restoring.signal(Signal::KILL);
    restoring.wait();

    let worker = broker.worker();
    assert!(finish(&mut worker.serve_command()).exits(1).stderr.contains("has not finished"));
    finish(&mut restore_on(&broker, &file)).exits(0);
    worker.started().read_run(&run).has(json!({"answer": "hello"}));
}

#[test]
fn a_backup_moves_a_namespace_to_three_replicas_and_not_to_a_broker_that_does_not_fsync() {
    let (weir, cluster) = (Weir::start(), Cluster::start());
    let (agent, text) = (weir.agent(json!([set_step("copy", "{{ input.text }}")])), "x".repeat(100_000));
    let (run, file) = (weir.run(&agent, json!({"text": text})).id(), back_up(&weir, "backup"));
    let lax = Broker::configure("sync_interval: 1s", ACCOUNTS).started();
    assert!(finish(&mut restore_on(&lax, &file)).exits(1).stderr.contains("--accept-no-fsync"));
    finish(restore_on(&lax, &file).arg("--accept-no-fsync")).exits(0);

    let accounts = ["--nats", &cluster.url("private"), "--nats-public", &cluster.url("public")];
    finish(restore_command(&file).args(accounts)).exits(0);
    let copy = cluster.worker().started();
    assert_eq!(copy.read_run(&run)["output"], text);
    assert_eq!(cluster.connect("private").stream("WEIR_DEFAULT_LOG").unwrap().cached_info().config.num_replicas, 3);
    copy.cli(&["verify"]).exits(0);
    back_up(&copy, "again");
}
