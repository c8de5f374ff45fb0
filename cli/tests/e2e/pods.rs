//! Images, on a Kubernetes API server of the test's own. It has no nodes, so the test reports as a kubelet would.

use std::fs;
use std::process::Command;

use crate::launches::serve_chat;
use crate::support::*;

pub const SERVER: &str = "https://127.0.0.1:16443";

/// From the folder `WEIR_TEST_KUBERNETES_BIN` if that has it, else from PATH.
fn program(name: &str) -> Command {
    let chosen = std::env::var_os("WEIR_TEST_KUBERNETES_BIN").map(|folder| std::path::Path::new(&folder).join(name));
    Command::new(chosen.filter(|path| path.exists()).unwrap_or(name.into()))
}

pub struct Cluster {
    _servers: [Process; 2],
    pub scratch: Scratch,
}

impl Cluster {
    /// weir's user may do only what the manual lists.
    pub fn start() -> Cluster {
        let scratch = Scratch::new();
        fs::write(scratch.path("users.csv"), "admin-token,admin,1,system:masters\nweir-token,weir,2\n").unwrap();
        fs::write(scratch.path("token"), "weir-token\n").unwrap();
        let command = |line: &str| {
            let mut command = program(line.split(' ').next().unwrap());
            command.args(line.split_whitespace().skip(1)).current_dir(scratch.path(""));
            command
        };
        finish(&mut command("openssl genrsa -out accounts.key 2048")).exits(0);
        let servers = [
            "etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379",
            "kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1
                --secure-port 16443 --endpoint-reconciler-type none --cert-dir certs --token-auth-file users.csv
                --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
                --service-account-issuer https://localhost --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24",
        ];
        let cluster =
            Cluster { _servers: servers.map(|line| Process::spawn(&mut command(line), &scratch.path("log"))), scratch };
        wait_until("the API server", || cluster.kubectl("get --raw /readyz").code == Some(0));
        for line in [
            "create namespace agents",
            "label namespace agents pod-security.kubernetes.io/enforce=baseline",
            "create serviceaccount default",
            "create role pods --verb get,list,watch,create,delete --resource pods",
            "create role logs --verb get --resource pods/log",
            "create role others --verb create,delete --resource services,secrets",
            "create rolebinding pods --role pods --user weir",
            "create rolebinding logs --role logs --user weir",
            "create rolebinding others --role others --user weir",
        ] {
            cluster.kubectl(line).exits(0);
        }
        cluster
    }

    pub fn kubectl(&self, line: &str) -> Finished {
        let own = "--cache-dir cache --certificate-authority certs/apiserver.crt --token admin-token -n agents";
        let mut kubectl = program("kubectl");
        kubectl.env("KUBECONFIG", self.scratch.path("no-kubeconfig")).current_dir(self.scratch.path(""));
        finish(kubectl.args(["--server", SERVER]).args(own.split(' ')).args(line.split(' ')))
    }

    fn weir(&self, namespace: &str) -> Weir {
        let [token, authority] =
            ["token", "certs/apiserver.crt"].map(|name| self.scratch.path(name).display().to_string());
        Weir::configure()
            .args(&[
                "--kubernetes",
                SERVER,
                "--kubernetes-namespace",
                namespace,
                "--agent-url",
                "http://weir.invalid:8080",
            ])
            .args(&["--kubernetes-token-file", &token, "--kubernetes-ca-file", &authority])
            .started()
    }

    fn object(&self, name: &str) -> Value {
        eventually(name, || Some(self.kubectl(&format!("get {name} -o json"))).filter(|found| found.code == Some(0)))
            .json()
    }

    fn report(&self, pod: &str, phase: &str, state: Value) {
        let image = self.object(&format!("pod/{pod}"))["spec"]["containers"][0]["image"].clone();
        let container =
            json!({"name": "agent", "image": image, "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let status = json!({"status": {"phase": phase, "podIP": "127.0.0.1", "containerStatuses": [container]}});
        self.kubectl(&format!("patch pod {pod} --subresource status --type merge -p {status}")).exits(0);
    }

    fn empties(&self) {
        wait_until("all to be gone", || self.kubectl("get pods,services,secrets -o name").exits(0).stdout.is_empty());
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd, kubectl, openssl and root"]
fn pods_are_created_watched_adopted_and_removed() {
    if !is_in_own_network() {
        return;
    }
    let cluster = Cluster::start();
    let mut weir = cluster.weir("agents");
    let image = json!({"image": "reporter:latest", "resources": {"cpuLimits": "500m", "memoryLimits": "256Mi"}});

    let (agent, run) = weir.launched(image.clone(), json!({"task": "$(WEIR_TOKEN)"}));
    let pod = cluster.object(&format!("pod/{agent}"));
    pod["spec"]["containers"][0]
        .has(json!({"image": "reporter:latest", "resources": {"limits": {"cpu": "500m", "memory": "256Mi"}}}));
    let task =
        pod["spec"]["containers"][0]["env"].matching(json!({"name": "TASK"})).only()["valueFrom"]["secretKeyRef"]
            .text("key");
    let secret = cluster.object(&format!("secret/{agent}"));
    assert_eq!(secret["data"][&task], "JChXRUlSX1RPS0VOKQ==");
    assert_eq!(cluster.kubectl("get services -o name").exits(0).stdout, "");
    weir.read_agent(&agent).has(json!({"status": "pending"}));
    cluster.report(&agent, "Running", json!({"running": {}}));
    weir.becomes(&agent, "active");
    weir.crash();
    cluster.report(&agent, "Succeeded", json!({"terminated": {"exitCode": 0, "message": "[42]"}}));
    weir.launch();
    assert_eq!(weir.ends(&run, "completed")["output"], json!([42]));

    for (phase, state, code, words) in [
        ("Failed", json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}), "exit_code", "137 (OOMKilled)"),
        ("Pending", json!({"waiting": {"reason": "ErrImagePull"}}), "image_not_found", "reporter:latest"),
    ] {
        let (agent, run) = weir.launched(image.clone(), json!({}));
        cluster.report(&agent, phase, state);
        weir.ends(&run, "failed").has(failure(code))["error"].mentions(words);
    }
    let (deleted, run) = weir.launched(image.clone(), json!({}));
    cluster.report(&deleted, "Running", json!({"running": {}}));
    weir.becomes(&deleted, "active");
    cluster.kubectl(&format!("delete pod {deleted}")).exits(0);
    weir.ends(&run, "failed").has(failure("launch_lost"));
    cluster.empties();

    let (resident, _) = weir.launched(image.with(json!({"lifecycle": "long-lived", "supportsChat": true})), json!({}));
    cluster.report(&resident, "Running", json!({"running": {}}));
    weir.becomes(&resident, "active").has(json!({"address": format!("http://{resident}-svc.agents.svc:8080")}));
    let (pod, service) =
        (cluster.object(&format!("pod/{resident}")), cluster.object(&format!("service/{resident}-svc")));
    service["spec"]["ports"][0].has(json!({"port": 8080, "targetPort": 8080}));
    pod["metadata"]["labels"].has(service["spec"]["selector"].clone());
    weir.crash();
    fs::remove_dir_all(weir.data().join("launches")).unwrap();
    weir.launch();
    serve_chat("127.0.0.1:8080");
    weir.post(&format!("/v1/agents/{resident}/message"), json!({"message": "hi"})).is(200).has(json!({"heard": "hi"}));
    assert_eq!(cluster.object(&format!("pod/{resident}"))["metadata"]["uid"], pod["metadata"]["uid"]);

    // Another log has no such agent, and another disk no record of it: only the pod's label leads to it.
    weir.crash();
    let _fresh = cluster.weir("agents");
    cluster.empties();

    let unauthorised = cluster.weir("default");
    let (_, run) = unauthorised.launched(image, json!({}));
    unauthorised.ends(&run, "failed").has(failure("runtime_unavailable"))["error"].mentions("forbidden");
}
