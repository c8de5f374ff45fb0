//! OpenTelemetry traces, made from the log. The leader reads it as any subscriber does, so a receiver that is slow or
//! away holds nothing up, and the log says how far the receiver has come.

mod otlp;
mod settings;
mod spans;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use tokio::time::Instant;
use weir_engine::command::{Input, Report};
use weir_engine::rows::Row;
use weir_schemas::log::{Event, RunEvent, SpanRef};
use weir_schemas::names::excerpt;
use weir_schemas::time::MINUTE_MS;
use weir_schemas::{Digest, Id, Time, limits};

pub use self::settings::Traces;
use self::spans::Spans;
use crate::executor::{parse_retry_after_ms, read_body};
use crate::views::List;
use crate::{Logged, Worker, now};

/// What is older than this when its turn comes is passed over.
const BACKLOG_MS: u64 = 60 * MINUTE_MS;
const BATCH_BYTES: usize = 1 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Worker {
    /// The span that a caller names, if traces are on.
    pub fn caller_span<'a>(&self, traceparent: impl FnOnce() -> Option<&'a str>) -> Option<SpanRef> {
        self.services.traces.as_ref().filter(|traces| traces.propagates).and_then(|_| SpanRef::parse(traceparent()?))
    }

    /// What to tell whoever works for a step, if traces are on. `cause` is the span that its run began under.
    pub(crate) fn traceparent(&self, run: Id, step: &str, cause: Option<SpanRef>) -> Option<String> {
        let traces = self.services.traces.as_ref().filter(|traces| traces.propagates)?;
        let span = SpanRef::of(run, Some(step), cause);
        Some(span.traceparent(traces.samples(&span)))
    }
}

/// Returns the task for one term of the leader. A receiver that is new gets what happens from now on.
pub async fn export(worker: Arc<Worker>, traces: Arc<Traces>) -> impl Future<Output = ()> {
    let (endpoint, views) = (Digest::of(&[traces.url.as_str().as_bytes()]), worker.views().await);
    let mut through = views.archive().get(&Row::Delivered(endpoint)).unwrap_or_else(|| views.position());
    async move {
        let mut events = worker.subscribe(List::LOG, Some(through));
        let mut spans = Spans::new(traces.clone(), worker.model.as_ref().map(|model| model.identity()));
        loop {
            drop(worker.ask(Some(Input::Report(Report::Delivered { endpoint, through }))).await);
            let mut records = events.next().await;
            let horizon = Time(now().0 - BACKLOG_MS as i64);
            if records[0].record.time < horizon {
                tracing::warn!("the traces of events that are more than an hour old will not be sent");
                through = worker.views().await.position_at(horizon);
                events = worker.subscribe(List::LOG, Some(through));
                spans.forget();
                continue;
            }
            let due = Instant::now() + traces.delay;
            while !records.is_empty() {
                for logged in std::mem::take(&mut records) {
                    take(&worker, &mut spans, &logged).await;
                    if spans.ended.len() >= traces.batch_spans || spans.ended_bytes >= BATCH_BYTES {
                        send(&worker, &traces, &mut spans).await;
                    }
                    through = logged.position;
                }
                if Instant::now() < due {
                    records = tokio::time::timeout_at(due, events.next()).await.unwrap_or_default();
                }
            }
            send(&worker, &traces, &mut spans).await;
        }
    }
}

/// A run that began before this term is first read up to here.
async fn take(worker: &Worker, spans: &mut Spans, logged: &Logged) {
    let Event::Run { run, ref change } = logged.record.event else { return };
    if !matches!(change, RunEvent::Created(_)) && !spans.knows(run) {
        let views = worker.views().await.clone();
        let records = tokio::task::spawn_blocking(move || views.reader().run(run)).await.unwrap_or_default();
        let earlier = records.iter().take_while(|(position, _)| *position < logged.position);
        earlier.for_each(|(_, record)| spans.take(record, false));
    }
    spans.take(&logged.record, true);
}

/// Tries for as long as OTLP says that another try may help.
async fn send(worker: &Worker, traces: &Traces, spans: &mut Spans) {
    let (count, ended) = (spans.ended.len() as u64, std::mem::take(&mut spans.ended));
    spans.ended_bytes = 0;
    if count == 0 {
        return;
    }
    let mut body = otlp::request(&traces.resource, &worker.namespace, ended);
    if traces.compresses {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        body = encoder.write_all(&body).and_then(|()| encoder.finish()).expect("a vector takes any write");
    }
    let (body, metrics, mut pause) = (bytes::Bytes::from(body), &worker.metrics, FIRST_PAUSE);
    loop {
        let (cause, asked_ms) = match traces.client.post(traces.url.clone()).body(body.clone()).send().await {
            Ok(mut response) if response.status().is_success() => {
                let (answer, _) = read_body(&mut response, limits::INLINE_BYTES).await.unwrap_or_default();
                let (rejected, reason) = otlp::rejected(&answer).unwrap_or_default();
                if rejected > 0 {
                    tracing::warn!(
                        "the receiver of traces rejected {rejected} of {count} spans: {:?}",
                        excerpt(&reason)
                    );
                    metrics.trace_faults.inc();
                }
                metrics.spans_sent.inc_by(count.saturating_sub(rejected));
                return;
            }
            Ok(response) if matches!(response.status().as_u16(), 429 | 502..=504) => {
                let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
                (format!("it answered {}", response.status()), asked.and_then(parse_retry_after_ms))
            }
            Ok(response) => {
                tracing::warn!("the receiver of traces refused {count} spans with {}", response.status());
                metrics.trace_faults.inc();
                return;
            }
            Err(error) => (format!("{:#}", anyhow::Error::from(error.without_url())), None),
        };
        metrics.trace_faults.inc();
        if pause == FIRST_PAUSE {
            tracing::warn!("cannot send traces, and will keep trying: {cause}");
        }
        tokio::time::sleep(pause.max(Duration::from_millis(asked_ms.unwrap_or(0)))).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
