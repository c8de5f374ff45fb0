//! TLS and credentials towards an outside broker, for `serve` and `host`.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use nkeys::KeyPair;

use crate::outside_broker::refusal;
use crate::support::*;

/// Starts a worker and a host with these flags, and sees a launch through both.
#[track_caller]
fn serves_and_hosts(url: &str, private: &[&str], public: &[&str]) -> Weir {
    let weir = Weir::configure().args(&["--nats", url]).args(private).args(public).started();
    let mut host = weir_command();
    host.args(["host", "--name", "shed", "--nats", url, "--agent-url", &weir.url()]).args(private);
    let _host = Process::spawn(host.arg("--data").arg(weir.path("shed")), &weir.path("host.log"));
    let (_, run) = weir.launched(json!({"command": ["true"]}), json!({"host": "shed"}));
    weir.ends(&run, "completed");
    weir
}

#[track_caller]
fn assert_streams_are_apart(url: &str, [private, public]: [async_nats::ConnectOptions; 2]) {
    for (options, has, lacks) in [(private, "LOG", "INBOX"), (public, "INBOX", "LOG")] {
        let nats = Nats { client: block_on(options.connect(url)).unwrap() };
        let exists = |kind| nats.stream(&format!("WEIR_DEFAULT_{kind}")).is_some();
        assert!(exists(has) && !exists(lacks));
    }
}

fn write(scratch: &Scratch, name: &str, text: &str) -> String {
    fs::write(scratch.path(name), text).unwrap();
    scratch.path(name).display().to_string()
}

fn as_saved_on_windows(text: &str) -> String {
    format!("\u{feff}\r\n{}", text.trim_end().replace('\n', " \r\n"))
}

#[test]
fn each_account_can_have_an_nkey() {
    let (scratch, keys) = (Scratch::new(), [(); 2].map(|()| KeyPair::new_user()));
    let [private, public] =
        keys.each_ref().map(|key| format!("{{ jetstream: enabled, users: [{{ nkey: {} }}] }}", key.public_key()));
    let broker = Broker::configure(FSYNC, &format!("accounts {{ private {private}, public {public} }}")).started();
    let (url, seeds) = (format!("nats://127.0.0.1:{}", broker.port()), keys.map(|key| key.seed().unwrap()));
    let private = write(&scratch, "private.nk", &format!("{}\n", seeds[0]));
    let public = write(&scratch, "public.nk", &as_saved_on_windows(&seeds[1]));
    serves_and_hosts(&url, &["--nats-creds", &private], &["--nats-public-creds", &public]);
    assert_streams_are_apart(&url, seeds.map(async_nats::ConnectOptions::with_nkey));

    let settings = format!("nats = {url:?}\n[broker]\nnats_creds = 'private.nk'\nnats_public_creds = 'public.nk'\n");
    let configured = |text: &str| Weir::configure().args(&["--config", &write(&scratch, "weir.toml", text)]);
    configured(&settings).started().run_once(json!([say("hi")]));
    refusal(configured(&settings.replace("nats_creds", "nats_cred"))).mentions("nats_cred");

    let with = |flags: &[&str]| refusal(Weir::configure().args(&["--nats", &url]).args(flags));
    with(&[]).mentions("authorization violation");
    with(&["--nats-creds", &private, "--nats-public", &url]).mentions("authorization violation");
    with(&["--nats-creds", "absent.creds"]).mentions("cannot read absent.creds");
    let said = with(&["--nats-creds", &write(&scratch, "other", "hidden")]);
    assert!(!said.mentions("other is neither a .creds file nor").to_string().contains("hidden"));
    with(&["--nats-ca", &private]).mentions("private.nk holds no certificate");
    with(&["--nats-cert", &private]).mentions("without its key");
    refusal(Weir::configure().args(&["--nats-creds", &private])).mentions("need --nats");
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let encode = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let claims = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats.with(json!({"version": 2}))});
    let signed = format!("{}.{}", encode(json!({"typ": "JWT", "alg": "ed25519-nkey"})), encode(claims));
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn each_account_can_have_a_creds_file() {
    let (scratch, operator) = (Scratch::new(), KeyPair::new_operator());
    let [system, private, public] = [(); 3].map(|()| KeyPair::new_account());
    let unlimited = json!({"subs": -1, "data": -1, "payload": -1});
    let preload = [(&system, 0), (&private, -1), (&public, -1)].map(|(account, storage)| {
        let limits = unlimited.with(json!({"conn": -1, "disk_storage": storage, "mem_storage": storage}));
        format!("{}: {:?}", account.public_key(), jwt(&operator, account, json!({"type": "account", "limits": limits})))
    });
    let trust = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {} }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        preload.join(", ")
    );
    let broker = Broker::configure(FSYNC, &trust).started();
    let creds = [private, public].map(|account| {
        let user = KeyPair::new_user();
        let (jwt, seed) = (jwt(&account, &user, unlimited.with(json!({"type": "user"}))), user.seed().unwrap());
        let block = |name: &str, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
        block("NATS USER JWT", &jwt) + "\n" + &block("USER NKEY SEED", &seed)
    });
    let (private, public) =
        (write(&scratch, "private", &creds[0]), write(&scratch, "public", &as_saved_on_windows(&creds[1])));
    let url = format!("nats://127.0.0.1:{}", broker.port());
    serves_and_hosts(&url, &["--nats-creds", &private], &["--nats-public-creds", &public]);
    assert_streams_are_apart(&url, creds.map(|text| async_nats::ConnectOptions::with_credentials(&text).unwrap()));
}

#[test]
#[ignore = "needs openssl"]
fn tls_is_verified_and_each_account_can_have_a_client_certificate() {
    let scratch = Scratch::new();
    let path = |name: &str| scratch.path(name).display().to_string();
    let issue = |name: &str, more: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let line = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}");
        finish(Command::new("openssl").args(line.split_whitespace()).current_dir(scratch.path(""))).exits(0);
        [path(&format!("{name}.crt")), path(&format!("{name}.key"))]
    };
    let ([authority, _], [stranger, _]) = (issue("authority", ""), issue("stranger", ""));
    let signed = "-CA authority.crt -CAkey authority.key -addext basicConstraints=CA:FALSE";
    let [certificate, key] = issue("broker", &format!("{signed} -addext subjectAltName=IP:127.0.0.1"));
    let (private, public) = (issue("private", signed), issue("public", signed));
    let settings = format!(
        "tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {authority:?}, verify_and_map: true }}
        accounts {{
            private {{ jetstream: enabled, users: [{{ user: 'CN=private' }}] }}
            public {{ jetstream: enabled, users: [{{ user: 'CN=public' }}] }}
        }}"
    );
    let broker = Broker::configure(FSYNC, &settings).started();
    let url = format!("tls://127.0.0.1:{}", broker.port());
    let login = ["--nats-ca", &authority, "--nats-cert", &private[0], "--nats-key", &private[1]];
    serves_and_hosts(&url, &login, &["--nats-public-cert", &public[0], "--nats-public-key", &public[1]]);
    let options = [&private, &public].map(|[certificate, key]| {
        let options = async_nats::ConnectOptions::new().add_root_certificates(authority.clone().into());
        options.add_client_certificate(certificate.into(), key.into())
    });
    assert_streams_are_apart(&url, options);

    let with = |url: &str, flags: &[&str]| refusal(Weir::configure().args(&["--nats", url]).args(flags));
    with(&url, &[&["--nats-ca", &stranger], &login[2..]].concat()).mentions("UnknownIssuer");
    with(&url, &login[..2]).mentions("cannot connect");
    let marked = write(&scratch, "marked", &format!("\u{feff}{}", fs::read_to_string(&authority).unwrap()));
    with(&url, &["--nats-ca", &marked]).mentions("byte-order mark");
    let plain = Broker::start();
    with(&plain.url("private"), &login[..2]).mentions("TLS");
}
