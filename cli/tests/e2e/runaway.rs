//! Agents and inputs that never end or never stop growing harm only themselves.

use crate::support::*;

#[test]
fn an_endless_loop_or_recursion_leaves_the_server_answering_and_can_be_stopped() {
    let mut weir = Weir::start();
    let spin = json!({"id": "spin", "type": "loop", "until": "false", "max": 100_000, "steps": [set_step("n", 1)]});
    let run = weir.begin(&weir.agent(json!([for_each("{{ range(1000) | list }}", spin)])), json!({}));
    assert_eq!(weir.run_once(json!([say("hi")]))["status"], "completed");
    weir.poke(&format!("/v1/runs/{run}/cancel")).is(200).has(json!({"status": "cancelled"}));

    let again = json!([{"id": "again", "type": "spawn", "template": "fractal"}]);
    weir.template("fractal", again, json!({"delegation": {"allowedChildTypes": ["fractal"]}}));
    let (root, _) = weir.spawn(json!({"agentType": "fractal"}));
    assert_eq!(weir.run_once(json!([say("hi")]))["status"], "completed");
    weir.delete(&format!("/v1/agents/{root}")).is(204);
    weir.crash_and_restart();
    settle("every run to end", || weir.get("/v1/runs?status=waiting&steps=false"), |runs| *runs == json!([]));
}

#[test]
fn a_value_that_nests_or_grows_without_bound_fails_its_step() {
    let mut weir = Weir::start();
    let _deep = Endpoint::new(|_| Answer::text(200, &("[".repeat(5000) + &"]".repeat(5000)))).read_tool(&weir, "deep");
    let growing =
        |times: usize, next: &str| format!("{{% set v = 'x' %}}{}", format!("{{% set v = {next} %}}").repeat(times));
    let nesting = |times: usize| growing(times, &format!("{}v{}", "[".repeat(30), "]".repeat(30)));
    let looping = [
        "{% set box = namespace(v='x') %}{% set box.v = box %}{{ box }}",
        "{% for v in ['x'] recursive -%}{{ loop([[v]]) }}{% endfor %}",
        &format!("{{{{ 1{} }}}}", "+1".repeat(100_000)),
        &format!("{{{{ input.a{} }}}}", "+1".repeat(1_001)),
        &format!("{{% if input.a{} %}}{{% endif %}}", " or 1".repeat(1_001)),
    ];
    for text in looping {
        weir.post("/v1/agents", json!({"steps": [say(text)]})).is(422);
    }
    let steps = [
        tool_step("deep", json!({})),
        json!({"id": "wrap", "type": "loop", "until": "false", "max": 300,
            "steps": [set_step("v", "{{ [previous] }}")]}),
        say(&(nesting(70) + "{{ v == [v] }}{{ v }}")),
        say(&(nesting(850) + "{{ v == [v] }}{{ v }}")),
        say(&format!("{{{{ input{} }}}}", ".a".repeat(32_000))),
        say(&format!("{{{{ input.a{} }}}}", "+1".repeat(1_000))),
        say(&format!("{{{{ [1]{} }}}}", "|batch(1)".repeat(7_000))),
        say(&(growing(29, "v ~ v") + "{{ v | length }}")),
    ];
    for step in steps {
        let agent = weir.agent(json!([step]));
        weir.poke(&format!("/v1/agents/{agent}/runs?wait=60s")).is(200);
        let run = weir.get(&format!("/v1/agents/{agent}/runs?steps=false")).only();
        assert!(run["status"] == "failed" && run["error"]["code"] != "loop_limit", "{step}: {}", run["error"]);
        weir.cli(&["trace", &run.id()]).exits(0);
    }
    weir.crash_and_rebuild();
    assert_eq!(weir.get("/v1/runs?steps=false").items().len(), 8);
}

#[test]
fn a_very_long_name_or_key_is_taken_or_refused_and_breaks_nothing() {
    let mut weir = Weir::start();
    let (long, header) = ("k".repeat(70_000), "k".repeat(20_000));
    let keyed = json!({"steps": [{"id": "keep", "type": "set", "state": {"seen": true}}],
        "concurrency": {"limit": 1, "key": "trigger.message.text"},
        "triggers": [{"kind": "message_arrival", "dedupe": "trigger.message.text"}]});
    let agent = weir.agent(keyed);
    let waiting = weir.begin(&weir.agent(json!([wait_step("go")])), json!({}));
    weir.template("job", json!([say("hi")]), json!({}));
    let message = json!({"thread_id": "t", "sender": "s", "text": "short"});
    let replies = [
        weir.post("/v1/messages", message.with(json!({"id": long}))),
        weir.post("/v1/messages", message.with(json!({"thread_id": long, "sender": long}))),
        weir.with_header("Idempotency-Key", &header).post("/v1/messages", message),
        weir.post("/spawn", json!({"agentType": "job", "tenantId": long})),
        weir.post("/spawn", json!({"agentType": "job", "tenantId": "acme", "userId": long, "scopes": [long]})),
        weir.post("/spawn", json!({"agentType": "job", "parentId": long})),
        weir.post("/v1/keys", json!({"role": "member", "tenant_id": "acme", "user_id": "u".repeat(2_000_000)})),
        weir.post("/v1/templates", json!({"agentType": long, "ir": ir(json!([say("hi")]))})),
        weir.post("/v1/tools", json!({"name": long, "transport": {"kind": "nats"}})),
        weir.post("/v1/agents", ir(json!([set_step(&long, 1)])).with(json!({"name": long}))),
        weir.put(&format!("/v1/agents/{header}"), ir(json!([say("hi")]))),
        weir.poke(&format!("/v1/runs/{waiting}/signals/{header}")),
        weir.fetch(&format!("/v1/agents/{header}/events?after={header}")),
    ];
    assert!(replies.iter().all(|reply| reply.status < 500), "{:?}", replies.map(|reply| reply.status));
    let before = weir.ended_runs(&agent, 0).items().len();
    (0..2).for_each(|_| drop(weir.message("t", &long)));
    weir.message("t", "last");
    weir.ended_runs(&agent, before + 2);
    weir.crash_and_rebuild();
    assert_eq!(weir.runs(&agent).pluck("/status"), json!(vec!["completed"; before + 2]));
    let (events, nats) = (weir.events(), weir.nats());
    settle("the feed", || nats.feed(), |feed| *feed == events);
}

#[test]
fn a_time_beyond_the_calendar_is_an_error_or_a_long_wait() {
    let weir = Weir::start();
    let limited = Endpoint::new(|_| Answer::text(429, "").header("retry-after", &u64::MAX.to_string()));
    let _limited = limited.read_tool(&weir, "limited");
    weir.waits_for(&weir.begin(&weir.agent(json!([tool_step("limited", json!({}))])), json!({})), "retry");
    let sleeper = weir.agent(json!([{"id": "nap", "type": "sleep", "for": "{{ input.nap }}"}]));
    for nap in ["99999999999999999999d", "9999999d", "-1s"] {
        weir.run(&sleeper, json!({"nap": nap})).has(failure("expression_error"));
    }
    let far =
        weir.begin(&weir.agent(json!([{"id": "nap", "type": "sleep", "until": "9999-01-01T00:00:00Z"}])), json!({}));
    assert_eq!(weir.waits_for(&far, "timer")["until"], "9999-01-01T00:00:00Z");
}
