//! The tools that runs call, and the agents that call them. The tools are on the router, so no partition hides a call.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_nats::Client;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::check::Write;
use crate::cluster::network::ROUTER;
use crate::http::Endpoint;

/// Too large for a frame, so it goes through the object store.
const LARGE_BYTES: usize = 100_000;

#[derive(Clone, Default)]
pub struct Writes(Arc<Mutex<Vec<Write>>>);

impl Writes {
    fn note(&self, call: &[u8]) {
        self.0
            .lock()
            .expect("no holder panics")
            .push(serde_json::from_slice(call).expect("a call as weir documents it"));
    }

    pub fn take(&self) -> Vec<Write> {
        std::mem::take(&mut self.0.lock().expect("no holder panics"))
    }
}

/// The ids of agents. A run of any but the scheduled ones makes one write, with its input's token.
pub struct Agents {
    pub over_nats: String,
    /// This and the next one read before they write.
    pub over_http: String,
    pub with_large_value: String,
    pub scheduled: Vec<String>,
}

/// `brokers` has a connection to each.
pub async fn serve(api: &Endpoint, brokers: &[Client]) -> Result<(Agents, Writes)> {
    let (writes, listener) = (Writes::default(), TcpListener::bind((ROUTER, 0)).await?);
    let over_http = json!({"kind": "http", "url": format!("http://{}", listener.local_addr()?)});
    let noted = writes.clone();
    tokio::spawn(crate::receiver::serve(listener, move |body| noted.note(body)));
    for client in brokers {
        let calls = client.queue_subscribe("weir.default.tools.*", "tools".to_owned()).await?;
        tokio::spawn(serve_nats(client.clone(), calls, writes.clone()));
    }
    let nats = json!({"kind": "nats"});
    for (name, effect, transport) in
        [("pay", "write", &nats), ("post", "write", &over_http), ("look", "read", &nats), ("fetch", "read", &nats)]
    {
        api.call(&api.post("/v1/tools", &json!({"name": name, "effect": effect, "transport": transport}))).await?;
    }

    let create = async |ir: Value| api.call(&api.post("/v1/agents", &ir)).await?.text("/id");
    let step = |tool: &str, args: Value| {
        let retry = json!({"max_attempts": 20, "backoff": "20ms"});
        json!({"id": tool, "type": "tool", "tool": tool, "args": args, "timeout": "3s", "retry": retry})
    };
    let agent = |steps: &[Value]| {
        let allowed = json!({"level": "auto_act_limited"});
        json!({"name": "Payer", "steps": steps, "guards": {"capabilities": {"pay": allowed, "post": allowed}}})
    };
    let token = || json!({"token": "{{ input.token }}"});
    let mut scheduled = Vec::new();
    for catch_up in ["all", "latest", "none"] {
        let trigger = json!({"kind": "schedule", "cron": "* * * * * *", "catch_up": catch_up});
        let steps = json!([{"id": "tick", "type": "set", "value": 1}]);
        scheduled.push(create(json!({"name": "Clock", "triggers": [trigger], "steps": steps})).await?);
    }
    let with_size = json!({"token": "{{ input.token }}", "size": "{{ steps.fetch | length }}"});
    let agents = Agents {
        over_nats: create(agent(&[step("pay", token())])).await?,
        over_http: create(agent(&[step("look", token()), step("post", token())])).await?,
        with_large_value: create(agent(&[step("fetch", token()), step("pay", with_size)])).await?,
        scheduled,
    };
    Ok((agents, writes))
}

async fn serve_nats(client: Client, mut calls: async_nats::Subscriber, writes: Writes) {
    while let Some(call) = calls.next().await {
        let output = match call.subject.rsplit('.').next() {
            Some("pay") => {
                writes.note(&call.payload);
                json!("paid")
            }
            // With the call in it, so that no two are the same object.
            Some("fetch") => json!(String::from_utf8_lossy(&call.payload).into_owned() + &"x".repeat(LARGE_BYTES)),
            _ => json!("seen"),
        };
        if let Some(reply) = call.reply {
            // A client whose broker is away stops taking replies, and the calls behind this one must still be noted.
            let client = client.clone();
            tokio::spawn(async move { client.publish(reply, output.to_string().into()).await });
        }
    }
}
