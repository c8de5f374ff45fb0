//! The files in deploy/, as far as their own tools can check them. The fault run in bench/ runs the brokers' part.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::pods::{Cluster as Kubernetes, SERVER};
use crate::support::*;

fn deployed(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(file)
}

/// The variables that `serve` does not know.
fn strangers<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let help = finish(weir_command().args(["serve", "--help"])).exits(0).stdout;
    let is_known = |name: &str| {
        name == "WEIR_ADMIN_KEY" || ["=", "]"].iter().any(|end| help.contains(&format!("[env: {name}{end}")))
    };
    names.filter(|name| !is_known(name)).collect()
}

#[test]
#[ignore = "needs helm, kube-apiserver, etcd, kubectl, openssl and root"]
fn the_chart_installs_and_its_service_account_can_launch_pods_and_no_more() {
    if !is_in_own_network() {
        return;
    }
    let kubernetes = Kubernetes::start();
    let path = |name: &str| kubernetes.scratch.path(name).display().to_string();
    let kubectl = |line: &str| kubernetes.kubectl(line);
    let helm = |line: &str| {
        let mut helm = Command::new("helm");
        helm.env("HOME", path("")).env("KUBECONFIG", path("no-kubeconfig")).args(line.split(' '));
        helm.args(["--kube-apiserver", SERVER, "--kube-token", "admin-token", "--namespace", "prod"]);
        finish(helm.args(["--kube-ca-file", &path("certs/apiserver.crt")]).arg(deployed("helm/weir")))
    };
    kubectl("create namespace prod").exits(0);
    kubectl("label namespace prod pod-security.kubernetes.io/warn=restricted").exits(0);
    assert!(helm("install weir").exits(1).stderr.contains("set image"));
    helm("install weir --set image=weir.invalid/weir:1").exits(0);
    for values in
        ["workers.env.WEIR_NAMESPACE=eu,brokers.storageClass=fast", "brokers.enabled=false,agents.enabled=false"]
    {
        let rendered = helm(&format!(
            "template other --set image=weir,agents.createNamespace=false,agents.namespace=prod,{values}"
        ));
        fs::write(path("other.yaml"), rendered.exits(0).stdout).unwrap();
        kubectl("-n prod create --dry-run=server --warnings-as-errors -f other.yaml").exits(0);
    }

    let read = |name: &str| kubectl(&format!("-n prod get {name} -o json")).exits(0).json();
    assert_eq!(
        read("configmap/weir-nats")["data"]["nats.conf"],
        fs::read_to_string(deployed("nats/nats.conf")).unwrap()
    );
    let pod = read("statefulset/weir")["spec"]["template"].clone();
    pod["metadata"]["labels"].has(read("service/weir")["spec"]["selector"].clone());
    let variables = &pod["spec"]["containers"][0]["env"];
    assert_eq!(strangers(variables.items().iter().map(|variable| variable["name"].as_str().unwrap())), [""; 0]);
    let variable = |name: &str| variables.matching(json!({"name": name})).only().text("value");

    let (account, agents) = (pod["spec"].text("serviceAccountName"), variable("WEIR_KUBERNETES_NAMESPACE"));
    fs::write(path("own-token"), kubectl(&format!("-n prod create token {account}")).exits(0).stdout).unwrap();
    kubectl(&format!("-n {agents} create serviceaccount default")).exits(0);
    let weir = Weir::configure()
        .args(&["--kubernetes", SERVER, "--kubernetes-namespace", &agents, "--agent-url", &variable("WEIR_AGENT_URL")])
        .args(&["--kubernetes-token-file", &path("own-token"), "--kubernetes-ca-file", &path("certs/apiserver.crt")])
        .started();
    let (agent, _) = weir.launched(json!({"image": "reporter:latest", "lifecycle": "long-lived"}), json!({}));
    let objects = || kubectl(&format!("-n {agents} get pods,services,secrets -o name")).exits(0).stdout.lines().count();
    wait_until("a pod, its service and its secret", || objects() == 3);
    weir.delete(&format!("/v1/agents/{agent}")).is(204);
    wait_until("all to be gone", || objects() == 0);

    let may = |what: &str| kubectl(&format!("auth can-i {what} --as system:serviceaccount:prod:{account}")).stdout;
    assert_eq!(may(&format!("-n {agents} get pods --subresource log")), "yes\n");
    for what in [&format!("-n {agents} get secrets"), "-n prod create pods", "-n prod get secrets"] {
        assert_eq!(may(what), "no\n", "{what}");
    }
}

#[test]
#[ignore = "needs docker-compose and openssl"]
fn compose_gives_three_brokers_and_two_workers_settings_that_they_take() {
    let scratch = Scratch::new();
    fs::copy(deployed("compose.yaml"), scratch.path("compose.yaml")).unwrap();
    let make_secrets = |names: &str| {
        finish(Command::new(deployed("make-secrets.sh")).arg(scratch.path("secrets")).args(names.split(' ')))
    };
    make_secrets("nats-1 nats-2 nats-3,other").exits(2);
    make_secrets("nats-1 nats-2 nats-3").exits(0);
    assert!(make_secrets("nats-1 nats-2 nats-3").exits(1).stderr.contains("exists"));
    let mut compose = Command::new("docker-compose");
    let project = finish(compose.args(["config", "--format", "json"]).current_dir(scratch.path(""))).exits(0).json();

    let variables = |service: &str| project["services"][service]["environment"].as_object().unwrap().iter();
    for broker in ["nats-1", "nats-2", "nats-3"] {
        let mut server = Command::new(nats_server_path());
        server.envs(variables(broker).map(|(name, value)| (name, value.as_str().unwrap())));
        finish(server.args(["-t", "-c"]).arg(deployed("nats/nats.conf")).current_dir(scratch.path("secrets"))).exits(0);
        project["services"][broker]["environment"].has(json!({"NATS_NAME": broker}));
    }
    for worker in ["weir-1", "weir-2"] {
        assert_eq!(strangers(variables(worker).map(|(name, _)| name.as_str())), [""; 0]);
        let urls = &project["services"][worker]["environment"]["WEIR_NATS"];
        urls.mentions("@nats-1:4222,").mentions("@nats-2:4222,").mentions("@nats-3:4222");
    }
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_no_fault_in_the_units() {
    let scratch = Scratch::new();
    for (unit, program, path) in [
        ("weir.service", "weir", env!("CARGO_BIN_EXE_weir").into()),
        ("weir-nats.service", "nats-server", nats_server_path()),
    ] {
        let text = fs::read_to_string(deployed("systemd").join(unit)).unwrap();
        fs::write(scratch.path(unit), text.replace(&format!("/usr/local/bin/{program}"), path.to_str().unwrap()))
            .unwrap();
        let said = finish(Command::new("systemd-analyze").arg("verify").arg(scratch.path(unit))).exits(0).stderr;
        // A key that it does not know is only a warning.
        assert!(!said.contains(unit), "{said}");
    }
}
