//! What `/metrics` shows.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use weir_schemas::cloud_event::EventType;

pub struct Metrics {
    registry: Registry,
    /// By [`EventType`].
    pub events: Vec<Counter>,
    pub log_bytes: Counter,
    pub commit_seconds: Histogram,
    pub leading: Gauge,
    pub agents: Gauge,
    pub runs: Gauge,
    pub position: Gauge,
    pub feed_position: Gauge,
}

impl Default for Metrics {
    fn default() -> Metrics {
        let mut registry = Registry::with_prefix("weir");
        let mut gauge = |name, help| {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            gauge
        };
        let leading = gauge("leading", "1 if this worker leads the log");
        let (agents, runs) = (gauge("live_agents", "Agents in memory"), gauge("unfinished_runs", "Runs in memory"));
        let position = gauge("log_position", "The last event that this worker knows to be committed");
        let feed_position = gauge("feed_position", "The last event that this worker put on the feed");
        let by_type = Family::<[(&'static str, &'static str); 1], Counter>::default();
        let events = EventType::ALL.iter().map(|(name, _)| by_type.get_or_create_owned(&[("type", name)])).collect();
        let (log_bytes, commit_seconds) = (Counter::default(), Histogram::new(exponential_buckets(0.000_25, 2.0, 14)));
        registry.register("events", "Events that this worker committed", by_type);
        registry.register("log_bytes", "Bytes that this worker appended to the log", log_bytes.clone());
        registry.register("commit_seconds", "Time from sealing a commit to its ack", commit_seconds.clone());
        Metrics { registry, events, log_bytes, commit_seconds, leading, agents, runs, position, feed_position }
    }
}

impl Metrics {
    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any write");
        text
    }
}
