//! The client commands, against a real server.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

fn greeter() -> Value {
    json!({"agentType": "greeter", "meta": {"description": "Says hello"}, "ir": ir(json!([say("Hello, {{ input.task }}")]))})
}

#[track_caller]
pub fn assert_shows(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// The words of the first line that starts with `start`.
#[track_caller]
fn row<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let Some(line) = text.lines().find(|line| line.starts_with(start)) else { panic!("no `{start}` in:\n{text}") };
    line.split_whitespace().collect()
}

#[test]
fn a_template_is_listed_shown_and_spawned() {
    let weir = Weir::start();
    weir.post("/v1/templates", greeter()).is(201);
    assert_shows(&weir.cli(&["list"]).exits(0).stdout, &["greeter", "Says hello"]);
    weir.cli(&["list", "--json"]).exits(0).json().matching(json!({"curated": null})).only().has(greeter());
    assert_eq!(row(&weir.cli(&["show", "greeter"]).exits(0).stdout, "say")[..3], ["say", "reply", "Hello,"]);
    assert_shows(&weir.cli(&["show", "nobody"]).exits(1).stderr, &["`nobody`", "weir list"]);

    let agent = weir.cli(&["spawn", "greeter", "--task", "Réviser", "--input", r#"{"n": 1}"#]).exits(0).stdout;
    let agent = agent.trim();
    weir.ended_runs(agent, 1).only().has(json!({"answer": "Hello, Réviser", "input": {"n": 1}}));
    weir.cli(&["show", agent, "--json"]).exits(0).json().has(json!({"id": agent, "template": "greeter"}));
    assert_shows(&weir.cli(&["spawn", "greter"]).exits(1).stderr, &["unknown_agent_type"]);
}

#[test]
fn a_spawn_is_in_the_default_tenant_unless_a_flag_the_key_or_a_parent_says_otherwise() {
    let weir = Weir::start();
    weir.post("/v1/templates", greeter()).is(201);
    let member = weir.user("member", "acme", "accounts");
    let parent = member.agent(json!({"steps": [say("hi")], "delegation": {"allowedChildTypes": ["greeter"]}}));
    let tenant_of = |key: &str, flags: &[&str]| {
        let mut command = weir.cli_command(&["spawn", "greeter", "--json"]);
        let agent = finish(command.args(flags).env("WEIR_API_KEY", key)).exits(0).json().text("workloadName");
        weir.get(&format!("/v1/agents/{agent}"))["tenant_id"].clone()
    };
    assert_eq!(tenant_of(weir.key(), &[]), "default");
    assert_eq!(tenant_of(weir.key(), &["--tenant", "zeta"]), "zeta");
    assert_eq!(tenant_of(weir.key(), &["--global"]), Value::Null);
    assert_eq!(tenant_of(weir.key(), &["--parent", &parent]), "acme");
    assert_eq!(tenant_of(member.key(), &[]), "acme");
}

#[test]
fn an_admin_sees_every_tenant_until_one_is_named() {
    let weir = Weir::start();
    let _mail = Endpoint::echo().write_tool(&weir, "mail");
    for tenant in ["acme", "zeta"] {
        let member = weir.user("member", tenant, "accounts");
        member.put("/v1/agents/mailer", ir(json!([tool_step("mail", json!({}))]))).is(201);
        assert_shows(&weir.cli(&["run", "mailer", "--tenant", tenant]).exits(1).stderr, &["weir approve"]);
    }
    for command in [&["status"][..], &["runs"], &["approvals"], &["events", "--type", "run.started"]] {
        let listed = |flags: &[&str]| finish(weir.cli_command(command).arg("--json").args(flags)).exits(0).json();
        assert_eq!(listed(&[]).items().len(), 2, "{command:?}");
        listed(&["--tenant", "acme"]).only().mentions("acme");
    }
}

#[test]
fn an_output_nested_to_the_limit_can_be_traced() {
    let weir = Weir::start();
    let deep = "[".repeat(127) + &"]".repeat(127);
    let answer = deep.clone();
    let _tool = Endpoint::new(move |_| Answer::text(200, &answer).header("content-type", "application/json"))
        .read_tool(&weir, "deep");
    let run = weir.begin(&weir.agent(json!([tool_step("deep", json!({}))])), json!({}));
    wait_until("the run to complete", || weir.cli(&["trace", &run]).exits(0).stdout.contains("output      [[["));
    assert_shows(&weir.cli(&["events", "--json"]).exits(0).stdout, &[&deep]);
}

#[test]
fn spawning_a_file_registers_it_and_a_dry_spawn_changes_nothing() {
    let weir = Weir::start();
    let _tool = Endpoint::echo().write_tool(&weir, "mail");
    let file = weir.path("mailer.json");
    fs::write(&file, json!({"agentType": "mailer", "ir": ir(json!([tool_step("mail", json!({}))]))}).to_string())
        .unwrap();
    let (file, before) = (file.to_str().unwrap(), weir.events());

    assert_eq!(row(&weir.cli(&["spawn", file, "--dry"]).exits(0).stdout, "mail"), ["mail", "mail", "mail", "ask"]);
    assert_eq!(weir.events(), before);

    let spawned = weir.cli(&["spawn", file, "--json"]).exits(0).json();
    weir.waits_for(&spawned.text("runId"), "approval");
    let parent = spawned.text("workloadName");
    assert_shows(&weir.cli(&["spawn", "mailer", "--dry", "--parent", &parent]).exits(1).stderr, &["may not spawn"]);
}

#[test]
fn status_lists_live_agents_and_stop_revokes_one_by_its_key() {
    let weir = Weir::start();
    let nightly =
        json!({"name": "Nightly", "triggers": [{"kind": "schedule", "cron": "0 3 * * *"}], "steps": [say("hi")]});
    let id = weir.put("/v1/agents/nightly", nightly).is(201).id();
    assert_shows(&weir.cli(&["status"]).exits(0).stdout, &[&id, "nightly", "active", "cron 0 3 * * * (next "]);

    weir.cli(&["stop", "nightly", "--json"]).exits(0).json().has(json!({"id": id, "status": "revoked"}));
    assert_eq!(weir.cli(&["status", "--json"]).exits(0).json(), json!([]));
    assert_eq!(weir.cli(&["status", "--all", "--json"]).exits(0).json().only().id(), id);
    weir.cli(&["stop", "nobody"]).exits(1);
}

#[test]
fn run_prints_only_the_answer_and_fails_when_the_run_does() {
    let weir = Weir::start();
    let nap = json!({"id": "nap", "type": "sleep", "for": "{{ input.nap }}"});
    let agent = weir.agent(json!([nap, say("{{ input.n + 1 }} it is")]));
    let slow = weir.cli(&["run", &agent, "--input", r#"{"nap": "1500ms", "n": 41}"#]).exits(0);
    assert_eq!(slow.stdout, "42 it is\n");

    let failed = weir.cli(&["run", &agent, "--input", r#"{"nap": "1ms"}"#]).exits(1);
    assert_eq!(failed.stdout, "");
    assert_shows(&failed.stderr, &["expression_error", "weir trace"]);

    let run = weir.cli(&["run", &agent, "--detach", "--input", r#"{"nap": "1h"}"#]).exits(0).stdout;
    weir.waits_for(run.trim(), "timer");
    assert_shows(&weir.cli(&["runs", "--status", "waiting"]).exits(0).stdout, &[run.trim(), "waits for timer"]);
    let newest = weir.cli(&["runs", &agent, "-n", "2", "--json"]).exits(0);
    assert_eq!(newest.json().pluck("/status"), json!(["waiting", "failed"]));
    assert_shows(&newest.stderr, &["newest 2"]);
}

#[test]
fn a_trace_shows_decisions_attempts_errors_and_what_is_awaited() {
    let weir = Weir::start();
    let _flaky = Endpoint::new(|call| Answer::status(if call.index < 2 { 500 } else { 200 }, json!("fine")))
        .read_tool(&weir, "flaky");
    let _broken = Endpoint::new(|_| Answer::status(400, json!("no such city"))).read_tool(&weir, "broken");
    let steps = json!([
        {"id": "first", "type": "tool", "tool": "flaky", "retry": {"backoff": "10ms"}},
        {"id": "second", "type": "tool", "tool": "broken", "on_error": "continue"},
        wait_step("go"),
    ]);
    let run = weir.begin(&weir.agent(steps), json!({}));
    weir.waits_for(&run, "signal");

    let trace = weir.cli(&["trace", &run]).exits(0).stdout;
    let first = row(&trace, "first");
    assert_eq!(first[..5], ["first", "flaky", "completed", "read", "3"], "{trace}");
    assert!(first[5].ends_with('s') && first[6].contains('█') && first[7] == "fine", "{trace}");
    assert_shows(&trace, &["no such city", "[tool_error]", "░", "`go` waits for the signal `go`"]);
    assert_eq!(weir.cli(&["trace", &run, "--json"]).exits(0).json(), weir.read_run(&run));
}

#[test]
fn replay_fails_on_a_changed_definition_and_shows_a_faulty_one_in_place() {
    let weir = Weir::start();
    let run = weir.run_once(json!([say("one")])).id();
    assert_shows(&weir.cli(&["replay", &run]).exits(0).stdout, &["matches"]);

    let file = weir.path("edited.yaml");
    let replay_with = |step: &str| {
        fs::write(&file, format!("name: Test\nsteps:\n  - {step}\n")).unwrap();
        weir.cli(&["replay", &run, "--ir", file.to_str().unwrap()])
    };
    replay_with("{id: say, type: reply, text: one}").exits(0);
    assert_shows(&replay_with("{id: say, type: reply, text: two}").exits(1).stdout, &["diverges", "say", "one", "two"]);
    assert_shows(&replay_with("{id: say, type: repply}").exits(1).stderr, &["edited.yaml:3:15"]);
}

#[test]
fn approvals_are_listed_whole_and_decided() {
    let weir = Weir::start();
    let mail = Endpoint::echo().write_tool(&weir, "mail");
    let args = json!({"text": "long ".repeat(200) + "and the catch"});
    let agent = weir.agent(json!([tool_step("mail", args.clone())]));
    for (verdict, status) in [("deny", "failed"), ("approve", "completed")] {
        let held = weir.cli(&["run", &agent]).exits(1);
        let approval = weir.cli(&["approvals", "--json"]).exits(0).json().only();
        assert_shows(&held.stderr, &[&format!("weir approve {}", approval.id())]);
        assert_shows(&weir.cli(&["approvals"]).exits(0).stdout, &[&approval.id(), &args.to_string()]);

        weir.cli(&[verdict, &approval.id(), "-m", "because", "--json"])
            .exits(0)
            .json()
            .has(json!({"comment": "because"}));
        weir.ends(&approval.text("run_id"), status);
        weir.cli(&[verdict, &approval.id()]).exits(1);
    }
    assert_eq!(mail.args(), json!([args]));
    assert_eq!(weir.cli(&["approvals", "--all", "--json"]).json().pluck("/status"), json!(["approved", "denied"]));
}

#[test]
fn resolve_finds_the_waiting_step_and_passes_on_each_outcome() {
    let weir = Weir::start();
    let answer = |call: &Call| if call.body["attempt"] == 1 { Answer::hang_up() } else { Answer::ok(json!("again")) };
    let _pay = Endpoint::new(answer).write_tool(&weir, "pay");
    let agent = weir.agent(json!({"steps": [tool_step("pay", json!({}))], "guards": allow("pay")}));
    let cases: [(&[&str], _, _); 3] = [
        (&["--done", "--output", r#""by hand""#], "completed", json!("by hand")),
        (&["--retry"], "completed", json!("again")),
        (&["--failed"], "failed", Value::Null),
    ];
    for (flags, status, output) in cases {
        let run = weir.begin(&agent, json!({}));
        weir.waits_for(&run, "resolution");
        finish(weir.cli_command(&["resolve", &run]).args(flags)).exits(0);
        assert_eq!(weir.ends(&run, status)["output"], output);
        assert_shows(&weir.cli(&["resolve", &run, "--done"]).exits(1).stderr, &["no step of this run waits"]);
    }
}

#[test]
fn events_are_listed_across_pages_and_can_be_narrowed() {
    let weir = Weir::start();
    let each = json!({"id": "each", "type": "for_each", "items": "{{ range(1100) | list }}", "steps": [say("hi")]});
    let long = weir.run_once(json!([each]));
    let short = weir.run_once(json!([say("hi")]));
    let events = weir.events();
    assert!(events.items().len() > 1000);
    assert_eq!(weir.cli(&["events", "--json"]).exits(0).json(), events);
    assert_eq!(weir.cli(&["events"]).exits(0).stdout.lines().count(), events.items().len());

    let ended = |flags: &[&str]| {
        finish(weir.cli_command(&["events", "--json", "--type", "run.completed"]).args(flags))
            .exits(0)
            .json()
            .pluck("/data/run_id")
    };
    assert_eq!(ended(&[]), json!([long.id(), short.id()]));
    assert_eq!(ended(&[&long.text("agent_id")]), json!([long.id()]));
    assert_eq!(ended(&["--run", &short.id()]), json!([short.id()]));
    assert_eq!(ended(&["--after", &events.items().last().unwrap().id()]), json!([]));
}

#[test]
fn following_events_resumes_after_a_crash_with_none_lost_or_repeated() {
    let mut weir = Weir::start();
    let agent = weir.agent(json!([say("hi")]));
    let printed = weir.path("followed");
    let mut command = weir_command();
    let mut follower =
        Process::spawn(command.args(["events", &agent, "-f", "--json", "--data"]).arg(weir.data()), &printed);
    let followed =
        || fs::read_to_string(&printed).unwrap().lines().filter_map(|line| line.parse::<Value>().ok()).collect();

    for _ in 0..2 {
        weir.run(&agent, json!({}));
        let events = weir.get(&format!("/v1/agents/{agent}/events"));
        settle("the follower to have every event once", followed, |seen| *seen == events);
        weir.crash_and_restart();
    }
    follower.signal(Signal::TERM);
    follower.wait();
}

#[test]
fn following_from_the_latest_event_resumes_from_where_it_began() {
    let weir = Weir::start();
    assert!(weir.cli(&["events", "--after", "latest"]).exits(2).stderr.contains("needs --follow"));
    // The first stream ends before it has had an event, so only its header says where it began.
    let server = Endpoint::new(|_| Answer::status(200, json!({})).header("events-after", "41"));
    let mut command = weir_command();
    command.args(["events", "-f", "--after", "latest"]).env("WEIR_URL", &server.url).env("WEIR_API_KEY", "key");
    let _follower = Process::spawn(&mut command, &weir.path("followed"));
    wait_until("it to resume", || server.calls().iter().any(|call| call.query["after"] == "41"));
}

#[test]
fn users_text_cannot_drive_the_terminal() {
    let weir = Weir::start();
    let _mail = Endpoint::echo().write_tool(&weir, "mail");
    let nasty = "a\u{1b}[2J\u{9b}31m\u{7}\r\u{202e}\u{7f}\nforged";
    let steps = json!([say("{{ input.text }}"), tool_step("mail", json!({"text": "{{ input.text }}"}))]);
    let agent = weir.agent(json!({"name": nasty, "steps": steps}));
    let run = weir.run(&agent, json!({"text": nasty})).id();
    let commands: [&[&str]; 5] = [&["status"], &["show", &agent], &["trace", &run], &["approvals"], &["events"]];
    for arguments in commands {
        for flags in [&[][..], &["--json"]] {
            // Forcing colour turns off the stripping of sequences that a pipe would otherwise get.
            let shown =
                finish(weir.cli_command(arguments).args(flags).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"))
                    .exits(0)
                    .stdout;
            assert_shows(&shown, &[r"a\u001b[2J\u009b31m"]);
            for raw in ["\u{1b}[2J", "\u{9b}", "\u{7}", "\r", "\u{202e}", "\u{7f}", "\nforged"] {
                assert!(!shown.contains(raw), "{arguments:?} printed {raw:?}");
            }
        }
    }
    assert_eq!(weir.cli(&["trace", &run, "--json"]).json()["answer"], nasty);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let weir = Weir::start();
    weir.run_once(json!([say("hi")]));
    for arguments in [&["events", "-f"][..], &["runs"], &["completions", "bash"]] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = weir.cli_command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""));
    }
}

#[test]
fn the_local_server_is_found_by_its_data_directory_while_it_runs() {
    let mut weir = Weir::start();
    let data = weir.data();
    let whoami = || finish(weir_command().args(["whoami", "--json"]).env("WEIR_DATA", &data));
    whoami().exits(0).json().has(json!({"role": "admin", "url": weir.url()}));
    assert_shows(&finish(weir.cli_command(&["whoami"]).env("WEIR_API_KEY", "wrong")).exits(1).stderr, &["key"]);
    weir.crash();
    assert_shows(&whoami().exits(1).stderr, &["no server is running from", "weir serve"]);
}
