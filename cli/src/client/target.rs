//! Which server a command talks to, and as whom.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::Client;
use super::local_server::NotRunning;
use crate::data_dir::{self, Connection};

pub(super) const HOW_TO_CONNECT: &str =
    "Start one with `weir serve` (or `weir demo`), or set WEIR_URL and WEIR_API_KEY to use one that runs elsewhere.";

#[derive(Args)]
pub struct Target {
    /// The tenant that an admin key acts in, and that lists are narrowed to
    #[arg(long, env = "WEIR_TENANT", value_name = "ID")]
    pub tenant: Option<String>,

    /// Use the server that runs from this data directory, whatever WEIR_URL says
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Target {
    pub fn connect(&self) -> Result<Client> {
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let (url, api_key) = (variable("WEIR_URL"), variable("WEIR_API_KEY"));
        let tenant = self.tenant.as_deref();
        if let (None, Some(url)) = (&self.data, &url) {
            // The local server's key is never sent to an address that it did not come with.
            return Client::new(url, &api_key.context("WEIR_URL is set, so WEIR_API_KEY must be too")?, tenant);
        }
        let directory = data_dir::or_default(self.data.clone().or(variable("WEIR_DATA").map(PathBuf::from)))?;
        let local = Connection::read(&directory)?;
        let local = local.context(NotRunning(directory))?;
        // Likewise, a key that belongs with WEIR_URL is not sent here.
        Client::new(&local.url, &api_key.filter(|_| url.is_none()).unwrap_or(local.api_key), tenant)
    }
}
