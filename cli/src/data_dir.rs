//! The data directory: who holds it, and how other commands find the server that does.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::output;

const LOCK_FILE: &str = "lock";
const CONNECTION_FILE: &str = "connection.json";
/// A process that was just killed, or a command that is looking for the server, holds the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// Long enough to fetch a broker, or to rebuild large views.
pub const START_PATIENCE: Duration = Duration::from_secs(300);
/// What a server that was started at the same moment may need to take the lock.
const TIME_TO_LOCK: Duration = Duration::from_millis(500);
const LOCK_POLL: Duration = Duration::from_millis(5);

/// The directory that was asked for, else `weir` in the user's data directory.
pub fn or_default(chosen: Option<PathBuf>) -> Result<PathBuf> {
    chosen
        .or_else(|| Some(dirs::data_local_dir()?.join("weir")))
        .context("this user has no home directory: name a data directory with --data or WEIR_DATA")
}

/// One server's hold on a data directory. The kernel lets go of it when the process ends, however it ends.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Creates the directory if need be, makes it private, and refuses if another server has it.
    pub fn lock(path: &Path) -> Result<Self> {
        create_private_dir(path)?;
        let lock = open_lock(&path.join(LOCK_FILE))?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while !try_lock(&lock)? {
            if Instant::now() > deadline {
                let holder = Connection::read(path).ok().flatten();
                let holder = holder.map(|found| format!(" (process {}, at {})", found.pid, found.url));
                bail!(
                    "another weir is already serving from {}{}: stop it, or choose another directory with --data",
                    path.display(),
                    holder.unwrap_or_default()
                );
            }
            std::thread::sleep(LOCK_POLL);
        }
        // What a killed server left behind would tell clients that this one is ready.
        remove_if_present(&path.join(CONNECTION_FILE))?;
        Ok(Self { path: std::path::absolute(path)?, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// How to reach a running server. It holds secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Connection {
    pub url: String,
    pub api_key: String,
    pub nats_url: Option<String>,
    pub pid: u32,
}

impl Connection {
    pub fn write(&self, data_dir: &Path) -> Result<()> {
        write_private(&data_dir.join(CONNECTION_FILE), &serde_json::to_vec_pretty(self)?)
    }

    /// The server that holds the directory now. A dead one's port may be anybody's, and must not be sent the key.
    pub fn read(data_dir: &Path) -> Result<Option<Self>> {
        let Some(connection) = read_json(&data_dir.join(CONNECTION_FILE))? else { return Ok(None) };
        Ok(is_held(data_dir).then_some(connection))
    }

    /// Waits for as long as a server seems to be starting there.
    pub fn appears(data_dir: &Path) -> Result<bool> {
        let began = Instant::now();
        while Connection::read(data_dir)?.is_none() {
            if began.elapsed() > if is_held(data_dir) { START_PATIENCE } else { TIME_TO_LOCK } {
                return Ok(false);
            }
            std::thread::sleep(LOCK_POLL);
        }
        Ok(true)
    }
}

fn is_held(data_dir: &Path) -> bool {
    let lock = File::open(data_dir.join(LOCK_FILE));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    const STICKY: u32 = 0o1000;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create the directory {}", path.display()))?;
    let mode = fs::metadata(path)?.permissions().mode();
    // A sticky directory, such as /tmp, is shared on purpose, and a mounted volume may belong to someone else.
    if mode & 0o077 != 0 && (mode & STICKY != 0 || fs::set_permissions(path, Permissions::from_mode(0o700)).is_err()) {
        output::warn(format!("other users can look into {}; a directory of its own is safer", path.display()));
    }
    Ok(())
}

/// Replaces a file in one step, durably, with mode 0600 from its first byte.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let directory = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn remove_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

pub fn open_lock(path: &Path) -> Result<File> {
    let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

/// Takes the exclusive lock, or says that someone else has it.
pub fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).context("cannot lock a file; weir needs a local file system"),
    }
}
