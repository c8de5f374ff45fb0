//! Writes a backup into an empty namespace. The secret goes in last, and until then a mark in its place keeps workers
//! out, so a restore that is cut off leaves nothing that could be served.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::GetStreamErrorKind;
use weir_schemas::Digest;

use super::file::{Part, Reader, Summary};
use crate::jetstream::{Account, Log, Objects, secret};
use crate::leadership::Log as _;
use crate::{now, random};

const CLOCK_BEHIND: &str = "this machine's clock is behind the backup; set it, since new event ids follow from it";

/// `checked` is what [`super::check_file`] found at `path`. `progress` is told how many of its bytes have been written.
pub async fn restore(
    (path, checked): (&Path, &Summary),
    (private, public): (&Account, &Account),
    progress: impl Fn(u64),
) -> Result<()> {
    ensure!(now() > checked.made_at, CLOCK_BEHIND);
    let own =
        [private.stream_name("LOG"), format!("OBJ_{}", private.stream_name("OBJECTS")), private.stream_name("SECRET")];
    for kind in ["EVENTS", "INBOX"] {
        require_empty(public, &public.stream_name(kind)).await?;
    }
    if messages_in(private, &own[2]).await?.is_some() && secret::is_being_restored(private).await? {
        discard(private, &own).await?;
    }
    for name in &own {
        require_empty(private, name).await?;
    }
    secret::claim_for_restore(private).await?;
    let written = write(path, private, progress).await;
    if written.is_err() {
        drop(discard(private, &own).await);
    }
    written
}

async fn write(path: &Path, account: &Account, progress: impl Fn(u64)) -> Result<()> {
    let (mut reader, log, objects) = (Reader::open(path)?, Log::open(account).await?, Objects::open(account).await?);
    let append = async |sequence: u64, frame| {
        log.append(sequence - 1, frame).await.ok().context("something else is writing to this namespace's log")
    };
    while let Some(part) = reader.next()? {
        match part {
            Part::Frame(frame) => append(reader.chain.head.sequence, frame).await?,
            Part::Object { name, bytes } => objects.put(&name, &bytes).await,
            _ => {}
        }
        progress(reader.summary.bytes);
    }
    let mut head = reader.chain.head;
    let frame =
        head.restore(Digest(random()), [reader.summary.made_at, reader.log_time], now()).context(CLOCK_BEHIND)?;
    append(head.sequence, frame.into()).await?;
    secret::finish_restore(account, reader.secret).await
}

/// How many it has ever had, if it exists.
async fn messages_in(account: &Account, name: &str) -> Result<Option<u64>> {
    let look = || async {
        match account.jetstream.get_stream(name).await {
            Ok(stream) => Ok(Some(stream.cached_info().state.last_sequence)),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => Ok(None),
                _ => Err(error).with_context(|| format!("cannot look at the stream {name}")),
            },
        }
    };
    account.once_available(look).await
}

async fn require_empty(account: &Account, name: &str) -> Result<()> {
    ensure!(
        messages_in(account, name).await?.is_none_or(|count| count == 0),
        "the stream {name} has been used, and a restore never goes over existing data; choose another --namespace"
    );
    Ok(())
}

/// In order, so that the mark is the last to go.
async fn discard(account: &Account, names: &[String]) -> Result<()> {
    for name in names {
        if messages_in(account, name).await?.is_some() {
            account.jetstream.delete_stream(name).await.with_context(|| format!("cannot remove the stream {name}"))?;
        }
    }
    Ok(())
}
