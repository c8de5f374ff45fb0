//! Sandboxes on OpenSandbox. The server is a stand-in, which runs nothing; the real one's models check the requests.

use std::io::Read;
use std::process::Command;
use std::sync::Mutex;

use crate::support::sandboxes::Bench;
use crate::support::*;

/// Holds one sandbox at a time, whose command prints a line and then exits with 0.
pub fn stand_in() -> Endpoint {
    let (sandbox, polls) = (Mutex::new(None), Mutex::new(0));
    Endpoint::new(move |call| {
        let expected =
            if call.path.starts_with("/v1") { ("open-sandbox-api-key", "sandbox-key") } else { ("x-token", "inner") };
        if call.header(expected.0) != expected.1 {
            return Answer::status(401, json!({"message": "wrong key"}));
        }
        let mut sandbox = sandbox.lock().unwrap();
        match (call.method.as_str(), call.path.as_str()) {
            ("GET", "/v1/sandboxes") => Answer::ok(json!({"items": Vec::from_iter(sandbox.clone())})),
            ("POST", "/v1/sandboxes") => {
                Answer::status(202, sandbox.insert(json!({"id": "s1", "status": {"state": "Running"}})).clone())
            }
            ("DELETE", "/v1/sandboxes/s1") => Answer::text(if sandbox.take().is_some() { 204 } else { 404 }, ""),
            ("GET", "/v1/sandboxes/s1/endpoints/44772") => Answer::ok(
                json!({"endpoint": format!("{}/inner", call.header("host")), "headers": {"x-token": "inner"}}),
            ),
            ("POST", "/v1/sandboxes/s1/credential-vault" | "/inner/files/upload") | ("DELETE", "/inner/command") => {
                Answer::ok(json!({}))
            }
            ("POST", "/inner/command") => {
                Answer::text(200, "{\"type\":\"init\",\"text\":\"c1\"}\n\n{\"type\":\"execution_complete\"}\n\n")
            }
            ("GET", "/inner/command/status/c1") => {
                let mut polls = polls.lock().unwrap();
                *polls += 1;
                Answer::ok(if *polls % 2 == 1 {
                    json!({"running": true})
                } else {
                    json!({"running": false, "exit_code": 0})
                })
            }
            ("GET", "/inner/command/c1/logs") => {
                Answer::text(200, if call.query["cursor"] == "0" { "has inside-value\n" } else { "" })
                    .header("execd-commands-tail-cursor", "17")
            }
            ("GET", "/inner/files/download") => {
                let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
                header.set_size(4);
                header.set_mode(0o644);
                archive.append_data(&mut header, "project/result", &b"done"[..]).unwrap();
                Answer::bytes(200, archive.into_inner().unwrap())
            }
            _ => Answer::status(400, json!({"message": "no such route"})),
        }
    })
}

/// Runs a sandbox with rules and secrets and one with neither, and returns every request that they led to.
fn requests() -> Vec<Call> {
    let (server, bench) = (stand_in(), Bench::new());
    let weir = Weir::configure().config(
        "[secrets.BOUND]\nhosts = ['api.example.com']\n[secrets.ODD]\nenv = 'BOUND'\nhosts = ['api.example.com:8443']",
    );
    let weir = weir.args(&["--opensandbox", &server.url]).env("WEIR_OPENSANDBOX_KEY", "sandbox-key");
    let weir = weir.env("BOUND", "bound-value").env("INSIDE", "inside-value").started();
    let egress = "egress = ['api.example.com:443', '*.example.org', '203.0.113.9:8443']";
    bench.define_with(&format!(
        "image = 'agent:1'\ntimeout = '10m'\n{egress}\n[env.secrets]\nkeys = ['BOUND', 'INSIDE']"
    ));
    assert_eq!(bench.output(&weir, &["--task", "fix"]), "has [redacted]\n");
    bench.cli(&weir, &["fetch", &weir.get("/v1/agents").only().id(), "../back"]).exits(0);
    assert_eq!(bench.read("back/result"), "done");
    bench.define("true", "");
    bench.output(&weir, &[]);
    bench.define("true", "[env.secrets]\nkeys = ['ODD']");
    assert!(bench.cli(&weir, &["spawn", "job"]).exits(1).stderr.contains("only on ports 80 and 443"));
    server.calls()
}

fn posted(calls: &[Call], ending: &str) -> Value {
    calls
        .iter()
        .filter(|call| call.method == "POST" && call.path.ends_with(ending))
        .map(|call| call.body.clone())
        .collect()
}

#[test]
fn a_sandbox_is_created_closed_filled_run_and_removed() {
    let calls = requests();
    let allowed = json!([
        {"action": "allow", "target": "api.example.com"},
        {"action": "allow", "target": "*.example.org"},
        {"action": "allow", "target": "203.0.113.9", "ports": [8443]},
    ]);
    let policies = [allowed, json!([{"action": "deny", "target": "0.0.0.0/0"}])]
        .map(|egress| json!({"defaultAction": "deny", "egress": egress}));
    assert_eq!(posted(&calls, "/sandboxes").pluck("/networkPolicy"), json!(policies));
    let agent = posted(&calls, "/command").matching(json!({"background": true}))[0].clone();
    agent.has(json!({"argv": ["claude", "-p", "--", "fix"], "envs": {"BOUND": "weir-BOUND-placeholder", "INSIDE": "inside-value"}}));
    assert!((1..=600_000).contains(&agent["timeout"].as_u64().unwrap()));
    let holding: Vec<_> =
        calls.iter().filter(|call| call.body.to_string().contains("bound-value")).map(|call| &call.path).collect();
    assert_eq!(holding, ["/v1/sandboxes/s1/credential-vault"]);
    assert_eq!(calls.iter().filter(|call| call.method == "DELETE" && call.path == "/v1/sandboxes/s1").count(), 2);

    let upload = &calls.iter().find(|call| call.path == "/inner/files/upload").unwrap().bytes;
    let start = upload.windows(3).position(|bytes| bytes == [0x1f, 0x8b, 8]).unwrap();
    let mut archive = Vec::new();
    flate2::read::GzDecoder::new(&upload[start..]).read_to_end(&mut archive).unwrap();
    let archive = String::from_utf8_lossy(&archive);
    assert!(
        archive.contains("Fix the build.") && archive.contains("project/notes.txt") && !archive.contains("PRIVATE=1")
    );
}

#[test]
fn with_no_task_it_fails_before_anything_is_sent() {
    let (server, bench) = (stand_in(), Bench::new());
    let weir = Weir::configure().args(&["--opensandbox", &server.url]);
    let weir = weir.env("WEIR_OPENSANDBOX_KEY", "sandbox-key").started();
    bench.define_with("image = 'agent:1'");
    let refused = bench.cli(&weir, &["spawn", "job"]).exits(1);
    assert!(refused.stderr.contains("give --task"), "{}", refused.stderr);
    assert_eq!(weir.get("/v1/agents").pluck("/status"), json!(["failed"]));
    assert!(server.calls().iter().all(|call| call.method == "GET"));
}

#[test]
#[ignore = "needs Python with opensandbox-server, named by OPENSANDBOX_PYTHON"]
fn the_requests_fit_the_servers_own_models() {
    let (calls, scratch) = (requests(), Scratch::new());
    let check = |bodies: &Value| {
        std::fs::write(scratch.path("bodies.json"), bodies.to_string()).unwrap();
        let mut python = Command::new(std::env::var("OPENSANDBOX_PYTHON").unwrap_or_else(|_| "python3".to_owned()));
        finish(
            python
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts/check_opensandbox_requests.py"))
                .arg(scratch.path("bodies.json")),
        )
    };
    let mut bodies = json!({"CreateSandboxRequest": posted(&calls, "/sandboxes"), "CredentialVaultCreateRequest": posted(&calls, "/credential-vault")});
    assert_eq!(check(&bodies).exits(0).stdout, "3\n");
    bodies["CreateSandboxRequest"][0]["networkPolicy"]["egress"][0]["ports"] = json!([443]);
    assert!(check(&bodies).exits(1).stderr.contains("not supported for domain targets"));
}
