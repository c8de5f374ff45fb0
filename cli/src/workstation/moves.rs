//! Follows a project that was moved or renamed while it had a workstation.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Ledger, ledger};
use crate::{data_dir, output};

/// The project's folder, or that of its repository if it is in a worktree.
#[derive(Serialize, Deserialize)]
pub(super) struct Anchor {
    path: PathBuf,
    identity: Identity,
    /// A stop found it gone. Its ledger is kept apart, where it binds no new folder of that name.
    is_lost: bool,
}

/// What a move within a file system leaves as it is. An inode alone is given out again.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    inode: u64,
    created: Option<SystemTime>,
}

fn identity(folder: &Path) -> Option<Identity> {
    fs::metadata(folder).ok().map(|found| Identity { inode: found.ino(), created: found.created().ok() })
}

impl Anchor {
    fn is_at(&self, folder: &Path) -> bool {
        identity(folder).is_some_and(|found| found == self.identity)
    }

    /// A folder that was restored from a copy has another identity, and is still the project.
    fn has_folder(&self) -> bool {
        !self.is_lost && self.path.canonicalize().is_ok_and(|real| real == self.path)
    }
}

impl Ledger {
    pub(super) fn anchor_to(&mut self, repository: Option<&Path>) {
        let known = self.anchor.as_ref().map(|anchor| anchor.path.as_path());
        let path = repository.or(known).unwrap_or(&self.project).to_owned();
        self.anchor = identity(&path).map(|identity| Anchor { path, identity, is_lost: false });
    }

    /// The inode that its project had, if that is lost.
    pub fn lost_inode(&self) -> Option<u64> {
        self.anchor.as_ref().filter(|anchor| anchor.is_lost).map(|anchor| anchor.identity.inode)
    }

    /// Takes note of a project that has been moved to `here`, to a folder above it, or from here to beside it.
    pub fn follow_moves(here: &Path) {
        let is_certain = |ledger: &Ledger| ledger.anchor.as_ref().is_some_and(|it| it.identity.created.is_some());
        for ledger in Ledger::all().filter(is_certain) {
            if let Err(error) = ledger.follow(here, ledger.project == here) {
                output::warn(format!("cannot follow the move of {}: {error:#}", ledger.project.display()));
            }
        }
    }

    /// Where its project is now. It is also looked for beside where it was, and is lost if it is nowhere.
    pub fn locate(&self, here: &Path) -> Result<Option<PathBuf>> {
        let Some(anchor) = &self.anchor else { return Ok(Some(self.project.clone())) };
        match self.follow(here, true)? {
            None if anchor.has_folder() => Ok(Some(self.project.clone())),
            None => self.refile(|ledger| ledger.anchor.iter_mut().for_each(|it| it.is_lost = true)).map(|()| None),
            moved => Ok(moved),
        }
    }

    /// The project's new path, if it has moved and is found.
    fn follow(&self, here: &Path, looks_beside: bool) -> Result<Option<PathBuf>> {
        let astray = self.anchor.as_ref().filter(|anchor| !(anchor.has_folder() && anchor.is_at(&anchor.path)));
        let Some(anchor) = astray else { return Ok(None) };
        let beside =
            anchor.path.parent().filter(|_| looks_beside).into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut places = here.ancestors().map(Path::to_owned).chain(beside.map(|entry| entry.path()));
        let Some(place) = places.find(|place| anchor.is_at(place)) else { return Ok(None) };
        let place = place.canonicalize()?;
        let project: PathBuf =
            place.components().chain(self.project.strip_prefix(&anchor.path)?.components()).collect();
        if !Ledger::read(&project)?.holders.is_empty() {
            return Ok(None);
        }
        self.refile(|ledger| {
            ledger.project = project.clone();
            ledger.anchor_to(Some(&place));
            let worktrees = ledger.holders.values_mut().filter_map(|holder| holder.worktree.as_mut());
            worktrees.for_each(|worktree| worktree.follow(&place));
        })?;
        Ok(Some(project))
    }

    /// For a change that may give it another file.
    fn refile(&self, change: impl FnOnce(&mut Ledger)) -> Result<()> {
        let (_lock, old_file) = (ledger::lock(&self.project, "files")?, self.file()?);
        let Some(mut ledger) = data_dir::read_json::<Ledger>(&old_file)? else { return Ok(()) };
        change(&mut ledger);
        ledger.save()?;
        if ledger.file()? == old_file { Ok(()) } else { data_dir::remove_if_present(&old_file) }
    }
}
