//! The routes that sum up or look back: what waits, counts, trees, timelines, revisions and schedules.

use crate::support::*;

fn payer(tool: &str, level: &str) -> Value {
    json!({"steps": [tool_step(tool, json!({"n": 1}))], "guards": grant(tool, level)})
}

#[test]
fn one_list_has_all_that_waits_for_a_person_until_it_is_settled() {
    let mut weir = Weir::start();
    let everywhere = json!({"tenants": ["*"]});
    let _pay = Endpoint::echo().tool(&weir, "pay", everywhere.clone());
    let _wire = Endpoint::new(|_| Answer::status(500, json!({}))).tool(&weir, "wire", everywhere);
    weir.template("buyer", json!([say("bought")]), json!({}));
    let rules = json!({"allowedChildTypes": ["buyer"], "childPolicies": {"buyer": {"requireUserConsent": true}}});
    let [owner, clerk] = ["owner", "clerk"].map(|user| weir.user("member", "acme", user));
    let asking = owner.run_once(payer("pay", "ask_before_action")).id();
    owner.run_once(payer("pay", "draft_only"));
    let unknown = owner.run_once(payer("wire", "auto_act_limited")).id();
    let planner = json!({"steps": [{"id": "buy", "type": "spawn", "template": "buyer"}], "delegation": rules});
    owner.waits_for(&owner.begin(&owner.agent(planner), json!({})), "child");

    let pending = owner.get_all("/v1/pending?limit=3");
    pending.has(json!([
        {"kind": "consent", "consent": {"child_type": "buyer"}, "may_decide": true},
        {"kind": "resolution", "resolution": {"run_id": unknown, "step": "wire", "tool": "wire", "args": {"n": 1}}},
        {"kind": "draft", "draft": {"tool": "pay"}, "agent_name": "Test"},
        {"kind": "approval", "approval": {"run_id": asking}, "may_decide": true},
    ]));
    for other in [clerk, weir.user("viewer", "acme", "owner")] {
        assert_eq!(other.get("/v1/pending").pluck("/may_decide"), json!([false, false, false, false]));
    }
    assert_eq!(weir.user("member", "globex", "owner").get("/v1/pending"), json!([]));
    weir.stop();
    weir.launch();
    assert_eq!(owner.get("/v1/pending"), pending);

    owner.decide(&asking, "deny");
    owner.poke(&format!("/v1/runs/{unknown}/cancel")).is(200);
    owner.poke(&format!("/v1/consents/{}/grant", pending[0]["consent"].id())).is(200);
    weir.stop();
    weir.launch();
    assert_eq!(owner.get("/v1/pending"), json!([pending[2]]));
    weir.poke("/v1/verify").is(200).has(json!({"faults": []}));
    weir.crash_and_rebuild();
    owner.get("/v1/stats").has(json!({"pending": 1}));
    owner.delete(&format!("/v1/drafts/{}", pending[2]["draft"].id())).is(204);
    assert_eq!(weir.get("/v1/pending"), json!([]));
}

#[test]
fn pending_lists_and_counts_follow_each_decision_and_a_returned_draft_keeps_its_place() {
    let weir = Weir::start();
    let _pay = Endpoint::echo().write_tool(&weir, "pay");
    let asker = weir.agent(payer("pay", "ask_before_action"));
    let runs = [0; 3].map(|_| weir.run(&asker, json!({})).id());
    let letter = json!({"to": "accounts@example.test", "subject": "Lunch", "body": "At noon?"});
    let drafter = weir.agent(json!([tool_step("compose_email_draft", letter)]));
    let drafting_runs = [0; 2].map(|_| weir.run(&drafter, json!({})).id());
    weir.get("/v1/stats").has(json!({"pending": 5, "waiting_runs": 3, "live_agents": 2}));

    weir.decide(&runs[1], "deny");
    assert_eq!(weir.get_all("/v1/approvals?status=pending&limit=1").pluck("/run_id"), json!([runs[2], runs[0]]));
    let drafts = weir.get_all("/v1/drafts?limit=1");
    assert_eq!(drafts.pluck("/run_id"), json!([drafting_runs[1], drafting_runs[0]]));
    weir.poke(&format!("/v1/drafts/{}/send", drafts[1].id())).refused(409, "mail_not_configured");
    assert_eq!(weir.get_all("/v1/drafts?limit=1").pluck("/id"), drafts.pluck("/id"));
    weir.get("/v1/stats").has(json!({"pending": 4, "waiting_runs": 2}));

    weir.delete(&format!("/v1/agents/{asker}")).is(204);
    weir.get("/v1/stats").has(json!({"pending": 2, "waiting_runs": 0, "live_agents": 1}));
}

#[test]
fn stats_count_each_tenants_endings_by_every_interval() {
    let mut weir = Weir::start();
    let member = weir.user("member", "acme", "owner");
    let greeter = member.agent(json!([say("{{ input.name }}")]));
    for input in [json!({"name": "a"}), json!({"name": "b"}), json!({})] {
        member.run(&greeter, input);
    }
    let waiter = weir.agent(json!([wait_step("go")]));
    weir.begin(&waiter, json!({}));
    weir.poke(&format!("/v1/runs/{}/cancel", weir.begin(&waiter, json!({})))).is(200);

    for interval in ["10s", "1m", "1h"] {
        let totals = |client: &Client| {
            let intervals = client.get(&format!("/v1/stats?interval={interval}&count=100"))["intervals"].clone();
            assert_eq!(intervals.items().len(), 100);
            let total = |ending| intervals.pluck(ending).items().iter().filter_map(Value::as_u64).sum::<u64>();
            ["/completed", "/failed", "/cancelled"].map(total)
        };
        assert_eq!([totals(&member), totals(&weir)], [[2, 1, 0], [2, 1, 1]], "{interval}");
        weir.crash_and_rebuild();
    }
    weir.get("/v1/stats?count=0").has(json!({"live_agents": 2, "waiting_runs": 1, "running_runs": 0, "intervals": []}));
    member.get("/v1/stats").has(json!({"live_agents": 1, "waiting_runs": 0}));
    weir.fetch("/v1/stats?interval=2m").refused(400, "invalid_parameter");
}

#[test]
fn a_tree_has_the_newest_children_and_a_live_orphan_is_a_root() {
    let weir = Weir::start();
    weir.template("node", json!([wait_step("end")]), json!({"delegation": {"allowedChildTypes": ["node"]}}));
    let spawn = |parent: &str| weir.spawn(json!({"agentType": "node", "parentId": parent})).0;
    let (root, roots_run) = weir.spawn(json!({"agentType": "node"}));
    let children: Vec<String> = (0..6).map(|_| spawn(&root)).collect();
    let grandchild = spawn(&children[5]);

    let tree = weir.get("/v1/agent-trees").only();
    tree.has(json!({"id": root, "has_more_children": true}));
    assert_eq!(tree["children"].items().len(), 5);
    tree["children"][0].has(json!({"id": children[5], "children": [{"id": grandchild}], "has_more_children": false}));
    let newest_first = json!(children.iter().rev().collect::<Vec<_>>());
    let of_root = format!("/v1/agent-trees?parent={root}&limit=4");
    assert_eq!(weir.get_all(&of_root).pluck("/id"), newest_first);
    let outsider = weir.user("member", "acme", "owner");
    outsider.fetch(&of_root).refused(404, "agent_not_found");
    assert_eq!(outsider.get("/v1/agent-trees"), json!([]));

    weir.signal_run(&roots_run, "end", json!({}));
    weir.ends(&roots_run, "completed");
    assert_eq!(weir.get_all("/v1/agent-trees?limit=4").pluck("/id"), newest_first);
}

#[test]
fn a_timeline_shows_a_run_and_its_steps_as_they_stood_at_any_event() {
    let weir = Weir::start();
    let run = weir.begin(&weir.agent(json!([wait_step("go"), for_each(json!([7]), say("{{ item }}!"))])), json!({}));
    let waiting = weir.get(&format!("/v1/runs/{run}/timeline"));
    waiting.has(json!({"at": 2, "event_count": 2, "run": {"status": "waiting", "waiting_for": [{"kind": "signal"}]}}));
    weir.signal_run(&run, "go", json!({"ok": true}));
    weir.ends(&run, "completed");

    let events = weir.get(&format!("/v1/runs/{run}/events"));
    assert_eq!(weir.get(&format!("/v1/runs/{run}/timeline?at=2"))["run"], waiting["run"]);
    let newest = weir.get(&format!("/v1/runs/{run}/events?order=newest&limit=1")).only();
    let last = weir.get(&format!("/v1/runs/{run}/timeline?at=9999"));
    last.has(json!({"at": events.items().len(), "event": newest, "run": {"status": "completed"}}));
    assert_eq!(last["run"]["steps"].pluck("/output"), json!([null, null, null]));

    let step = |path: &str| weir.fetch(&format!("/v1/runs/{run}/steps/{path}"));
    step("go?at=2").is(200).has(json!({"step": {"status": "waiting"}, "events": [{"type": "step.started"}]}));
    step("each%5B0%5D.say").is(200).has(json!({"step": {"output": "7!"}}));
    step("each?at=2").refused(404, "step_not_found");
    step("go?at=0").refused(400, "invalid_parameter");
    weir.user("viewer", "acme", "owner").fetch(&format!("/v1/runs/{run}/timeline")).refused(404, "run_not_found");
}

#[test]
fn a_templates_revisions_are_listed_and_compared_even_when_it_is_disabled() {
    let weir = Weir::start();
    weir.template("job", json!([say("old")]), json!({"version": "1"}));
    weir.template("job", json!([say("new")]), json!({"version": "1"}));
    weir.patch("/v1/templates/job", json!({"status": "disabled"})).is(200);
    assert_eq!([weir.get("/v1/templates"), weir.get("/v1/templates?status=disabled")], [json!([]), json!(["job"])]);
    weir.get_all("/v1/templates/job/revisions?limit=1").has(json!([{"revision": 2, "version": "1"}, {"revision": 1}]));

    let diff = weir.fetch("/v1/templates/job/diff?from=1&to=2").text;
    let changed: Vec<String> =
        diff.lines().filter(|line| line.starts_with(['+', '-'])).map(|line| line.replace(' ', "")).collect();
    assert_eq!(changed, [r#"-"text":"old","#, r#"+"text":"new","#]);
    weir.fetch("/v1/templates/job/diff?from=1&to=3").refused(404, "revision_not_found");
    weir.fetch("/v1/templates/job/diff?from=1").refused(400, "invalid_parameter");
}

#[test]
fn each_schedule_has_its_own_next_and_missed_slots() {
    let weir = Weir::start();
    weir.agent(json!([say("unscheduled")]));
    let triggers = json!([
        {"kind": "schedule", "cron": "* * * * * *", "overlap": "skip"},
        {"kind": "schedule", "cron": "0 9 29 2 *", "timezone": "Europe/Oslo"},
    ]);
    let agent = weir.agent(json!({"triggers": triggers, "steps": [wait_step("never")]}));
    weir.events_of("schedule.missed", 2);
    let preview = weir.post("/v1/schedules/preview", json!({"cron": "0 9 29 2 *", "timezone": "Europe/Oslo"})).is(200);
    let leap_day = json!({"cron": "0 9 29 2 *", "timezone": "Europe/Oslo", "next": preview, "missed_count": 0});
    weir.get("/v1/schedules").has(json!([{"agent_id": agent, "schedules": [{"timezone": "UTC"}, leap_day]}]));

    weir.poke(&format!("/v1/agents/{agent}/pause")).is(200);
    let counts = weir.events_of("schedule.missed", 2).pluck("/data/count");
    let each_second = weir.get("/v1/schedules").only()["schedules"][0].clone();
    each_second.has(json!({"next": [], "missed_count": counts.items().iter().filter_map(Value::as_u64).sum::<u64>()}));
    each_second["missed"][0].has(json!({"reason": "overlap"}));
    assert_eq!(weir.user("viewer", "acme", "owner").get("/v1/schedules"), json!([]));
}
