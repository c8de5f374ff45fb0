//! The documents and calls that most tests need.

use serde_json::{Value, json};

use super::{Client, Json, settle};

pub fn ir(steps: Value) -> Value {
    json!({"name": "Test", "steps": steps})
}

/// A `reply` step whose id is `say`.
pub fn say(text: &str) -> Value {
    json!({"id": "say", "type": "reply", "text": text})
}

/// A step named after the tool that it calls.
pub fn tool_step(tool: &str, args: Value) -> Value {
    json!({"id": tool, "type": "tool", "tool": tool, "args": args})
}

/// A step named after the signal that it waits for.
pub fn wait_step(signal: &str) -> Value {
    json!({"id": signal, "type": "wait", "signal": signal})
}

pub fn set_step(id: &str, value: impl Into<Value>) -> Value {
    json!({"id": id, "type": "set", "value": value.into()})
}

/// A `for_each` step whose id is `each`.
pub fn for_each(items: impl Into<Value>, step: Value) -> Value {
    json!({"id": "each", "type": "for_each", "items": items.into(), "steps": [step]})
}

/// Step fields for this many attempts with next to no pause.
pub fn quick_retry(attempts: u32) -> Value {
    json!({"retry": {"max_attempts": attempts, "backoff": "5ms"}})
}

/// The pattern of a run or step that failed with `code`.
pub fn failure(code: &str) -> Value {
    json!({"status": "failed", "error": {"code": code}})
}

/// An IR's `guards`.
pub fn grant(capability: &str, level: &str) -> Value {
    json!({"capabilities": {capability: {"level": level}}})
}

/// `guards` that let the agent use `capability` unasked.
pub fn allow(capability: &str) -> Value {
    grant(capability, "auto_act_limited")
}

/// A webhook's signature header, as GitHub writes it.
pub fn signature(secret: &str, body: &str) -> String {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes());
    format!("sha256={}", hex::encode(ring::hmac::sign(&key, body.as_bytes())))
}

impl Client {
    /// A client with a new key.
    #[track_caller]
    pub fn user(&self, role: &str, tenant: &str, user: &str) -> Client {
        let made = self.post("/v1/keys", json!({"role": role, "tenant_id": tenant, "user_id": user})).is(201);
        self.with_key(&made.text("key"))
    }

    /// Creates an agent from an IR, whose `name` may be left out, or from an array of steps. Returns its id.
    #[track_caller]
    pub fn agent(&self, definition: Value) -> String {
        let mut definition = if definition.is_array() { ir(definition) } else { definition };
        definition.as_object_mut().unwrap().entry("name").or_insert("Test".into());
        self.post("/v1/agents", definition).is(201).id()
    }

    #[track_caller]
    pub fn read_agent(&self, agent: &str) -> Value {
        self.get(&format!("/v1/agents/{agent}"))
    }

    /// Registers a template with these steps and the further fields in `more`.
    #[track_caller]
    pub fn template(&self, name: &str, steps: Value, more: Value) -> Value {
        self.post("/v1/templates", json!({"agentType": name, "ir": ir(steps)}).with(more)).is(201)
    }

    /// Returns the ids of the agent and of its first run.
    #[track_caller]
    pub fn spawn(&self, request: Value) -> (String, String) {
        let spawned = self.post("/spawn", request).is(202);
        (spawned.text("workloadName"), spawned.text("runId"))
    }

    #[track_caller]
    pub fn message(&self, thread: &str, text: &str) -> Value {
        self.post("/v1/messages", json!({"thread_id": thread, "sender": "customer", "text": text})).is(201)
    }

    /// Starts a run and returns its id.
    #[track_caller]
    pub fn begin(&self, agent: &str, input: Value) -> String {
        self.post(&format!("/v1/agents/{agent}/runs"), json!({"input": input})).is(202).id()
    }

    /// Starts a run and returns it once it has ended or needs a person.
    #[track_caller]
    pub fn run(&self, agent: &str, input: Value) -> Value {
        self.post(&format!("/v1/agents/{agent}/runs?wait=110s"), json!({"input": input})).is(200)
    }

    /// Creates an [`agent`](Client::agent) and [runs](Client::run) it with no input.
    #[track_caller]
    pub fn run_once(&self, definition: Value) -> Value {
        self.run(&self.agent(definition), json!({}))
    }

    #[track_caller]
    pub fn read_run(&self, run: &str) -> Value {
        self.get(&format!("/v1/runs/{run}"))
    }

    /// An agent's runs, oldest first.
    #[track_caller]
    pub fn runs(&self, agent: &str) -> Value {
        self.get_all(&format!("/v1/agents/{agent}/runs?limit=1000")).items().iter().rev().cloned().collect()
    }

    /// Waits until the agent has at least `count` runs and all have ended. Returns them, oldest first.
    #[track_caller]
    pub fn ended_runs(&self, agent: &str, count: usize) -> Value {
        let done = |runs: &Value| runs.items().len() >= count && runs.items().iter().all(has_ended);
        settle(&format!("{count} ended runs"), || self.runs(agent), done)
    }

    /// Waits for the run to end, asserts how it did, and returns it.
    #[track_caller]
    pub fn ends(&self, run: &str, status: &str) -> Value {
        let run = settle("the run to end", || self.read_run(run), has_ended);
        run.has(json!({"status": status, "waiting_for": []}));
        run
    }

    /// Waits until the run's `waiting_for` has an entry of this kind, and returns the entry.
    #[track_caller]
    pub fn waits_for(&self, run: &str, kind: &str) -> Value {
        let entry = |run: &Value| run["waiting_for"].matching(json!({"kind": kind}))[0].clone();
        let run = settle(kind, || self.read_run(run), |run| has_ended(run) || !entry(run).is_null());
        assert!(!has_ended(&run), "the run ended instead of waiting for {kind}: {run}");
        entry(&run)
    }

    #[track_caller]
    pub fn signal_run(&self, run: &str, name: &str, body: Value) {
        self.post(&format!("/v1/runs/{run}/signals/{name}"), body).is(200);
    }

    /// Waits until the run asks for an approval, and answers it with `approve` or `deny`.
    #[track_caller]
    pub fn decide(&self, run: &str, verdict: &str) -> Value {
        let approval = self.waits_for(run, "approval").text("approval_id");
        self.poke(&format!("/v1/approvals/{approval}/{verdict}")).is(200)
    }

    #[track_caller]
    pub fn assert_replays(&self, run: &str) {
        self.poke(&format!("/v1/runs/{run}/replay")).is(200).has(json!({"matches": true, "divergence": null}));
    }

    /// The value of a series in `/metrics`, named with its labels. One that is not there is 0.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let text = self.fetch("/metrics").text;
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0.0)
    }

    /// Every event that this key sees.
    #[track_caller]
    pub fn events(&self) -> Value {
        self.get_all("/v1/events?limit=1000")
    }

    /// Waits until there are at least `count` events of this type, and returns them all.
    #[track_caller]
    pub fn events_of(&self, event_type: &str, count: usize) -> Value {
        let path = format!("/v1/events?limit=1000&type={event_type}");
        settle(event_type, || self.get_all(&path), |events| events.items().len() >= count)
    }
}

fn has_ended(run: &Value) -> bool {
    matches!(run["status"].as_str(), Some("completed" | "failed" | "cancelled"))
}
