//! The log, as a stream of one subject.

use anyhow::Result;
use async_nats::Subject;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Stream};
use bytes::Bytes;

use super::{Account, NO_DUPLICATE_WINDOW, RETRY_PAUSE, Tail, Unstored, led_info, message_at};

#[derive(Clone)]
pub struct Log {
    account: Account,
    stream: Stream,
    subject: Subject,
}

impl Log {
    pub async fn open(account: &Account) -> Result<Log> {
        let config = Config {
            deny_delete: true,
            deny_purge: true,
            discard: DiscardPolicy::New,
            duplicate_window: NO_DUPLICATE_WINDOW,
            ..Config::default()
        };
        let stream = account.stream("LOG", "log", config).await?;
        Ok(Log { subject: account.subject("log").into(), account: account.clone(), stream })
    }
}

impl crate::leadership::Log for Log {
    async fn try_append(&self, after: u64, frame: Bytes) -> Result<(), Unstored> {
        self.account.publish_guarded(self.subject.clone(), after, frame).await.map(drop)
    }

    async fn frame_at(&self, sequence: u64) -> Result<Option<Bytes>> {
        message_at(&self.stream, sequence).await
    }

    async fn last_sequence(&self) -> u64 {
        loop {
            tokio::select! {
                info = led_info(&self.stream) => match info {
                    Ok(info) => return info.state.last_sequence,
                    Err(error) => tracing::debug!("cannot read the log's length: {error}"),
                },
                () = self.account.disconnected() => {}
            }
            self.pause().await;
        }
    }

    fn tail(&self, after: u64) -> impl futures_util::Stream<Item = (u64, Bytes)> + Send + use<> {
        futures_util::stream::unfold(Tail::new(&self.account, self.stream.clone(), after), async |mut tail| {
            let (sequence, message) = tail.next().await;
            Some(((sequence, message.payload), tail))
        })
    }

    fn is_replicated(&self) -> bool {
        self.stream.cached_info().config.num_replicas > 1
    }

    async fn pause(&self) {
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
