//! A sandbox's files on its host: the archive that it starts from, and the project as it left it.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::Response;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use weir_schemas::{Failure, Refusal, limits};

use crate::{Fault, Place, rest};

pub const ARCHIVE: &str = "files.tar.gz";
const PARTIAL_ARCHIVE: &str = "files.partial";
const LAYOUT_FILE: &str = "sandbox.json";
pub const PROJECT_FILE: &str = "project.tar";
const UPLOAD_PATIENCE: Duration = Duration::from_secs(10 * 60);
const PROJECT_LIFETIME: Duration = Duration::from_secs(limits::KEPT_PROJECT_DAYS * 24 * 3_600);

/// What the host has settled about a sandbox, before it takes its files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// If not, the project must be in the archive.
    pub is_mounted: bool,
    pub has_terminal: bool,
    pub deadline: Option<Timestamp>,
}

impl Place {
    /// `None` until its host has begun with it.
    pub fn layout(&self) -> Option<Layout> {
        self.read(LAYOUT_FILE)
    }

    /// The first one stands, since the files may already have been chosen by it.
    pub(crate) fn settle_layout(&self, layout: Layout) -> io::Result<Layout> {
        fs::create_dir_all(self.door())?;
        fs::set_permissions(self.door(), Permissions::from_mode(0o755))?;
        self.layout().map_or_else(|| self.write(LAYOUT_FILE, &layout).map(|()| layout), Ok)
    }

    /// The one folder of the host that the sandbox sees.
    pub(crate) fn door(&self) -> PathBuf {
        self.path("door")
    }

    /// A piece can be sent again. An empty one ends the archive.
    pub fn take_upload(&self, offset: u64, piece: &[u8]) -> Result<(), Refusal> {
        let (partial, whole) = (self.path(PARTIAL_ARCHIVE), self.door().join(ARCHIVE));
        let conflict = |detail: String| Refusal::new(409, "upload_conflict", detail);
        let failed = |error| Refusal::new(507, "upload_failed", format!("the host cannot keep the files: {error}"));
        if let Ok(whole) = fs::metadata(&whole) {
            let is_repeat = piece.is_empty() && whole.len() == offset;
            return is_repeat.then_some(()).ok_or_else(|| conflict("the sandbox already has its files".to_owned()));
        }
        let file = File::options().create(true).write(true).truncate(false).open(&partial).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        if offset > length || (piece.is_empty() && offset != length) {
            return Err(conflict(format!("the host has {length} bytes, so the next piece starts there")));
        }
        file.write_all_at(piece, offset).map_err(failed)?;
        if piece.is_empty() {
            file.set_permissions(Permissions::from_mode(0o644))
                .and_then(|()| fs::rename(partial, whole))
                .map_err(failed)?;
        }
        Ok(())
    }

    pub(crate) async fn await_upload(&self, unwanted: &CancellationToken) -> Result<(), Fault> {
        let (mut length, mut last_grown) = (0, Instant::now());
        while !self.door().join(ARCHIVE).exists() {
            let now = fs::metadata(self.path(PARTIAL_ARCHIVE)).map_or(0, |file| file.len());
            if std::mem::replace(&mut length, now) != now {
                last_grown = Instant::now();
            } else if last_grown.elapsed() > UPLOAD_PATIENCE {
                return Err(Fault::Final(Failure::new("upload_missing", "none of its files came for ten minutes")));
            }
            let pause = tokio::time::sleep(Duration::from_millis(25));
            unwanted.run_until_cancelled(pause).await.ok_or_else(Fault::unwanted)?;
        }
        Ok(())
    }

    /// Beside the log, which outlasts the launch.
    pub(crate) async fn keep_project(&self, archive: Response) -> io::Result<()> {
        let partial = self.log.beside("project.partial");
        fs::create_dir_all(self.log.beside(""))?;
        let mut file = tokio::fs::File::create(&partial).await?;
        tokio::io::copy_buf(&mut rest::body(archive), &mut file).await?;
        file.sync_all().await?;
        fs::rename(partial, self.log.beside(PROJECT_FILE))
    }

    /// A piece of the kept project, as a tar archive. An empty one is its end.
    pub fn read_project(&self, offset: u64) -> io::Result<Vec<u8>> {
        let (mut file, mut piece) = (File::open(self.log.beside(PROJECT_FILE))?, Vec::new());
        file.seek(SeekFrom::Start(offset.min(file.metadata()?.len())))?;
        file.take(limits::SANDBOX_PIECE_BYTES as u64).read_to_end(&mut piece)?;
        Ok(piece)
    }
}

pub fn prune_projects(logs: &Path) {
    for project in fs::read_dir(logs).into_iter().flatten().flatten().map(|log| log.path().join(PROJECT_FILE)) {
        let age = fs::metadata(&project).and_then(|file| file.modified()).ok().and_then(|kept| kept.elapsed().ok());
        if age.is_some_and(|age| age > PROJECT_LIFETIME) {
            drop(fs::remove_file(project));
        }
    }
}
