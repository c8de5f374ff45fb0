//! What weir has put in one project, and for whom.
//!
//! It is kept among the user's own state. In the project it would be committed, and a clone could forge it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use weir_schemas::Digest;

use super::edits::Layer;
use super::moves::Anchor;
use super::{File, Worktree};
use crate::{data_dir, output};

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub project: PathBuf,
    pub(super) anchor: Option<Anchor>,
    pub holders: BTreeMap<String, Holder>,
    /// Oldest first.
    pub(super) layers: BTreeMap<PathBuf, Vec<Layer>>,
    /// Each bundle's files, as they were written.
    pub(super) bundles: BTreeMap<PathBuf, BTreeMap<PathBuf, Digest>>,
    /// Those that weir made.
    pub(super) folders: BTreeSet<PathBuf>,
    /// The agent whose files are being put in or taken out. Whoever finds this after a crash takes them out.
    pub unsettled: Option<String>,
    /// While they are being taken out: what each file will be, and the layers that it then has.
    pub(super) rewritten: BTreeMap<PathBuf, (Option<Digest>, Vec<Layer>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Holder {
    pub(super) bundles: BTreeSet<PathBuf>,
    /// Its own versions of those whose place another workstation has, to be written when that one stops.
    pub(super) waiting: BTreeMap<PathBuf, Vec<File>>,
    pub(super) worktree: Option<Worktree>,
}

fn folder() -> Result<PathBuf> {
    let state = dirs::state_dir().or_else(dirs::data_local_dir).context("this user has no home directory")?;
    Ok(state.join("weir-workstations"))
}

fn file_for(project: &Path, ending: &str) -> Result<PathBuf> {
    Ok(folder()?.join(format!("{}.{ending}", Digest::of(&[project.as_os_str().as_encoded_bytes()]))))
}

/// Waits until no other weir is changing `project`, and keeps them out until the file is dropped.
pub(super) fn lock(project: &Path, purpose: &str) -> Result<fs::File> {
    data_dir::create_private_dir(&folder()?)?;
    let lock = data_dir::open_lock(&file_for(project, &format!("{purpose}.lock"))?)?;
    lock.lock()?;
    Ok(lock)
}

impl Ledger {
    pub fn read(project: &Path) -> Result<Ledger> {
        let stored = data_dir::read_json(&file_for(project, "json")?)?;
        Ok(stored.unwrap_or_else(|| Ledger { project: project.to_owned(), ..Ledger::default() }))
    }

    /// One for each project that has a workstation.
    pub fn all() -> impl Iterator<Item = Ledger> {
        let files = folder().ok().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let files = files.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "json"));
        files.filter_map(|path| data_dir::read_json(&path).inspect_err(|error| output::warn(error.to_string())).ok()?)
    }

    pub(super) fn file(&self) -> Result<PathBuf> {
        file_for(&self.project, &self.lost_inode().map_or("json".to_owned(), |inode| format!("{inode}.json")))
    }

    pub(super) fn save(&self) -> Result<()> {
        let path = self.file()?;
        match self.holders.is_empty() {
            true => data_dir::remove_if_present(&path),
            false => data_dir::write_private(&path, &serde_json::to_vec(self)?),
        }
    }
}
