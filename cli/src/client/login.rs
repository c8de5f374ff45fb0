//! What `weir login` keeps for the other commands.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::data_dir;

/// It holds a key, so it has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Login {
    /// Absent for the local server, whose port may change.
    pub url: Option<String>,
    /// The local server's data directory.
    pub data: Option<PathBuf>,
    pub api_key: String,
}

impl Login {
    pub fn path() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("weir").join("login.json"))
    }

    pub fn read() -> Result<Option<Login>> {
        let read = |path: PathBuf| data_dir::read_json(&path).context("cannot use the saved login; run `weir logout`");
        Login::path().map_or(Ok(None), read)
    }

    pub fn write(&self) -> Result<PathBuf> {
        let path = Login::path().context("this user has no configuration directory to keep a login in")?;
        data_dir::create_private_dir(path.parent().expect("it is in a folder"))?;
        data_dir::write_private(&path, &serde_json::to_vec_pretty(self)?)?;
        Ok(path)
    }

    pub fn remove() -> Result<()> {
        Login::path().map_or(Ok(()), |path| data_dir::remove_if_present(&path))
    }
}
