use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use serde_json::{Value, json};

use super::arguments::{self, Common, identifier};
use crate::client::Client;
use crate::display::{items, text};
use crate::output;

#[derive(Args)]
#[command(group = ArgGroup::new("outcome").required(true).args(["done", "retry", "failed"]))]
pub struct Options {
    /// The run's id
    #[arg(value_parser = identifier)]
    run: String,

    /// The call took effect: go on with the next step
    #[arg(long)]
    done: bool,

    /// The call did not take effect: make it again
    #[arg(long)]
    retry: bool,

    /// Fail the step
    #[arg(long)]
    failed: bool,

    /// With --done, what the call would have answered
    #[arg(long, value_name = "JSON", value_parser = arguments::json, conflicts_with_all = ["retry", "failed"])]
    output: Option<Value>,

    /// The step, if more than one waits
    #[arg(long, value_name = "ID")]
    step: Option<String>,

    /// The attempt that you looked into; refused if another is in doubt by now
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,

    #[command(flatten)]
    common: Common,
}

pub async fn run(options: Options) -> Result<()> {
    let client = options.common.connect()?;
    let step = match options.step {
        Some(step) => step,
        None => only_unresolved_step(&client, &options.run).await?,
    };
    let outcome = match (options.done, options.retry) {
        (true, _) => "done",
        (_, true) => "retry",
        _ => "failed",
    };
    let body = json!({"step": step, "attempt": options.attempt, "outcome": outcome, "output": options.output});
    let run = client.post(client.route(&["v1", "runs", &options.run, "resolve"]), &body).await?;
    options.common.present(&run, |_| output::say(format!("Resolved `{step}` as {outcome}.")));
    Ok(())
}

async fn only_unresolved_step(client: &Client, run: &str) -> Result<String> {
    let run = client.get(client.route(&["v1", "runs", run])).await?;
    let unresolved = items(&run["waiting_for"]).iter().filter(|wait| wait["kind"] == "resolution");
    let steps: Vec<_> = unresolved.map(|wait| text(&wait["step"])).collect();
    match steps.as_slice() {
        [step] => Ok(step.clone()),
        [] => bail!("no step of this run waits for a resolution; the run is {}", text(&run["status"])),
        _ => bail!("several steps wait for a resolution; name one with --step: {}", steps.join(", ")),
    }
}
