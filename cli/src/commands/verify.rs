use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Value, json};

use super::arguments::Common;
use super::backup;
use crate::display::{count, items, text};
use crate::output;

#[derive(Args)]
pub struct Options {
    /// Check this backup instead, with no server
    file: Option<PathBuf>,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { file, common }: Options) -> Result<()> {
    if let Some(file) = file {
        let summary = backup::check(&file)?;
        common.present(&json!(summary), |_| output::print(format!("It is intact: {}.", backup::describe(&summary))));
        return backup::require_whole(&summary);
    }
    let client = common.connect()?;
    let findings: Value = client.start("POST", client.route(&["v1", "verify"])).await?.json().await?;
    let faults = items(&findings["faults"]);
    common.present(&findings, |findings| {
        let [frames, events, objects] = ["frame", "event", "object"]
            .map(|noun| count(findings[format!("{noun}s")].as_u64().unwrap_or_default() as usize, noun));
        faults.iter().for_each(|fault| output::print(text(&fault["message"])));
        if faults.is_empty() {
            output::print(format!("The log is whole, and the views agree with it: {frames}, {events}, {objects}."));
        }
    });
    match (faults.is_empty(), faults.iter().all(|fault| fault["part"] == "views")) {
        (true, _) => Ok(()),
        (_, true) => bail!("the views are damaged; stop this worker and delete `views` in its data directory"),
        _ => bail!("the broker's store is damaged; mend it from a replica, or restore a backup"),
    }
}
