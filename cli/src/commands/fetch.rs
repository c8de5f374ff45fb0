//! Brings back the project of a sandbox that worked on a copy.

use std::fs;
use std::io::{BufReader, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use super::arguments::{Common, identifier};
use crate::output;

/// What of a repository is only data. Its configuration and hooks would have git run the sandbox's programs here.
const HISTORY: [&str; 6] = ["HEAD", "index", "objects", "refs", "packed-refs", "shallow"];

#[derive(Args)]
pub struct Options {
    /// The sandbox's id
    #[arg(value_parser = identifier)]
    id: String,

    /// A new folder to put it in [default: the id]
    folder: Option<PathBuf>,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { id, folder, common }: Options) -> Result<()> {
    let folder = std::path::absolute(folder.unwrap_or_else(|| PathBuf::from(&id)))?;
    ensure!(folder.symlink_metadata().is_err(), "{} is already there; name a new folder", folder.display());
    let parent = folder.parent().context("name a new folder")?;
    let scratch = tempfile::tempdir_in(parent).with_context(|| format!("cannot write in {}", parent.display()))?;
    let (client, mut archive, mut offset) = (common.connect()?, tempfile::tempfile_in(scratch.path())?, 0);
    loop {
        let route = client.route(&["v1", "agents", &id, "sandbox", "project"]).with("offset", &offset.to_string());
        let (_, piece) = client.get_bytes(route).await?;
        if piece.is_empty() {
            break;
        }
        archive.write_all(&piece)?;
        offset += piece.len();
    }
    archive.rewind()?;
    unpack(BufReader::new(archive), scratch.path()).context("cannot unpack the project")?;
    let project = scratch.path().join("project");
    ensure!(project.symlink_metadata().is_ok_and(|found| found.is_dir()), "the sandbox left no project's folder");
    fs::rename(project, &folder)?;
    common.present(&json!({"id": id, "path": folder}), |_| output::print(folder.to_string_lossy()));
    Ok(())
}

/// `unpack_in` writes nothing outside the folder, whatever the archive's paths and links are.
fn unpack(archive: impl Read, folder: &Path) -> Result<()> {
    let (mut archive, mut folders) = (tar::Archive::new(archive), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        let mut from_git = path.components().skip_while(|part| !part.as_os_str().eq_ignore_ascii_case(".git"));
        let is_harmless = match (from_git.next(), from_git.next()) {
            (None, _) => kind.is_file() || kind.is_dir() || kind.is_symlink() || kind.is_hard_link(),
            (_, None) => kind.is_dir(),
            (_, Some(Component::Normal(part))) => {
                HISTORY.iter().any(|kept| part == *kept) && (kind.is_file() || kind.is_dir())
            }
            _ => false,
        };
        // Through a link, any path could be one in `.git`.
        let is_direct = !path.ancestors().skip(1).any(|above| folder.join(above).is_symlink());
        match is_harmless && is_direct {
            // Last, since a folder that is read-only would keep out what belongs in it.
            true if kind.is_dir() => folders.push(entry),
            true => _ = entry.unpack_in(folder)?,
            false => {}
        }
    }
    folders.iter_mut().rev().try_for_each(|entry| entry.unpack_in(folder).map(drop))?;
    Ok(())
}
