//! Three nats-servers of the test's own, on loopback.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use super::{ACCOUNTS, Broker, FSYNC, Nats, Weir, block_on, eventually, quiet_port, wait_until, worker_at};

pub struct Cluster {
    brokers: [Broker; 3],
}

impl Cluster {
    /// It may not have elected a leader yet.
    pub fn start() -> Cluster {
        let mut cluster = Cluster::configure([FSYNC; 3]);
        (0..3).for_each(|broker| cluster.launch(broker));
        cluster
    }

    /// None is running yet. Each gets its own settings for its `jetstream` block, and is called `broker-<index>`.
    pub fn configure(jetstream: [&str; 3]) -> Cluster {
        let ports = [(); 3].map(|()| quiet_port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}")).join(", ");
        let broker = |index: usize| {
            let cluster = format!("cluster {{ name: test, listen: 127.0.0.1:{}, routes: [{routes}] }}", ports[index]);
            Broker::configure(jetstream[index], &format!("server_name: broker-{index}\n{cluster}\n{ACCOUNTS}"))
        };
        Cluster { brokers: std::array::from_fn(broker) }
    }

    pub fn launch(&mut self, broker: usize) {
        self.brokers[broker].launch();
    }

    /// `kill -9`.
    pub fn crash(&mut self, broker: usize) {
        self.brokers[broker].crash();
    }

    pub fn signal(&self, broker: usize, signal: Signal) {
        self.brokers[broker].signal(signal);
    }

    /// All three, with commas between. `account` is `private` or `public`.
    pub fn url(&self, account: &str) -> String {
        self.brokers.each_ref().map(|broker| broker.url(account)).join(",")
    }

    pub fn connect(&self, account: &str) -> Nats {
        Nats::connect(&self.url(account))
    }

    pub fn connect_to(&self, broker: usize, account: &str) -> Nats {
        self.brokers[broker].connect(account)
    }

    /// A worker for this cluster, not yet started.
    pub fn worker(&self) -> Weir {
        worker_at(&self.url("private"), &self.url("public"))
    }

    /// Asks the JetStream API until it answers with no error. A request that is sent during an election gets no answer.
    #[track_caller]
    pub fn ask(&self, account: &str, subject: &str, body: Value) -> Value {
        let nats = self.connect(account);
        eventually(subject, || {
            let request = nats.client.request(format!("$JS.API.{subject}"), body.to_string().into());
            let reply = block_on(async { tokio::time::timeout(Duration::from_secs(2), request).await }).ok()?.ok()?;
            serde_json::from_slice::<Value>(&reply.payload).ok().filter(|reply| reply["error"].is_null())
        })
    }

    /// Waits until the stream has a leader.
    #[track_caller]
    pub fn leader_of(&self, account: &str, stream: &str) -> usize {
        eventually("the stream to have a leader", || {
            let info = self.ask(account, &format!("STREAM.INFO.{stream}"), Value::Null);
            info["cluster"]["leader"].as_str()?.strip_prefix("broker-")?.parse().ok()
        })
    }

    /// Returns once another broker leads the stream.
    #[track_caller]
    pub fn step_down(&self, account: &str, stream: &str) {
        let former = self.leader_of(account, stream);
        wait_until("another leader", || {
            self.ask(account, &format!("STREAM.LEADER.STEPDOWN.{stream}"), serde_json::json!({}));
            self.leader_of(account, stream) != former
        });
    }
}
