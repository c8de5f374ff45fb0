//! The settings for an outside broker, beyond its URLs.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::builder::BoolishValueParser;
use serde::Deserialize;
use weir_workers::nats::{Access, Fsync, probe_fsync};

const HEADING: &str = "An outside broker";

// For the private account.
#[derive(clap::Args, Clone, Default, Deserialize, PartialEq)]
pub struct Login {
    /// The private account's .creds file, or a file with its user's nkey seed
    #[arg(long, env = "WEIR_NATS_CREDS", value_name = "FILE", help_heading = HEADING)]
    nats_creds: Option<PathBuf>,
    /// The authority that signed the brokers' certificates, in PEM; it makes TLS required
    #[arg(long, env = "WEIR_NATS_CA", value_name = "FILE", help_heading = HEADING)]
    nats_ca: Option<PathBuf>,
    /// A client certificate, in PEM
    #[arg(long, env = "WEIR_NATS_CERT", value_name = "FILE", help_heading = HEADING)]
    nats_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "WEIR_NATS_KEY", value_name = "FILE", help_heading = HEADING)]
    nats_key: Option<PathBuf>,
}

#[derive(clap::Args, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct BrokerOptions {
    #[command(flatten)]
    #[serde(flatten)]
    login: Login,
    /// The public account's .creds file or nkey seed
    #[arg(long, env = "WEIR_NATS_PUBLIC_CREDS", value_name = "FILE", help_heading = HEADING)]
    nats_public_creds: Option<PathBuf>,
    /// The public account's client certificate [default: the same as --nats-cert]
    #[arg(long, env = "WEIR_NATS_PUBLIC_CERT", value_name = "FILE", help_heading = HEADING)]
    nats_public_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "WEIR_NATS_PUBLIC_KEY", value_name = "FILE", help_heading = HEADING)]
    nats_public_key: Option<PathBuf>,
    /// The brokers' monitoring addresses, with commas between, to check that they fsync
    #[arg(long, env = "WEIR_NATS_MONITOR", value_name = "URLS", hide_env_values = true, help_heading = HEADING)]
    nats_monitor: Option<String>,
    /// Run on brokers that do not fsync, where a power cut loses acknowledged commands
    #[arg(long, env = "WEIR_ACCEPT_NO_FSYNC", value_parser = BoolishValueParser::new(), help_heading = HEADING)]
    #[serde(default)]
    accept_no_fsync: bool,
}

impl Login {
    pub fn access(self, urls: String) -> Access {
        let Login { nats_creds: credentials, nats_ca: authority, nats_cert: certificate, nats_key: key } = self;
        Access { urls, credentials, authority, certificate, key }
    }
}

impl BrokerOptions {
    /// Paths in a file are relative to its `folder`.
    pub fn or(self, file: BrokerOptions, folder: &Path) -> BrokerOptions {
        let path = |given: Option<PathBuf>, in_file: Option<PathBuf>| given.or(in_file.map(|path| folder.join(path)));
        BrokerOptions {
            login: Login {
                nats_creds: path(self.login.nats_creds, file.login.nats_creds),
                nats_ca: path(self.login.nats_ca, file.login.nats_ca),
                nats_cert: path(self.login.nats_cert, file.login.nats_cert),
                nats_key: path(self.login.nats_key, file.login.nats_key),
            },
            nats_public_creds: path(self.nats_public_creds, file.nats_public_creds),
            nats_public_cert: path(self.nats_public_cert, file.nats_public_cert),
            nats_public_key: path(self.nats_public_key, file.nats_public_key),
            nats_monitor: self.nats_monitor.or(file.nats_monitor),
            accept_no_fsync: self.accept_no_fsync || file.accept_no_fsync,
        }
    }

    /// The private account, then the public one.
    pub fn accounts(&self, nats: String, nats_public: Option<String>) -> Result<[Access; 2]> {
        let private = self.login.clone().access(nats);
        let mut public = private.clone();
        if let Some(urls) = nats_public {
            // The private account's credentials would silently put both in that one.
            (public.urls, public.credentials) = (urls, None);
        }
        if self.nats_public_creds.is_some() {
            public.credentials.clone_from(&self.nats_public_creds);
        }
        let (certificate, key) = (self.nats_public_cert.clone(), self.nats_public_key.clone());
        ensure!(certificate.is_some() == key.is_some(), "--nats-public-cert and --nats-public-key go together");
        if certificate.is_some() {
            (public.certificate, public.key) = (certificate, key);
        }
        Ok([private, public])
    }

    pub async fn fsync(&self, private: &Access) -> Result<Fsync> {
        let urls = self.nats_monitor.iter().flat_map(|urls| urls.split(',')).filter(|url| !url.trim().is_empty());
        probe_fsync(private, &urls.map(str::to_owned).collect::<Vec<_>>()).await
    }

    pub async fn insist_on_fsync(&self, private: &Access) -> Result<()> {
        if self.accept_no_fsync {
            return Ok(());
        }
        match self.fsync(private).await? {
            Fsync::Always => {}
            Fsync::Lacking(brokers) => bail!(
                "a power cut would lose acknowledged commands, since these brokers do not fsync: {}. Set \
                 `sync_interval: always` in their `jetstream` block, or pass --accept-no-fsync",
                brokers.join(", ")
            ),
            Fsync::Unseen => tracing::warn!(
                "cannot see whether the broker has `sync_interval: always`, without which a power cut loses \
                 acknowledged commands; --nats-monitor lets weir check"
            ),
        }
        Ok(())
    }
}
