//! Creating streams, and refusing those whose settings would lose what weir puts in them.

use anyhow::{Result, anyhow, bail};
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{CreateStreamErrorKind, GetStreamErrorKind};
use async_nats::jetstream::stream::{Config, DiscardPolicy, PersistenceMode, RetentionPolicy, StorageType, Stream};
use weir_schemas::log::FRAME_BODY_BYTES;

use super::Account;
use super::cluster::{Lasting, ensure_led, insistently};

/// A frame, with room for its header and the message's.
pub const LARGEST_MESSAGE_BYTES: usize = FRAME_BODY_BYTES + 1_024;

impl Account {
    /// One of the namespace's streams, with one subject.
    pub async fn stream(&self, kind: &str, subject: &str, config: Config) -> Result<Stream> {
        let (name, subject) = (self.stream_name(kind), self.subject(subject));
        let stream =
            self.sound_stream(Config { name: name.clone(), subjects: vec![subject.clone()], ..config }).await?;
        match &stream.cached_info().config.subjects[..] {
            [only] if only.starts_with(&self.subject("")) => Ok(stream),
            _ => bail!(Lasting(format!("the stream {name} exists, and does not have the one subject {subject}"))),
        }
    }

    /// Creates the stream if it is not there. One that is keeps the settings that its operator gave it, if they are safe.
    pub(super) async fn sound_stream(&self, config: Config) -> Result<Stream> {
        let wanted = Config { num_replicas: self.replicas(), ..config };
        let stream = self.once_available(|| self.get_or_create(&wanted)).await?;
        let faults = faults(&stream.cached_info().config, &wanted);
        if !faults.is_empty() {
            let (name, faults) = (&wanted.name, faults.join("; "));
            bail!(Lasting(format!("the settings of the stream {name} could lose data: {faults}")));
        }
        Ok(stream)
    }

    /// For those that use a namespace but must not start one.
    pub async fn ensure_has_log(&self) -> Result<()> {
        let missing = || {
            format!("this NATS account has no log of the namespace `{}`; give --nats the private one", self.namespace)
        };
        let find = || async {
            let Err(error) = self.jetstream.get_stream(self.stream_name("LOG")).await else { return Ok(()) };
            match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.code() == 404 => bail!(Lasting(missing())),
                _ => Err(anyhow!(error).context("cannot look for the log")),
            }
        };
        self.once_available(find).await
    }

    async fn get_or_create(&self, config: &Config) -> Result<Stream> {
        const LASTING: [ErrorCode; 4] = [
            ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT,
            ErrorCode::STREAM_SUBJECT_OVERLAP,
            ErrorCode::STREAM_INVALID_CONFIG,
            ErrorCode::MAXIMUM_STREAMS_LIMIT,
        ];
        let opened = insistently(|| self.jetstream.get_or_create_stream(config.clone())).await;
        let stream = opened.map_err(|error| {
            let cannot = format!("cannot open the stream {}", config.name);
            match error.kind() {
                CreateStreamErrorKind::JetStream(cause) if LASTING.contains(&cause.error_code()) => {
                    anyhow!(Lasting(format!("{cannot}: {cause}")))
                }
                _ if self.replicas() > 1 => {
                    anyhow!("{cannot}: {error}; do three brokers with JetStream see each other?")
                }
                _ => anyhow!("{cannot}: {error}; is JetStream enabled for this account?"),
            }
        })?;
        ensure_led(stream.cached_info()).map(|()| stream)
    }
}

/// Each names the setting as JetStream does, and the value that mends it.
fn faults(found: &Config, wanted: &Config) -> Vec<String> {
    // Only the feed has an age, and how much of it to keep is its operator's choice.
    let must_keep_all = wanted.max_age.is_zero();
    let has_size_limit = found.max_bytes > 0 || found.max_messages > 0;
    let is_async = |config: &Config| config.persist_mode == Some(PersistenceMode::Async);
    let replicas = format!("num_replicas must be at least {}", wanted.num_replicas);
    let message_size = format!("max_msg_size must be -1 or at least {LARGEST_MESSAGE_BYTES}");
    let rules = [
        (found.storage != StorageType::File, "storage must be file"),
        (found.num_replicas < wanted.num_replicas, &replicas),
        (is_async(found) && !is_async(wanted), "persist_mode must not be async"),
        (found.retention != RetentionPolicy::Limits, "retention must be limits"),
        (must_keep_all && !found.max_age.is_zero(), "max_age must be 0"),
        (
            must_keep_all && has_size_limit && found.discard == DiscardPolicy::Old,
            "with max_bytes or max_msgs, discard must be new",
        ),
        (found.max_messages_per_subject > 0 && !found.discard_new_per_subject, "max_msgs_per_subject must be -1"),
        ((1..LARGEST_MESSAGE_BYTES as i32).contains(&found.max_message_size), &message_size),
        (wanted.deny_delete && !found.deny_delete, "deny_delete must be true"),
        (wanted.deny_purge && !found.deny_purge, "deny_purge must be true"),
        (found.allow_rollup && !wanted.allow_rollup, "allow_rollup_hdrs must be false"),
        (found.allow_message_ttl, "allow_msg_ttl must be false"),
        // Only the object store's client reads directly, and a replica that is behind would say that a value is lost.
        (wanted.allow_rollup && found.allow_direct && found.num_replicas > 1, "allow_direct must be false"),
        (found.no_ack, "no_ack must be false"),
        (found.sealed, "it must not be sealed"),
        (found.sources.as_ref().is_some_and(|sources| !sources.is_empty()), "it must have no sources"),
    ];
    rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, rule)| rule.to_owned()).collect()
}
