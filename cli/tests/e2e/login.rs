//! `weir login` and roles. The identity provider is a stand-in that answers as RFC 8628 says.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use crate::support::*;

const RULES: &str = r#"
    [roles.oncall]
    [roles.billing]
    [[login.rules]]
    claim = "groups"
    value = "sre"
    role = "member"
    tenant = "acme"
    roles = ["oncall"]
    [[login.rules]]
    claim = "/access/teams"
    value = "finance"
    role = "member"
    tenant = "globex"
    roles = ["billing"]
    [[login.rules]]
    claim = "email"
    value = "*@example.com"
    role = "viewer"
"#;

/// The command line of a person with a home of their own, and no variables.
fn command(home: &Scratch, arguments: &[&str]) -> Command {
    let mut command = weir_command();
    command
        .args(arguments)
        .env("HOME", home.path(""))
        .env_remove("XDG_CONFIG_HOME")
        .env("WEIR_DATA", home.path("data"));
    command
}

fn run(home: &Scratch, arguments: &[&str]) -> Finished {
    finish(&mut command(home, arguments))
}

fn login_file(home: &Scratch) -> std::path::PathBuf {
    let found =
        walkdir::WalkDir::new(home.path("")).into_iter().flatten().find(|entry| entry.file_name() == "login.json");
    found.map(walkdir::DirEntry::into_path).unwrap_or_default()
}

pub struct Provider {
    endpoint: Endpoint,
    /// What the token endpoint says next, last first: an error's name, or claims that replace the usual ones.
    script: Arc<Mutex<Vec<Value>>>,
}

impl Provider {
    pub fn start() -> Provider {
        let script = Arc::new(Mutex::new(Vec::<Value>::new()));
        let next = script.clone();
        let endpoint = Endpoint::new(move |call| {
            let url = format!("http://{}", call.header("host"));
            match call.path.as_str() {
                "/.well-known/openid-configuration" => Answer::ok(json!({
                    "issuer": url, "device_authorization_endpoint": format!("{url}/device"), "token_endpoint": format!("{url}/token"),
                })),
                "/device" => Answer::ok(json!({
                    "device_code": "code 1", "user_code": "WDJB-MJHT", "verification_uri": format!("{url}/confirm"),
                    "expires_in": 600, "interval": 1,
                })),
                _ => match next.lock().unwrap().pop().unwrap() {
                    error @ Value::String(_) => Answer::status(400, json!({"error": error})),
                    claims => {
                        let usual =
                            json!({"iss": url, "aud": "weir", "exp": 4e9, "sub": "1", "email": "user-1@example.com"});
                        let payload = URL_SAFE_NO_PAD.encode(usual.with(claims).to_string());
                        Answer::ok(
                            json!({"access_token": "a", "token_type": "Bearer", "id_token": format!("e30.{payload}.c2ln")}),
                        )
                    }
                },
            }
        });
        Provider { endpoint, script }
    }

    pub fn weir(&self, more: &str) -> Weir {
        let login = format!(
            "[login]\nissuer = {:?}\nclient_id = 'weir'\nclient_secret = '${{SECRET}}'\n{more}",
            self.endpoint.url
        );
        Weir::configure().config(&format!("{login}\n{RULES}")).env("SECRET", "s3 cret").started()
    }

    pub fn answers(&self, weir: &Weir, answer: Value) -> Reply {
        self.script.lock().unwrap().push(answer);
        weir.with_key("").post("/oauth/device/token", json!({"device_code": "code 1"}))
    }
}

#[test]
fn a_key_is_checked_kept_private_and_sent_only_to_its_own_server() {
    let (weir, other, home) = (Weir::start(), Endpoint::echo(), Scratch::new());
    let member = weir.user("member", "acme", "user-1");
    assert!(run(&home, &["login", &weir.url(), "--key", "weir_wrong"]).exits(1).stderr.contains("unauthorized"));
    assert!(run(&home, &["login", &weir.url()]).exits(1).stderr.contains("no key was given"));
    assert!(!login_file(&home).exists());

    fs::write(home.path("key"), format!("\u{feff}{} \r\n", member.key())).unwrap();
    let done =
        finish(command(&home, &["login", &weir.url()]).stdin(fs::File::open(home.path("key")).unwrap())).exits(0);
    assert!(!format!("{done:?}").contains(member.key()));
    assert_eq!(fs::metadata(login_file(&home)).unwrap().permissions().mode() & 0o777, 0o600);
    run(&home, &["whoami", "--json"])
        .exits(0)
        .json()
        .has(json!({"role": "member", "tenant_id": "acme", "user_id": "user-1"}));

    let whoami = || command(&home, &["whoami", "--json"]);
    finish(whoami().env("WEIR_DATA", weir.data())).exits(0).json().has(json!({"role": "member"}));
    finish(whoami().arg("--data").arg(weir.data())).exits(0).json().has(json!({"role": "admin"}));
    finish(whoami().env("WEIR_URL", weir.url()).env("WEIR_API_KEY", weir.key()))
        .exits(0)
        .json()
        .has(json!({"role": "admin"}));
    finish(whoami().env("WEIR_URL", &other.url)).exits(1);
    assert_eq!(other.count(), 0);

    run(&home, &["logout"]).exits(0);
    assert!(run(&home, &["whoami"]).exits(1).stderr.contains("no server is running"));
    member.get("/v1/whoami");
}

#[test]
fn a_login_to_the_local_server_follows_it_to_another_port() {
    let (mut weir, home) = (Weir::start(), Scratch::new());
    let key = weir.user("viewer", "acme", "user-1").key().to_owned();
    finish(command(&home, &["login", "--key", &key]).env("WEIR_DATA", weir.data())).exits(0);
    weir.crash_and_restart();
    let identity = finish(command(&home, &["whoami", "--json"]).env("WEIR_DATA", weir.data())).exits(0).json();
    identity.has(json!({"role": "viewer", "url": weir.url()}));
    let other = Weir::start();
    finish(command(&home, &["whoami", "--json"]).env("WEIR_DATA", other.data()))
        .exits(0)
        .json()
        .has(json!({"role": "admin"}));
}

#[test]
fn the_device_flow_ends_in_a_key_that_logging_out_ends() {
    let (provider, home) = (Provider::start(), Scratch::new());
    let weir = provider.weir("");
    *provider.script.lock().unwrap() =
        vec![json!({"groups": ["all", "sre"]}), json!("slow_down"), json!("authorization_pending")];
    let done = run(&home, &["login", &weir.url()]).exits(0);
    assert!(done.stderr.contains("/confirm") && done.stderr.contains("WDJB-MJHT"), "{}", done.stderr);
    let wanted =
        json!({"role": "member", "tenant_id": "acme", "user_id": "user-1@example.com", "roles": ["member", "oncall"]});
    run(&home, &["whoami", "--json"]).exits(0).json().has(wanted);

    let calls = provider.endpoint.calls();
    let form = |call: &Call| json!(url::form_urlencoded::parse(&call.bytes).collect::<HashMap<_, _>>());
    assert_eq!(form(&calls[1]), json!({"client_id": "weir", "scope": "openid email profile"}));
    form(&calls[4]).has(json!({"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": "code 1"}));
    assert_eq!(calls[4].header("authorization"), format!("Basic {}", STANDARD.encode("weir:s3+cret")));
    assert!(calls[4].at >= calls[3].at + seconds(6), "slow_down adds five seconds");

    let key = serde_json::from_slice::<Value>(&fs::read(login_file(&home)).unwrap()).unwrap().text("api_key");
    assert!(!weir.events().to_string().contains(&key));
    run(&home, &["logout"]).exits(0);
    weir.with_key(&key).fetch("/v1/whoami").refused(401, "unauthorized");
}

#[test]
fn claims_give_a_role_and_a_tenant_or_a_refusal() {
    let provider = Provider::start();
    let weir = provider.weir("");
    for (claims, wanted) in [
        (
            json!({"email": "User-1@Example.com"}),
            json!({"user_id": "user-1@example.com", "role": "viewer", "tenant_id": "default", "roles": []}),
        ),
        (json!({"access": {"teams": ["finance"]}}), json!({"tenant_id": "globex", "roles": ["billing"]})),
        (json!({"groups": "sre", "access": {"teams": ["finance"]}}), json!({"tenant_id": "acme", "roles": ["oncall"]})),
    ] {
        provider.answers(&weir, claims).is(201).has(wanted);
    }
    for (answer, status, code) in [
        (json!({"email": "user-1@example.org"}), 403, "login_refused"),
        (json!({"email_verified": false, "groups": ["sre"]}), 403, "login_refused"),
        (json!({"aud": ["other"]}), 502, "provider_failed"),
        (json!({"iss": "https://other.example"}), 502, "provider_failed"),
        (json!({"exp": 1}), 502, "provider_failed"),
        (json!("access_denied"), 403, "login_refused"),
        (json!("expired_token"), 400, "login_expired"),
        (json!("invalid_client"), 502, "provider_failed"),
    ] {
        provider.answers(&weir, answer).refused(status, code);
    }
    assert_eq!(weir.get("/v1/keys").items().len(), 3);
}

#[test]
fn a_login_expires_and_the_next_one_clears_it_away() {
    let provider = Provider::start();
    let mut weir = provider.weir("lifetime = '1s'");
    let first = provider.answers(&weir, json!({})).is(201);
    weir.crash_and_restart();
    wait_for_clock(first["expires_at"].time());
    weir.with_key(&first.text("key")).fetch("/v1/whoami").refused(401, "unauthorized").mentions("weir login");
    let second = provider.answers(&weir, json!({})).is(201);
    assert_eq!(weir.get("/v1/keys").only().id(), second.id());
}

#[test]
fn a_role_is_taken_only_by_a_key_that_has_it_and_is_recorded_with_the_person() {
    let weir = Weir::configure().config("[roles.oncall]").started();
    weir.template("greeter", json!([say("hi")]), json!({}));
    let key = json!({"role": "member", "tenant_id": "acme", "user_id": "user-1"});
    weir.post("/v1/keys", key.with(json!({"roles": ["oncal"]}))).invalid_at(&["/roles/0"]).mentions("`oncall`");
    let trusted = weir.post("/v1/keys", key.with(json!({"roles": ["oncall"]}))).is(201).text("key");
    let plain = weir.user("member", "acme", "user-2");
    let spawn =
        |key: &str, role| finish(weir.cli_command(&["spawn", "greeter", "--as", role]).env("WEIR_API_KEY", key));
    for (key, role) in [(plain.key(), "oncall"), (&trusted, "admin"), (weir.key(), "unheard-of")] {
        assert!(spawn(key, role).exits(1).stderr.contains("role_refused"));
    }
    let agent = spawn(&trusted, "oncall").exits(0).stdout.trim().to_owned();
    let acting = json!({"person": "user-1", "role": "oncall"});
    weir.events_of("agent.spawned", 1).only().has(json!({"subject": agent, "data": acting}));
    weir.read_agent(&agent).has(json!({"acting": acting}));

    let body = json!({"agentType": "greeter", "userId": "user-1", "role": "oncall"});
    weir.nats().publish("weir.default.in.acme.spawn", "one", body);
    weir.events_of("command.rejected", 1).only().mentions("/role");
}

#[test]
fn a_mistake_in_the_tables_of_access_stops_the_server_and_is_named() {
    let login = "[login]\nclient_id = 'weir'\n";
    for (config, words) in [
        (
            "[secrets.API_KEY]\n[roles.a]\nsecrets = ['API_KYE']",
            "[roles.a]: there is no [secrets.API_KYE]; did you mean `API_KEY`",
        ),
        ("[secrets.A]\nenv = 'B'\nfile = 'c'", "[secrets.A]: give one of"),
        ("[secrets.A]\nhosts = ['*.example.com']", "must be one host"),
        ("[roles.admin]", "already has everything"),
        (&format!("{login}issuer = 'http://id.example'\nrules = []"), "must be an https://"),
        (&format!("{login}issuer = 'https://id.example'\nrules = []"), "nobody could log in"),
    ] {
        let weir = Weir::configure().config(config);
        let stderr = finish(&mut weir.serve_command()).exits(1).stderr;
        assert!(stderr.contains(words), "{stderr}");
    }
}
