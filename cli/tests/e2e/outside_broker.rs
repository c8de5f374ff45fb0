//! Brokers and streams that weir will not trust with its log.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const PLAIN_ACCOUNTS: &str = "accounts {
    private { jetstream: enabled, users: [{ user: private, password: private-password }] }
    public { jetstream: enabled, users: [{ user: public, password: public-password }] }
}";

#[track_caller]
pub fn refusal(worker: Weir) -> Value {
    json!(finish(&mut worker.serve_command()).exits(1).stderr)
}

#[test]
fn a_broker_that_is_too_old_or_takes_too_little_is_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("nats://user:hidden@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        write!(stream, "INFO {}\r\n", json!({"version": "2.11.9", "max_payload": 1 << 20, "headers": true})).unwrap();
        for _ in BufReader::new(&stream).lines().map_while(Result::ok).filter(|line| line == "PING") {
            drop((&stream).write_all(b"PONG\r\n"));
        }
    });
    let said = refusal(worker_at(&url, &url));
    assert!(!said.mentions("2.11.9, and weir needs 2.12").to_string().contains("hidden"));

    let broker = Broker::configure(FSYNC, &format!("max_payload: 64KB\n{ACCOUNTS}")).started();
    refusal(broker.worker()).mentions("max_payload of 65536");
}

#[test]
fn a_broker_that_is_seen_not_to_fsync_is_refused_unless_that_is_accepted() {
    let lax = Broker::configure("sync_interval: 1s", &format!("server_name: lax\n{ACCOUNTS}")).started();
    refusal(lax.worker()).mentions("do not fsync: lax.").mentions("--accept-no-fsync");
    assert!(lax.connect("private").stream("WEIR_DEFAULT_LOG").is_none());
    lax.worker().env("WEIR_ACCEPT_NO_FSYNC", "1").started().run_once(json!([say("hi")]));
    assert!(!Broker::start().worker().started().output().contains("sync_interval"));
}

#[test]
fn where_the_account_cannot_tell_the_monitoring_port_does() {
    let monitored = |jetstream| {
        let address = format!("127.0.0.1:{}", quiet_port());
        let broker = Broker::configure(jetstream, &format!("http: {address}\n{PLAIN_ACCOUNTS}")).started();
        (broker, format!("http://{address}"))
    };
    let ((lax, lax_url), (safe, safe_url)) = (monitored(""), monitored(FSYNC));
    let down = format!("http://127.0.0.1:{}", quiet_port());
    assert!(lax.worker().started().output().contains("cannot see whether the broker has `sync_interval: always`"));
    refusal(lax.worker().args(&["--nats-monitor", &lax_url])).mentions(&format!("do not fsync: {lax_url}."));
    refusal(safe.worker().args(&["--nats-monitor", &down])).mentions(&format!("cannot ask {down}"));
    refusal(safe.worker().args(&["--nats-monitor", "localhost"])).mentions("like http://host:8222");
    let worker = safe.worker().args(&["--nats-monitor", &format!("{down}, {safe_url}/")]).started();
    assert!(!worker.output().contains("sync_interval"), "{}", worker.output());
}

#[test]
fn a_stream_whose_settings_would_lose_data_is_refused_and_left_as_it_is() {
    let broker = Broker::start();
    let create = |namespace: &str, kind: &str, settings: Value| {
        let name = format!("WEIR_{}_{kind}", namespace.to_uppercase());
        let subject = |rest| json!({"name": name, "subjects": [format!("weir.{namespace}.{rest}")]});
        let (account, config) = match kind {
            "LOG" => ("private", subject("log").with(json!({"deny_delete": true, "deny_purge": true}))),
            "SECRET" => ("private", subject("secret")),
            "OBJECTS" => ("private", json!({"name": format!("OBJ_{name}"), "subjects": [format!("$O.{name}.>")]})),
            "INBOX" => ("public", subject("in.>")),
            _ => ("public", subject("feed.>")),
        };
        let (config, nats) = (config.with(settings), broker.connect(account));
        let request = format!("STREAM.CREATE.{}", config.text("name"));
        let created: Value = block_on(nats.jetstream().request(request, &config)).unwrap();
        assert_eq!(created["error"], Value::Null, "{config}");
        move || nats.stream(&config.text("name")).unwrap().cached_info().config.clone()
    };
    let hour_ns = 3_600_000_000_000_u64;
    let cases = [
        ("LOG", json!({"storage": "memory"}), "storage must be file"),
        ("LOG", json!({"max_age": hour_ns}), "max_age must be 0"),
        ("LOG", json!({"max_bytes": 1 << 24}), "discard must be new"),
        ("LOG", json!({"max_msgs_per_subject": 1_000}), "max_msgs_per_subject"),
        ("LOG", json!({"retention": "interest"}), "retention must be limits"),
        ("LOG", json!({"persist_mode": "async"}), "persist_mode"),
        ("LOG", json!({"max_msg_size": 4_096}), "max_msg_size"),
        ("LOG", json!({"no_ack": true}), "no_ack"),
        ("LOG", json!({"subjects": ["other"]}), "does not have the one subject"),
        ("SECRET", json!({}), "deny_delete must be true; deny_purge must be true"),
        ("OBJECTS", json!({"max_age": hour_ns}), "max_age must be 0"),
        ("INBOX", json!({"max_msgs": 1_000}), "discard must be new"),
        ("INBOX", json!({"allow_rollup_hdrs": true}), "allow_rollup_hdrs"),
        ("INBOX", json!({"allow_msg_ttl": true}), "allow_msg_ttl"),
        ("EVENTS", json!({"retention": "workqueue"}), "retention must be limits"),
    ];
    for (index, (kind, settings, rule)) in cases.into_iter().enumerate() {
        let namespace = format!("n{index}");
        let config = create(&namespace, kind, settings);
        let before = config();
        refusal(broker.worker().args(&["--namespace", &namespace])).mentions(&before.name).mentions(rule);
        assert_eq!(config(), before);
    }

    drop(create("safe", "LOG", json!({"max_bytes": 1 << 24, "discard": "new"})));
    drop(create("safe", "EVENTS", json!({"max_age": hour_ns, "max_bytes": 1 << 24})));
    broker.worker().args(&["--namespace", "safe"]).started().run_once(json!([say("hi")]));
}
