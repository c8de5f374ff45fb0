//! Why a run is not moving, and what would move it.

use serde_json::Value;

use super::{failure, local_time, text};

/// One entry of the run's `waiting_for`.
pub fn describe_wait(run: &Value, wait: &Value) -> String {
    let field = |name: &str| text(&wait[name]);
    let mut words = match field("kind").as_str() {
        "approval" => format!("an approval: weir approve {0}, or weir deny {0}", field("approval_id")),
        "resolution" => format!(
            "word on whether its call took effect: weir resolve {} --attempt {} with --done, --retry or --failed",
            text(&run["id"]),
            wait["attempt"]
        ),
        "consent" => format!("its user's consent: POST /v1/consents/{}/grant, or /revoke", field("consent_id")),
        "signal" => format!("the signal `{}`", field("name")),
        "event" => format!("an event `{}`", field("name")),
        "timer" => "a timer".to_owned(),
        "retry" => "its next attempt".to_owned(),
        "child" => format!("the child run {}", field("run_id")),
        "slot" => "a slot under the agent's concurrency limit".to_owned(),
        "worker" if wait["host"].is_string() => format!("the host `{}` to start it", field("host")),
        "worker" => format!("a worker that serves the tool `{}`", field("tool")),
        "paused" => "its agent to be resumed".to_owned(),
        "effects_paused" => "an operator, because effects are paused after a restore: weir resume".to_owned(),
        "parked" => "an operator, because the engine has parked it".to_owned(),
        other => other.to_owned(),
    };
    if wait["until"].is_string() {
        words += &format!(" (until {})", local_time(&wait["until"]));
    }
    if let Some(reason) = wait["reason"].as_str() {
        words += &format!("; {reason}");
    }
    if !wait["error"].is_null() {
        words += &format!("; its last attempt: {}", failure(&wait["error"]));
    }
    match wait["step"].as_str() {
        Some(step) => format!("`{step}` waits for {words}"),
        None => format!("the run waits for {words}"),
    }
}
