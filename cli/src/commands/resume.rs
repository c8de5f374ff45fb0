use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::arguments::Common;
use crate::display::local_time;
use crate::output;

#[derive(Args)]
pub struct Options {
    /// Nothing was sent after the backup was made, so no write needs to ask first
    #[arg(long)]
    send_writes: bool,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { send_writes, common }: Options) -> Result<()> {
    let client = common.connect()?;
    let effects = client.post(client.route(&["v1", "effects", "resume"]), &json!({"send_writes": send_writes})).await?;
    common.present(&effects, |effects| {
        output::say("Effects are running.");
        if effects["doubts_work_before"].is_string() {
            let restored_at = local_time(&effects["doubts_work_before"]);
            output::say(format!(
                "Work from before {restored_at} asks before each write: `weir runs --status waiting`."
            ));
        }
    });
    Ok(())
}
