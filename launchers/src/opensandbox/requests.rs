//! The bodies that weir sends to OpenSandbox.

use serde_json::{Value, json};
use weir_schemas::limits;

use crate::sandbox::{Rule, Sandbox, Secret, left_ms};
use crate::{Fault, Launch};

pub const AGENT_LABEL: &str = "weir-agent";
/// A sandbox outlasts its agent's deadline by this, so that its project can be collected.
const COLLECTION_SECONDS: u64 = 15 * 60;

pub fn time_left_ms(sandbox: &Sandbox) -> Option<u64> {
    sandbox.deadline.map(|deadline| left_ms(deadline).max(1))
}

pub fn create(launch: &Launch, sandbox: &Sandbox) -> Value {
    let mut rules: Vec<Value> = sandbox.rules.iter().filter(|rule| !rule.is_void()).map(allow).collect();
    if rules.is_empty() {
        // An empty list would allow everything.
        rules.push(json!({"action": "deny", "target": "0.0.0.0/0"}));
    }
    json!({
        "image": {"uri": launch.runtime.image},
        "entrypoint": ["tail", "-f", "/dev/null"],
        "timeout": time_left_ms(sandbox).map(|time_ms| time_ms / 1_000 + COLLECTION_SECONDS),
        "resourceLimits": {"cpu": "2", "memory": format!("{}Gi", limits::SANDBOX_MEMORY_BYTES >> 30)},
        "metadata": {AGENT_LABEL: launch.place.agent},
        "networkPolicy": {"defaultAction": "deny", "egress": rules},
        "credentialProxy": {"enabled": bound(sandbox).next().is_some()},
    })
}

/// It takes ports only with an address.
fn allow(rule: &Rule) -> Value {
    match rule.address() {
        Some(address) => {
            json!({"action": "allow", "target": address, "ports": rule.egress.port.map_or(vec![80, 443], |port| vec![port])})
        }
        None => json!({"action": "allow", "target": rule.egress.host}),
    }
}

fn bound(sandbox: &Sandbox) -> impl Iterator<Item = &Secret> {
    sandbox.secrets.iter().filter(|secret| !secret.hosts.is_empty())
}

/// One binding for each host, since a request may match only one. `None` if no secret is bound.
pub fn vault(sandbox: &Sandbox) -> Result<Option<Value>, Fault> {
    let mut origins = Vec::new();
    for (secret, origin) in bound(sandbox).flat_map(|secret| secret.hosts.iter().map(move |origin| (secret, origin))) {
        if origin.authority() != origin.host {
            let (name, place) = (&secret.name, origin.authority());
            return Err(Fault::failed(format!(
                "{name} is bound to {place}, and OpenSandbox adds secrets only on ports 80 and 443"
            )));
        } else if !origins.contains(&origin) {
            origins.push(origin);
        }
    }
    let bindings = origins.iter().enumerate().map(|(index, origin)| {
        let substitutions: Vec<Value> = bound(sandbox)
            .filter(|secret| secret.hosts.contains(origin))
            .map(|secret| json!({"credential": secret.name, "placeholder": secret.shown(), "in": ["header"]}))
            .collect();
        json!({
            "name": format!("host-{index}"),
            "match": {"schemes": [if origin.is_tls { "https" } else { "http" }], "hosts": [origin.host]},
            "auth": {"type": "passthrough", "substitutions": substitutions},
        })
    });
    let credentials =
        bound(sandbox).map(|secret| json!({"name": secret.name, "source": {"type": "inline", "value": secret.value}}));
    let vault = json!({"credentials": credentials.collect::<Vec<_>>(), "bindings": bindings.collect::<Vec<_>>()});
    Ok((!origins.is_empty()).then_some(vault))
}
