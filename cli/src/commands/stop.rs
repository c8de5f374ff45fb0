use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use super::arguments::{Common, identifier};
use crate::client::{Client, Problem};
use crate::display::text;
use crate::output;
use crate::workstation::{Ledger, Project};

#[derive(Args)]
pub struct Options {
    /// The agent's id or key
    #[arg(value_parser = identifier)]
    id: String,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { id, common }: Options) -> Result<()> {
    // Only this machine's own record says which files to touch, and never the server.
    let agent = match Ledger::all().find(|ledger| ledger.holders.contains_key(&id)) {
        Some(ledger) => stop_workstation(&common, &id, ledger).await?,
        None => {
            let agent = revoke(&common.connect()?, &id).await?;
            if agent["workstation"].is_object() && agent["workstation"]["workspace"] != "sandbox" {
                output::say("This user has none of its files here. If it was spawned elsewhere, stop it there too.");
            }
            agent
        }
    };
    common.present(&agent, |agent| output::say(format!("{} is {}.", text(&agent["id"]), text(&agent["status"]))));
    Ok(())
}

async fn revoke(client: &Client, id: &str) -> Result<Value> {
    // A key is free again once its agent is revoked, so a repeated request must go by the id.
    let id = text(&client.get(client.route(&["v1", "agents", id])).await?["id"]);
    let route = client.route(&["v1", "agents", &id]);
    client.delete(route.clone()).await?;
    client.get(route).await
}

/// The files are the user's own, so they go whatever the server says.
async fn stop_workstation(common: &Common, id: &str, ledger: Ledger) -> Result<Value> {
    let client = common.target.connect_or_start().await;
    let mut project = None;
    if let Some(path) = ledger.locate(&std::env::current_dir().unwrap_or_default())? {
        project.insert(Project::open(&path)?).remove(id)?;
        output::say(format!("Took its files out of {}", path.display()));
    } else {
        let gone = ledger.project.display();
        output::warn(format!("{gone} is gone. If it was moved, run `weir stop {id}` in it to take the files out"));
    }
    let revoking = async {
        let client = client?;
        if let Some(project) = &mut project {
            project.revoke_recovered(&client).await;
        }
        revoke(&client, id).await
    };
    match revoking.await {
        Err(error) if error.downcast_ref().is_some_and(Problem::is_not_found) => {
            Ok(json!({"id": id, "status": "unknown to this server"}))
        }
        outcome => outcome.with_context(|| format!("`{id}` is not revoked yet; stop it again")),
    }
}
