//! Metrics, the dashboard and alerts that are made from them, and log lines.

use std::fs;
use std::process::Command;

use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/monitoring");

fn file(name: &str) -> String {
    fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// A server that has refused, called, asked a model and been kept waiting.
fn worked() -> Weir {
    let (weir, _model) = Api::OpenAi.script(vec![says("Sleet")]);
    weir.run_once(json!([think(json!({}))]));
    let slow = Endpoint::echo().read_tool(&weir, "slow");
    slow.hold();
    weir.run_once(json!([tool_step("slow", json!({})).with(quick_retry(1)).with(json!({"timeout": "50ms"}))]));
    weir.waits_for(&weir.begin(&weir.agent(json!([wait_step("never")])), json!({})), "signal");
    weir.fetch("/v1/agents/nobody").is(404);
    weir
}

#[test]
fn metrics_count_what_happened() {
    let weir = worked();
    for (series, value) in [
        ("weir_leading", 1.0),
        (r#"weir_runs{status="waiting"}"#, 1.0),
        (r#"weir_events_total{type="run.failed"}"#, 1.0),
        (r#"weir_refusals_total{status="404"}"#, 1.0),
        (r#"weir_call_faults_total{tool="slow",outcome="timeout"}"#, 1.0),
        ("weir_tool_call_seconds_count", 1.0),
        ("weir_model_turn_seconds_count", 1.0),
        (r#"weir_model_tokens_total{kind="input"}"#, 10.0),
        (r#"weir_stream_up{stream="objects"}"#, 1.0),
        ("weir_feed_lag_seconds", 0.0),
    ] {
        wait_until(series, || weir.metric(series) == value);
    }
    assert!(weir.metric(r#"weir_stream_bytes{stream="log"}"#) > weir.metric("weir_log_bytes_total"));
}

#[test]
fn metrics_are_served_while_the_broker_is_away() {
    let mut broker = Broker::start();
    let weir = broker.worker().started();
    broker.crash();
    json!(weir.fetch("/metrics").text).mentions(r#"weir_stream_up{stream=\"log\"} 0"#);
}

#[test]
fn every_metric_and_event_type_that_the_dashboard_alerts_and_manual_name_is_served() {
    let served = worked().fetch("/metrics").text;
    for name in ["dashboard.json", "alerts.yaml", "../../docs/telemetry.md"] {
        let text = file(name);
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let metrics: Vec<&str> = words.filter(|word| word.starts_with("weir_")).collect();
        assert!(metrics.len() > 10, "{name}");
        for metric in metrics {
            let is_served = ["{", " ", "_bucket{"].iter().any(|next| served.contains(&format!("\n{metric}{next}")));
            assert!(is_served || (metric.contains("resident") && !cfg!(target_os = "linux")), "{name}: {metric}");
        }
        for selector in text.split("type=").skip(1) {
            let types = selector.split('"').nth(1).unwrap().trim_end_matches('\\').split('|');
            types.for_each(|wanted| assert!(served.contains(&format!("type=\"{wanted}\"")), "{name}: {wanted}"));
        }
    }
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_takes_the_rules_and_the_dashboards_queries() {
    let promtool = |arguments: &[&str]| {
        let mut command = Command::new(std::env::var_os("PROMTOOL").unwrap_or("promtool".into()));
        finish(command.args(arguments).current_dir(FOLDER)).exits(0)
    };
    promtool(&["check", "rules", "alerts.yaml"]);
    promtool(&["test", "rules", "alerts.test.yaml"]);
    let dashboard: Value = serde_json::from_str(&file("dashboard.json").replace("$__rate_interval", "5m")).unwrap();
    let queries = dashboard["panels"].items().iter().flat_map(|panel| panel["targets"].items());
    let rules: Value = (0..)
        .zip(queries)
        .map(|(number, query)| json!({"record": format!("q{number}"), "expr": query["expr"]}))
        .collect();
    let scratch = Scratch::new();
    fs::write(scratch.path("rules"), json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    promtool(&["check", "rules", scratch.path("rules").to_str().unwrap()]);
}

#[test]
fn on_request_every_line_that_a_server_prints_is_json() {
    let mut weir = Weir::configure().env("WEIR_LOG_FORMAT", "json").started();
    let refusal = finish(&mut weir.serve_command()).exits(1).stderr;
    weir.stop();
    let printed = weir.output() + &refusal;
    let lines: Value = printed.lines().map(|line| serde_json::from_str::<Value>(line).expect(line)).collect();
    lines.matching(json!({"level": "INFO"})).pluck("/message").mentions("serving http://");
    lines.matching(json!({"level": "ERROR"})).only().mentions("already serving")["timestamp"].time();
    assert!(finish(weir.serve_command().env("WEIR_LOG_FORMAT", "xml")).exits(2).stderr.contains("json"));
}
