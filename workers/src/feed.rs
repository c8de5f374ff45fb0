//! The feed: every event, in order, as CloudEvents JSON on a stream of the public account.
//!
//! It is derived from the log, so it need not be durable: after any fault it resumes from its last event. Each message
//! names the sequence that it must follow, so a lost one stops all behind it, and a former leader adds nothing twice.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::stream::{Config, PersistenceMode, Republish, Stream, SubjectTransform};
use tokio::sync::watch;
use weir_schemas::Time;
use weir_schemas::names::NOBODY;

use crate::jetstream::{Account, NO_DUPLICATE_WINDOW, RETRY_PAUSE, guard_header, message_at, pause_after};
use crate::views::List;
use crate::{Logged, Subscription, Worker, now};

const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
const QUEUE_BYTES: usize = 8 << 20;
/// Messages published before their last one's ack is awaited.
const WINDOW: usize = 1_024;
/// After a batch of few events, the next waits this long. A trickle would otherwise wake the broker at each commit,
/// just as it is needed for the next one.
const PACE: Duration = Duration::from_millis(8);
const FEW: usize = 128;

/// A plain subscriber also gets what the guard rejects, such as the publishes of a leader that has been replaced. So
/// where there can be several workers, events arrive on `feed.>` and the stream republishes those that it stores.
/// That doubles the broker's work for each, and makes it keep ten seconds of them in memory, so a sole worker publishes
/// straight on `events.>`.
pub async fn stream(account: &Account, is_sole_worker: bool) -> Result<Stream> {
    let persist_mode = (account.replicas() == 1).then_some(PersistenceMode::Async);
    let config = Config { persist_mode, max_age: KEPT_FOR, duplicate_window: NO_DUPLICATE_WINDOW, ..Config::default() };
    if is_sole_worker {
        return account.stream("EVENTS", "events.>", config).await;
    }
    let events = account.subject("events.>");
    let config = Config {
        subject_transform: Some(SubjectTransform { source: account.subject("feed.>"), destination: events.clone() }),
        republish: Some(Republish { source: events.clone(), destination: events, headers_only: false }),
        ..config
    };
    account.stream("EVENTS", "feed.>", config).await
}

pub async fn run(worker: Arc<Worker>, published: watch::Sender<u64>) {
    loop {
        // A restarted broker may have lost the feed's tail, even if there is nothing new to publish.
        tokio::select! {
            Err(error) = publish(&worker, &published) => pause_after("the feed", error).await,
            () = worker.public.disconnected() => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

async fn publish(worker: &Arc<Worker>, published: &watch::Sender<u64>) -> Result<()> {
    let (account, stream) = (&worker.public, stream(&worker.public, worker.is_sole_worker).await?);
    let prefix = stream.cached_info().config.subjects[0].trim_end_matches('>');
    let (mut sequence, position) = resume_point(worker, &stream).await?;
    published.send_replace(position);
    worker.metrics.feed_position.set(position as i64);
    let mut subscription = Subscription::new(worker.clone(), List::LOG, Some(position), QUEUE_BYTES);
    let message = |logged: &Logged| {
        let record = &logged.record;
        let [tenant, agent] = [&record.tenant, &record.agent].map(|name| name.as_deref().unwrap_or(NOBODY));
        ([prefix, tenant, ".", agent, ".", record.event.event_type().name()].concat(), logged.render(&worker.source))
    };
    loop {
        let idle_since = tokio::time::Instant::now();
        let records = subscription.next().await;
        let next_turn = tokio::time::Instant::now() + PACE;
        // If a stranger's message came in meanwhile, the first of a window would be rejected and the rest would fit.
        let (alone, rest) = records.split_at(usize::from(idle_since.elapsed() > 4 * PACE));
        for window in alone.chunks(1).chain(rest.chunks(WINDOW)) {
            let Some((last, earlier)) = window.split_last() else { continue };
            for (subject, json) in earlier.iter().map(|logged| message(logged)) {
                account.client.publish_with_headers(subject, guard_header(sequence), json).await?;
                sequence += 1;
            }
            let (subject, json) = message(last);
            let stored_at = account.publish_guarded(subject.into(), sequence, json).await?;
            sequence += 1;
            ensure!(stored_at == sequence, "the stream was made anew");
            published.send_replace(last.position);
            worker.metrics.feed_position.set(last.position as i64);
        }
        if records.len() < FEW {
            tokio::time::sleep_until(next_turn).await;
        }
    }
}

/// The stream's last sequence, and the last position that it has or that is too old to keep.
async fn resume_point(worker: &Worker, stream: &Stream) -> Result<(u64, u64)> {
    #[derive(serde::Deserialize)]
    struct Published {
        id: String,
        time: String,
    }
    let (state, views) = (&stream.cached_info().state, worker.views().await);
    for sequence in (state.first_sequence.max(1)..=state.last_sequence).rev().take(WINDOW) {
        let Some(json) = message_at(stream, sequence).await? else {
            // Going on to an earlier one would publish this one again.
            ensure!(state.messages <= state.last_sequence - state.first_sequence, "a replica that is behind answered");
            continue;
        };
        let Ok(Published { id, time }) = serde_json::from_slice(&json) else { continue };
        let Ok(position) = id.parse::<u64>() else { continue };
        if position > views.position() {
            // It may be a successor's. If so this ends the term, where going on would publish the past again.
            worker.catch_up().await.ok().context("cannot tell whether this worker still leads")?;
            worker.views().await;
        }
        // It must be this log's event, and not a stranger's message or one from a log that was here before.
        if views.reader().get(position).is_some_and(|record| record.time.to_string() == time) {
            return Ok((state.last_sequence, position));
        }
    }
    let max_age = stream.cached_info().config.max_age;
    let expired = if max_age.is_zero() { 0 } else { views.position_at(Time(now().0 - max_age.as_millis() as i64)) };
    Ok((state.last_sequence, expired))
}
