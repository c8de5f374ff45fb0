//! Clients that start runs over HTTP and through the inbox, and note what they are told.
//!
//! One with an idempotency key asks again, at another server, until it is answered. One without asks once.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use async_nats::Client;
use async_nats::jetstream::{self, message::PublishMessage};
use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior, sleep, timeout};

use super::check::Command;
use super::tools::Agents;
use crate::http::{Connection, Endpoint, Refused, Response};

const CLIENTS: usize = 64;
/// Shorter than weir's own, so that a command is also sent again while its first try is still alive.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Clients<'a> {
    pub commands: RefCell<Vec<Command>>,
    pub acknowledged: Cell<usize>,
    /// Answers that no fault excuses.
    pub wrong_answers: RefCell<Vec<String>>,
    pub is_over: Cell<bool>,
    agents: &'a Agents,
    workers: Vec<Endpoint>,
    brokers: Vec<jetstream::Context>,
    turns: Mutex<Interval>,
}

struct Caller {
    random: Rng,
    worker: usize,
    connection: Option<Connection>,
}

impl<'a> Clients<'a> {
    pub fn new(agents: &'a Agents, workers: Vec<Endpoint>, brokers: &[Client], per_second: u32) -> Clients<'a> {
        let mut turns = tokio::time::interval(Duration::from_secs(1) / per_second);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let brokers = brokers.iter().cloned().map(jetstream::new).collect();
        let (commands, acknowledged, wrong_answers, is_over) = Default::default();
        Clients { commands, acknowledged, wrong_answers, is_over, agents, workers, brokers, turns: Mutex::new(turns) }
    }

    /// Until `is_over`, and each command with a key has its answer.
    pub async fn run(&self, mut random: Rng) {
        let work = async |mut caller: Caller| {
            while !self.is_over.get() {
                self.turns.lock().await.tick().await;
                self.send_one(&mut caller).await;
            }
        };
        let callers = (0..CLIENTS).map(|index| Caller { random: random.fork(), worker: index, connection: None });
        join_all(callers.map(work)).await;
    }

    async fn send_one(&self, caller: &mut Caller) {
        let token = self.commands.borrow().len();
        self.commands.borrow_mut().push(Command::default());
        let agent = match caller.random.u32(0..400) {
            0 => &self.agents.with_large_value,
            1..50 => &self.agents.over_http,
            _ => &self.agents.over_nats,
        };
        let (is_for_inbox, has_key) = (caller.random.u32(0..8) == 0, caller.random.u32(0..4) > 0);
        let key = has_key.then(|| format!("command-{token}"));
        loop {
            let answer = match is_for_inbox {
                true => self.publish(caller, agent, token, key.as_deref()).await.map(|()| None),
                false => self.post(caller, agent, token, key.as_deref()).await.map(Some),
            };
            if let Ok(run) = answer {
                self.commands.borrow_mut()[token] = Command { is_acknowledged: true, run: run.clone() };
                self.acknowledged.set(self.acknowledged.get() + 1);
                if let Some(run) = run.filter(|_| caller.random.u32(0..32) == 0) {
                    // The next worker must show it, or say that it cannot vouch. This also spreads the clients again.
                    (caller.worker, caller.connection) = (caller.worker + 1, None);
                    drop(self.call(caller, self.endpoint(caller).get(&format!("/v1/runs/{run}"))).await);
                }
                return;
            }
            sleep(RETRY_PAUSE).await;
            if !has_key {
                return;
            }
        }
    }

    async fn publish(&self, caller: &mut Caller, agent: &str, token: usize, key: Option<&str>) -> Result<()> {
        let body = json!({"agent_id": agent, "input": {"token": token}});
        let message = PublishMessage::build().payload(body.to_string().into());
        let message = if let Some(key) = key { message.message_id(key) } else { message };
        let broker = &self.brokers[caller.random.usize(..self.brokers.len())];
        timeout(PATIENCE / 4, async { broker.send_publish("weir.default.in.default.run", message).await?.await })
            .await??;
        Ok(())
    }

    async fn post(&self, caller: &mut Caller, agent: &str, token: usize, key: Option<&str>) -> Result<String> {
        let mut endpoint = self.endpoint(caller).clone();
        endpoint.headers.extend(key.map(|key| format!("idempotency-key: {key}\r\n")));
        let request = endpoint.post(&format!("/v1/agents/{agent}/runs"), &json!({"input": {"token": token}}));
        self.call(caller, request).await?.text("/id")
    }

    fn endpoint(&self, caller: &Caller) -> &Endpoint {
        &self.workers[caller.worker % self.workers.len()]
    }

    /// After a failure, the caller turns to the next worker.
    async fn call(&self, caller: &mut Caller, request: Bytes) -> Result<Response> {
        let (endpoint, open) = (self.endpoint(caller), caller.connection.take());
        let exchange = async {
            let mut connection = if let Some(open) = open { open } else { endpoint.connect().await? };
            anyhow::Ok((connection.call(&request).await?, connection))
        };
        match timeout(PATIENCE, exchange).await.unwrap_or_else(|late| Err(late.into())) {
            Ok((response, connection)) => {
                caller.connection = Some(connection);
                Ok(response)
            }
            Err(error) => {
                if error.downcast_ref().is_some_and(|Refused(status)| ![429, 503].contains(status)) {
                    self.wrong_answers.borrow_mut().push(format!("{}: {error:#}", endpoint.address));
                }
                caller.worker += 1;
                Err(error)
            }
        }
    }
}
