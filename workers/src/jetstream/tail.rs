//! Reads a stream in order from a sequence, for ever. The client's ordered consumer will not do: it can start again
//! from the beginning, and it is slow to notice a restarted server.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::stream::Stream;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::cluster::{insistently, led_info};
use super::{Account, RETRY_PAUSE};

const BATCH_MESSAGES: usize = 2_048;
const BATCH_BYTES: usize = 4 << 20;
/// On a cluster, how long a consumer may be silent before the stream's leader is asked whether there is more.
const SILENCE: Duration = Duration::from_secs(1);

pub struct Tail {
    account: Account,
    stream: Stream,
    last_sequence: u64,
    messages: Option<BoxStream<'static, Result<async_nats::jetstream::Message>>>,
    deliveries: u64,
}

impl Tail {
    pub fn new(account: &Account, stream: Stream, after: u64) -> Tail {
        Tail { account: account.clone(), stream, last_sequence: after, messages: None, deliveries: 0 }
    }

    /// The next message and its sequence. Dropping the future loses nothing.
    pub async fn next(&mut self) -> (u64, async_nats::Message) {
        loop {
            match self.try_next().await {
                Ok(message) => return message,
                Err(error) => tracing::debug!("reading {} again: {error:#}", self.stream.cached_info().config.name),
            }
            self.messages = None;
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_next(&mut self) -> Result<(u64, async_nats::Message)> {
        if self.messages.is_none() {
            (self.messages, self.deliveries) = (Some(self.subscribe().await?), 0);
        }
        let Tail { account, stream, last_sequence, messages, deliveries } = self;
        let messages = messages.as_mut().context("no consumer")?;
        loop {
            let message = tokio::select! {
                biased;
                message = messages.next() => message.context("the connection was lost")??,
                () = until_behind(stream, *last_sequence), if account.replicas() > 1 => bail!("its replica is behind"),
            };
            let info = message.info().map_err(|error| anyhow!(error))?;
            ensure!(info.consumer_sequence == *deliveries + 1, "a delivery was lost");
            *deliveries = info.consumer_sequence;
            // A replica that has not come as far as the starting point may start from its own end.
            if info.stream_sequence > *last_sequence {
                *last_sequence = info.stream_sequence;
                return Ok((*last_sequence, message.message));
            }
        }
    }

    async fn subscribe(&mut self) -> Result<BoxStream<'static, Result<async_nats::jetstream::Message>>> {
        let disconnected = self.account.disconnected();
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.last_sequence + 1 },
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        let consumer = insistently(|| self.stream.create_consumer(config.clone())).await?;
        let batches = consumer.stream().max_messages_per_batch(BATCH_MESSAGES).heartbeat(Duration::from_secs(2));
        let messages =
            batches.max_bytes_per_batch(BATCH_BYTES.max(2 * self.account.client.max_payload())).messages().await?;
        Ok(messages.map(|message| Ok(message?)).take_until(disconnected).boxed())
    }
}

/// Ends once the stream has had more than `last_sequence` for a while. The consumer lives on any one replica, and goes
/// on sending heartbeats when that is cut off from the stream's leader.
async fn until_behind(stream: &Stream, last_sequence: u64) {
    loop {
        tokio::time::sleep(SILENCE).await;
        if led_info(stream).await.is_ok_and(|info| info.state.messages > 0 && info.state.last_sequence > last_sequence)
        {
            return tokio::time::sleep(SILENCE).await;
        }
    }
}
