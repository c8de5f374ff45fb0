//! `weir spawn` of a curated agent, which stays active until it is stopped.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::spawn::{Options, print_effects};
use crate::client::Client;
use crate::display::{describe_trigger, items, print_fields, text};
use crate::output;

/// Whether the name means a curated agent. A registered template of the same name comes first.
pub async fn is_curated(client: &Client, name: &str) -> Result<bool> {
    let is_known = weir_schemas::curated::Curated::find(name).is_ok();
    Ok(is_known && client.find(client.route(&["v1", "templates", name])).await?.is_none())
}

pub async fn run(options: &Options, client: &Client) -> Result<()> {
    let (name, params) = (&options.template, &options.params);
    let is_plain = [&options.parent, &options.version, &options.host, &options.role] == [&None; 4] && !options.global;
    ensure!(is_plain, "`{name}` is a curated agent, and takes no --parent, --version, --host, --as or --global");
    if options.dry {
        let request = json!({"template": name, "params": params});
        let preview = client.post(client.route(&["v1", "agents", "dry-run"]), &request).await?;
        options.common.present(&preview, print_effects);
        output::say("Dry run: nothing was spawned.");
        return Ok(());
    }
    let request = json!({"template_id": name, "params": params});
    let agent = client.post(client.route(&["v1", "agents", "from-template"]), &request).await?;
    let (id, mut input, mut run) = (text(&agent["id"]), options.input.clone(), Value::Null);
    if let Some(task) = &options.task {
        input.get_or_insert_default().entry("task").or_insert(json!(task));
    }
    if let Some(input) = input {
        run = client.post(client.route(&["v1", "agents", &id, "runs"]), &json!({"input": input})).await?;
    }
    options.common.present(&json!({"workloadName": id, "runId": run["id"]}), |spawned| {
        super::spawn::print_spawned(spawned);
        items(&agent["triggers"])
            .iter()
            .for_each(|trigger| output::say(format!("Trigger: {}", describe_trigger(trigger))));
    });
    Ok(())
}

pub fn print(curated: &Value) {
    let labels = [("template", "id"), ("name", "title"), ("description", "description"), ("category", "category")];
    print_fields(labels.map(|(label, field)| (label, text(&curated[field]))));
    let params = curated["params"]["properties"].as_object().into_iter().flatten();
    print_fields(params.map(|(name, schema)| ("param", format!("{name} = {}", schema["default"]))));
    super::show::print_program(&curated["ir"], &curated["ir"]["triggers"]);
}
