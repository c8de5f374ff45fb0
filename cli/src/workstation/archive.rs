//! What a sandbox starts from: its workstation and, unless the project is mounted, a copy of that.

use std::ffi::OsStr;
use std::fs;
use std::io::{ErrorKind, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, Header};
use walkdir::WalkDir;
use weir_schemas::limits;

use super::File;
use super::worktree::{git, run};

const PROJECT: &str = "project";

/// A gzipped tar archive, in a file with no name.
pub fn pack(workstation: &[File], project: Option<&Path>) -> Result<fs::File> {
    let mut archive = Builder::new(GzEncoder::new(tempfile::tempfile()?, Compression::fast()));
    // A link may point to something of the user's that is no part of the project.
    archive.follow_symlinks(false);
    for file in workstation {
        let mut header = Header::new_gnu();
        header.set_size(file.bytes.len() as u64);
        header.set_mode(file.mode & 0o755);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        archive.append_data(&mut header, &file.path, &file.bytes[..])?;
    }
    if let Some(project) = project {
        let paths = list(project)?;
        if paths.is_empty() {
            crate::output::warn("the project has no file that git does not ignore, so the sandbox starts empty");
        }
        for path in paths {
            match archive.append_path_with_name(project.join(&path), Path::new(PROJECT).join(&path)) {
                // git still lists a file that has been deleted.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => outcome.with_context(|| format!("cannot copy {}", path.display()))?,
            }
            ensure!(
                archive.get_ref().get_ref().metadata()?.len() <= limits::SANDBOX_UPLOAD_BYTES,
                "the project is over {} MiB when compressed; have git ignore what the agent does not need",
                limits::SANDBOX_UPLOAD_BYTES >> 20
            );
        }
        add_last_commit(&mut archive, project)?;
    }
    let mut file = archive.into_inner()?.finish()?;
    file.rewind()?;
    Ok(file)
}

/// In a repository, the files that git does not ignore. Elsewhere, all.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.ancestors().any(|above| above.join(".git").exists()) {
        let mut paths = Vec::new();
        for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
            let entry = entry?;
            if entry.file_type().is_file() || entry.file_type().is_symlink() {
                paths.push(entry.path().strip_prefix(folder)?.to_owned());
            }
        }
        return Ok(paths);
    }
    let listed = git(folder).args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).output();
    let listed = listed.context("cannot run git, which says what of the project to copy")?;
    ensure!(listed.status.success(), "git: {}", String::from_utf8_lossy(&listed.stderr).trim());
    let mut paths = Vec::new();
    for path in listed.stdout.split(|byte| *byte == 0).filter(|path| !path.is_empty()) {
        let (path, whole) = (Path::new(OsStr::from_bytes(path)), folder.join(OsStr::from_bytes(path)));
        // A repository inside it is listed as one folder.
        match !whole.is_symlink() && whole.join(".git").exists() {
            true => paths.extend(list(&whole)?.into_iter().map(|inner| path.join(inner))),
            false => paths.push(path.to_owned()),
        }
    }
    Ok(paths)
}

/// A fresh shallow clone, since the project's own `.git` may hold credentials, and history that should stay here.
fn add_last_commit(archive: &mut Builder<impl Write>, project: &Path) -> Result<()> {
    if !project.join(".git").exists() || run(git(project).args(["rev-parse", "--verify", "HEAD"])).is_err() {
        return Ok(());
    }
    let clone = tempfile::tempdir()?;
    let options =
        ["--quiet", "--no-local", "--depth=1", "--no-checkout", "--no-tags", "--template=", "--origin=origin"];
    run(git(project).arg("clone").args(options).arg(".").arg(clone.path()))?;
    run(git(clone.path()).args(["remote", "remove", "origin"]))?;
    run(git(clone.path()).args(["read-tree", "HEAD"]))?;
    Ok(archive.append_dir_all(Path::new(PROJECT).join(".git"), clone.path().join(".git"))?)
}
