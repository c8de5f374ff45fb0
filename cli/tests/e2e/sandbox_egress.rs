//! What a sandbox on Podman reaches, and what it learns of its secrets. Every server here is the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::podman::Podman;
use crate::support::sandboxes::{Bench, files_holding};
use crate::support::*;

const BOUND: &str = "bound-value-7f3a9c";
const INSIDE: &str = "inside-value-51be02";

fn entry(endpoint: &Endpoint) -> &str {
    endpoint.url.trim_start_matches("http://")
}

#[test]
#[ignore = "needs Podman, runc, a static busybox and root"]
fn only_a_listed_server_is_reached() {
    if !is_in_own_network() {
        return;
    }
    let (podman, bench, unlisted) = (Podman::start(), Bench::new(), Endpoint::echo());
    let elsewhere = unlisted.url.clone();
    let listed = Endpoint::new(move |call| match call.path.as_str() {
        "/moved" => Answer::text(302, "").header("location", &elsewhere),
        _ => Answer::text(200, "hello"),
    });
    let (good, bad) = (entry(&listed), entry(&unlisted));
    let script = format!(
        r#"get() {{ name=$1; shift; echo "$name: $(wget -q -O - "$@" 2>&1)"; }}
        tunnel() {{ (printf "CONNECT $2 HTTP/1.1\r\n\r\n"; sleep 1; printf 'GET / HTTP/1.0\r\n\r\n'; sleep 1) | nc 127.0.0.1 ${{HTTP_PROXY##*:}} | sed "s/^/$1: /"; echo; }}
        get listed --header 'Host: other.example' http://{good}/a?b=c
        get unlisted http://{bad}
        get redirected http://{good}/moved
        get direct -Y off http://{good}
        get api $TASK/healthz
        tunnel open {good}
        tunnel shut {bad}
        echo "interfaces: $(ls /sys/class/net)""#
    );
    bench.define(&script, &format!("egress = [{good:?}]"));
    let weir = podman.weir();
    let printed = bench.output(&weir, &["--task", &weir.url()]);
    let lines = |name: &str| printed.lines().filter(|line| line.starts_with(name)).collect::<String>();
    for (name, words) in [
        ("listed", "hello"),
        ("unlisted", "403"),
        ("redirected", "403"),
        ("direct", "refused"),
        ("api", "403"),
        ("open", "hello"),
        ("shut", "is not in this sandbox's `egress` list"),
    ] {
        assert!(lines(name).contains(words), "{name} in {printed}");
    }
    assert!(printed.ends_with("interfaces: lo\n"), "{printed}");
    let first = &listed.calls()[0];
    assert_eq!((first.header("host").as_str(), &first.query), (good, &json!({"b": "c"})));
    assert_eq!((listed.count(), unlisted.count()), (3, 0));
}

/// An HTTPS server that answers with the head of each request, a few bytes to a chunk.
struct SecureEcho {
    entry: String,
    certificate_pem: String,
    heard: Arc<Mutex<Vec<String>>>,
}

impl SecureEcho {
    fn start() -> SecureEcho {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        block_on(async {});
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::CryptoProvider::get_default().unwrap().clone());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap());
        let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (entry, record) = (format!("localhost:{}", listener.local_addr().unwrap().port()), heard.clone());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                let lines =
                    BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let head: String = lines.map(|line| line + "\n").collect();
                let chunks: String = head
                    .as_bytes()
                    .chunks(5)
                    .map(|chunk| format!("{:x}\r\n{}\r\n", chunk.len(), str::from_utf8(chunk).unwrap()))
                    .collect();
                record.lock().unwrap().extend(Some(head).filter(|head| !head.is_empty()));
                drop(write!(
                    stream,
                    "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n{chunks}0\r\n\r\n"
                ));
            }
        });
        SecureEcho { entry, certificate_pem: made.cert.pem(), heard }
    }

    fn heard(&self) -> String {
        self.heard.lock().unwrap().concat()
    }
}

#[test]
#[ignore = "needs Podman, runc, a static busybox, curl and root"]
fn a_bound_secret_reaches_only_its_host_and_is_never_inside() {
    if !is_in_own_network() {
        return;
    }
    let (podman, bench) = (Podman::start(), Bench::new());
    let add_curl =
        "curl=$(command -v curl) && cp $curl root/bin/ && ldd $curl | grep -o '/[^ ]*' | xargs cp -L --parents -t root";
    podman.derive("localhost/curl:1", add_curl);
    let [own, impostor, other] = [(); 3].map(|()| SecureEcho::start());
    let plain = Endpoint::new(|call| match call.path.as_str() {
        "/zipped" => Answer::text(200, &call.header("x-key")).header("content-encoding", "gzip"),
        _ => Answer::text(200, &call.header("x-key")).header("x-seen", &call.header("x-key")),
    });
    let config = format!(
        "[secrets.BOUND]\ncommand = ['cat', 'vault']\nhosts = [{:?}, {:?}, {:?}]\n[secrets.INSIDE]\nfile = 'inside'\n\
         [roles.oncall]\nsecrets = ['BOUND', 'INSIDE']\negress = {}",
        own.entry,
        impostor.entry,
        plain.url,
        json!([own.entry, impostor.entry, other.entry, entry(&plain)]),
    );
    let weir = Weir::configure().config(&config).args(&["--docker", &podman.socket()]);
    for (name, text) in [("vault", BOUND), ("inside", INSIDE), ("roots.pem", &own.certificate_pem)] {
        std::fs::write(weir.path(name), format!("{text}\n")).unwrap();
    }
    let roots = weir.path("roots.pem");
    let mut weir = weir.env("SSL_CERT_FILE", roots.to_str().unwrap()).started();

    // What it sees goes into the project, where no redaction of logs could hide a leak.
    let script = format!(
        r#"ask() {{ curl -sS -i -H "X-Key: $BOUND" "$@" 2>&1; }}
        ask -u "user:$BOUND" https://{0}/own > seen; ask https://{1} > impostor; ask -k https://{2} > other
        ask {3}/plain >> seen; ask {3}/zipped >> seen; env >> seen; cat /.weir/*.pem /proc/*/environ >> seen 2>&1
        ls /.weir/door > door; echo "printed $INSIDE"; until [ -e go ]; do sleep 0.1; done
        until curl -fs -H "X-Key: $BOUND" https://{0}/later >> seen; do sleep 0.1; done"#,
        own.entry, impostor.entry, other.entry, plain.url
    );
    let egress = json!([own.entry, impostor.entry, other.entry, entry(&plain)]);
    let command = json!(["sh", "-c", script]);
    bench.define_with(&format!(
        "image = 'localhost/curl:1'\ncommand = {command}\negress = {egress}\n[env.secrets]\nkeys = ['BOUND', 'INSIDE']"
    ));
    assert!(bench.cli(&weir, &["spawn", "job", "--as", "member"]).exits(1).stderr.contains("secret_not_granted"));
    let (agent, run) = bench.spawn(&weir, &["--as", "oncall"]);
    assert_eq!(weir.prints(&agent, "\n"), "printed [redacted]\n");
    for (folder, value) in [weir.data(), podman.folder()].iter().flat_map(|folder| [(folder, BOUND), (folder, INSIDE)])
    {
        assert_eq!(files_holding(folder, value), [""; 0].map(std::path::PathBuf::from));
    }
    weir.crash_and_restart();
    bench.write("project/go", "");
    weir.ends(&run, "completed");

    let (seen, login) = (bench.read("project/seen"), STANDARD.encode(format!("user:{BOUND}")));
    assert!(own.heard().contains(&login) && own.heard().matches(BOUND).count() == 2, "{}\n{seen}", own.heard());
    assert_eq!(plain.calls()[0].header("x-key"), BOUND);
    assert!(!seen.contains(BOUND) && !seen.contains(&login[8..20]), "{seen}");
    for words in [
        "GET /own",
        "GET /later",
        "x-key: [redacted]",
        "x-seen: [redacted]",
        "compressed",
        "BOUND=weir-BOUND-placeholder",
        INSIDE,
    ] {
        assert!(seen.contains(words), "{words} in {seen}");
    }
    assert_eq!(bench.read("project/door"), "files.tar.gz\norders.sock\nproxy.sock\n");
    assert!(impostor.heard().is_empty() && bench.read("project/impostor").contains("no TLS with localhost"));
    assert!(other.heard().contains("weir-BOUND-placeholder") && !other.heard().contains(BOUND));
    let recorded = format!("{}{}", weir.events(), weir.output());
    assert!(!recorded.contains(BOUND) && !recorded.contains(INSIDE));
}
