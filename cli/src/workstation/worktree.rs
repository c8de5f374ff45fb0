//! A git worktree of a workstation's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Assembly, Plan, files, ledger};
use crate::output;

const FOLDER: &str = ".weir-worktrees";
/// Keeps the folder, and this file in it, out of the repository's status.
const IGNORE_ALL: &str = "*\n";

#[derive(Clone, Serialize, Deserialize)]
pub struct Worktree {
    pub(super) repository: PathBuf,
    pub branch: String,
    commit: String,
    /// Where the project is within the repository.
    prefix: PathBuf,
}

pub(super) fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // Inside a git hook these would aim every command at the main working tree.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.arg("-C").arg(folder).stdin(Stdio::null());
    git
}

pub(super) fn run(git: &mut Command) -> Result<String> {
    let output = git.output().context("cannot run git, which a worktree needs")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?.trim_end_matches('\n').to_owned())
}

impl Worktree {
    /// One for the definition `name`, at the project's current commit. Nothing is made yet.
    pub fn new(project: &Path, name: &str) -> Result<Worktree> {
        let needs = "a worktree needs a git repository with a commit; make one, or spawn with --bare";
        let found = run(git(project).args(["rev-parse", "--show-toplevel", "--verify", "HEAD"])).context(needs)?;
        let (top, commit) = found.rsplit_once('\n').context(needs)?;
        let repository = fs::canonicalize(top)?;
        ensure!(files::is_direct(&repository, Path::new(FOLDER)), "{FOLDER} is a link; weir needs a folder there");
        let branch = format!("{}-{}", name.replace('.', "-"), hex::encode(weir_workers::random::<4>()));
        Ok(Worktree { prefix: project.strip_prefix(&repository)?.into(), repository, branch, commit: commit.into() })
    }

    fn path(&self) -> PathBuf {
        self.repository.join(FOLDER).join(&self.branch)
    }

    /// The project's folder within it.
    pub fn project(&self) -> PathBuf {
        self.path().components().chain(self.prefix.components()).collect()
    }

    /// What the assembly would change in it. That depends on the commit, and not on the files as they are now.
    pub fn preview(&self, assembly: &Assembly) -> Result<Plan> {
        let scratch = tempfile::tempdir()?;
        let (index, tree) = (scratch.path().join("index"), scratch.path().canonicalize()?.join("tree"));
        let with_index = |arguments: &[&str]| {
            let mut git = git(&self.repository);
            run(git.env("GIT_INDEX_FILE", &index).arg("--literal-pathspecs").args(arguments))
        };
        with_index(&["read-tree", &self.commit])?;
        // All that a platform reads is hidden or Markdown.
        let listed = with_index(&["ls-files", "-z"])?;
        let is_read = |path: &&str| {
            let top = Path::new(path).strip_prefix(&self.prefix).ok().and_then(|path| path.iter().next()?.to_str());
            top.is_some_and(|top| top.starts_with('.') || top.ends_with(".md"))
        };
        let (prefix, wanted) = (format!("--prefix={}/", tree.display()), listed.split('\0').filter(is_read));
        for paths in wanted.collect::<Vec<_>>().chunks(500) {
            with_index(&[&["checkout-index", &prefix, "--"], paths].concat())?;
        }
        // A link among those may lead anywhere in the commit.
        if WalkDir::new(&tree).into_iter().flatten().any(|entry| !entry.path().exists()) {
            with_index(&["checkout-index", &prefix, "--all", "--force"])?;
        }
        fs::create_dir_all(tree.join(&self.prefix))?;
        Plan::preview(&tree.join(&self.prefix), assembly)
    }

    pub(super) fn create(&self) -> Result<()> {
        let _lock = ledger::lock(&self.repository, "worktrees")?;
        let folder = self.repository.join(FOLDER);
        if !folder.exists() {
            fs::create_dir(&folder)?;
            fs::write(folder.join(".gitignore"), IGNORE_ALL)?;
        }
        let mut add = git(&self.repository);
        run(add.args(["worktree", "add", "--quiet", "-b", &self.branch]).arg(self.path()).arg(&self.commit))?;
        ensure!(files::is_direct(&self.path(), &self.prefix), "{} is a link in that commit", self.prefix.display());
        Ok(fs::create_dir_all(self.project())?)
    }

    /// After its repository was moved. git knows a worktree by whole paths, and unless those are mended it is kept.
    pub(super) fn follow(&mut self, repository: &Path) {
        self.repository = repository.to_owned();
        drop(run(git(repository).args(["worktree", "repair"]).arg(self.path())));
    }

    /// Removes it and its branch, unless either holds anything that the first commit does not.
    pub(super) fn remove_if_unused(&self) {
        if let Err(cause) = self.remove() {
            let (path, branch) = (self.path(), &self.branch);
            output::say(format!("Kept the worktree {} and its branch {branch}: {cause:#}.", path.display()));
        }
    }

    fn remove(&self) -> Result<()> {
        let _lock = ledger::lock(&self.repository, "worktrees")?;
        let (path, reference) = (self.path(), format!("refs/heads/{}", self.branch));
        let in_repository = |arguments: &[&str]| run(git(&self.repository).args(arguments));
        let tip = in_repository(&["for-each-ref", "--format=%(objectname)", &reference])?;
        ensure!(tip.is_empty() || tip == self.commit, "it has commits");
        if path.exists() {
            // git's own check passes over ignored files, files that it was told not to look at, and a detached HEAD.
            let inside = |arguments: &[&str]| run(git(&path).args(arguments));
            let visited = inside(&["rev-parse", "HEAD"])? + "\n" + &inside(&["reflog", "--format=%H"])?;
            ensure!(visited.lines().all(|commit| commit == self.commit), "it has been at other commits");
            let status = inside(&["status", "--porcelain", "--untracked-files=normal", "--ignored"])?;
            let is_hidden = |line: &str| !line.starts_with("H ") && path.join(&line[2..]).exists();
            if !status.is_empty() || inside(&["ls-files", "-v", "-z"])?.split_terminator('\0').any(is_hidden) {
                bail!("it has files that are not committed");
            }
        }
        // git's record outlasts a folder that was deleted. `prune` would take other worktrees' records too.
        let (records, title) =
            (in_repository(&["worktree", "list", "--porcelain"])?, format!("worktree {}\n", path.display()));
        let record = records.split("\n\n").find(|record| record.starts_with(&title));
        if path.exists() || record.is_some() {
            let is_astray = |record: &str| record.contains("\ndetached") && !record.contains(&self.commit);
            ensure!(!record.is_some_and(is_astray), "it has been at other commits");
            run(git(&self.repository).args(["worktree", "remove"]).arg(&path))?;
        }
        if !tip.is_empty() {
            in_repository(&["update-ref", "-d", &reference, &self.commit])?;
        }
        let folder = self.repository.join(FOLDER);
        let is_ours = fs::read(folder.join(".gitignore")).is_ok_and(|bytes| bytes == IGNORE_ALL.as_bytes());
        if is_ours && fs::read_dir(&folder)?.count() == 1 {
            fs::remove_file(folder.join(".gitignore"))?;
            fs::remove_dir(folder)?;
        }
        Ok(())
    }
}
