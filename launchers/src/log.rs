//! What an agent prints. File `n` holds the `n`th stretch of it and the newest two are kept, so an offset means the
//! same to every reader, whatever has been dropped since.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::sync::CancellationToken;
use weir_schemas::{Name, limits};

use crate::redact::Redactor;
use crate::sandbox::files::PROJECT_FILE;
use crate::{Fault, GRACE};

const FILE_BYTES: u64 = limits::LOG_BYTES / 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Log {
    directory: PathBuf,
    /// Kept out of it, as is any agent's credential.
    pub hidden: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Piece {
    /// Of its first byte, among all that the agent has printed.
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// There is one at a time.
pub(crate) struct Writer<'a> {
    log: &'a Log,
    end: u64,
    file: Option<File>,
    redactor: Redactor,
}

impl Log {
    pub(crate) fn new(directory: PathBuf) -> Log {
        Log { directory, hidden: Vec::new() }
    }

    /// For a file that lasts as long as the log.
    pub(crate) fn beside(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn file(&self, number: u64) -> PathBuf {
        self.directory.join(number.to_string())
    }

    fn newest(&self) -> Option<(u64, fs::Metadata)> {
        let entries = fs::read_dir(&self.directory).ok()?.flatten();
        let number = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).max()?;
        Some((number, fs::metadata(self.file(number)).ok()?))
    }

    /// All that is kept from `offset` on.
    pub fn read(&self, offset: u64) -> Piece {
        let mut piece = Piece { offset, bytes: Vec::new() };
        let Some((newest, _)) = self.newest() else { return piece };
        for number in (offset / FILE_BYTES).max(newest.saturating_sub(1))..=newest {
            let Ok(mut file) = File::open(self.file(number)) else { continue };
            if piece.bytes.is_empty() {
                piece.offset = offset.max(number * FILE_BYTES);
                drop(file.seek(SeekFrom::Start(piece.offset % FILE_BYTES)));
            }
            drop(file.read_to_end(&mut piece.bytes));
        }
        piece
    }

    pub(crate) fn last_written(&self) -> Option<jiff::Timestamp> {
        self.newest()?.1.modified().ok()?.try_into().ok()
    }

    pub(crate) fn writer(&self) -> Writer<'_> {
        Writer {
            log: self,
            end: self.newest().map_or(0, |(number, file)| number * FILE_BYTES + file.len()),
            file: None,
            redactor: Redactor::new(&self.hidden),
        }
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

impl Writer<'_> {
    /// What cannot be written is dropped, since a full disk must not block the agent.
    pub fn write(&mut self, bytes: &[u8]) {
        let clean = self.redactor.push(bytes);
        drop(self.append(&clean));
    }

    /// Whether it waits to see if the last bytes begin a secret.
    pub fn is_holding(&self) -> bool {
        self.redactor.is_holding()
    }

    pub fn flush(&mut self) {
        let rest = self.redactor.finish(&[]);
        drop(self.append(&rest));
    }

    pub async fn copy(&mut self, mut source: impl AsyncRead + Unpin) {
        let mut buffer = Vec::with_capacity(16 << 10);
        while source.read_buf(&mut buffer).await.is_ok_and(|count| count > 0) {
            self.write(&buffer);
            buffer.clear();
        }
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (number, used) = (self.end / FILE_BYTES, self.end % FILE_BYTES);
            let mut file = match self.file.take().filter(|_| used > 0) {
                Some(file) => file,
                None => {
                    fs::create_dir_all(&self.log.directory)?;
                    number.checked_sub(2).into_iter().for_each(|old| drop(fs::remove_file(self.log.file(old))));
                    File::options().create(true).append(true).open(self.log.file(number))?
                }
            };
            let written = file.write(&bytes[..bytes.len().min((FILE_BYTES - used) as usize)])?;
            (self.end, self.file, bytes) = (self.end + written as u64, Some(file), &bytes[written..]);
        }
        Ok(())
    }
}

/// Waits for `exit` while `follow` copies a runtime's own log, which it takes up again if the stream breaks.
pub(crate) async fn follow_until<T, Following: Future<Output = Result<(), Fault>>>(
    exit: impl Future<Output = T>,
    follow: impl Fn() -> Following,
) -> T {
    let has_exited = CancellationToken::new();
    let mut following = std::pin::pin!(async {
        loop {
            drop(follow().await);
            if tokio::time::timeout(Duration::from_secs(2), has_exited.cancelled()).await.is_ok() {
                return;
            }
        }
    });
    let ended = tokio::select! {
        ended = exit => ended,
        () = &mut following => unreachable!("it goes on until the exit"),
    };
    has_exited.cancel();
    drop(tokio::time::timeout(GRACE, following).await);
    ended
}

/// Keeps the logs of `live` agents, and the newest of the rest.
pub(crate) fn prune(directory: &Path, live: &[Name], most: usize) {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let ended = entries.filter(|entry| !live.iter().any(|agent| entry.file_name() == agent.as_str()));
    let mut logs: Vec<Log> = ended.map(|entry| Log::new(entry.path())).collect();
    // It is the only copy of a sandbox's work, and has a lifetime of its own.
    logs.retain(|log| !log.beside(PROJECT_FILE).exists());
    if logs.len() > most {
        logs.sort_by_cached_key(Log::last_written);
        logs[..logs.len() - most].iter().for_each(|log| drop(fs::remove_dir_all(&log.directory)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_outlast_rotation_and_a_new_writer() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::new(folder.path().join("agent"));
        let printed: Vec<u8> = (0..3 * FILE_BYTES + 10).map(|index| (index % 251) as u8).collect();
        printed.chunks(400_000).for_each(|chunk| log.writer().append(chunk).unwrap());
        for (asked, given) in [(0, 2 * FILE_BYTES), (3 * FILE_BYTES - 5, 3 * FILE_BYTES - 5)] {
            let piece = log.read(asked);
            assert!(piece.offset == given && piece.bytes == printed[given as usize..]);
        }
        assert!(log.read(printed.len() as u64).bytes.is_empty() && log.read(u64::MAX).bytes.is_empty());
        assert_eq!(fs::read_dir(&log.directory).unwrap().count(), 2);
    }

    #[test]
    fn pruning_spares_live_agents_and_the_newest() {
        let folder = tempfile::tempdir().unwrap();
        let logs = ["live", "with-work", "old", "new"].map(|agent| Log::new(folder.path().join(agent)));
        for (seconds, log) in (1..).zip(&logs) {
            log.writer().append(b"x").unwrap();
            let time = std::time::UNIX_EPOCH + Duration::from_secs(seconds);
            File::open(log.file(0)).unwrap().set_modified(time).unwrap();
        }
        fs::write(logs[1].beside(PROJECT_FILE), "").unwrap();
        prune(folder.path(), &["live".into()], 1);
        assert_eq!(logs.map(|log| log.directory.exists()), [true, true, false, true]);
    }
}
