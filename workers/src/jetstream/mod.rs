//! Connections to NATS, and what weir keeps there.

mod access;
mod cluster;
mod fsync;
mod log;
mod objects;
pub mod secret;
mod streams;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::header::NATS_EXPECTED_LAST_SEQUENCE;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, ErrorCode, response::Response};
use async_nats::{Client, Event, HeaderMap, Request, Subject};
use bytes::Bytes;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::access::Access;
use self::cluster::Lasting;
pub use self::cluster::led_info;
pub use self::fsync::{Fsync, probe_fsync};
pub use self::log::Log;
pub use self::objects::Objects;
pub use self::secret::secret;
use self::streams::LARGEST_MESSAGE_BYTES;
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
    /// Only a cluster has one.
    watchdog: Option<Arc<AbortOnDropHandle<()>>>,
}

impl Account {
    pub async fn connect(access: &Access, namespace: &str) -> Result<Account> {
        let (on_disconnect, disconnects) = watch::channel(());
        let (options, addresses) = access.options()?;
        let leaving = cluster::Leaving::default();
        let options = leaving
            .steer(options)
            .name("weir")
            .request_timeout(Some(ACK_TIMEOUT))
            // The third that is missed ends the connection, about when the other brokers have replaced this one.
            .ping_interval(Duration::from_secs(2))
            .reconnect_delay_callback(|attempts| Duration::from_millis((20 * attempts as u64).min(500)))
            .event_callback(move |event| {
                match event {
                    Event::Disconnected => on_disconnect.send_replace(()),
                    Event::ServerError(_) | Event::SlowConsumer(_) => tracing::warn!("NATS: {event}"),
                    _ => {}
                }
                std::future::ready(())
            });
        let place = addresses.join(", ");
        let client = options.connect(&addresses).await.with_context(|| format!("cannot connect to NATS at {place}"))?;
        let info = client.server_info();
        let (version, max_payload) = (info.version, info.max_payload);
        ensure!(
            client.is_server_compatible(2, 12, 0),
            "NATS at {place} is version {version}, and weir needs 2.12 or later"
        );
        ensure!(
            max_payload >= LARGEST_MESSAGE_BYTES,
            "NATS at {place} has a max_payload of {max_payload} bytes, and weir needs {LARGEST_MESSAGE_BYTES}"
        );
        let watchdog = info.cluster.map(|_| tokio::spawn(cluster::leave_useless_brokers(client.clone(), leaving)));
        let watchdog = watchdog.map(|task| Arc::new(AbortOnDropHandle::new(task)));
        let (jetstream, namespace) = (jetstream::new(client.clone()), namespace.to_owned());
        Ok(Account { client, jetstream, namespace, disconnects, watchdog })
    }

    pub fn subject(&self, rest: &str) -> String {
        format!("weir.{}.{rest}", self.namespace)
    }

    pub fn stream_name(&self, kind: &str) -> String {
        format!("WEIR_{}_{kind}", self.namespace.to_uppercase())
    }

    pub fn replicas(&self) -> usize {
        if self.watchdog.is_some() { 3 } else { 1 }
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
    match cluster::insistently(|| stream.get_raw_message(sequence)).await {
        Ok(message) => Ok(Some(message.payload)),
        Err(error) if error.kind() == jetstream::stream::RawMessageErrorKind::NoMessageFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Before `what` is tried again. Most errors are a broker's passing trouble, and not worth a warning.
pub async fn pause_after(what: &str, error: anyhow::Error) {
    if error.is::<Lasting>() {
        tracing::error!("{what} has stopped: {error:#}");
        return tokio::time::sleep(ACK_TIMEOUT).await;
    }
    tracing::debug!("resuming {what}: {error:#}");
    tokio::time::sleep(RETRY_PAUSE).await;
}
