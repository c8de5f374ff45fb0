//! Which server a command talks to, and as whom.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::local_server::NotRunning;
use super::{Client, Login};
use crate::data_dir::{self, Connection};

pub(super) const HOW_TO_CONNECT: &str =
    "Start one with `weir serve` (or `weir demo`), or run `weir login URL` to use one that runs elsewhere.";

#[derive(Args)]
pub struct Target {
    /// The tenant that an admin key acts in, and that lists are narrowed to
    #[arg(long, env = "WEIR_TENANT", value_name = "ID")]
    pub tenant: Option<String>,

    /// Use the server that runs from this data directory, whatever WEIR_URL and `weir login` say
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

/// A blank one is not set.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Where commands go.
enum Choice {
    Remote {
        url: String,
        api_key: String,
    },
    /// Without a key of its own, it uses the local server's admin key.
    Local {
        api_key: Option<String>,
    },
}

impl Target {
    /// Waits for a local server that is starting, as it is right after `weir serve &`.
    pub fn connect(&self) -> Result<Client> {
        let outcome = self.connect_at_once();
        match outcome.as_ref().err().and_then(|error| error.downcast_ref()) {
            Some(NotRunning(directory)) if Connection::appears(directory)? => self.connect_at_once(),
            _ => outcome,
        }
    }

    pub(super) fn connect_at_once(&self) -> Result<Client> {
        let (url, api_key) = match self.choose()? {
            Choice::Remote { url, api_key } => (url, api_key),
            Choice::Local { api_key } => self.local().map(|local| (local.url, api_key.unwrap_or(local.api_key)))?,
        };
        Client::new(&url, &api_key, self.tenant.as_deref())
    }

    /// A key is never sent to an address that it did not come with.
    fn choose(&self) -> Result<Choice> {
        let (url, api_key) = (variable("WEIR_URL"), variable("WEIR_API_KEY"));
        if self.names_data() {
            return Ok(Choice::Local { api_key: api_key.filter(|_| url.is_none()) });
        }
        Ok(match (url, api_key) {
            (Some(url), Some(api_key)) => Choice::Remote { url, api_key },
            (Some(url), None) => {
                let is_same = |saved: &String| saved.trim_end_matches('/') == url.trim_end_matches('/');
                let login = Login::read()?.filter(|login| login.url.as_ref().is_some_and(is_same));
                let login = login.context("WEIR_URL is set, so WEIR_API_KEY must be too, or run `weir login`")?;
                Choice::Remote { url, api_key: login.api_key }
            }
            (None, given @ Some(_)) => Choice::Local { api_key: given },
            (None, None) => match Login::read()? {
                Some(Login { url: Some(url), api_key, .. }) => Choice::Remote { url, api_key },
                login => {
                    let directory = Some(self.directory()?);
                    Choice::Local { api_key: login.filter(|login| login.data == directory).map(|login| login.api_key) }
                }
            },
        })
    }

    pub fn names_data(&self) -> bool {
        self.data.is_some()
    }

    /// `data` may have come from WEIR_DATA, which does not win over WEIR_URL as the flag does.
    pub fn with_data(data: Option<PathBuf>) -> Target {
        Target { tenant: None, data: data.filter(|data| Some(data.as_os_str()) != env::var_os("WEIR_DATA").as_deref()) }
    }

    /// The local server's.
    pub fn directory(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(data_dir::or_default(self.data.clone().or(variable("WEIR_DATA").map(PathBuf::from)))?)?)
    }

    pub fn local(&self) -> Result<Connection> {
        let directory = self.directory()?;
        let local = Connection::read(&directory)?;
        local.context(NotRunning(directory))
    }
}
