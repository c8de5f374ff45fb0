//! Inbound webhooks.

use crate::support::*;

fn hook_of(weir: &Weir, trigger: Value) -> (String, String) {
    let trigger = json!({"kind": "inbound_webhook"}).with(trigger);
    let agent = weir.agent(json!({"steps": [set_step("body", "{{ trigger.body }}")], "triggers": [trigger]}));
    let url = weir.read_agent(&agent)["triggers"][0].text("url");
    (agent, url)
}

#[test]
fn a_hook_needs_no_key_but_its_exact_address() {
    let mut weir = Weir::start();
    let (agent, url) = hook_of(&weir, json!({}));
    assert_ne!(hook_of(&weir, json!({})).1, url);
    weir.user("viewer", "default", "u").read_agent(&agent).has(json!({"triggers": [{"url": null}]}));
    weir.crash_and_rebuild();

    let sender = weir.with_key("").with_header("X-Event", "push").with_header("Authorization", "Basic c2VuZGVy");
    let run = weir.ends(&sender.post(&url, json!({"n": 1})).is(202).text("run_id"), "completed");
    run.has(json!({"output": {"n": 1}, "trigger": {"kind": "inbound_webhook", "headers": {"x-event": "push"}}}));
    assert!(!run.to_string().contains("c2VuZGVy"), "the sender's credentials are not kept");
    let text = sender.with_header("Content-Type", "text/plain").send("POST", &url, "disk full").is(202);
    assert_eq!(weir.ends(&text.text("run_id"), "completed")["output"], "disk full");

    for wrong in [&url[..url.len() - 1], &format!("{url}0"), "/hooks/absent"] {
        sender.poke(wrong).is(404);
    }
    weir.poke(&format!("/v1/agents/{agent}/pause")).is(200);
    sender.poke(&url).refused(409, "agent_not_active");
    weir.delete(&format!("/v1/agents/{agent}")).is(204);
    sender.poke(&url).is(404);
    assert_eq!(weir.runs(&agent).items().len(), 2);
}

#[test]
fn a_signature_is_checked_over_the_exact_bytes() {
    let weir = Weir::configure().env("HOOK_SECRET", "shared words").env("BLANK", "").started();
    let verify = |secret| json!({"verify": {"header": "X-Hub-Signature-256", "secret": secret}});
    let (agent, url) = hook_of(&weir, verify("${HOOK_SECRET}"));
    let body = "{ \"b\": 1,\n  \"a\": \"é\" }";
    let signed = |signature: &str| weir.with_key("").with_header("X-Hub-Signature-256", signature);
    for wrong in [signature("other words", body), signature("shared words", "{}"), "sha256=".into(), "zz".into()] {
        signed(&wrong).send("POST", &url, body).is(401);
    }
    weir.send("POST", &url, body).is(401);
    signed(&signature("shared words", body)).send("POST", &url, body).is(202);
    assert_eq!(weir.ended_runs(&agent, 1).only()["output"], json!({"b": 1, "a": "é"}));

    for unusable in ["${NEVER_SET}", "${BLANK}"] {
        let (agent, url) = hook_of(&weir, verify(unusable));
        assert!(signed(&signature("", body)).send("POST", &url, body).status >= 400, "{unusable}");
        assert_eq!(weir.runs(&agent), json!([]));
    }
    let literal = json!({"triggers": [verify("typed in").with(json!({"kind": "inbound_webhook"}))]});
    weir.post("/v1/agents", ir(json!([say("hi")])).with(literal)).invalid_at(&["/triggers/0/verify/secret"]);
}

#[test]
fn a_member_cannot_try_guesses_against_a_variable_that_is_not_for_webhooks() {
    let weir = Weir::start();
    let member = weir.user("member", "acme", "u");
    let signed_with = |secret| {
        ir(json!([say("hi")])).with(json!({"triggers": [{"kind": "inbound_webhook", "verify": {"secret": secret}}]}))
    };
    member.post("/v1/agents", signed_with("${WEIR_ADMIN_KEY}")).refused(403, "forbidden");
    member.put("/v1/agents/mine", signed_with("${DATABASE_PASSWORD}")).refused(403, "forbidden");
    member.post("/v1/agents", signed_with("${GITHUB_WEBHOOK_SECRET}")).is(201);
    weir.post("/v1/agents", signed_with("${SHARED_WITH_THE_BANK}")).is(201);
}

#[test]
fn when_and_dedupe_drop_deliveries() {
    let weir = Weir::start();
    let (agent, url) =
        hook_of(&weir, json!({"when": "trigger.body.wanted", "dedupe": "trigger.headers['x-delivery']"}));
    let started = [("a", false), ("a", true), ("a", true), ("b", true)].map(|(delivery, wanted)| {
        let sender = weir.with_key("").with_header("X-Delivery", delivery);
        sender.post(&url, json!({"wanted": wanted})).is(202)["run_id"].is_string()
    });
    assert_eq!(started, [false, true, false, true]);
    assert_eq!(weir.runs(&agent).items().len(), 2);
}
