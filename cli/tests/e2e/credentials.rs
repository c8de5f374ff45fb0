//! What an agent may do with its own credential.

use crate::support::*;

/// Registers `worker`, which may spawn its like, and spawns one. Returns its id and its run.
pub fn worker(weir: &Weir, owner: Value) -> (String, String) {
    let delegation =
        json!({"allowedChildTypes": ["worker"], "grantableScopes": ["read", "write", "never"], "maxDepth": 3});
    let more = json!({"oauthScopes": ["read", "write", "admin"], "delegation": delegation});
    weir.template("worker", json!([wait_step("end")]), more);
    weir.spawn(json!({"agentType": "worker"}).with(owner))
}

pub fn analyst() -> Value {
    json!({"tenantId": "acme", "userId": "analyst"})
}

#[test]
fn every_route_refuses_an_agent_unless_it_is_listed_here() {
    let weir = Weir::start();
    let (id, run) = worker(&weir, analyst());
    let agent = weir.as_agent(&id);
    let open = [
        "GET /healthz",
        "GET /readyz",
        "GET /openapi.json",
        "GET /.well-known/jwks.json",
        "POST /hooks/{agent}/{token}",
        "GET /v1/whoami",
        "POST /spawn",
        "POST /oauth/token",
        "POST /oauth/device",
        "POST /oauth/device/token",
        "GET /v1/agents/{id}",
        "GET /v1/agents/{id}/runs",
        "GET /v1/agents/{id}/events",
        "GET /v1/agents/{id}/logs",
        "POST /v1/agents/{id}/events",
        "POST /v1/agents/{id}/register",
        "POST /v1/agents/{id}/credential",
        "POST /v1/agents/{id}/message",
        "GET /v1/runs/{id}",
        "GET /v1/runs/{id}/events",
    ];
    // From the description, so that a new route is covered without anyone thinking of it.
    let described = weir.get("/openapi.json");
    let routes: Vec<_> =
        described["paths"].as_object().unwrap().keys().filter(|it| *it != "/oauth/introspect").collect();
    assert!(routes.len() > 50);
    for route in routes {
        let path =
            route.replace("{id}", if route.starts_with("/v1/runs") { &run } else { &id }).replace(['{', '}'], "");
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let status = agent.send(method, &path, "").status;
            let is_open = open.contains(&format!("{method} {route}").as_str());
            assert_eq!(![403, 405].contains(&status), is_open, "{method} {route} answered {status}");
        }
    }
    agent.post_form("/oauth/introspect", json!({"token": "x"})).oauth_error(400, "unauthorized_client");
}

#[test]
fn an_agent_spawns_and_reads_only_below_itself_and_grants_no_more_than_it_has() {
    let weir = Weir::start();
    for owner in [analyst(), json!({})] {
        let ((id, run), (stranger, strangers_run)) = (worker(&weir, owner.clone()), worker(&weir, owner.clone()));
        let agent = weir.as_agent(&id);
        agent.get("/v1/whoami").has(json!({"role": "agent", "agent_id": id, "tenant_id": owner["tenantId"]}));
        let request = |more| json!({"agentType": "worker"}).with(more);
        // It has `admin` but may not grant it, and may grant `never` but does not have it.
        for beyond in ["admin", "never"] {
            agent.post("/spawn", request(json!({"scopes": ["read", beyond]}))).refused(403, "scope_not_allowed");
        }
        agent.post("/spawn", request(json!({"scopes": ["read admin"]}))).invalid_at(&["/scopes/0"]);
        agent.post("/spawn", request(json!({"parentId": stranger}))).refused(403, "forbidden");
        agent.post("/spawn", request(json!({"tenantId": "globex"}))).refused(403, "forbidden");
        assert_eq!(agent.read_agent(&agent.spawn(request(json!({}))).0)["scopes"], json!(["read", "write"]));

        let (child_id, _) = agent.spawn(request(json!({"scopes": ["read"], "input": {"large": "x".repeat(70_000)}})));
        agent.read_agent(&child_id).has(json!({"parent_id": id, "scopes": ["read"], "user_id": owner["userId"]}));
        agent.post("/spawn", request(json!({"parentId": child_id}))).refused(403, "forbidden");
        let child = weir.as_agent(&child_id);
        child.post("/spawn", request(json!({"scopes": ["write"]}))).refused(403, "scope_not_allowed");
        let (grandchild, grandchilds_run) = child.spawn(request(json!({})));
        assert_eq!(agent.read_run(&grandchilds_run)["agent_id"], grandchild);
        weir.as_agent(&grandchild).post("/spawn", request(json!({}))).refused(403, "max_depth_exceeded");

        for (reader, other, others_run) in [(&agent, &stranger, &strangers_run), (&child, &id, &run)] {
            for end in ["", "/events", "/runs"] {
                reader.fetch(&format!("/v1/agents/{other}{end}")).refused(404, "agent_not_found");
            }
            reader.fetch(&format!("/v1/runs/{others_run}")).refused(404, "run_not_found");
            reader.fetch(&format!("/v1/runs/{others_run}/events")).refused(404, "run_not_found");
        }
        for own in ["register", "events", "credential"] {
            agent.post(&format!("/v1/agents/{child_id}/{own}"), json!({"type": "x"})).refused(403, "forbidden");
        }
    }
}

#[test]
fn a_member_cannot_make_up_scopes_or_take_a_credential() {
    let weir = Weir::start();
    let (id, _) = worker(&weir, analyst());
    let member = weir.user("member", "acme", "analyst");
    member.poke(&format!("/v1/agents/{id}/credential")).refused(403, "forbidden");
    let generous = json!({"delegation": {"allowedChildTypes": ["worker"], "grantableScopes": ["root"]}});
    let parent = member.agent(ir(json!([say("hi")])).with(generous.clone()));
    let request = json!({"agentType": "worker", "parentId": parent, "scopes": ["root"]});
    member.post("/spawn", request.clone()).refused(403, "scope_not_allowed");
    // The same rules in a template are an admin's word.
    weir.template("generous", json!([wait_step("end")]), generous);
    member.spawn(request.with(json!({"parentId": member.spawn(json!({"agentType": "generous"})).0})));
}

#[test]
fn an_agents_own_event_is_only_data() {
    let weir = Weir::start();
    let (id, _) = worker(&weir, analyst());
    let (agent, path) = (weir.as_agent(&id), format!("/v1/agents/{id}/events"));
    let listener = |event_type| {
        let triggers = json!({"triggers": [{"kind": "event", "type": event_type}]});
        weir.with_header("X-Tenant-Id", "acme").agent(ir(json!([say("{{ trigger.event.data.type }}")])).with(triggers))
    };
    let (of_revokes, of_custom) = (listener("agent.revoked"), listener("agent.custom"));
    let payload = json!({"tenant_id": "globex", "run_id": "x"});
    let keyed = agent.with_header("Idempotency-Key", "once");
    let [event, repeat] =
        [(); 2].map(|()| keyed.post(&path, json!({"type": "agent.revoked", "payload": payload})).is(201));
    let data = json!({"type": "agent.revoked", "payload": payload, "tenant_id": "acme"});
    event.has(json!({"type": "agent.custom", "subject": id, "data": data}));
    assert_eq!((&event, &event), (&repeat, &agent.get(&format!("{path}?type=agent.custom")).only()));
    assert_eq!(weir.ended_runs(&of_custom, 1).only()["answer"], "agent.revoked");
    assert_eq!(weir.runs(&of_revokes), json!([]));
    for unfit in ["", "a b", "a.>", "*", "a\r\nb"] {
        agent.post(&path, json!({"type": unfit})).invalid_at(&["/type"]);
    }
    agent.post(&path, json!({"type": "big", "payload": "x".repeat(70_000)})).invalid_at(&["/payload"]);
}

#[test]
fn a_credential_ends_when_its_successor_is_used_or_its_agent_ends() {
    let mut weir = Weir::start();
    let (id, run) = worker(&weir, analyst());
    let first = weir.as_agent(&id);
    let second = first.as_agent(&id);
    first.get("/v1/whoami");
    second.get("/v1/whoami");
    weir.crash_and_rebuild();
    first.fetch("/v1/whoami").refused(401, "unauthorized").mentions("newer");
    let other = worker(&weir, analyst()).0;
    for altered in [second.key().replace(&id, &other), second.key().replace(".2.", ".3."), format!("{}0", second.key())]
    {
        weir.with_key(&altered).fetch("/v1/whoami").refused(401, "unauthorized");
    }

    weir.poke(&format!("/v1/agents/{id}/pause")).is(200);
    second.post("/spawn", json!({"agentType": "worker"})).refused(403, "parent_not_active");
    second.poke(&format!("/v1/agents/{id}/credential")).refused(409, "agent_not_active");
    second.post(&format!("/v1/agents/{id}/events"), json!({"type": "x"})).refused(409, "agent_not_active");
    weir.poke(&format!("/v1/agents/{id}/resume")).is(200);
    second.spawn(json!({"agentType": "worker"}));
    weir.signal_run(&run, "end", json!({}));
    weir.ends(&run, "completed");
    second.post("/spawn", json!({"agentType": "worker"})).refused(401, "unauthorized").mentions("completed");
    assert!(!format!("{}{}", weir.events(), weir.output()).contains("weir_agent_"));
}
