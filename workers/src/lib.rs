//! All of the engine's I/O: the log, the views, the feed, the inbox, and the calls that runs make.
//!
//! [`Worker`] is the way in. It follows the log or leads it, and callers need not know which.

pub mod backup;
mod credentials;
mod executor;
mod feed;
pub mod hosts;
mod hub;
mod inbox;
pub mod jetstream;
pub mod leadership;
mod metrics;
mod node;
mod peers;
mod roles;
mod spicedb;
mod subscription;
mod telemetry;
pub mod views;
mod worker;
pub mod workspace;

/// How to reach a broker, and what can be learned of it.
pub mod nats {
    pub use crate::jetstream::{Access, Fsync, probe_fsync};
}

pub use credentials::Credential;
pub use executor::model::{Model, ModelSettings, ModelTable};
pub use executor::{SearchTable, Services, SmtpTable, list_mcp_tools};
pub use hub::Logged;
pub use jetstream::Account;
pub use metrics::count_refusal;
pub use roles::{RoleTable, Roles, SecretTable};
pub use spicedb::SpiceDb;
pub use subscription::Subscription;
pub use telemetry::Traces;
pub use weir_launchers::{ClientCache, is_loopback};
pub use worker::{Config, Progress, Worker};

pub fn now() -> weir_schemas::Time {
    jiff::Timestamp::now().into()
}

pub fn check_namespace(namespace: &str) -> anyhow::Result<()> {
    weir_schemas::names::check_name(namespace).map_err(|cause| anyhow::anyhow!("the namespace {cause}"))?;
    anyhow::ensure!(namespace == namespace.to_lowercase(), "the namespace {namespace:?} must be in lower case");
    Ok(())
}

/// Bytes that nobody can guess.
pub fn random<const BYTES: usize>() -> [u8; BYTES] {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new());
    random.expect("the system has a random source").expose()
}

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;
