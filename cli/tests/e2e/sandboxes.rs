//! Sandboxes: their files, their terminal, their end and who may have one.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};

use crate::support::podman::Podman;
use crate::support::sandboxes::Bench;
use crate::support::*;

/// For a test that needs no network besides loopback.
fn podman() -> Option<Podman> {
    is_in_own_network().then(Podman::start)
}

fn request(env: Value, sandbox: Value) -> Value {
    let definition = json!({"harness": {"name": "job"}, "env": json!({"workspace": "sandbox", "image": "shell", "command": ["sh"]}).with(env)});
    json!({"workstation": {"definition": definition, "path": "/srv/other", "sandbox": sandbox}})
}

#[test]
fn a_definition_only_asks_and_the_server_grants() {
    let config = "[secrets.BOUND]\nenv = 'SOURCE'\nhosts = ['api.example.com']\n\
                  [secrets.TEAM]\n[secrets.PAGER]\n[roles.member]\nsecrets = ['TEAM']\negress = ['127.0.0.1:81']\ntenants = ['acme']";
    let weir = Weir::configure().config(config).env("TEAM", "team-value").env("UNLISTED", "value").started();
    let (member, stranger) = (weir.user("member", "acme", "user-1"), weir.user("member", "globex", "user-2"));
    let secret = |name: &str| request(json!({"secrets": {"keys": [name]}}), json!({}));
    let egress = |entry: &str| request(json!({"egress": [entry]}), json!({}));
    for (client, body, code) in [
        (&member, request(json!({}), json!({"mountInode": 2})), "forbidden"),
        (&member, secret("PAGER"), "secret_not_granted"),
        (&member, request(json!({}), json!({"secrets": ["UNLISTED"]})), "secret_not_granted"),
        (&stranger, secret("TEAM"), "secret_not_granted"),
        (&*weir, secret("PAGER").with(json!({"role": "member"})), "secret_not_granted"),
        (&*weir, secret("WEIR_ADMIN_KEY"), "secret_not_granted"),
        (&*weir, secret("SOURCE"), "secret_not_granted"),
        (&member, egress("localhost:82"), "egress_not_granted"),
        (&stranger, egress("127.0.0.1:81"), "egress_not_granted"),
    ] {
        client.post("/spawn", body).refused(403, code);
    }
    member
        .post("/spawn", request(json!({"image": null}), json!({})))
        .invalid_at(&["/workstation/definition/env/image"]);
    assert_eq!(weir.get("/v1/agents"), json!([]));

    for (client, body, code) in [
        (&member, secret("TEAM"), "runtime_unavailable"),
        (&member, egress("127.0.0.1:81"), "runtime_unavailable"),
        (&*weir, secret("UNLISTED"), "runtime_unavailable"),
        (&*weir, secret("PAGER"), "secret_missing"),
    ] {
        weir.ends(&client.spawn(body).1, "failed").has(failure(code));
    }
    // The inbox has no route to check it, so there the host's order is what refuses.
    weir.nats().publish("weir.default.in.acme.spawn", "one", secret("PAGER"));
    weir.events_of("run.failed", 5)[4].mentions("secret_not_granted");
    weir.nats().publish("weir.default.in.acme.spawn", "two", request(json!({}), json!({"mountInode": 2})));
    weir.events_of("command.rejected", 1).mentions("only an admin key may mount");
}

#[test]
fn a_spawn_that_cannot_start_says_why_and_leaves_nothing_waiting() {
    let (weir, bench) = (Weir::start(), Bench::new());
    bench.define("true", "egress = ['api.example.com:443']");
    let plan =
        bench.cli(&Client::at("http://127.0.0.1:1"), &["spawn", "job", "--dry", "--platform", "codex"]).exits(0).stdout;
    for words in ["api.example.com:443", "/workspace/.codex/AGENTS.md", "+Fix the build."] {
        assert!(plan.contains(words), "{plan}");
    }
    for (client, more, words) in [
        (weir.with_key("weir_wrong"), &[][..], "needs a login"),
        (weir.with_key(weir.key()), &[], "runtime_unavailable"),
        (weir.with_key(weir.key()), &["--host", "absent"], "host_unavailable"),
    ] {
        let stderr = bench.cli(&client, &[&["spawn", "job"], more].concat()).exits(1).stderr;
        assert!(stderr.contains(words), "{stderr}");
    }
    assert_eq!(weir.get("/v1/agents").pluck("/status"), json!(["revoked", "failed"]));
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn the_project_is_mounted_and_the_workstation_assembled_beside_it() {
    let Some(podman) = podman() else { return };
    let (weir, bench) = (podman.weir(), Bench::new());
    let hook = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "./guard.sh"}]}]}});
    bench.write("catalogue/harnesses/claude-code/hooks/guard/hook.json", &hook.to_string());
    bench.write("catalogue/harnesses/claude-code/hooks/guard/guard.sh", "#!/bin/sh\necho guarded\n");
    bench.write(
        "claude",
        r#"#!/bin/sh
        echo "$@"; pwd; cat AGENTS.md ~/.claude/CLAUDE.md; ls ~/.claude/skills; echo "[$WEIR_TOKEN]"
        eval "$(sed -n 's/.*"command": "\(.*\)".*/\1/p' ~/.claude/settings.json | tr -d '\\')"
        touch .weir/mine .git/hooks/mine .git/mine; echo \;mine >> .git/config; mv .git aside; echo made > made.txt"#,
    );
    podman.derive("localhost/agent:1", &format!("install {:?} root/bin/", bench.path("claude")));
    bench.define_with("image = 'localhost/agent:1'\n[claude-code]\nhooks = ['guard']");
    bench.write("project/.weir/kept", "");
    for folder in ["project", "project/.weir", "project/.git", "project/.git/hooks", "project/.git/config"] {
        std::os::unix::fs::chown(bench.path(folder), Some(4321), Some(4321)).unwrap();
    }

    let printed = bench.output(&weir, &["--task=--fix it"]);
    for words in
        ["-p -- --fix it\n/workspace/project\nThe project's own rules.\n", "Fix the build.", "triage\n[]\nguarded\n"]
    {
        assert!(printed.contains(words), "{printed}");
    }
    assert_eq!(fs::metadata(bench.path("project/made.txt")).unwrap().uid(), 4321);
    assert!(printed.contains("Read-only") && !bench.path("project/.weir/mine").exists(), "{printed}");
    assert!(bench.path("project/.git/mine").exists() && !bench.path("project/.git/hooks/mine").exists());
    assert!(!bench.read("project/.git/config").contains(";mine"));
    let names = finish(Command::new("ls").arg("-A").arg(bench.project()).env("LC_ALL", "C")).stdout;
    assert_eq!(names, ".env\n.git\n.gitignore\n.weir\nAGENTS.md\nmade.txt\nnotes.txt\n");
    assert_eq!(bench.read("project/AGENTS.md"), "The project's own rules.\n");

    bench.define_with("image = 'localhost/agent:1'");
    assert!(bench.output(&weir, &["--input", r#"{"task": "mend"}"#]).starts_with("-p -- mend\n"));
    let (agent, run) = bench.spawn(&weir, &["--platform", "codex", "--task", "x"]);
    weir.ends(&run, "failed").has(failure("exit_code"));
    weir.prints(&agent, "cannot run `codex` in this image");
    weir.assert_replays(&run);
    bench.define_with("image = '127.0.0.1:1/absent'");
    assert!(bench.cli(&weir, &["spawn", "job"]).exits(1).stderr.contains("image_not_found"));
    podman.empties();
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn a_members_sandbox_works_on_a_copy_that_comes_back_even_after_a_stop() {
    let Some(podman) = podman() else { return };
    let (weir, bench) = (podman.weir(), Bench::new());
    let (member, colleague) = (weir.user("member", "acme", "user-1"), weir.user("member", "acme", "user-2"));
    // Large enough to travel in several pieces.
    finish(
        Command::new("sh")
            .args(["-c", "head -c 1000000 /dev/urandom > data.bin; ln -s ../catalogue link"])
            .current_dir(bench.project()),
    )
    .exits(0);
    let script = "ls -A | tr '\\n' ' '; echo more >> notes.txt; echo '[core] fsmonitor = x' >> .git/config; echo ready; exec sleep 600";
    bench.define(script, "");
    let (agent, _) = bench.spawn(&member, &[]);
    assert_eq!(member.prints(&agent, "ready"), ".git .gitignore AGENTS.md data.bin link notes.txt ready\n");
    assert!(!podman.run(&["inspect", "--format", "{{.Mounts}}", &agent]).contains(bench.project().to_str().unwrap()));
    assert!(bench.cli(&member, &["fetch", &agent, "../back"]).exits(1).stderr.contains("sandbox_running"));
    let files = format!("/v1/agents/{agent}/sandbox/files");
    member.send("POST", &files, "again").refused(409, "upload_conflict");
    colleague.send("POST", &files, "theirs").refused(403, "forbidden");

    bench.cli(&member, &["stop", &agent]).exits(0);
    assert!(bench.cli(&colleague, &["fetch", &agent, "../back"]).exits(1).stderr.contains("forbidden"));
    bench.cli(&member, &["fetch", &agent, "../back"]).exits(0);
    assert_eq!([bench.read("project/notes.txt"), bench.read("back/notes.txt")], ["draft\n", "draft\nmore\n"]);
    assert!(fs::read(bench.path("back/data.bin")).unwrap() == fs::read(bench.path("project/data.bin")).unwrap());
    assert!(bench.path("back/link").is_symlink() && !bench.path("back/.git/config").exists());
    assert_eq!(bench.git(&bench.path("back"), "log --format=%H"), bench.git(&bench.project(), "log --format=%H"));
    assert!(bench.cli(&member, &["fetch", &agent, "../back"]).exits(1).stderr.contains("already there"));
    podman.empties();
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn a_remote_host_runs_it_streams_its_log_and_gives_the_work_back() {
    let Some(podman) = podman() else { return };
    let (broker, bench) = (Broker::start(), Bench::new());
    let weir = broker.worker().env("TOKEN", "from-the-server").started();
    let mut host = weir_command();
    host.args(["host", "--name", "shed", "--nats", &broker.url("private"), "--agent-url", &weir.url()]);
    let _host = Process::spawn(
        host.args(["--docker", &podman.socket(), "--data"]).arg(weir.path("shed")),
        &weir.path("host.log"),
    );
    wait_until("the host", || fs::read_to_string(weir.path("host.log")).unwrap().contains("hosting"));
    let script = "echo ${#TOKEN} > result; echo first; until [ -e /tmp/go ]; do sleep 0.1; done; echo last";
    bench.define(script, "[env.secrets]\nkeys = ['TOKEN']");
    let (agent, run) = bench.spawn(&weir, &["--host", "shed"]);
    weir.read_agent(&agent).has(json!({"host": "shed"}));

    let mut follower =
        Process::spawn(bench.aim(weir_command(), &weir).args(["logs", &agent, "-f"]), &bench.path("followed"));
    wait_until("the first line, while it runs", || bench.read("followed") == "first\n");
    drop(podman.command("podman").args(["exec", &agent, "touch", "/tmp/go"]).output());
    assert!(follower.wait().success());
    assert_eq!(bench.read("followed"), "first\nlast\n");
    weir.ends(&run, "completed");
    bench.cli(&weir, &["fetch", &agent, "../back"]).exits(0);
    assert_eq!(bench.read("back/result"), "15\n");
    assert!(!bench.path("project/result").exists());
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn the_timeout_holds_with_the_server_down_or_restarted() {
    let Some(podman) = podman() else { return };
    let (mut weir, bench) = (podman.weir(), Bench::new());
    let stubborn = "trap '' TERM; echo ready; sleep 600";
    bench.define(stubborn, "timeout = '35s'");
    let (adopted, second_run) = bench.spawn(&weir, &[]);
    bench.define(stubborn, "timeout = '20s'");
    let (unattended, first_run) = bench.spawn(&weir, &[]);
    weir.crash();
    assert_eq!(podman.run(&["wait", &unattended]), "124");
    weir.launch();
    for run in [&first_run, &second_run] {
        weir.ends(run, "failed").has(failure("timeout"));
    }
    let spawned = weir.becomes(&adopted, "failed")["created_at"].time();
    assert!(weir.get(&format!("/v1/runs/{second_run}"))["ended_at"].time() >= spawned + seconds(35));
    podman.empties();
}

/// The command line on a pseudo-terminal of 30 rows and 100 columns.
struct Session {
    process: Process,
    keyboard: std::io::PipeWriter,
    screen: std::path::PathBuf,
}

impl Session {
    fn open(bench: &Bench, weir: &Weir, words: &str) -> Session {
        let ((keys, keyboard), screen) = (std::io::pipe().unwrap(), bench.path(words));
        let mut script = bench.aim(Command::new("script"), weir);
        script.args([
            "-qec",
            &format!("stty rows 30 cols 100; exec {} {words}", env!("CARGO_BIN_EXE_weir")),
            "/dev/null",
        ]);
        script.env_remove("WEIR_URL").env("WEIR_DATA", weir.data()).env("XDG_CONFIG_HOME", bench.path("config"));
        Session { process: Process::spawn(script.stdin(Stdio::from(keys)), &screen), keyboard, screen }
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn shows(&self, words: &str) -> String {
        let read = || json!(String::from_utf8_lossy(&fs::read(&self.screen).unwrap()));
        settle(words, read, |screen| screen.as_str().unwrap().contains(words)).as_str().unwrap().to_owned()
    }
}

#[test]
#[ignore = "needs Podman, runc, a static busybox, script and root"]
fn a_terminal_is_attached_left_and_joined_again_after_a_restart() {
    let Some(podman) = podman() else { return };
    let mut weir = Weir::configure().args(&["--docker", &podman.socket()]).env("TOKEN", "shown-to-nobody").started();
    let bench = Bench::new();
    bench.define("stty size; export PS1='ready> '; exec sh", "[env.secrets]\nkeys = ['TOKEN']");
    let mut session = Session::open(&bench, &weir, "spawn job");
    assert!(session.shows("ready> ").contains("30 100\r\n"));
    session.press("echo $((6 * 7)) $TOKEN; sleep 600\r");
    session.shows("42 [redacted]");
    session.press("\x03");
    session.shows("^C\r\n");
    session.press("\x1d");
    session.shows("weir attach");
    assert!(session.process.wait().success());

    weir.crash_and_restart();
    let agent = weir.get("/v1/agents?status=active").only().id();
    let mut session = Session::open(&bench, &weir, &format!("attach {agent}"));
    session.shows("42 [redacted]");
    session.press("echo again$((1 + 1)); exit 3\r");
    session.shows("again2");
    session.shows("exited with code 3");
    assert_eq!(session.process.wait().code(), Some(1));
    podman.empties();
}

#[test]
fn a_project_that_holds_the_servers_secrets_is_refused() {
    let bench = Bench::new();
    bench.define("true", "");
    let weir = Weir::configure().config(&format!("[secrets.KEY]\nfile = {:?}", bench.path("project/.env"))).started();
    assert!(bench.cli(&weir, &["spawn", "job"]).exits(1).stderr.contains("project_holds_secrets"));
    bench.write("project/data/connection.json", "{}");
    let refused = finish(bench.aim(weir_command(), &weir).args(["spawn", "job"]).env("WEIR_DATA", "data")).exits(1);
    assert!(refused.stderr.contains("with weir's keys"), "{}", refused.stderr);
}

#[test]
fn a_project_is_refused_if_the_server_that_the_spawn_starts_keeps_its_keys_there() {
    let desk = Desk::without_server();
    let (data, folder) = (desk.weir.data(), desk.weir.path(""));
    desk.define("boxed", "[env]\nworkspace = 'sandbox'\nimage = 'base'");
    assert!(data.starts_with(&folder) && !data.exists());
    let refused = finish(desk.command(&["spawn", "boxed"]).current_dir(folder)).exits(1);
    assert!(refused.stderr.contains("with weir's keys"), "{}", refused.stderr);
    assert_eq!(desk.run(&["status", "--json"]).exits(0).json(), json!([]));
}
