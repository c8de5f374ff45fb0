use std::cmp::Reverse;

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use weir_schemas::log::AgentStatus;

use super::arguments::Common;
use crate::display::{Table, describe_trigger, items, shorten, text, time};
use crate::output;
use crate::workstation::Ledger;

const MAX_NAME_CHARACTERS: usize = 40;

#[derive(Args)]
pub struct Options {
    /// Include the agents that have ended
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { all, common }: Options) -> Result<()> {
    let client = common.connect()?;
    let mut agents = Vec::new();
    let live = AgentStatus::ALL.iter().filter(|(_, status)| status.is_live()).map(|(name, _)| Some(*name));
    for status in if all { vec![None] } else { live.collect() } {
        agents.extend(client.list(client.route(&["v1", "agents"]).with_optional("status", status), None).await?);
    }
    agents.sort_by_cached_key(|agent| Reverse(time(&agent["created_at"])));
    warn_of_leftovers(&agents);
    common.present(&agents.into(), |agents| {
        let header = ["AGENT", "KEY", "STATUS", "TENANT", "PARENT", "NAME", "TRIGGERS", "WORKSPACE", "PATH"];
        Table::new(header, items(agents).iter().map(row))
            .print("No agent is live. Start one with `weir apply` or `weir spawn`.");
    });
    Ok(())
}

/// A workstation's files outlast an agent that was revoked over the API, and a spawn that was killed.
fn warn_of_leftovers(agents: &[Value]) {
    let Ok(here) = std::env::current_dir() else { return };
    let is_live = |agent: &Value| !matches!(agent["status"].as_str(), Some("revoked" | "failed"));
    Ledger::follow_moves(&here);
    let is_here = |ledger: &Ledger| ledger.project.starts_with(&here) && ledger.lost_inode().is_none();
    for Ledger { project, holders, unsettled, .. } in Ledger::all().filter(is_here) {
        for id in holders.keys() {
            let state = match agents.iter().any(|agent| agent["id"] == *id && is_live(agent)) {
                _ if unsettled.as_ref() == Some(id) => "is only partly assembled",
                true => continue,
                false => "is not live on this server, but still has files",
            };
            output::warn(format!("{id} {state} in {}; `weir stop {id}` takes them out", project.display()));
        }
    }
}

fn row(agent: &Value) -> [String; 9] {
    let [id, key, status, tenant, parent, name] =
        ["id", "key", "status", "tenant_id", "parent_id", "name"].map(|field| text(&agent[field]));
    let triggers: Vec<_> = items(&agent["triggers"]).iter().map(describe_trigger).collect();
    let [workspace, path] = ["workspace", "path"].map(|field| text(&agent["workstation"][field]));
    [id, key, status, tenant, parent, shorten(&name, MAX_NAME_CHARACTERS), triggers.join(", "), workspace, path]
}
