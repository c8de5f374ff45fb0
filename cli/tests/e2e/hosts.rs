//! `weir host`, and launches among several workers.

use std::fs;
use std::process::Command;

use crate::support::*;

const WAITS: &str = r#"echo $$ >> "$SCRATCH/$AGENT_ID"; echo "on $AI_MACHINE"; await end"#;

fn host_command(broker: &Broker, weir: &Weir, folder: &str) -> Command {
    let mut command = weir_command();
    command.args(["host", "--name", "shed", "--nats", &broker.url("private"), "--agent-url", &weir.url()]);
    command.arg("--data").arg(weir.path(folder)).env("AI_MACHINE", "shed");
    command
}

fn start_host(broker: &Broker, weir: &Weir) -> Process {
    Process::spawn(&mut host_command(broker, weir, "shed"), &weir.path("host.log"))
}

#[test]
fn a_launch_waits_for_its_host_and_its_children_follow_it() {
    let (broker, scratch) = (Broker::start(), Scratch::new());
    let weir = broker.worker().started();
    let template = json!({"agentType": "worker", "runtimeSpec": scratch.script(WAITS), "delegation": {"allowedChildTypes": ["worker"]}});
    weir.post("/v1/templates", template).is(201);
    let spawned = weir.cli(&["spawn", "worker", "--host", "shed", "--json"]).exits(0).json();
    let agent = weir.get("/v1/agents?status=pending").only().has(json!({"host": "shed"})).id();
    spawned.mentions(&agent);
    let run = weir.runs(&agent).only().id();
    weir.waits_for(&run, "worker").has(json!({"host": "shed"}));
    weir.fetch(&format!("/v1/agents/{agent}/logs")).refused(503, "host_unavailable").mentions("shed");
    weir.poke(&format!("/v1/agents/{agent}/pause")).is(200).has(json!({"status": "paused"}));
    weir.poke(&format!("/v1/agents/{agent}/resume")).is(200).has(json!({"status": "pending"}));
    let mut follower = Process::spawn(&mut weir.cli_command(&["logs", &agent, "-f"]), &weir.path("followed"));
    let followed = || std::fs::read_to_string(weir.path("followed")).unwrap();
    wait_until("the follower to wait for the host", || followed().contains("Waiting, because the host `shed`"));

    let _host = start_host(&broker, &weir);
    weir.becomes(&agent, "active");
    let (child, child_run) = weir.spawn(json!({"agentType": "worker", "parentId": agent}));
    weir.prints(&child, "on shed");
    assert!(finish(&mut host_command(&broker, &weir, "other")).exits(1).stderr.contains("already called `shed`"));
    scratch.touch("end");
    [run, child_run].iter().for_each(|run| drop(weir.ends(run, "completed")));
    assert!(follower.wait().success() && followed().contains("on shed"), "{}", followed());

    weir.template("program", json!([say("hi")]), json!({}));
    weir.post("/spawn", json!({"agentType": "program", "host": "shed"})).invalid_at(&["/host"]);
    let public = finish(weir_command().args(["host", "--name", "shed", "--nats", &broker.url("public")])).exits(1);
    assert!(public.stderr.contains("private"), "{}", public.stderr);
}

#[test]
fn a_host_that_was_down_stops_what_was_revoked_and_adopts_the_rest() {
    let (broker, scratch) = (Broker::start(), Scratch::new());
    let weir = broker.worker().started();
    let host = start_host(&broker, &weir);
    let spawn = || weir.launched(scratch.script(WAITS), json!({"host": "shed"}));
    let [(revoked, _), (kept, kept_run)] = [spawn(), spawn()];
    let pid = scratch.lines(&revoked).remove(0);
    weir.becomes(&kept, "active");
    drop(host);
    let (never_started, _) = spawn();
    [&revoked, &never_started].into_iter().for_each(|agent| _ = weir.delete(&format!("/v1/agents/{agent}")).is(204));
    assert!(is_running(&pid));

    let _host = start_host(&broker, &weir);
    wait_until("the revoked one to be gone", || !is_running(&pid));
    scratch.touch("end");
    weir.ends(&kept_run, "completed");
    assert_eq!(scratch.lines(&kept).len(), 1);
    assert!(!scratch.path(&never_started).exists());
}

#[test]
fn a_host_that_has_lost_its_disk_starts_nothing_again() {
    let (broker, scratch) = (Broker::start(), Scratch::new());
    let weir = broker.worker().started();
    let host = start_host(&broker, &weir);
    let (agent, run) = weir.launched(scratch.script(WAITS), json!({"host": "shed"}));
    weir.prints(&agent, "on shed");
    weir.becomes(&agent, "active");
    drop(host);
    fs::remove_dir_all(weir.path("shed")).unwrap();
    let _host = start_host(&broker, &weir);
    weir.ends(&run, "failed").has(failure("launch_lost"));
    wait_until("the process to be gone", || !is_running(&scratch.lines(&agent)[0]));
    assert_eq!(scratch.lines(&agent).len(), 1);
}

#[test]
fn a_new_leader_leaves_a_launch_to_its_own_host() {
    let (broker, scratch) = (Broker::start(), Scratch::new());
    let mut first = broker.worker().env("AI_MACHINE", "first").started();
    let second = broker.worker().env("AI_MACHINE", "second").started();
    let (agent, run) = second.launched(scratch.script(WAITS), json!({}));
    second.prints(&agent, "on first");
    first.crash();
    wait_until("the second to lead", || second.output().contains("leading the log"));
    let (later, later_run) = second.spawn(json!({"agentType": "worker"}));
    second.prints(&later, "on second");
    scratch.touch("end");
    second.ends(&later_run, "completed");
    first.launch();
    second.ends(&run, "completed");
    assert_eq!(scratch.lines(&agent).len(), 1);
}

#[test]
fn a_worker_that_has_lost_its_data_directory_adopts_its_processes() {
    let (broker, scratch) = (Broker::start(), Scratch::new());
    let mut weir = broker.worker().started();
    let script = r#"echo $$ >> "$SCRATCH/$AGENT_ID"; echo began; await $TASK; echo "\"$TASK\"" > "$WEIR_OUTPUT""#;
    let launched = ["early", "late"].map(|task| weir.launched(scratch.script(script), json!({"task": task})));
    launched.iter().for_each(|(agent, _)| drop(weir.becomes(agent, "active")));
    weir.crash();
    fs::remove_dir_all(weir.data()).unwrap();
    scratch.touch("early");
    wait_until("the first to end", || !is_running(&scratch.lines(&launched[0].0)[0]));
    weir.launch();
    assert_eq!(weir.ends(&launched[0].1, "completed")["output"], "early");
    assert_eq!(weir.prints(&launched[1].0, "began"), "began\n");
    scratch.touch("late");
    assert_eq!(weir.ends(&launched[1].1, "completed")["output"], "late");
    assert_eq!(scratch.lines(&launched[1].0).len(), 1);
}
