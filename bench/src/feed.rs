//! weir's public NATS account, as any client of it sees it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self, stream::Stream};
use async_nats::{Client, Message, Subscriber};
use futures_util::StreamExt;
use serde::Deserialize;

use crate::http::Endpoint;
use crate::process::{PATIENCE, eventually};

pub struct Feed {
    pub client: Client,
    pub jetstream: jetstream::Context,
    stream: Stream<()>,
}

#[derive(Deserialize)]
pub struct Event {
    pub id: String,
    pub time: jiff::Timestamp,
}

impl Feed {
    pub async fn connect(nats_url: &str) -> Result<Self> {
        let client = crate::tool::connect(nats_url).await?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(Duration::from_secs(60));
        let stream = jetstream.get_stream_no_info("WEIR_DEFAULT_EVENTS").await?;
        Ok(Self { client, jetstream, stream })
    }

    pub async fn subscribe(&self, subject: &str) -> Result<Subscriber> {
        let subscriber = self.client.subscribe(format!("weir.default.{subject}")).await?;
        // A round trip, after which the broker has the subscription.
        self.stream.get_info().await?;
        Ok(subscriber)
    }

    pub async fn events_stored(&self) -> Result<u64> {
        Ok(self.stream.get_info().await?.state.messages)
    }

    pub async fn last_id(&self) -> Result<String> {
        let last = self.stream.get_info().await?.state.last_sequence;
        if last == 0 {
            return Ok("0".into());
        }
        Ok(serde_json::from_slice::<Event>(&self.stream.get_raw_message(last).await?.payload)?.id)
    }

    /// Waits until the API lists no event after the feed's last, so both the feed and the views are up to date.
    pub async fn catch_up_with(&self, api: &Endpoint) -> Result<()> {
        eventually("the feed to catch up", async || {
            let later = api.call(&api.get(&format!("/v1/events?limit=1&after={}", self.last_id().await?))).await?;
            Ok((later.json()? == serde_json::json!([])).then_some(()))
        })
        .await
    }

    /// Has the broker count the stored events of a type, as a new consumer's backlog.
    pub async fn count(&self, kind: &str) -> Result<usize> {
        let filter_subject = format!("weir.default.*.*.*.{kind}");
        let config = pull::Config { filter_subject, ack_policy: AckPolicy::Explicit, ..Default::default() };
        let consumer = self.stream.create_consumer(config).await?;
        self.stream.delete_consumer(&consumer.cached_info().name).await?;
        Ok(consumer.cached_info().num_pending as usize)
    }

    pub async fn expect(&self, kind: &str, expected: usize) -> Result<()> {
        let found = self.count(kind).await?;
        ensure!(found == expected, "the feed holds {found} {kind} events, not {expected}");
        Ok(())
    }
}

pub async fn receive(subscriber: &mut Subscriber) -> Result<Message> {
    tokio::time::timeout(PATIENCE, subscriber.next()).await.ok().flatten().context("no message came on NATS")
}
