//! What `weir serve` is told, by flags, variables and a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use weir_api::{LoginTable, Provider};
use weir_schemas::Name;
use weir_workers::nats::Access;
use weir_workers::{ModelTable, RoleTable, Roles, SearchTable, SecretTable, Services, SmtpTable, SpiceDb, Traces};

use crate::host::Launching;
use crate::nats::BrokerOptions;

const SHORTEST_ADMIN_KEY: usize = 8;

#[derive(clap::Args, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// Where to keep the views and the managed broker's store [default: the user's data directory]
    #[arg(long, env = "WEIR_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The API's address; port 0 picks a free one [default: 127.0.0.1:8080]
    #[arg(long, env = "WEIR_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,
    /// An outside broker's private account, which holds the log [default: a managed broker]
    #[arg(long, env = "WEIR_NATS", value_name = "URL", hide_env_values = true)]
    pub nats: Option<String>,
    /// Its public account, for the feed, the inbox and tools [default: the same as --nats]
    #[arg(long, env = "WEIR_NATS_PUBLIC", value_name = "URL", hide_env_values = true)]
    pub nats_public: Option<String>,
    /// Which log on that broker [default: default]
    #[arg(long, env = "WEIR_NAMESPACE", value_name = "NAME")]
    pub namespace: Option<String>,
    #[arg(skip)]
    #[serde(default)]
    pub smtp: SmtpTable,
    #[arg(skip)]
    #[serde(default)]
    pub search: SearchTable,
    #[arg(skip)]
    #[serde(default)]
    pub secrets: BTreeMap<Name, SecretTable>,
    #[arg(skip)]
    #[serde(default)]
    pub roles: BTreeMap<Name, RoleTable>,
    #[arg(skip)]
    pub login: Option<LoginTable>,
    /// What spawns call this machine [default: local; with --nats, one made from its name and DIR]
    #[arg(long, env = "WEIR_HOST_NAME", value_name = "NAME")]
    pub host_name: Option<String>,
    /// SpiceDB's HTTP API, to copy agents' relations to; its key is read from WEIR_SPICEDB_KEY
    #[arg(long, env = "WEIR_SPICEDB", value_name = "URL", hide_env_values = true)]
    pub spicedb: Option<String>,
    /// A TOML file that sets any of these; flags and variables win over it
    #[arg(long, env = "WEIR_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,
    /// Another command started it, and keeps its output in a file
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub unattended: bool,
    #[arg(skip)]
    #[serde(default)]
    pub model: ModelTable,
    #[command(flatten)]
    #[serde(default)]
    pub broker: BrokerOptions,
    #[command(flatten)]
    #[serde(default)]
    pub launch: Launching,
}

pub struct Settled {
    pub services: Services,
    pub login: Option<Provider>,
    pub admin_key: Option<String>,
    pub spicedb: Option<SpiceDb>,
}

impl Options {
    /// Takes and checks the settings that `weir doctor` has no check of their own for.
    pub fn settle(&mut self) -> Result<Settled> {
        let file = std::path::absolute(self.config.as_deref().unwrap_or(Path::new(".")))?;
        let (secrets, roles) = (std::mem::take(&mut self.secrets), std::mem::take(&mut self.roles));
        let mut roles = Roles::new(secrets, roles, file.parent().unwrap_or(&file))?;
        roles.config_file = self.config.is_some().then_some(file);
        let login = self.login.take().map(|login| login.settle(&roles)).transpose().context("in [login]")?;
        let (smtp, search) = (std::mem::take(&mut self.smtp).settle()?, std::mem::take(&mut self.search).settle()?);
        let services = Services { smtp, search, traces: Traces::from_environment()?, roles };
        let spicedb_key = std::env::var("WEIR_SPICEDB_KEY").unwrap_or_default();
        let spicedb = self.spicedb.take().filter(|url| !url.is_empty()).map(|url| SpiceDb::new(&url, &spicedb_key));
        Ok(Settled { services, login, admin_key: admin_key()?, spicedb: spicedb.transpose()? })
    }

    /// The private and public accounts of the outside broker, if one is named.
    pub fn named_accounts(&self) -> Result<Option<[Access; 2]>> {
        let Some(nats) = self.nats.clone() else {
            ensure!(self.nats_public.is_none(), "--nats-public needs --nats");
            ensure!(self.broker == BrokerOptions::default(), "the settings for an outside broker need --nats");
            return Ok(None);
        };
        self.broker.accounts(nats, self.nats_public.clone()).map(Some)
    }

    /// The same, if that broker is fit to hold a log.
    pub async fn outside_accounts(&self) -> Result<Option<[Access; 2]>> {
        let Some(accounts) = self.named_accounts()? else { return Ok(None) };
        self.broker.insist_on_fsync(&accounts[0]).await?;
        Ok(Some(accounts))
    }

    pub fn with_file(self) -> Result<Options> {
        let Some(path) = &self.config else { return Ok(self) };
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file: Options =
            toml::from_str(&text).with_context(|| format!("{} is not a valid configuration", path.display()))?;
        Ok(Options {
            data: self.data.or(file.data.map(|data| path.parent().unwrap_or(Path::new("")).join(data))),
            listen: self.listen.or(file.listen),
            nats: self.nats.or(file.nats),
            nats_public: self.nats_public.or(file.nats_public),
            namespace: self.namespace.or(file.namespace),
            smtp: file.smtp,
            search: file.search,
            spicedb: self.spicedb.or(file.spicedb),
            secrets: file.secrets,
            roles: file.roles,
            login: file.login,
            config: Some(path.clone()),
            unattended: self.unattended,
            host_name: self.host_name.or(file.host_name),
            broker: self.broker.or(file.broker, path.parent().unwrap_or(Path::new(""))),
            launch: self.launch.or(file.launch, path.parent().unwrap_or(Path::new(""))),
            model: file.model,
        })
    }
}

fn admin_key() -> Result<Option<String>> {
    let key = std::env::var("WEIR_ADMIN_KEY").ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    let is_usable = |key: &String| key.len() >= SHORTEST_ADMIN_KEY && key.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(
        key.as_ref().is_none_or(is_usable),
        "WEIR_ADMIN_KEY must be at least {SHORTEST_ADMIN_KEY} printable ASCII characters, with no spaces"
    );
    Ok(key)
}
