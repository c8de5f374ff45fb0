//! What `/metrics` shows. What can be looked up is, when it is asked for, so it costs nothing in between.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use weir_engine::command::CallOutcome;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{InboxCursor, RunStatus};

use crate::jetstream::Account;
use crate::views::{Direction, List};
use crate::{Worker, now};

/// A scrape must answer while the broker is away, which is when it matters most.
const BROKER_PATIENCE: Duration = Duration::from_secs(1);

type By<M> = Family<[(&'static str, &'static str); 1], M>;

/// The process's, since a refusal can be made where no worker is at hand.
static REFUSALS: LazyLock<Family<[(&str, u16); 1], Counter>> = LazyLock::new(|| {
    let family = Family::default();
    // A series that begins at 1 shows no increase.
    [429, 500, 503].into_iter().for_each(|status| drop(family.get_or_create(&[("status", status)])));
    family
});

pub fn count_refusal(status: u16) {
    REFUSALS.get_or_create(&[("status", status)]).inc();
}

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
    pub call_seconds: Histogram,
    pub turn_seconds: Histogram,
    call_faults: Family<[(&'static str, String); 2], Counter>,
    /// Input, then output.
    pub tokens: [Counter; 2],
    pub spans_sent: Counter,
    pub trace_faults: Counter,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn new<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    add(registry, name, help, M::default())
}

impl Default for Metrics {
    fn default() -> Metrics {
        let mut registry = Registry::with_prefix("weir");
        let all = &mut registry;
        let seconds = |least, count| Histogram::new(exponential_buckets(least, 2.0, count));
        let by_type: By<Counter> = new(all, "events", "Events that this worker committed");
        let tokens: By<Counter> = new(all, "model_tokens", "Tokens of the turns that this worker took");
        add(all, "refusals", "HTTP requests that were answered with a problem", REFUSALS.clone());
        let build: By<Gauge> = new(all, "build_info", "1, with the version");
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        Metrics {
            events: EventType::ALL.iter().map(|(name, _)| by_type.get_or_create_owned(&[("type", name)])).collect(),
            log_bytes: new(all, "log_bytes", "Bytes that this worker appended to the log"),
            commit_seconds: add(all, "commit_seconds", "Time from sealing a commit to its ack", seconds(0.000_25, 16)),
            leading: new(all, "leading", "1 if this worker leads the log"),
            agents: new(all, "live_agents", "Agents in memory"),
            runs: new(all, "unfinished_runs", "Runs in memory"),
            position: new(all, "log_position", "The last event that this worker knows to be committed"),
            feed_position: new(all, "feed_position", "The last event that this worker put on the feed"),
            call_seconds: add(all, "tool_call_seconds", "Time of each attempt at a tool call", seconds(0.001, 19)),
            turn_seconds: add(all, "model_turn_seconds", "Time of each attempt at a model's turn", seconds(0.125, 13)),
            call_faults: new(all, "call_faults", "Attempts at a call or a turn that gave no output"),
            tokens: ["input", "output"].map(|kind| tokens.get_or_create_owned(&[("kind", kind)])),
            spans_sent: new(all, "spans_sent", "Spans that the receiver of traces took"),
            trace_faults: new(all, "trace_export_faults", "Requests to the receiver of traces that failed"),
            registry,
        }
    }
}

/// An attempt at a call, counted when this is dropped: one that runs out of time never returns.
pub struct TimedCall<'a> {
    metrics: &'a Metrics,
    tool: &'a str,
    began: Instant,
    pub fault: Option<&'static str>,
}

impl Drop for TimedCall<'_> {
    fn drop(&mut self) {
        self.metrics.call_seconds.observe(self.began.elapsed().as_secs_f64());
        self.metrics.count_fault(self.tool, self.fault);
    }
}

pub fn fault_of(outcome: &CallOutcome) -> Option<&'static str> {
    match outcome {
        CallOutcome::Done(_) => None,
        CallOutcome::NotTaken => Some("no_worker"),
        CallOutcome::TurnedAway { .. } => Some("turned_away"),
        CallOutcome::Failed(_) => Some("failed"),
        CallOutcome::Unknown { .. } => Some("unknown"),
    }
}

impl Metrics {
    pub fn time_call<'a>(&'a self, tool: &'a str) -> TimedCall<'a> {
        TimedCall { metrics: self, tool, began: Instant::now(), fault: Some("timeout") }
    }

    pub fn count_fault(&self, tool: &str, fault: Option<&str>) {
        let Some(fault) = fault else { return };
        self.call_faults.get_or_create(&[("tool", tool.to_owned()), ("outcome", fault.to_owned())]).inc();
    }
}

impl Worker {
    pub async fn metrics(&self) -> String {
        let (mut registry, views) = (Registry::with_prefix("weir"), self.views().await);
        let (all, clock) = (&mut registry, views.clock());
        new::<Gauge>(all, "effects_paused", "1 from a restore until `weir resume`").set(clock.effects_paused.into());
        let runs: By<Gauge> = new(all, "runs", "Unfinished runs");
        for (name, status) in RunStatus::ALL.iter().filter(|(_, status)| !status.has_ended()) {
            runs.get_or_create(&[("status", name)]).set(views.count_runs(*status) as i64);
        }
        let published = (self.metrics.leading.get() == 1).then(|| self.metrics.feed_position.get() as u64);
        let oldest =
            published.and_then(|after| views.reader().list(&List::LOG, Direction::OldestFirst, Some(after)).next());
        new::<Gauge<f64, AtomicU64>>(
            all,
            "feed_lag_seconds",
            "Age of the oldest event that the leader has yet to publish",
        )
        .set(oldest.map_or(0.0, |(_, record)| now().ms_since(record.time) as f64 / 1e3));
        self.measure_broker(all, clock.inbox).await;
        if let Some(kibibytes) = resident_kibibytes() {
            new::<Gauge>(all, "resident_memory_bytes", "Of this worker, without its broker").set(kibibytes << 10);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &self.metrics.registry)
            .and_then(|()| prometheus_client::encoding::text::encode(&mut text, &registry))
            .expect("a string takes any write");
        text
    }

    async fn measure_broker(&self, all: &mut Registry, read: InboxCursor) {
        let info = async |account: &Account, name: String| {
            let stream = tokio::time::timeout(BROKER_PATIENCE, account.jetstream.get_stream(name)).await;
            Some(stream.ok()?.ok()?.cached_info().clone())
        };
        let (private, public) = (&self.private, &self.public);
        let (log, objects, feed, inbox) = tokio::join!(
            info(private, private.stream_name("LOG")),
            info(private, format!("OBJ_{}", private.stream_name("OBJECTS"))),
            info(public, public.stream_name("EVENTS")),
            info(public, public.stream_name("INBOX")),
        );
        let answers: By<Gauge> = new(all, "stream_up", "1 if the broker answers for the stream");
        let stored: By<Gauge> = new(all, "stream_bytes", "What the stream holds, on each replica");
        for (name, info) in [("log", &log), ("objects", &objects), ("feed", &feed), ("inbox", &inbox)] {
            answers.get_or_create(&[("stream", name)]).set(info.is_some().into());
            info.iter().for_each(|info| _ = stored.get_or_create(&[("stream", name)]).set(info.state.bytes as i64));
        }
        if let Some(inbox) = inbox {
            let read = if inbox.created.unix_timestamp_nanos() == read.stream_created_ns { read.sequence } else { 0 };
            let unread = inbox.state.last_sequence.saturating_sub(read).min(inbox.state.messages);
            new::<Gauge>(all, "inbox_unread", "Messages in the inbox that have yet to take effect").set(unread as i64);
        }
    }
}

/// Only Linux says.
fn resident_kibibytes() -> Option<i64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}
