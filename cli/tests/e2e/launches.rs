//! Commands, launched by `weir serve` on its own machine.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const SLEEPS_WITH_A_CHILD: &str = r#"sleep 600 & printf '%s\n%s\n' $$ $! > "$SCRATCH/pids"; wait"#;

fn long_lived() -> Value {
    json!({"lifecycle": "long-lived"})
}

#[test]
fn a_process_gets_a_cleared_environment_and_its_input_and_gives_its_output() {
    let scratch = Scratch::new();
    let weir = Weir::configure().env("AI_MODEL", "small").env("AI_URL", "far").env("PRIVATE", "no").started();
    let mut runtime = scratch.script(r#"env > "$SCRATCH/env"; cat "$WEIR_INPUT" > "$WEIR_OUTPUT""#);
    let defaults = json!({"AI_URL": "near", "AGENT_ID": "forged", "WEIR_URL": "forged", "TASK": "default"});
    runtime["envDefaults"] = runtime["envDefaults"].with(defaults);
    let registered = weir.post("/v1/templates", json!({"agentType": "worker", "runtimeSpec": runtime})).is(201);
    assert_eq!(registered["warnings"].mentions("AGENT_ID").mentions("WEIR_URL").items().len(), 2);

    let (task, large) = ("count $(these) \"words\"", "é".repeat(700_000));
    let request =
        json!({"agentType": "worker", "tenantId": "acme", "userId": "u 1", "task": task, "input": {"text": large}});
    let (agent, run) = weir.spawn(request);
    assert!(weir.ends(&run, "completed")["output"] == json!({"text": large, "task": task}));
    weir.read_agent(&agent).has(json!({"status": "completed", "host": "local", "address": null}));
    weir.assert_replays(&run);
    let expected = "agent.spawned run.started step.started step.launched agent.activated step.completed run.completed agent.completed";
    assert_eq!(
        weir.get(&format!("/v1/agents/{agent}/events")).pluck("/type"),
        json!(Vec::from_iter(expected.split(' ')))
    );

    let lines = scratch.lines("env");
    let mut seen: BTreeMap<&str, &str> = lines.iter().filter_map(|line| line.split_once('=')).collect();
    let (url, of_the_shell) = (weir.url(), ["PWD", "OLDPWD", "SHLVL", "_"]);
    for name in ["PATH", "PORT", "SCRATCH", "WEIR_INPUT", "WEIR_OUTPUT", "WEIR_TOKEN"] {
        assert!(seen.remove(name).is_some_and(|value| !value.is_empty()), "{name}");
    }
    seen.retain(|name, _| !of_the_shell.contains(name));
    let expected = json!({
        "AGENT_ID": agent, "AGENT_TYPE": "worker", "TENANT_ID": "acme", "USER_ID": "u 1", "PARENT_ID": "",
        "WEIR_URL": url, "REGISTRY_URL": url, "ORCHESTRATOR_URL": url, "AI_MODEL": "small", "AI_URL": "near", "TASK": task,
    });
    assert_eq!(json!(seen), expected);
}

#[test]
fn each_way_of_failing_names_its_cause() {
    let weir = Weir::start();
    let shell = |script: &str| json!({"command": ["sh", "-c", script]});
    for (runtime, request, code, words) in [
        (shell("exit 7"), json!({}), "exit_code", "code 7"),
        (shell("exit 3").with(long_lived()), json!({}), "exit_code", "code 3"),
        (shell("kill -9 $$"), json!({}), "exit_code", "signal 9"),
        (shell("echo done > $WEIR_OUTPUT"), json!({}), "invalid_output", "WEIR_OUTPUT"),
        (shell("head -c 34000000 /dev/zero > $WEIR_OUTPUT"), json!({}), "output_too_large", "32 MiB"),
        (shell("true"), json!({"task": "x".repeat(200_000)}), "launch_failed", "TASK"),
        (json!({"command": ["no-such-program"]}), json!({}), "command_not_found", "no-such-program"),
        (json!({"image": "reporter:1"}), json!({}), "runtime_unavailable", "/nonexistent/weir-test/docker.sock"),
    ] {
        let (agent, run) = weir.launched(runtime, request);
        weir.ends(&run, "failed").has(failure(code))["error"].mentions(words);
        weir.read_agent(&agent).has(json!({"status": "failed"}));
        weir.assert_replays(&run);
    }
    let faulty = json!({"image": "a b", "resources": {"cpuLimits": "half", "memoryLimits": "256MB"}});
    let paths = ["/runtimeSpec/resources/cpuLimits", "/runtimeSpec/resources/memoryLimits", "/runtimeSpec/image"];
    weir.post("/v1/templates", json!({"agentType": "faulty", "runtimeSpec": faulty})).invalid_at(&paths);
}

#[test]
fn secrets_that_an_agent_gives_back_stay_out_of_the_log() {
    let weir = Weir::configure().env("AI_API_KEY", "sk-very-secret").env("AI_MODEL", "small").started();
    let script = r#"echo "[\"$WEIR_TOKEN\", \"$AI_API_KEY\", \"$AI_MODEL\"]" > "$WEIR_OUTPUT""#;
    let (_, run) = weir.launched(json!({"command": ["sh", "-c", script]}), json!({}));
    assert_eq!(weir.ends(&run, "completed")["output"], json!(["[redacted]", "[redacted]", "small"]));
}

#[test]
fn a_long_lived_agent_stays_active_after_exit_0_and_is_launched_only_once() {
    let weir = Weir::start();
    let (agent, run) = weir.launched(json!({"command": ["true"]}).with(long_lived()), json!({}));
    weir.ends(&run, "completed");
    weir.read_agent(&agent).has(json!({"status": "active", "address": null}));
    weir.poke(&format!("/v1/agents/{agent}/runs")).refused(409, "agent_is_launched");
    weir.post(&format!("/v1/runs/{run}/fork"), json!({"from_step": "launch"})).refused(409, "agent_is_launched");
    weir.put(&format!("/v1/agents/{agent}"), ir(json!([say("hi")]))).refused(409, "agent_is_launched");
    weir.put("/v1/agents/keyed", json!({"template": "worker"})).refused(409, "agent_is_launched");
}

#[test]
fn revoking_or_cancelling_stops_the_whole_process_group() {
    let weir = Weir::start();
    for (prefix, revokes, status) in [("", true, "revoked"), ("trap '' TERM; ", false, "failed")] {
        let scratch = Scratch::new();
        let runtime = scratch.script(&format!("{prefix}{SLEEPS_WITH_A_CHILD}")).with(long_lived());
        let (agent, run) = weir.launched(runtime, json!({}));
        let pids = scratch.lines("pids");
        weir.becomes(&agent, "active");
        weir.read_run(&run).has(json!({"status": "running", "waiting_for": []}));
        assert!(pids.iter().all(|pid| is_running(pid)));
        match revokes {
            true => weir.delete(&format!("/v1/agents/{agent}")).is(204),
            false => weir.poke(&format!("/v1/runs/{run}/cancel")).is(200),
        };
        wait_until("both to be gone", || !pids.iter().any(|pid| is_running(pid)));
        weir.read_agent(&agent).has(json!({"status": status}));
        weir.ends(&run, "cancelled");
    }
    let live = weir.data().join("launches/default/live");
    wait_until("their folders to be gone", || fs::read_dir(&live).unwrap().count() == 0);
}

#[test]
fn what_a_process_leaves_behind_ends_with_it() {
    let (weir, scratch) = (Weir::start(), Scratch::new());
    let (_, run) = weir.launched(scratch.script(r#"sleep 600 & echo $! > "$SCRATCH/pid""#), json!({}));
    weir.ends(&run, "completed");
    wait_until("its child to be gone", || !is_running(&scratch.lines("pid")[0]));
}

#[test]
fn a_process_is_adopted_after_a_crash_and_its_exit_meanwhile_is_not_lost() {
    let (mut weir, scratch) = (Weir::start(), Scratch::new());
    let script =
        r#"echo $$ >> "$SCRATCH/$TASK.pid"; await $TASK; echo "bye from $TASK"; echo 42 > "$WEIR_OUTPUT"; exit $TASK"#;
    let [stays, fails, completes] = ["00", "9", "0"].map(|task| {
        let spawned = weir.launched(scratch.script(script), json!({"task": task}));
        (spawned.0, spawned.1, scratch.lines(&format!("{task}.pid")).remove(0))
    });
    weir.crash();
    ["9", "0"].into_iter().for_each(|task| scratch.touch(task));
    wait_until("two to exit", || !is_running(&fails.2) && !is_running(&completes.2));
    weir.lose_views();
    weir.launch();

    weir.ends(&fails.1, "failed")["error"].mentions("code 9");
    assert_eq!(weir.ends(&completes.1, "completed")["output"], 42);
    weir.prints(&completes.0, "bye from 0\n");
    weir.becomes(&stays.0, "active");
    weir.stop();
    weir.launch();
    scratch.touch("00");
    assert_eq!(weir.ends(&stays.1, "completed")["output"], 42);
    assert_eq!(["00", "9", "0"].map(|task| scratch.lines(&format!("{task}.pid")).len()), [1; 3]);
}

#[test]
fn crashes_in_a_burst_of_spawns_double_nothing() {
    let (mut weir, scratch) = (Weir::start(), Scratch::new());
    let runtime = scratch.script(r#"echo "$AGENT_ID" >> "$SCRATCH/started""#);
    let mut spawned = vec![weir.launched(runtime, json!({}))];
    for _ in 0..3 {
        spawned.extend((0..8).map(|_| weir.spawn(json!({"agentType": "worker"}))));
        weir.crash_and_restart();
    }
    spawned.iter().for_each(|(_, run)| drop(weir.ends(run, "completed")));
    let mut started = scratch.lines("started");
    started.sort();
    spawned.sort();
    assert_eq!(started, Vec::from_iter(spawned.into_iter().map(|(agent, _)| agent)));
}

#[test]
fn a_killed_supervisor_fails_its_agent_and_leaves_no_orphan() {
    let (weir, scratch) = (Weir::start(), Scratch::new());
    let script = format!(r#"echo $PPID > "$SCRATCH/supervisor"; {SLEEPS_WITH_A_CHILD}"#);
    let (agent, run) = weir.launched(scratch.script(&script), json!({}));
    let pids = scratch.lines("pids");
    weir.becomes(&agent, "active");
    kill_process(Pid::from_raw(scratch.lines("supervisor")[0].parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    weir.ends(&run, "failed").has(failure("launch_lost"));
    wait_until("both to be gone", || !pids.iter().any(|pid| is_running(pid)));
}

#[test]
fn a_spawn_step_waits_for_a_process() {
    let weir = Weir::start();
    let runtime = json!({"command": ["sh", "-c", r#"echo "\"$PARENT_ID\"" > "$WEIR_OUTPUT""#]});
    weir.post("/v1/templates", json!({"agentType": "worker", "runtimeSpec": runtime})).is(201);
    let steps = json!([{"id": "child", "type": "spawn", "template": "worker"}]);
    let run = weir.run_once(json!({"steps": steps, "delegation": {"allowedChildTypes": ["worker"]}}));
    assert_eq!(run["output"]["output"], run["agent_id"]);
}

#[test]
fn logs_are_followed_to_the_end_bounded_and_kept_from_other_users() {
    let (weir, scratch) = (Weir::start(), Scratch::new());
    let script = r#"echo one; echo two >&2; await go; printf 'a \033[2J b\nlast'"#;
    let (agent, _) = weir.launched(scratch.script(script), json!({"tenantId": "acme", "userId": "owner"}));
    let followed = scratch.path("followed");
    let mut follower = Process::spawn(&mut weir.cli_command(&["logs", &agent, "-f"]), &followed);
    wait_until("the first lines", || fs::read_to_string(&followed).unwrap() == "one\ntwo\n");
    scratch.touch("go");
    assert!(follower.wait().success());
    assert_eq!(fs::read_to_string(&followed).unwrap(), "one\ntwo\na \\u001b[2J b\nlast\n");
    assert!(!weir.get(&format!("/v1/agents/{agent}/events")).to_string().contains("last"));

    let path = format!("/v1/agents/{agent}/logs?after=4");
    assert!(weir.user("member", "acme", "owner").fetch(&path).text.starts_with("two\n"));
    weir.user("member", "acme", "colleague").fetch(&path).refused(403, "forbidden");
    weir.user("member", "other", "owner").fetch(&path).refused(404, "agent_not_found");
    weir.fetch(&format!("/v1/agents/{}/logs", weir.agent(json!([say("hi")])))).refused(409, "agent_not_launched");

    let (noisy, run) = weir.launched(scratch.script("yes | head -c 5000000; echo end"), json!({}));
    weir.ends(&run, "completed");
    let kept = weir.fetch(&format!("/v1/agents/{noisy}/logs"));
    assert!(kept.text.ends_with("y\nend\n") && (1 << 19..=1 << 20).contains(&kept.text.len()));
    assert_eq!(kept.header("log-offset"), (5_000_004 - kept.text.len()).to_string());
    assert!(weir.cli(&["logs", &noisy]).exits(0).stderr.contains("no longer kept"));
}

#[test]
fn chat_reaches_the_port_of_a_long_lived_agent() {
    let (mut weir, scratch) = (Weir::start(), Scratch::new());
    let runtime = scratch.script(r#"echo $PORT > "$SCRATCH/port"; await end"#).with(long_lived());
    let (mute, _) = weir.launched(runtime.with(json!({"command": ["sleep", "600"]})), json!({}));
    weir.post(&format!("/v1/agents/{mute}/message"), json!({"message": "hi"})).refused(409, "chat_not_supported");
    let (agent, _) = weir.launched(runtime.with(json!({"supportsChat": true})), json!({"tenantId": "acme"}));
    let address = format!("127.0.0.1:{}", scratch.lines("port")[0]);
    serve_chat(&address);
    weir.becomes(&agent, "active").has(json!({"address": format!("http://{address}")}));

    let path = format!("/v1/agents/{agent}/message");
    weir.crash_and_restart();
    let answer = weir.post(&path, json!({"message": "hi", "sessionId": "a/../b?c"})).is(200);
    assert_eq!(answer, json!({"session": "a/../b?c", "heard": "hi"}));
    weir.post(&path, json!({"message": "break"})).refused(502, "chat_failed").mentions("500");
    weir.post(&path, json!({"message": "hi", "sessionId": ".."})).invalid_at(&["/sessionId"]);
    weir.user("viewer", "acme", "u").post(&path, json!({"message": "hi"})).refused(403, "forbidden");
    weir.poke(&format!("/v1/agents/{agent}/pause")).is(200);
    weir.post(&path, json!({"message": "hi"})).refused(409, "agent_not_active");
}

#[test]
fn a_parent_finds_its_child_and_chats_with_it_by_its_own_token() {
    let (weir, scratch) = (Weir::start(), Scratch::new());
    let script = r#"printf '%s\n' $WEIR_TOKEN $PORT > "$SCRATCH/$AGENT_ID"; await end"#;
    let runtime = scratch.script(script).with(long_lived()).with(json!({"supportsChat": true}));
    let template =
        json!({"agentType": "worker", "runtimeSpec": runtime, "delegation": {"allowedChildTypes": ["worker"]}});
    weir.post("/v1/templates", template).is(201);
    let (parent, _) = weir.spawn(json!({"agentType": "worker", "tenantId": "acme"}));
    let as_parent = weir.with_key(&scratch.lines(&parent)[0]);
    let (child, _) = as_parent.spawn(json!({"agentType": "worker"}));
    let [token, port] = scratch.lines(&child).try_into().unwrap();
    let found = settle("the child's address", || as_parent.read_agent(&child), |child| child["address"].is_string());
    assert_eq!(found["address"], format!("http://127.0.0.1:{port}"));
    assert!(weir.cli(&["show", &child]).exits(0).stdout.contains(&found.text("address")));

    serve_chat(&format!("127.0.0.1:{port}"));
    as_parent
        .post(&format!("/v1/agents/{child}/message"), json!({"message": "hi"}))
        .is(200)
        .has(json!({"heard": "hi"}));
    let upwards = weir.with_key(&token).post(&format!("/v1/agents/{parent}/message"), json!({"message": "hi"}));
    upwards.refused(404, "agent_not_found");
}

/// Stands in for an agent's own server.
pub fn serve_chat(address: &str) {
    use axum::extract::{Json, Path};
    use axum::http::StatusCode;
    let answer = async |Path(session): Path<String>, Json(body): Json<Value>| {
        let status = if body["message"] == "break" { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
        (status, Json(json!({"session": session, "heard": body["message"]})))
    };
    let routes = axum::Router::new().route("/agents/chat/{session}", axum::routing::post(answer));
    block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await.unwrap();
        drop(tokio::spawn(axum::serve(listener, routes).into_future()));
    });
}

#[test]
fn a_renewed_credential_is_kept_out_of_the_output_and_the_logs() {
    let (weir, scratch) = (Weir::configure().env("AI_API_KEY", "sk-very-secret").started(), Scratch::new());
    let script = r#"await go; new=$(cat "$SCRATCH/token"); echo "$WEIR_TOKEN, $AI_API_KEY, $new."; echo "{\"token\": \"$new\"}" > "$WEIR_OUTPUT""#;
    let (agent, run) = weir.launched(scratch.script(script), json!({}));
    weir.becomes(&agent, "active");
    let renewed = weir.as_agent(&agent);
    renewed.get("/v1/whoami");
    fs::write(scratch.path("token"), renewed.key()).unwrap();
    scratch.touch("go");
    assert_eq!(weir.ends(&run, "completed")["output"], json!({"token": "[redacted]"}));
    assert_eq!(weir.prints(&agent, "."), "[redacted], [redacted], [redacted].\n");
    assert!(!weir.events().to_string().contains(renewed.key()));
}

#[test]
fn a_host_answers_while_its_server_waits_for_calls_to_end() {
    let (mut weir, scratch) = (Weir::start(), Scratch::new());
    let (agent, _) = weir.launched(scratch.script("echo began; await end"), json!({}));
    weir.prints(&agent, "began");
    let tool = Endpoint::echo().read_tool(&weir, "slow");
    tool.hold();
    weir.begin(&weir.agent(json!([tool_step("slow", json!({}))])), json!({}));
    tool.called(1);
    weir.signal(Signal::TERM);
    wait_until("the stop to begin", || weir.output().contains("stopping"));
    assert_eq!(weir.fetch(&format!("/v1/agents/{agent}/logs")).text, "began\n");
    tool.release();
    assert!(weir.wait_for_exit().success());
}
