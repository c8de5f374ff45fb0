//! Connections to NATS, and what weir keeps there.

mod log;
mod objects;
pub mod secret;
mod tail;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_nats::header::NATS_EXPECTED_LAST_SEQUENCE;
use async_nats::jetstream::stream::{Config, Stream};
use async_nats::jetstream::{self, ErrorCode, response::Response};
use async_nats::{Client, ConnectOptions, Event, HeaderMap, Request, Subject};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tokio::sync::watch;

pub use self::log::Log;
pub use self::objects::Objects;
pub use self::secret::secret;
pub use self::tail::Tail;
pub use crate::leadership::Unstored;

/// JetStream gives up on a write after this long.
const ACK_TIMEOUT: Duration = Duration::from_secs(5);
/// For streams whose messages have no ids. On starting, the broker reads back all that a stream took within this long,
/// which by default is two minutes. This is the least that it allows.
pub const NO_DUPLICATE_WINDOW: Duration = Duration::from_millis(100);
pub const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// A connection to one account.
#[derive(Clone)]
pub struct Account {
    pub client: Client,
    pub jetstream: jetstream::Context,
    namespace: String,
    /// Changes each time the connection is lost, along with any reply that was on its way.
    disconnects: watch::Receiver<()>,
}

impl Account {
    /// `urls` is one URL or several with commas between, and may hold a user and password.
    pub async fn connect(urls: &str, namespace: &str) -> Result<Account> {
        let (on_disconnect, disconnects) = watch::channel(());
        let mut options = ConnectOptions::new()
            .name("weir")
            .request_timeout(Some(ACK_TIMEOUT))
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|attempts| Duration::from_millis((20 * attempts as u64).min(500)))
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => on_disconnect.send_replace(()),
                    Event::ServerError(_) | Event::SlowConsumer(_) => tracing::warn!("NATS: {event}"),
                    _ => {}
                }
                std::future::ready(())
            });
        let mut addresses = Vec::new();
        for text in urls.split(',').map(str::trim) {
            let address: async_nats::ServerAddr =
                text.parse().ok().context("the NATS URL is not like nats://user:password@host:4222")?;
            let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
            options = match (address.username(), address.password()) {
                (Some(user), Some(password)) => options.user_and_password(decoded(user), decoded(password)),
                (Some(token), None) => options.token(decoded(token)),
                _ => options,
            };
            // Without the password, so that no error can repeat it.
            addresses.push(format!(
                "{}://{}",
                address.scheme(),
                text.rsplit(['@', '/']).find(|part| !part.is_empty()).unwrap_or_default()
            ));
        }
        let client = options
            .connect(&addresses)
            .await
            .with_context(|| format!("cannot connect to NATS at {}", addresses.join(", ")))?;
        if !client.is_server_compatible(2, 12, 0) {
            bail!("NATS at {} is version {}, and weir needs 2.12 or later", addresses[0], client.server_info().version);
        }
        Ok(Account { jetstream: jetstream::new(client.clone()), client, namespace: namespace.to_owned(), disconnects })
    }

    pub fn subject(&self, rest: &str) -> String {
        format!("weir.{}.{rest}", self.namespace)
    }

    pub fn stream_name(&self, kind: &str) -> String {
        format!("WEIR_{}_{kind}", self.namespace.to_uppercase())
    }

    pub fn replicas(&self) -> usize {
        if self.client.server_info().cluster.is_some() { 3 } else { 1 }
    }

    /// Creates the stream if it is not there. One that is keeps the settings that its operator gave it.
    pub async fn stream(&self, kind: &str, subject: &str, config: Config) -> Result<Stream> {
        let (name, subjects) = (self.stream_name(kind), vec![self.subject(subject)]);
        let config = Config { name: name.clone(), subjects, num_replicas: self.replicas(), ..config };
        let stream = self.jetstream.get_or_create_stream(config).await;
        let stream =
            stream.with_context(|| format!("cannot open the stream {name}; is JetStream enabled for this account?"))?;
        let is_ours =
            matches!(&stream.cached_info().config.subjects[..], [only] if only.starts_with(&self.subject("")));
        ensure!(is_ours, "the stream {name} exists, and does not have the one subject {}", self.subject(subject));
        Ok(stream)
    }

    /// Ends when the connection is next lost.
    pub fn disconnected(&self) -> impl Future<Output = ()> + use<> {
        let mut disconnects = self.disconnects.clone();
        disconnects.mark_unchanged();
        async move { drop(disconnects.changed().await) }
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Stores a message if the stream's last is `after`, and returns its sequence.
    pub async fn publish_guarded(&self, subject: Subject, after: u64, payload: Bytes) -> Result<u64, Unstored> {
        #[derive(serde::Deserialize)]
        struct Ack {
            seq: u64,
        }
        let request = self.client.send_request(subject, Request::new().headers(guard_header(after)).payload(payload));
        let reply = tokio::select! {
            biased;
            reply = request => reply.map_err(|error| Unstored::Unknown(error.to_string()))?,
            () = self.disconnected() => return Err(Unstored::Unknown("the connection was lost".to_owned())),
        };
        match serde_json::from_slice(&reply.payload).map_err(|error| Unstored::Unknown(error.to_string()))? {
            Response::Ok(Ack { seq }) => Ok(seq),
            Response::Err { error } if error.error_code() == ErrorCode::STREAM_WRONG_LAST_SEQUENCE => {
                Err(Unstored::GuardFailed)
            }
            Response::Err { error } => Err(Unstored::Unknown(error.to_string())),
        }
    }
}

/// Guards on the stream's last sequence. Guarding on a subject's would make the broker read that message each time, and
/// keep the last ten seconds of the stream in memory.
pub fn guard_header(after: u64) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(NATS_EXPECTED_LAST_SEQUENCE, async_nats::HeaderValue::from(after));
    headers
}

/// Asks the stream's leader, since a replica may be behind.
pub async fn message_at(stream: &Stream, sequence: u64) -> Result<Option<Bytes>> {
    match stream.get_raw_message(sequence).await {
        Ok(message) => Ok(Some(message.payload)),
        Err(error) if error.kind() == jetstream::stream::RawMessageErrorKind::NoMessageFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}
