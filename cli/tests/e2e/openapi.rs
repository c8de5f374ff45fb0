//! `/openapi.json` is true: each route that it describes is used here, and what goes in and comes out meets it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::env;
use std::process::Command;

use weir_schemas::Raw;
use weir_schemas::json_schema::Schema;
use weir_schemas::reader::read;

use crate::launches::serve_chat;
use crate::login::Provider;
use crate::opensandbox;
use crate::support::*;

const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

struct Tour {
    admin: Client,
    document: Value,
    /// Takes an object with a value under the text of any of the document's schemas, so that they are compiled once.
    schemas: Schema,
    visited: RefCell<BTreeSet<(String, String)>>,
}

impl Tour {
    fn operations(&self) -> BTreeSet<(String, String)> {
        let paths = self.document["paths"].as_object().unwrap().iter();
        paths.flat_map(|(path, item)| item.as_object().unwrap().keys().map(|it| (path.clone(), it.clone()))).collect()
    }

    /// A fixed segment wins over a parameter, as it does in the router.
    fn template_of(&self, path: &str) -> &String {
        let fits = |template: &&String| {
            template.split('/').count() == path.split('/').count()
                && template.split('/').zip(path.split('/')).all(|(own, given)| own.starts_with('{') || own == given)
        };
        let templates = self.document["paths"].as_object().unwrap().keys();
        templates.filter(fits).min_by_key(|template| template.matches('{').count()).expect(path)
    }

    fn takes(&self, method: &str, target: &str, shared_parameter: &str) -> bool {
        let operation = &self.document["paths"][self.template_of(target.split('?').next().unwrap())][method];
        operation["parameters"]
            .items()
            .contains(&json!({"$ref": format!("#/components/parameters/{shared_parameter}")}))
    }

    fn assert_meets(&self, schema: &Value, value: &Value, what: &str) {
        assert!(!self.schemas.source()["properties"][schema.to_string()].is_null(), "{what} is not described");
        let checked = self.schemas.check(&Raw::of(&json!({schema.to_string(): value})), "");
        checked.unwrap_or_else(|faults| panic!("{what}: {faults}"));
    }

    /// Checks a success against the description, and returns its body.
    fn check(&self, method: &str, target: &str, sent: Option<&Value>, reply: Reply) -> Value {
        let what = format!("{method} {target}");
        assert!(reply.status < 300, "{what}: {}", reply.text);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let template = self.template_of(path);
        let operation = &self.document["paths"][template][method];
        self.visited.borrow_mut().insert((template.clone(), method.to_owned()));
        for (name, _) in url::form_urlencoded::parse(query.as_bytes()) {
            operation["parameters"].matching(json!({"name": name, "in": "query"})).only();
        }
        match (sent, operation["requestBody"]["content"].as_object()) {
            (Some(sent), Some(content)) => self.assert_meets(&content.values().next().unwrap()["schema"], sent, &what),
            (Some(_), None) => panic!("the body of {what} is not described"),
            (None, _) => assert_ne!(operation["requestBody"]["required"], true, "{what}"),
        }
        let response = &operation["responses"][reply.status.to_string()];
        assert!(!response.is_null(), "{what} answered {}", reply.status);
        for name in ["Link", "Log-Offset", "Log-Ended"] {
            assert!(reply.header(name).is_empty() || !response["headers"][name].is_null(), "{what} answered {name}");
        }
        match reply.header("content-type").split(';').next().unwrap() {
            "" => assert!(response["content"].is_null(), "{what}"),
            "application/json" => {
                self.assert_meets(&response["content"]["application/json"]["schema"], &reply.body, &what)
            }
            other => assert!(!response["content"][other].is_null(), "{what} answered with {other}"),
        }
        reply.body
    }

    fn send(&self, method: &str, target: &str, body: Value) -> Value {
        let sent = Some(&body).filter(|body| !body.is_null());
        let keyed = self.admin.with_header("Idempotency-Key", &hex::encode(weir_workers::random::<16>()));
        let reply = keyed.send(&method.to_uppercase(), target, sent.map_or_else(String::new, Value::to_string));
        // A webhook's keys are apart from any caller's.
        if method == "post" && !target.contains("/hooks/") {
            let has_receipt = keyed.poke("/v1/agents/nobody/pause").status == 409;
            assert_eq!(self.takes(method, target, "idempotency"), has_receipt, "the receipt of {target}");
        }
        self.check(method, target, sent, reply)
    }

    fn post(&self, target: &str, body: Value) -> Value {
        self.send("post", target, body)
    }

    fn poke(&self, target: &str) -> Value {
        self.post(target, Value::Null)
    }

    fn get(&self, target: &str) -> Value {
        self.send("get", target, Value::Null)
    }

    fn get_and_delete(&self, target: &str) {
        self.get(target);
        self.send("delete", target, Value::Null);
    }
}

fn tour_agents(tour: &Tour) {
    let task = || tool_step("create_task", json!({"title": "a"}));
    tour.get("/v1/agent-templates/vip-watcher");
    tour.post("/v1/agents/from-template", json!({"template_id": "morning-brief", "params": {"name": "Mine"}}));
    let written = tour.post("/v1/agents/compile", json!({"text": "Say hi"}));
    tour.post("/v1/agents/dry-run", written["ir"].clone());
    tour.send("put", "/v1/agents/mine", json!({"template": "vip-watcher"}));
    let agent = tour.post("/v1/agents", json!({"steps": [task()], "triggers": [{"kind": "inbound_webhook"}]}));
    let path = format!("/v1/agents/{}", agent.id());
    for action in ["pause", "resume", "dry-run", "register", "credential"] {
        tour.poke(&format!("{path}/{action}"));
    }
    tour.post(&format!("{path}/test-run"), json!({"prompt": "hi"}));
    tour.post(&format!("{path}/events"), json!({"type": "mine", "payload": [1]}));
    tour.post(&agent["triggers"][0].text("url"), json!({"any": "thing"}));
    for verdict in ["approve", "deny"] {
        let approval = tour.post(&format!("{path}/runs?wait=60s"), json!({}))["waiting_for"][0].text("approval_id");
        tour.get(&format!("/v1/approvals/{approval}"));
        tour.post(&format!("/v1/approvals/{approval}/{verdict}"), json!({"comment": "so"}));
    }
    tour.get(&format!("{path}/runs?steps=false"));
    tour.get(&format!("{path}/events?limit=5"));

    let itself = tour.admin.as_agent(&agent.id());
    tour.check("get", "/v1/whoami", None, itself.fetch("/v1/whoami"));
    let token = tour.check("post", "/oauth/token", Some(&subject(itself.key())), itself.exchange(json!({})));
    let form = json!({"token": token["access_token"]});
    tour.check("post", "/oauth/introspect", Some(&form), tour.admin.post_form("/oauth/introspect", form.clone()));
    tour.get_and_delete(&path);

    let drafter = tour.admin.agent(json!({"steps": [task()], "guards": grant("tasks", "draft_only")}));
    for _ in 0..3 {
        tour.admin.run(&drafter, json!({}));
    }
    let drafts = tour.get("/v1/drafts?status=pending");
    tour.post(&format!("/v1/drafts/{}/send", drafts[0].id()), json!({"args": {"title": "b"}}));
    tour.get_and_delete(&format!("/v1/drafts/{}", drafts[1].id()));
}

fn tour_runs(tour: &Tour) {
    let broken = Endpoint::new(|_| Answer::text(500, "no"));
    tour.post("/v1/tools", json!({"name": "pay", "transport": {"kind": "http", "url": broken.url}}));
    let steps = json!([wait_step("go"), tool_step("pay", json!({})).with(json!({"id": "pay"}))]);
    let agent = tour.admin.agent(json!({"steps": steps, "guards": allow("pay")}));
    let run = tour.post(&format!("/v1/agents/{agent}/runs"), json!({"input": "x".repeat(70_000)})).id();
    let path = format!("/v1/runs/{run}");
    tour.post(&format!("{path}/signals/go?wait=60s"), json!(1));
    tour.get("/v1/runs?status=waiting");
    tour.get("/v1/pending");
    tour.post(&format!("{path}/resolve?wait=60s"), json!({"outcome": "done", "output": 1}));
    for view in ["?wait=1s", "/timeline?at=2", "/steps/pay"] {
        tour.get(&format!("{path}{view}"));
    }
    tour.get(&tour.get(&format!("{path}/events"))[0]["data"]["input"].text("$link"));
    tour.post(&format!("{path}/replay"), json!({"ir": {"steps": [say("other")]}}));
    let fork = tour.post(&format!("{path}/fork"), json!({"from_step": "pay"}));
    tour.poke(&format!("/v1/runs/{}/cancel", fork.id()));
}

fn tour_registry(tour: &Tour) {
    let delegation = json!({"allowedChildTypes": ["child"], "childPolicies": {"child": {"requireUserConsent": true}}});
    let template =
        |name: &str| json!({"agentType": name, "ir": {"steps": [wait_step("end")]}, "delegation": delegation});
    tour.post("/v1/templates", template("child"));
    tour.post("/v1/apply", json!({"documents": [{"kind": "template", "document": template("parent")}]}));
    let parent = tour.post("/spawn", json!({"agentType": "parent", "tenantId": "default", "userId": "ann"}));
    let parent = parent.text("workloadName");
    tour.post("/spawn", json!({"agentType": "child", "parentId": parent}));
    tour.get(&format!("/v1/spawn-policy?parentId={parent}&childType=other"));
    tour.get("/v1/delegation-policy?parentType=parent&childType=child");
    let consent = format!("/v1/consents/{}", tour.get("/v1/consents?status=pending").only().id());
    tour.get(&consent);
    tour.poke(&format!("{consent}/grant"));
    tour.poke(&format!("{consent}/revoke"));
    for view in ["?detail=full&status=active", "/child/revisions", "/child/diff?from=1&to=1"] {
        tour.get(&format!("/v1/templates{view}"));
    }
    tour.send("patch", "/v1/templates/child", json!({"status": "disabled"}));
    tour.get_and_delete("/v1/templates/child");
    tour.post("/v1/check", json!({"resource": "a:1", "relation": "owns", "subject": "b:2"}));

    for all in ["/v1/tools", "/v1/agent-tools"] {
        tour.post("/v1/tools", json!({"name": "brief", "transport": {"kind": "nats"}}));
        tour.get_and_delete(&format!("{all}/brief"));
    }
    tour.check("get", "/v1/tools", None, tour.admin.user("member", "acme", "ann").fetch("/v1/tools"));
    let server = mcp::scripted(|_| json!({"tools": [mcp::listed("get")]}), mcp::echo);
    tour.post("/v1/mcp-servers", mcp::document(&server));
    tour.get("/v1/mcp-servers");
    tour.get_and_delete("/v1/mcp-servers/s");

    let scratch = Scratch::new();
    let chatty = json!({"lifecycle": "long-lived", "supportsChat": true});
    let runtime = scratch.script(r#"echo $PORT > "$SCRATCH/port"; await end"#).with(chatty);
    let (agent, _) = tour.admin.launched(runtime, json!({}));
    serve_chat(&format!("127.0.0.1:{}", scratch.lines("port")[0]));
    tour.admin.becomes(&agent, "active");
    tour.post(&format!("/v1/agents/{agent}/message"), json!({"message": "hi"}));
    tour.get(&format!("/v1/agents/{agent}/logs?after=0"));
    tour.get_and_delete(&format!("/v1/agents/{agent}"));
}

fn tour_workspace(tour: &Tour) {
    for all in ["/v1/tasks", "/v1/reminders", "/v1/promises"] {
        let [first, second] = [json!("2099-01-01"), json!(null)]
            .map(|due| format!("{all}/{}", tour.post(all, json!({"title": "a", "due_at": due})).id()));
        tour.send("patch", &first, json!({"notes": ""}));
        tour.poke(&format!("{second}/complete"));
        tour.get_and_delete(&first);
    }
    let message = tour.post("/v1/messages", json!({"thread_id": "ops", "sender": "ann", "text": "hello"}));
    tour.post("/v1/messages", json!({"thread_id": "ops", "sender": "bob", "text": "long ".repeat(20_000)}));
    tour.post("/v1/messages/verify", message);
    tour.get("/v1/messages?q=hello&sender=ann&thread_id=ops&since=2020-01-01&timezone=UTC");
    tour.get("/v1/threads/ops");
    tour.post("/v1/people", json!({"id": "cy", "vip": true}));
    tour.send("patch", "/v1/people/cy", json!({"aliases": ["cyrus"]}));
    tour.get_and_delete("/v1/people/cy");

    let entry = tour.post("/v1/calendar/events", json!({"title": "Trip", "start": "2099-01-01"}));
    tour.get("/v1/calendar/events?from=2099-01-01&to=2099-01-09").only();
    tour.send("delete", &format!("/v1/calendar/events/{}", entry.id()), Value::Null);
    let file = "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nEND:VCALENDAR\r\n";
    tour.check("post", "/v1/calendar/import", Some(&json!(file)), tour.admin.send("POST", "/v1/calendar/import", file));
    tour.post("/v1/schedules/preview", json!({"cron": "@daily", "count": 2}));
}

fn tour_operations(tour: &Tour) {
    let key = tour.post("/v1/keys", json!({"role": "admin"}));
    tour.send("delete", &format!("/v1/keys/{}", key.id()), Value::Null);
    tour.post("/v1/signing-keys/rotate", json!({"revoke_previous": true}));
    tour.poke("/v1/sign-in-links");
    let session = tour.admin.with_key(&tour.poke("/v1/sessions").text("token"));
    tour.check("delete", "/v1/sessions/current", None, session.delete("/v1/sessions/current"));
    tour.poke("/v1/verify");
    tour.poke("/v1/effects/resume");
}

/// These need servers with other settings.
fn tour_logins_and_sandboxes(tour: &Tour) {
    let provider = Provider::start();
    let weir = provider.weir("");
    tour.check("post", "/oauth/device", None, weir.poke("/oauth/device"));
    for answer in [json!("authorization_pending"), json!({})] {
        tour.check("post", "/oauth/device/token", Some(&json!({"device_code": "a"})), provider.answers(&weir, answer));
    }

    let server = opensandbox::stand_in();
    let weir =
        Weir::configure().args(&["--opensandbox", &server.url]).env("WEIR_OPENSANDBOX_KEY", "sandbox-key").started();
    let definition =
        json!({"harness": {"name": "job"}, "env": {"workspace": "sandbox", "image": "agent", "timeout": "1h"}});
    let workstation = json!({"definition": definition, "path": "/", "sandbox": {"upload": true}});
    let body = json!({"workstation": workstation, "role": "member", "task": "Look around"});
    let spawned = tour.check("post", "/spawn", Some(&body), weir.post("/spawn", body.clone()));
    let agent = format!("/v1/agents/{}", spawned.text("workloadName"));
    let get = |target: &str| tour.check("get", target, None, weir.fetch(target));
    get(&agent);
    get(&format!("{agent}/sandbox"));
    let files = format!("{agent}/sandbox/files?offset=0");
    tour.check("post", &files, Some(&json!("")), weir.poke(&files));
    // Typing succeeds only with a container runtime, and the tests of sandboxes do that.
    weir.poke(&format!("{agent}/sandbox/terminal")).refused(409, "no_terminal");
    tour.visited.borrow_mut().insert(("/v1/agents/{id}/sandbox/terminal".to_owned(), "post".to_owned()));
    weir.ends(&spawned.text("runId"), "completed");
    get(&format!("{agent}/sandbox/project?offset=0"));
}

fn schemas_in(part: &Value) -> Vec<(String, Value)> {
    let within = |(key, value): (&String, &Value)| match key.as_str() {
        "schema" => vec![(value.to_string(), value.clone())],
        _ => schemas_in(value),
    };
    part.as_object().into_iter().flatten().flat_map(within).collect()
}

fn start() -> (Weir, Endpoint, Tour) {
    let (weir, model) = Api::OpenAi.script(vec![says(&json!({"steps": [say("hi")]}).to_string())]);
    let document = weir.with_key("").get("/openapi.json");
    let whole = json!({"properties": schemas_in(&document).into_iter().collect::<Value>(), "components": document["components"]});
    let schemas = read(&Raw::of(&whole), Schema::read).unwrap();
    let tour = Tour { admin: weir.with_key(weir.key()), document, schemas, visited: RefCell::default() };
    (weir, model, tour)
}

#[test]
fn every_route_takes_and_answers_what_is_described() {
    let (_weir, _model, tour) = start();
    for part in [tour_agents, tour_runs, tour_registry, tour_workspace, tour_operations, tour_logins_and_sandboxes] {
        part(&tour);
    }
    // By now each list has something in it.
    for (path, method) in tour.operations() {
        let needed = tour.document["paths"][&path][&method]["parameters"].matching(json!({"required": true}));
        if method == "get" && needed.items().is_empty() {
            tour.get(&path);
        }
    }
    let events = json!({"type": "array", "items": {"$ref": "#/components/schemas/Event"}});
    tour.assert_meets(&events, &tour.admin.events(), "an event");
    let unvisited: Vec<_> = tour.operations().difference(&tour.visited.borrow()).cloned().collect();
    assert!(unvisited.is_empty(), "add these to the tour: {unvisited:?}");
}

#[test]
fn methods_and_keys_are_asked_for_as_described() {
    let (weir, _model, tour) = start();
    let (stranger, problem) = (weir.with_key(""), json!({"$ref": "#/components/schemas/Problem"}));
    for (template, item) in tour.document["paths"].as_object().unwrap() {
        for method in METHODS {
            let reply = stranger.send(&method.to_uppercase(), &template.replace(['{', '}'], ""), "");
            let what = format!("{method} {template}: {:.300}", reply.text);
            match item.get(method) {
                None => assert_eq!(reply.status, 405, "{what}"),
                Some(operation) if operation["security"].is_null() => assert_eq!(reply.status, 401, "{what}"),
                Some(_) => assert!(![401, 405].contains(&reply.status), "{what}"),
            }
        }
    }
    tour.assert_meets(&problem, &weir.post("/v1/agents", json!({})).is(422), "a problem");
}

#[test]
fn headers_are_described_where_they_count() {
    let (_weir, _model, tour) = start();
    for path in
        ["/oauth/token", "/oauth/introspect", "/oauth/device", "/oauth/device/token", "/v1/agents/a/sandbox/terminal"]
    {
        assert!(!tour.takes("post", path, "idempotency") && !tour.takes("post", path, "trace"), "{path}");
    }
    for path in ["/spawn", "/hooks/a/b", "/v1/agents/a/runs"] {
        assert!(tour.takes("post", path, "idempotency") && tour.takes("post", path, "trace"), "{path}");
    }
    for path in ["/v1/events", "/v1/agents/{id}/events", "/v1/runs/{id}/events"] {
        let operation = &tour.document["paths"][path]["get"];
        operation["parameters"].matching(json!({"name": "Last-Event-ID", "in": "header"})).only();
        operation["parameters"].matching(json!({"name": "after"})).only()["schema"]["description"].mentions("latest");
        assert!(operation["responses"]["200"]["headers"]["Events-After"].is_object(), "{path}");
    }
}

#[test]
#[ignore = "needs schemathesis, and root for a network namespace"]
fn schemathesis_finds_no_fault() {
    if !is_in_own_network() {
        return;
    }
    let (weir, scratch) = (Weir::start(), Scratch::new());
    let settings = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/schemathesis");
    let short = "--phases examples,fuzzing --max-examples 5 --generation-deterministic";
    let options = env::var("SCHEMATHESIS_OPTIONS").unwrap_or(short.to_owned());
    let mut command = Command::new(env::var_os("SCHEMATHESIS").unwrap_or("schemathesis".into()));
    command.args(["--config-file", &format!("{settings}/schemathesis.toml"), "run", &(weir.url() + "/openapi.json")]);
    command.envs([("PYTHONPATH", settings), ("WEIR_API_KEY", weir.key()), ("NO_PROXY", "127.0.0.1")]);
    let run = command.args(options.split_whitespace()).current_dir(scratch.path("")).output().expect("schemathesis");
    let [stdout, stderr] = [&run.stdout, &run.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(run.status.success(), "{stdout}{stderr}");
    assert!(!weir.output().contains("panicked"), "{}", weir.output());
    assert_eq!(weir.events().matching(json!({"data": {"type": "launch"}})), json!([]));
    weir.poke("/v1/verify").is(200).has(json!({"faults": []}));
}
