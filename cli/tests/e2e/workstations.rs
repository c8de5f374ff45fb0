//! A workstation as an agent: spawning one, overriding its definition, and who may do what.

use std::ffi::{CStr, c_char, c_int};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

use crate::cli::assert_shows;
use crate::support::*;

#[test]
fn a_spawn_assembles_in_the_current_folder_and_is_an_agent_like_any_other() {
    let desk = Desk::new();
    let finished = desk.run(&["spawn", "triage", "--task", "Sort them", "--json"]).exits(0);
    assert_eq!(finished.stderr, "");
    let spawned = finished.json();
    let (agent, run) = (spawned.id(), spawned.text("runId"));
    spawned.has(json!({"path": desk.project, "workspace": "bare", "platform": "claude-code", "start": ["claude"]}));
    assert!(agent.starts_with("triage-") && desk.project.join(".claude/settings.json").exists());

    let workstation = json!({"workspace": "bare", "path": desk.project, "definition": {"harness": {"model": "opus"}}});
    let listed = desk.run(&["status", "--json"]).exits(0).json().only();
    listed.has(json!({"id": agent, "status": "active", "template": "triage", "workstation": workstation}));
    assert_shows(&desk.run(&["status"]).exits(0).stdout, &[&agent, "bare", desk.project.to_str().unwrap()]);
    assert_shows(&desk.run(&["trace", &run]).exits(0).stdout, &["assemble", "completed"]);
    let run = desk.weir.ends(&run, "completed");
    run.has(json!({"input": {"task": "Sort them"}, "output": {"files": spawned["files"]}}));
    desk.weir.assert_replays(&run.id());
    let events = desk.run(&["events", &agent, "--json"]).exits(0).json();
    events[0].has(json!({"type": "agent.spawned", "data": {"workspace": "bare", "path": desk.project}}));
    assert_shows(&desk.run(&["logs", &agent]).exits(0).stdout, &["agent.spawned", "run.completed"]);

    let log = desk.weir.path("follow.log");
    let mut following = Process::spawn(&mut desk.command(&["logs", &agent, "-f"]), &log);
    desk.run(&["stop", &agent, "--json"]).exits(0).json().has(json!({"id": agent, "status": "revoked"}));
    assert!(following.wait().success() && fs::read_to_string(log).unwrap().contains("agent.revoked"));
    assert_eq!(desk.files(), Default::default());
}

#[test]
fn a_dry_run_shows_each_file_and_its_diff_and_needs_no_server() {
    let desk = Desk::without_server();
    desk.write("AGENTS.md", "Mine.\n");
    let before = snapshot(&desk.weir.path(""));
    let shown = desk.run(&["spawn", "triage", "--dry"]).exits(0).stdout;
    assert_shows(&shown, &["~ update AGENTS.md", "   Mine.\n", "  +Oldest first.", "+ create .mcp.json", "+Label it."]);
    let planned = desk.run(&["spawn", "triage", "--dry", "--json"]).exits(0).json();
    assert_eq!(snapshot(&desk.weir.path("")), before);
    assert_eq!(desk.run(&["spawn", "triage", "--json"]).exits(0).json()["files"], planned["files"].pluck("/path"));
}

#[test]
fn spawns_start_one_local_server_if_none_runs() {
    let desk = Desk::without_server();
    assert_shows(&desk.run(&["spawn", "triag"]).exits(1).stderr, &["did you mean `triage`?"]);
    assert!(!desk.weir.data().exists());
    let spawns = std::thread::scope(|scope| {
        let spawn = |name| {
            let desk = &desk;
            scope.spawn(move || desk.run(&["spawn", name]).exits(0))
        };
        ["triage", "review", "triage"].map(spawn).map(|thread| thread.join().unwrap())
    });
    assert_eq!(spawns.iter().filter(|spawn| spawn.stderr.contains("Started a server")).count(), 1);
    assert_eq!(desk.run(&["status", "--json"]).exits(0).json().items().len(), 3);
    let printed = || std::fs::read_to_string(desk.weir.data().join("serve.log")).unwrap();
    wait_until("its log to tell of a link, and not to hold one", || printed().contains("`weir console` prints a link"));
}

#[test]
fn a_server_that_cannot_start_or_be_reached_leaves_the_project_alone() {
    let (desk, absent) = (Desk::without_server(), Endpoint::closed(|_| Answer::hang_up()));
    let failed = finish(desk.command(&["spawn", "triage"]).env("WEIR_ADMIN_KEY", "short")).exits(1);
    assert_shows(&failed.stderr, &["cannot start a server", "WEIR_ADMIN_KEY"]);
    let failed = finish(desk.command(&["spawn", "triage"]).env("WEIR_URL", &absent.url).env("WEIR_API_KEY", "key"));
    assert_shows(&failed.exits(1).stderr, &["cannot reach"]);
    assert_eq!(desk.files(), Default::default());
}

/// The keyboard, and the terminal that it types on.
fn terminal() -> (File, File) {
    unsafe extern "C" {
        safe fn grantpt(descriptor: c_int) -> c_int;
        safe fn unlockpt(descriptor: c_int) -> c_int;
        safe fn ptsname(descriptor: c_int) -> *const c_char;
    }
    let mut options = File::options();
    options.read(true).write(true).custom_flags(rustix::fs::OFlags::NOCTTY.bits() as i32);
    let keyboard = options.open("/dev/ptmx").unwrap();
    let descriptor = keyboard.as_raw_fd();
    assert_eq!((grantpt(descriptor), unlockpt(descriptor)), (0, 0));
    // SAFETY: for an unlocked terminal this is a C string, which stays as it is until the next call.
    let name = unsafe { CStr::from_ptr(ptsname(descriptor)) };
    (keyboard, options.open(name.to_str().unwrap()).unwrap())
}

#[test]
fn overriding_the_workspace_warns_and_asks() {
    let desk = Desk::new();
    desk.define(
        "boxed",
        "model = 'opus'\n[env]\nworkspace = 'sandbox'\nimage = 'base'\n[env.secrets]\nkeys = ['PAGER_KEY']",
    );
    let warning = "warning: --bare overrides the workspace of `boxed`, which is sandbox";
    let answering = |answer: &str| {
        let (mut keyboard, terminal) = terminal();
        writeln!(keyboard, "{answer}").unwrap();
        finish(desk.command(&["spawn", "boxed", "--bare"]).stdin(terminal))
    };
    assert_shows(&desk.run(&["spawn", "boxed", "--bare"]).exits(1).stderr, &[warning, "--yes"]);
    assert_shows(&desk.run(&["spawn", "boxed", "--bare", "--dry"]).exits(0).stderr, &[warning]);
    for answer in ["n", ""] {
        assert_shows(&answering(answer).exits(1).stderr, &[warning, "[y/N]", "nothing was spawned"]);
    }
    assert_eq!((desk.files().len(), desk.weir.get("/v1/agents")), (0, json!([])));
    assert_shows(&answering("y").exits(0).stderr, &[warning, "PAGER_KEY is not set"]);
    assert_shows(&desk.run(&["spawn", "boxed", "--bare", "--yes"]).exits(0).stderr, &[warning]);
    assert_eq!(desk.weir.get("/v1/agents").pluck("/workstation/workspace"), json!(["bare", "bare"]));
    assert!(!desk.run(&["spawn", "triage", "--bare"]).exits(0).stderr.contains("overrides"));
    desk.run(&["spawn", "triage", "--bare", "--worktree"]).exits(2);
    assert_shows(&desk.run(&["spawn", "triage", "--host", "shed"]).exits(1).stderr, &["only a sandbox"]);
}

#[test]
fn a_sandboxs_keys_need_a_named_workspace_and_a_sandbox_needs_an_image() {
    let desk = Desk::new();
    for key in ["image = 'base'", "egress = []", "timeout = '1h'", "host = 'shed'", "command = ['sh']"] {
        desk.define("vague", &format!("[env]\n{key}"));
        for command in [&["spawn", "vague"][..], &["spawn", "vague", "--dry"]] {
            assert_shows(&desk.run(command).exits(1).stderr, &["vague.toml:4:", "workspace = \"sandbox\""]);
        }
    }
    let definition = json!({"worker": {"name": "vague"}, "compute": {"egress": []}});
    let request = json!({"workstation": {"definition": definition, "path": "/work"}});
    desk.weir.post("/spawn", request).invalid_at(&["/workstation/definition/compute/egress"]);
    desk.define("boxed", "[env]\nworkspace = 'sandbox'");
    assert_shows(&desk.run(&["doctor"]).exits(1).stderr, &["vague.toml:4:", "boxed.toml:3:", "needs an `image`"]);
    assert_shows(&desk.run(&["spawn", "boxed"]).exits(1).stderr, &["boxed.toml:3:", "needs an `image`"]);
    assert_shows(&desk.run(&["spawn", "boxed", "--dry"]).exits(0).stderr, &["boxed.toml:3:", "needs an `image`"]);
    assert!(!desk.run(&["list"]).exits(0).stdout.contains("faulty"));
    assert_eq!((desk.files().len(), desk.weir.get("/v1/agents")), (0, json!([])));

    desk.define("plain", "[env]\nworkspace = 'bare'\negress = []");
    assert_shows(&desk.run(&["spawn", "plain"]).exits(0).stderr, &["nothing confines `plain`", "`egress`"]);
    assert_shows(&desk.run(&["spawn", "vague", "--bare"]).exits(0).stderr, &["nothing confines `vague`"]);
}

#[test]
fn another_host_and_a_variable_that_a_sandbox_will_lack_are_warnings() {
    let desk = Desk::without_server();
    let boxed = "[shared]\nmcps = ['tracker']\n[env]\nworkspace = 'sandbox'\nimage = 'base'\nhost = 'inhouse'";
    let warnings = |host| desk.run(&["spawn", "boxed", "--dry", "--host", host]).exits(0).stderr;
    desk.define("boxed", boxed);
    assert_shows(&warnings("other"), &["--host other overrides", "inhouse", "does not get TRACKER_TOKEN"]);
    desk.define("boxed", &format!("{boxed}\n[env.secrets]\nkeys = ['TRACKER_TOKEN']"));
    assert!(!warnings("inhouse").contains("warning"));
}

#[test]
fn missing_variables_tools_and_versions_are_warnings() {
    let desk = Desk::new();
    let programs =
        [("go", "go version go1.220.1 linux/amd64"), ("node", "v22.3.0"), ("aws", "aws-cli/2.15.0 Python/3.11")];
    for (name, version) in programs {
        desk.write(desk.weir.path("bin").join(name), format!("#!/bin/sh\necho '{version}'\n"));
        fs::set_permissions(desk.weir.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let needs = "runtimes = { go = '1.22', node = '22' }\ntools = ['aws-cli@2', 'temporal-cli']";
    desk.define("needy", &format!("[env]\n{needs}\nrequired_vars = ['TRACKER_TOKEN', 'ABSENT_KEY', 'EMPTY_KEY']"));
    let mut spawn = desk.command(&["spawn", "needy", "--json"]);
    let spawned = finish(spawn.env("PATH", desk.weir.path("bin")).env("EMPTY_KEY", "")).exits(0);
    assert_eq!(desk.weir.read_agent(&spawned.json().id())["status"], "active");
    assert_shows(
        &spawned.stderr,
        &["ABSENT_KEY is not set", "EMPTY_KEY", "go 1.22 is needed", "1.220.1", "temporal-cli"],
    );
    assert_eq!(spawned.stderr.lines().count(), 4, "{}", spawned.stderr);
    let dry = |name| finish(desk.command(&["spawn", name, "--dry"]).env("PATH", desk.weir.path("bin"))).exits(0).stderr;
    assert_eq!(dry("needy"), spawned.stderr + "Dry run: nothing was spawned.\n");
    let (unknown, marker) = (desk.weir.path("bin/deploy"), desk.weir.path("marker"));
    desk.write(&unknown, format!("#!/bin/sh\necho 1 > '{}'\n", marker.display()));
    fs::set_permissions(unknown, fs::Permissions::from_mode(0o755)).unwrap();
    desk.define("risky", "[env]\ntools = ['deploy@1']");
    assert_shows(&dry("risky"), &["deploy 1 is needed, and --dry does not run"]);
    assert!(!marker.exists());
    let inferred = finish(desk.command(&["spawn", "review"]).env_remove("TRACKER_TOKEN")).exits(0);
    assert_shows(&inferred.stderr, &["TRACKER_TOKEN is not set"]);
}

#[test]
fn stop_works_from_another_folder_after_a_revoke_and_after_the_server_has_forgotten() {
    let mut desk = Desk::new();
    let agent = desk.spawn("triage");
    desk.weir.crash_and_rebuild();
    desk.weir.delete(&format!("/v1/agents/{agent}")).is(204);
    assert_shows(&desk.run(&["status"]).exits(0).stderr, &["still has files", &format!("weir stop {agent}")]);
    finish(desk.command(&["stop", &agent]).current_dir(desk.weir.path("home"))).exits(0);
    assert_eq!(desk.files(), Default::default());
    desk.stop(&agent);

    let (agent, other) = (desk.spawn("triage"), Weir::start());
    let stopped = desk.run(&["stop", &agent, "--data", other.data().to_str().unwrap()]).exits(0);
    assert_shows(&stopped.stderr, &["unknown to this server"]);
    assert_eq!(desk.files(), Default::default());
}

#[test]
fn a_member_spawns_a_definition_but_runs_nothing_and_replaces_nothing() {
    let desk = Desk::new();
    let weir = &desk.weir;
    weir.template("triage", json!([say("hi")]), json!({"oauthScopes": ["ledger"]}));
    let (template, marker) = (weir.get("/v1/templates/triage"), weir.path("marker"));
    desk.define("triage", &format!("[env]\nworkspace = 'bare'\ncommand = ['touch', '{}']", marker.display()));
    let (member, viewer) = (weir.user("member", "acme", "dev"), weir.user("viewer", "acme", "guest"));
    let spawn_with = |key: &str| finish(desk.command(&["spawn", "triage", "--json"]).env("WEIR_API_KEY", key));
    assert_shows(&spawn_with(viewer.key()).exits(1).stderr, &["forbidden"]);
    let spawned = spawn_with(member.key()).exits(0).json();
    let agent = member.read_agent(&spawned.id());
    agent.has(json!({"tenant_id": "acme", "user_id": "dev", "scopes": [], "host": null}));
    assert!(agent.text("spiffe_id").contains("/workstation/"));
    member.ends(&spawned.text("runId"), "completed");
    assert!(!marker.exists());
    assert_eq!(weir.get("/v1/templates/triage"), template);
    member.poke(&format!("/v1/agents/{}/runs", agent.id())).refused(409, "agent_is_launched");

    let request = json!({"workstation": {"definition": {"harness": {"name": "triage"}}, "path": "/work"}});
    let parent = member.agent(json!({"steps": [say("hi")], "delegation": {"allowedChildTypes": ["triage"]}}));
    member.post("/spawn", request.with(json!({"parentId": parent}))).is(403);
    member.post("/spawn", request.with(json!({"scopes": ["ledger"]}))).is(403);
    member.post("/spawn", request.with(json!({"host": "local"}))).invalid_at(&["/host"]);
    member.post("/spawn", request.with(json!({"agentType": "triage"}))).invalid_at(&["/agentType"]);
    let faulty = json!({"workstation": {"definition": {"harness": {}}, "path": "work"}});
    member.post("/spawn", faulty).invalid_at(&["/workstation/path", "/workstation/definition/harness/name"]);
}
