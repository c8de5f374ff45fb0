use anyhow::Result;
use serde_json::{Value, json};
use weir_schemas::curated::Curated;

use super::arguments::Common;
use crate::client::Client;
use crate::display::{Table, items, shorten, text};
use crate::output;
use crate::workstation::Catalogue;

const MAX_DESCRIPTION_CHARACTERS: usize = 80;

pub async fn run(common: Common) -> Result<()> {
    let catalogue = Catalogue::find(&std::env::current_dir()?)?;
    let mut templates = catalogue.as_ref().map(definitions).unwrap_or_default();
    let asking = async { from_server(common.target.connect_if_running()?).await };
    match asking.await {
        Err(error) if catalogue.is_some() => output::warn(format!("only the catalogue is listed: {error:#}")),
        more => templates.extend(more?),
    }
    common.present(&templates.into(), |templates| {
        Table::new(["TEMPLATE", "VERSION", "STATUS", "RUNS", "DESCRIPTION"], items(templates).iter().map(row))
            .print("");
    });
    Ok(())
}

/// In the shape of templates. A faulty one is listed too, and hides no other.
fn definitions(catalogue: &Catalogue) -> Vec<Value> {
    let entry = |name: String| {
        let (status, description, workstation) = match catalogue.load(&name)? {
            Ok(loaded) => {
                let (definition, file) = (loaded.definition, loaded.document.path.to_string_lossy().into_owned());
                let (workspace, platform) = (definition.compute.workspace, definition.platform);
                ("active", definition.description, json!({"workspace": workspace, "platform": platform, "file": file}))
            }
            Err(_) => ("faulty", Some(format!("`weir show {name}` tells what is wrong")), json!({})),
        };
        let meta = json!({"description": description});
        Some(json!({"agentType": name, "name": name, "status": status, "meta": meta, "workstation": workstation}))
    };
    catalogue.definitions().into_iter().filter_map(entry).collect()
}

async fn from_server(client: Option<Client>) -> Result<Vec<Value>> {
    let (mut templates, curated) = match client {
        Some(client) => (
            client.list(client.route(&["v1", "templates"]).with("detail", "full"), None).await?,
            client.list(client.route(&["v1", "agent-templates"]), None).await?,
        ),
        None => {
            output::say("No server is running, so no registered template is listed.");
            (Vec::new(), Curated::ALL.iter().map(|curated| json!(curated.summary())).collect())
        }
    };
    for curated in curated {
        if !templates.iter().any(|template| template["agentType"] == curated["id"]) {
            let meta = json!({"displayName": curated["title"], "description": curated["description"]});
            templates.push(json!({"agentType": curated["id"], "status": "active", "curated": true, "meta": meta}));
        }
    }
    Ok(templates)
}

fn row(template: &Value) -> [String; 5] {
    [
        text(&template["agentType"]),
        text(&template["version"]),
        text(&template["status"]),
        what_it_runs(template),
        shorten(&text(&template["meta"]["description"]), MAX_DESCRIPTION_CHARACTERS),
    ]
}

pub fn what_it_runs(template: &Value) -> String {
    let launch = &template["runtimeSpec"];
    match text(&launch["image"]) {
        _ if template["workstation"].is_object() => {
            ["workspace", "platform"].map(|field| text(&template["workstation"][field])).join(" ").trim().to_owned()
        }
        _ if template["curated"] == true => "curated".to_owned(),
        _ if template["ir"].is_object() => "steps".to_owned(),
        image if !image.is_empty() => format!("image {image}"),
        _ => format!("command {}", text(&launch["command"][0])),
    }
}
