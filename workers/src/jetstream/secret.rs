//! The namespace's one secret, from which API keys and webhook addresses are derived. It is kept in the private
//! account, apart from the log.

use anyhow::{Context, Result};
use async_nats::jetstream::stream::{Config, Stream};
use bytes::Bytes;

use super::{Account, message_at};

/// The first message of a restored namespace. The secret follows it once all else is in place.
const RESTORING: Bytes = Bytes::from_static(b"restoring");

async fn stream(account: &Account) -> Result<Stream> {
    account.stream("SECRET", "secret", Config { deny_delete: true, deny_purge: true, ..Config::default() }).await
}

/// Returns what the stream has at `sequence` afterwards: another writer may be first.
async fn offer(account: &Account, sequence: u64, message: Bytes) -> Result<Bytes> {
    let stream = stream(account).await?;
    let store = || async {
        if stream.cached_info().state.messages < sequence {
            drop(account.publish_guarded(account.subject("secret").into(), sequence - 1, message.clone()).await);
        }
        message_at(&stream, sequence).await?.context("cannot store the namespace's secret; is the broker's disk full?")
    };
    account.once_available(store).await
}

pub async fn secret(account: &Account) -> Result<[u8; 32]> {
    let mut stored = offer(account, 1, crate::random::<32>().to_vec().into()).await?;
    if stored == RESTORING {
        let unfinished = "a restore into this namespace has not finished; if it was cut off, run `weir restore` again";
        stored = message_at(&stream(account).await?, 2).await?.context(unfinished)?;
    }
    stored[..].try_into().context("the namespace's secret is damaged")
}

pub async fn claim_for_restore(account: &Account) -> Result<()> {
    anyhow::ensure!(offer(account, 1, RESTORING).await? == RESTORING, "a worker has just started on this namespace");
    Ok(())
}

pub async fn finish_restore(account: &Account, secret: [u8; 32]) -> Result<()> {
    offer(account, 2, secret.to_vec().into()).await.map(drop)
}

pub async fn is_being_restored(account: &Account) -> Result<bool> {
    let stream = stream(account).await?;
    Ok(stream.cached_info().state.last_sequence == 1 && message_at(&stream, 1).await? == Some(RESTORING))
}
