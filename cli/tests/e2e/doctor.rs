//! `weir doctor`.

use std::process::Command;

use crate::support::podman::Podman;
use crate::support::sandboxes::Bench;
use crate::support::*;

/// With no server, catalogue or model.
fn doctor(bench: &Bench) -> Command {
    let mut command = weir_command();
    command.args(["doctor", "--json"]).current_dir(bench.project()).env("WEIR_DATA", bench.path("data"));
    command.env("WEIR_NATS_SERVER", nats_server_path());
    command
}

/// Asserts the exit code, and that all that is not well has a fix.
#[track_caller]
fn finding(command: &mut Command, name: &str, status: &str) -> Value {
    let report = finish(command).exits((status == "failed").into()).json();
    assert!(
        report["checks"].items().iter().all(|check| check["fix"].is_string() == (check["status"] != "ok")),
        "{report}"
    );
    report["checks"].matching(json!({"name": name})).only().has(json!({"status": status})).clone()
}

#[test]
fn it_needs_no_server_and_starts_none() {
    let bench = Bench::new();
    let report = finish(&mut doctor(&bench)).exits(0).json();
    assert_eq!(
        report["checks"].pluck("/name"),
        json!(["config", "broker", "server", "containers", "model", "catalogue"])
    );
    assert_eq!(report["checks"].pluck("/status"), json!(["ok", "ok", "warning", "warning", "warning", "warning"]));
    assert!(!bench.path("data").exists());
    finding(doctor(&bench).env("WEIR_NATS_SERVER", "/bin/true"), "broker", "failed").mentions("WEIR_NATS_SERVER");
}

#[test]
fn it_fails_the_settings_that_serve_refuses() {
    let bench = Bench::new();
    let faults = [
        ("config", "[roles.a]\nsecrets = ['B']", None, "[roles.a]"),
        ("config", "", Some(("WEIR_SMTP_PORT", "nonsense")), "SMTP"),
        ("config", "", Some(("WEIR_SEARCH_URL", "nonsense")), "search"),
        ("config", "", Some(("OTEL_EXPORTER_OTLP_ENDPOINT", "nonsense")), "OTEL_"),
        ("config", "", Some(("WEIR_ADMIN_KEY", "short")), "WEIR_ADMIN_KEY"),
        ("broker", "nats_public = 'nats://127.0.0.1'", None, "needs --nats"),
    ];
    for (check, file, variable, cause) in faults {
        bench.write("weir.toml", file);
        let variables = variable.into_iter().chain([("WEIR_LISTEN", "127.0.0.1:0")]);
        let (mut doctor, mut serve) = (doctor(&bench), weir_command());
        serve.arg("serve").env("WEIR_DATA", bench.path("data"));
        for command in [&mut doctor, &mut serve] {
            command.arg("--config").arg(bench.path("weir.toml")).envs(variables.clone());
        }
        finding(&mut doctor, check, "failed").mentions(cause);
        assert!(finish(&mut serve).exits(1).stderr.contains(cause), "{cause}");
    }
}

#[test]
fn it_checks_an_outside_broker_and_its_fsync() {
    let bench = Bench::new();
    let (mut careful, careless) = (Broker::start(), Broker::configure("", ACCOUNTS).started());
    finding(doctor(&bench).args(["--nats", &careful.url("private")]), "broker", "ok");
    finding(doctor(&bench).args(["--nats", &careful.url("public")]), "broker", "warning").mentions("--nats-monitor");
    finding(doctor(&bench).args(["--nats", &careless.url("private")]), "broker", "failed")
        .mentions("sync_interval: always");
    careful.crash();
    let down = finding(doctor(&bench).args(["--nats", &careful.url("private")]), "broker", "failed");
    assert!(!down.to_string().contains("private-password"));
}

#[test]
fn it_checks_the_server_the_model_and_the_catalogue() {
    let (weir, bench) = (Weir::start(), Bench::new());
    finding(doctor(&bench).env("WEIR_DATA", weir.data()), "server", "ok").mentions("admin");
    finding(doctor(&bench).env("WEIR_URL", weir.url()).env("WEIR_API_KEY", "weir_wrong"), "server", "failed")
        .mentions("weir login");

    let models = Endpoint::new(|call| match (call.path.as_str(), call.header("authorization").as_str()) {
        ("/v1/models", "Bearer right") => Answer::ok(json!({"data": [{"id": "small"}]})),
        _ => Answer::status(401, json!({})),
    });
    let closed = Endpoint::closed(|_| Answer::hang_up());
    for (server, name, key, status) in [
        (&models, "small", "right", "ok"),
        (&models, "large", "right", "warning"),
        (&models, "small", "wrong", "failed"),
        (&closed, "small", "right", "failed"),
    ] {
        let url = format!("{}/v1", server.url);
        let variables = [("WEIR_MODEL_URL", &*url), ("WEIR_MODEL", name), ("WEIR_MODEL_KEY", key)];
        finding(doctor(&bench).envs(variables), "model", status);
    }

    bench.define("true", "");
    finding(doctor(&bench).env("WEIR_CATALOG", bench.path("catalogue")), "catalogue", "ok").mentions("1 definition");
    bench.define("true", "timeuot = '1h'");
    finding(doctor(&bench).env("WEIR_CATALOG", bench.path("catalogue")), "catalogue", "failed");
    let shown = bench.cli(&weir, &["doctor"]).exits(1);
    assert!(shown.stdout.contains("fix: mend") && shown.stderr.contains("`timeout`"), "{shown:?}");
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn it_finds_a_container_runtime() {
    let (podman, bench) = (Podman::start(), Bench::new());
    finding(doctor(&bench).args(["--docker", &podman.socket()]), "containers", "ok");
}
