//! Images, on a Podman of the test's own.

use std::fs;

use crate::support::podman::{IMAGE, Podman};
use crate::support::*;

fn image(script: &str) -> Value {
    json!({"image": IMAGE, "resources": {"cpuLimits": "500m", "memoryLimits": "64Mi"}, "envDefaults": {"SCRIPT": script}})
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn a_container_reaches_the_api_and_gives_its_output_or_its_cause() {
    if !is_in_own_network() {
        return;
    }
    let podman = Podman::start();
    let weir = podman.weir();
    let script = r#"wget -q -O /dev/null --header "Authorization: Bearer $WEIR_TOKEN" "$WEIR_URL/v1/agents/$AGENT_ID" &&
        echo "reached: $TASK" && echo warned >&2 && cp "$WEIR_INPUT" "$WEIR_OUTPUT""#;
    let (agent, run) = weir.launched(image(script), json!({"task": "daily report", "input": {"n": 1}}));
    assert_eq!(weir.ends(&run, "completed")["output"], json!({"n": 1, "task": "daily report"}));
    ["reached: daily report\n", "warned\n"].into_iter().for_each(|line| drop(weir.prints(&agent, line)));
    weir.assert_replays(&run);

    let (_, run) = weir.launched(image("true"), json!({}));
    assert_eq!(weir.ends(&run, "completed")["output"], Value::Null);
    for (runtime, code, words) in [
        (image("exit 7"), "exit_code", "code 7"),
        (image("exec dd if=/dev/zero of=/dev/null bs=200M count=1"), "exit_code", "memory"),
        (json!({"image": "127.0.0.1:1/absent"}), "image_not_found", "`127.0.0.1:1/absent`"),
    ] {
        let (_, run) = weir.launched(runtime, json!({}));
        weir.ends(&run, "failed").has(failure(code))["error"].mentions(words);
    }
    podman.empties();
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn containers_are_limited_adopted_chatted_with_and_stopped() {
    if !is_in_own_network() {
        return;
    }
    let mut podman = Podman::start();
    let mut weir = podman.weir();
    let answer = r#"while read -r line && [ ${#line} -gt 1 ]; do :; done; head -c 38 >/dev/null; printf "HTTP/1.0 200 OK\r\n\r\nhello""#;
    let server = format!("echo '{answer}' > /tmp/answer; echo listening; exec nc -ll -p $PORT -e sh /tmp/answer");
    let (resident, _) =
        weir.launched(image(&server).with(json!({"lifecycle": "long-lived", "supportsChat": true})), json!({}));
    let address = weir.becomes(&resident, "active").text("address");
    weir.prints(&resident, "listening");
    let limits = podman.run(&["inspect", "--format", "{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}}", &resident]);
    assert_eq!(limits, "500000000 67108864");
    let (_, run) = weir.launched(
        image(r#"printf '"%s"' "$(wget -q -O - --post-data "$(printf %38s x)" $TASK)" > $WEIR_OUTPUT"#),
        json!({"task": address}),
    );
    assert_eq!(weir.ends(&run, "completed")["output"], "hello", "one container reaches another");

    let waits = r#"until [ -e /tmp/go ]; do sleep 0.1; done; echo leaving; echo 42 > "$WEIR_OUTPUT""#;
    let (leaver, run) = weir.launched(image(waits), json!({}));
    weir.becomes(&leaver, "active");
    let started = podman.run(&["inspect", "--format", "{{.State.Pid}}", &resident]);
    weir.crash();
    drop(podman.command("podman").args(["exec", &leaver, "touch", "/tmp/go"]).output());
    podman.run(&["wait", &leaver]);
    podman.service = None;
    weir.launch();
    wait_until("weir to miss Podman", || weir.output().contains("will try again"));
    fs::remove_file(podman.socket()).unwrap();
    podman.serve();
    assert_eq!(weir.ends(&run, "completed")["output"], 42);
    assert_eq!(weir.prints(&leaver, "leaving"), "leaving\n");

    let said = weir.post(&format!("/v1/agents/{resident}/message"), json!({"message": "hi"})).is(200);
    assert_eq!(said, json!({"response": "hello"}));
    assert_eq!(podman.run(&["inspect", "--format", "{{.State.Pid}}", &resident]), started);
    podman.run(&["exec", &resident, "sh", "-c", "wget -q -O /dev/null $WEIR_URL/healthz"]);
    assert_eq!(weir.prints(&resident, "listening"), "listening\n");
    weir.delete(&format!("/v1/agents/{resident}")).is(204);
    podman.empties();
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn a_container_reaches_its_own_tenants_containers_and_no_others() {
    if !is_in_own_network() {
        return;
    }
    let podman = Podman::start();
    let weir = podman.weir();
    let server = image("cd /tmp; echo ledger > index.html; httpd -p $PORT; echo listening; exec sleep 600");
    let (resident, _) = weir.launched(server.with(json!({"lifecycle": "long-lived"})), json!({"tenantId": "acme"}));
    let address = weir.becomes(&resident, "active").text("address");
    weir.prints(&resident, "listening");
    let visit =
        r#"wget -q -O /dev/null $WEIR_URL/healthz && printf '"%s"' "$(timeout 5 wget -q -O - $TASK)" > $WEIR_OUTPUT"#;
    for (tenant, heard) in [(json!("acme"), "ledger"), (json!("globex"), ""), (Value::Null, "")] {
        let (_, run) = weir.launched(image(visit), json!({"task": address, "tenantId": tenant}));
        assert_eq!(weir.ends(&run, "completed")["output"], heard, "from {tenant}");
    }
}
