use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Map, Value, json};

use super::arguments::{Common, identifier, json_object};
use crate::client::Client;
use crate::display::{describe_wait, failure, items, one_line, text};
use crate::output;

/// How soon a person is told why a run is slow.
const FIRST_WAIT: &str = "1s";
const LATER_WAIT: &str = "10s";
/// A server that is shutting down cuts waits short.
const PAUSE_BETWEEN_WAITS: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Options {
    /// The agent's id or key
    #[arg(value_parser = identifier)]
    agent: String,

    /// The run's input
    #[arg(long, value_name = "JSON", value_parser = json_object, default_value = "{}")]
    input: Map<String, Value>,

    /// Print the run's id and do not wait for it
    #[arg(long)]
    detach: bool,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { agent, input, detach, common }: Options) -> Result<()> {
    let client = common.connect()?;
    let route = client.route(&["v1", "agents", &agent, "runs"]).with_optional("wait", (!detach).then_some(FIRST_WAIT));
    let run = client.post(route, &json!({"input": input})).await?;
    let id = text(&run["id"]);
    if detach {
        common.present(&run, |_| output::print(&id));
        return Ok(());
    }
    output::say(format!("Run {id}"));
    let run = await_end(&client, run).await?;
    common.present(&run, |run| match (&run["answer"], &run["output"]) {
        _ if run["status"] != "completed" => {}
        (Value::String(words), _) | (Value::Null, Value::String(words)) => output::print(words),
        (Value::Null, Value::Null) => {}
        (Value::Null, value) | (value, _) => output::print_json(value),
    });
    match text(&run["status"]).as_str() {
        "completed" => Ok(()),
        "failed" => bail!("the run failed: {}\nSee its steps with: weir trace {id}", failure(&run["error"])),
        "cancelled" => bail!("the run was cancelled"),
        _ => bail!("the run has not ended, and goes on once a person has acted\n{}", waits(&run)),
    }
}

/// Returns the run once it has ended or needs a person, saying meanwhile what holds it up.
async fn await_end(client: &Client, mut run: Value) -> Result<Value> {
    let route = client.route(&["v1", "runs", &text(&run["id"])]).with("wait", LATER_WAIT);
    let mut told = String::new();
    while !matches!(run["status"].as_str(), Some("completed" | "failed" | "cancelled")) && run["needs_person"] != true {
        let waits = waits(&run);
        if !waits.is_empty() && waits != told {
            output::say(&waits);
        }
        told = waits;
        tokio::time::sleep(PAUSE_BETWEEN_WAITS).await;
        run = client.get(route.clone()).await?;
    }
    Ok(run)
}

fn waits(run: &Value) -> String {
    items(&run["waiting_for"]).iter().map(|wait| one_line(&describe_wait(run, wait))).collect::<Vec<_>>().join("\n")
}
