//! Reads and writes a project's files, and never any outside it.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use weir_schemas::Digest;
use weir_schemas::limits::ASSEMBLY_BYTES;

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    /// Within the project.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub mode: u32,
}

impl File {
    pub fn new(path: PathBuf, bytes: Vec<u8>, is_program: bool) -> File {
        File { path, bytes, mode: if is_program { 0o755 } else { 0o644 } }
    }
}

/// Where `path` leads within `root` once links are followed. It need not exist.
pub fn resolve(root: &Path, path: &Path) -> Result<PathBuf> {
    let Some(known) = path.ancestors().find(|known| root.join(known).symlink_metadata().is_ok()) else {
        return Ok(path.to_owned());
    };
    let (shown, rest) = (known.display(), path.strip_prefix(known)?);
    let real = fs::canonicalize(root.join(known)).with_context(|| format!("cannot follow the link {shown}"))?;
    let Ok(inside) = real.strip_prefix(root) else {
        bail!("{shown} leads out of the project, to {}; weir writes only inside it", real.display());
    };
    ensure!(inside.iter().all(|part| part != ".git"), "{shown} leads into .git");
    ensure!(known == path || real.is_dir(), "{shown} is a file, where a folder is needed for {}", path.display());
    Ok(inside.components().chain(rest.components()).collect())
}

/// Whether a path that `resolve` once gave still has no link in it.
pub fn is_direct(root: &Path, path: &Path) -> bool {
    resolve(root, path).is_ok_and(|real| real == path)
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= ASSEMBLY_BYTES as u64, "it is larger than {} MiB", ASSEMBLY_BYTES >> 20);
    Ok(Some(fs::read(path)?))
}

/// Where `write` prepares a file. The name is fixed, so that what a crash leaves can be found.
pub fn draft_of(path: &Path) -> PathBuf {
    let name = Digest::of(&[path.file_name().unwrap_or_default().as_encoded_bytes()]);
    path.with_file_name(format!(".weir-{name}"))
}

/// Puts the whole file in place in one step. One that it replaces passes on its mode and owner.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let (draft, replaced) = (draft_of(path), fs::metadata(path).ok());
    let mode = if replaced.is_some() { 0o600 } else { mode };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
    file.write_all(bytes)?;
    if let Some(replaced) = replaced {
        // Only root may give a file away.
        _ = fchown(&file, Some(replaced.uid()), Some(replaced.gid()));
        file.set_permissions(replaced.permissions())?;
        // A power cut must not leave an empty file in place of the user's.
        file.sync_all()?;
    }
    fs::rename(draft, path)
}

/// Writes files that do not exist yet. None is written if any would land outside `root`.
pub fn create_all(root: &Path, files: &[File]) -> Result<()> {
    let paths = files.iter().map(|file| Ok(root.join(resolve(root, &file.path)?))).collect::<Result<Vec<_>>>()?;
    for (path, file) in paths.iter().zip(files) {
        write(path, &file.bytes, file.mode).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
