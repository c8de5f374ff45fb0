use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;
use weir_workers::backup::{Summary, check_file};

use super::arguments::Common;
use crate::display::count;
use crate::output;

#[derive(Args)]
pub struct Options {
    /// The file to create. It will hold the namespace's secret, so only its owner can read it
    file: PathBuf,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { file, common }: Options) -> Result<()> {
    ensure!(!file.exists(), "{} exists; name a new file", file.display());
    let (client, cannot_write) = (common.connect()?, || format!("cannot write {}", file.display()));
    let folder = std::path::absolute(&file)?.parent().with_context(cannot_write)?.to_owned();
    // Mode 0600 from its first byte, and under its own name only once it is whole.
    let mut unfinished =
        tempfile::Builder::new().prefix(".weir-backup-").tempfile_in(&folder).with_context(cannot_write)?;
    let receiving = async {
        let mut response = client.start("GET", client.route(&["v1", "backup"])).await?;
        while let Some(piece) = response.chunk().await.context("the server stopped sending the backup")? {
            unfinished.write_all(&piece).with_context(cannot_write)?;
        }
        Ok(())
    };
    super::unless_interrupted(receiving).await?;
    unfinished.as_file().sync_all().with_context(cannot_write)?;
    let summary = check_file(unfinished.path()).context("the backup is unusable")?;
    unfinished.persist_noclobber(&file).with_context(cannot_write)?;
    std::fs::File::open(folder)?.sync_all()?;
    common.present(&json!(summary), |_| output::say(format!("Wrote {}: {}.", file.display(), describe(&summary))));
    require_whole(&summary)
}

pub fn check(file: &Path) -> Result<Summary> {
    check_file(file).with_context(|| format!("{} is unusable", file.display()))
}

pub fn describe(Summary { namespace, made_at, events, objects, bytes, .. }: &Summary) -> String {
    let (events, objects) = (count(*events as usize, "event"), count(*objects as usize, "object"));
    format!("{events} and {objects} of the namespace `{namespace}` as of {made_at}, in {}", HumanBytes(*bytes))
}

pub fn require_whole(summary: &Summary) -> Result<()> {
    summary.lacks.iter().for_each(output::warn);
    ensure!(summary.lacks.is_empty(), "the backup can be restored, but lacks objects that its server had lost");
    Ok(())
}
