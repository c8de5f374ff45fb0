//! Changes a project, all or nothing.
//!
//! The ledger is saved before the first file is touched, with the agent as `unsettled`, and again after the last. So
//! a spawn that fails or is killed is undone as `stop` would undo it, and a `stop` that is killed is finished.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::edits::digest;
use super::plan::Change;
use super::{Assembly, Ledger, Plan, Worktree, files, ledger};
use crate::client::Client;
use crate::{data_dir, output};

pub struct Project {
    ledger: Ledger,
    /// The agent of an interrupted command, whose files were taken out as this was opened.
    recovered: Option<String>,
    _lock: fs::File,
}

impl Project {
    /// `path` is absolute, with no link in it. It need not exist.
    pub fn open(path: &Path) -> Result<Project> {
        let lock = ledger::lock(path, "files")?;
        let mut project = Project { ledger: Ledger::read(path)?, recovered: None, _lock: lock };
        if let Some(agent) = project.ledger.unsettled.clone() {
            output::warn(format!("a spawn or stop of `{agent}` was cut short; taking its files out"));
            project.remove(&agent)?;
            project.recovered = Some(agent);
        }
        Ok(project)
    }

    /// An agent whose files are gone should not pass for live.
    pub async fn revoke_recovered(&mut self, client: &Client) {
        if let Some(agent) = self.recovered.take() {
            drop(client.delete(client.route(&["v1", "agents", &agent])).await);
        }
    }

    /// Returns the files that it changed. A `worktree` is made first, and the project is then a folder of that.
    pub fn add(&mut self, worktree: Option<&Worktree>, agent: &str, assembly: &Assembly) -> Result<Vec<PathBuf>> {
        self.try_to_add(worktree, agent, assembly).inspect_err(|_| {
            let undone = Ledger::read(&self.ledger.project).and_then(|saved| {
                self.ledger = saved;
                self.remove(agent)
            });
            undone.unwrap_or_else(|error| output::warn(format!("{error:#}; `weir stop {agent}` tries again")));
        })
    }

    fn try_to_add(&mut self, worktree: Option<&Worktree>, agent: &str, assembly: &Assembly) -> Result<Vec<PathBuf>> {
        self.ledger.unsettled = Some(agent.to_owned());
        self.ledger.anchor_to(worktree.map(|worktree| worktree.repository.as_path()));
        if let Some(worktree) = worktree {
            self.ledger.holders.entry(agent.to_owned()).or_default().worktree = Some(worktree.clone());
            self.ledger.save()?;
            worktree.create()?;
        }
        let plan = Plan::to_add(&mut self.ledger, agent, assembly)?;
        self.put_in(agent, &plan)?;
        Ok(plan.changes.into_keys().collect())
    }

    fn put_in(&mut self, agent: &str, plan: &Plan) -> Result<()> {
        self.ledger.unsettled = Some(agent.to_owned());
        self.ledger.save()?;
        self.carry_out(plan)?;
        self.ledger.unsettled = None;
        self.ledger.save()
    }

    pub fn remove(&mut self, agent: &str) -> Result<()> {
        if !self.ledger.holders.contains_key(agent) {
            return Ok(());
        }
        if self.ledger.unsettled.is_some() {
            self.take_stock()?;
        }
        let plan = Plan::to_remove(&mut self.ledger, agent)?;
        self.ledger.unsettled = Some(agent.to_owned());
        self.ledger.save()?;
        self.carry_out(&plan)?;

        let Ledger { project, holders, layers, bundles, folders, rewritten, .. } = &mut self.ledger;
        layers.extend(std::mem::take(rewritten).into_iter().map(|(path, (_, layers))| (path, layers)));
        layers.retain(|_, layers| !layers.is_empty());
        let worktree = holders.remove(agent).and_then(|holder| holder.worktree);
        bundles.retain(|place, _| holders.values().any(|holder| holder.bundles.contains(place)));
        // A folder sorts before what it holds, and only an empty one can be removed.
        for folder in folders.iter().rev().filter(|folder| files::is_direct(project, folder)) {
            _ = fs::remove_dir(project.join(folder));
        }
        folders.retain(|folder| project.join(folder).exists());
        worktree.iter().for_each(Worktree::remove_if_unused);
        self.ledger.unsettled = None;
        self.ledger.save()?;

        let heirs = self.ledger.holders.iter().filter(|(_, holder)| !holder.waiting.is_empty());
        for heir in heirs.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let plan = Plan::to_take_over(&mut self.ledger, &heir);
            self.put_in(&heir, &plan)?;
        }
        Ok(())
    }

    /// Finds out how far an interrupted change had come.
    fn take_stock(&mut self) -> Result<()> {
        let Ledger { project, layers, bundles, rewritten, .. } = &mut self.ledger;
        for (path, (after, new_layers)) in std::mem::take(rewritten) {
            if files::read(&project.join(&path)).is_ok_and(|bytes| bytes.as_deref().map(digest) == after) {
                layers.insert(path, new_layers);
            }
        }
        let paths = layers.keys().chain(bundles.values().flat_map(|files| files.keys()));
        let drafts = paths.map(|path| files::draft_of(path)).filter(|draft| files::is_direct(project, draft));
        drafts
            .map(|draft| project.join(draft))
            .filter(|draft| draft.is_file())
            .try_for_each(|draft| data_dir::remove_if_present(&draft))
    }

    fn carry_out(&self, plan: &Plan) -> Result<()> {
        for (path, change) in &plan.changes {
            let path = self.ledger.project.join(path);
            apply(&path, change).with_context(|| format!("cannot change {}", path.display()))?;
        }
        plan.warnings.iter().for_each(output::warn);
        Ok(())
    }
}

fn apply(path: &Path, Change { before, after, mode }: &Change) -> Result<()> {
    ensure!(files::read(path)? == *before, "another program changed it meanwhile; try again");
    let Some(bytes) = after else { return Ok(fs::remove_file(path)?) };
    Ok(files::write(path, bytes, *mode)?)
}
