use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value, json};
use weir_schemas::curated::Curated;

use super::arguments::{Common, identifier};
use super::list::what_it_runs;
use crate::display::{Table, describe_trigger, items, local_time, print_fields, shorten, text};
use crate::output;
use crate::workstation::{Assembly, Catalogue, Loaded};

const MAX_DETAIL_CHARACTERS: usize = 70;

#[derive(Args)]
pub struct Options {
    /// A definition's name, a template's type, an agent's id or key, a curated agent or a tool's name; looked for in that order
    #[arg(value_parser = identifier)]
    name: String,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { name, common }: Options) -> Result<()> {
    let catalogue = Catalogue::find(&std::env::current_dir()?)?;
    if let Some(loaded) = catalogue.as_ref().and_then(|catalogue| catalogue.load(&name)) {
        return show_definition(&loaded.map_err(|faults| faults.report(common.json))?, &common);
    }
    let hint = || catalogue.as_ref().map(|catalogue| catalogue.hint(&name)).unwrap_or_default();
    let client = match (common.target.connect_if_running()?, Curated::find(&name)) {
        (Some(client), _) => client,
        (None, Ok(curated)) => {
            let mut shown = json!(curated.summary());
            shown["ir"] = curated.ir();
            common.present(&shown, super::install::print);
            return Ok(());
        }
        (None, Err(_)) => common.connect().with_context(|| format!("no definition is named `{name}`{}", hint()))?,
    };
    let kinds = [
        ("templates", print_template as fn(&Value)),
        ("agents", print_agent),
        ("agent-templates", super::install::print),
        ("tools", print_tool),
    ];
    for (collection, print) in kinds {
        if let Some(found) = client.find(client.route(&["v1", collection, &name])).await? {
            common.present(&found, print);
            return Ok(());
        }
    }
    let hint = hint();
    bail!("nothing is named `{name}`{hint}\n`weir list` shows what can be spawned, and `weir status` the agents.")
}

/// One that names something missing is still shown, with its faults after it.
fn show_definition(loaded: &Loaded, common: &Common) -> Result<()> {
    let (Loaded { document, definition, .. }, file) = (loaded, loaded.document.path.to_string_lossy());
    let assembly = Assembly::of(loaded, definition.platform);
    let shown = json!({
        "name": definition.name,
        "description": definition.description,
        "workspace": definition.compute.workspace,
        "platform": definition.platform,
        "file": file,
        "variables": assembly.as_ref().ok().map(|assembly| &assembly.variables),
        "definition": document.value,
    });
    if assembly.is_ok() || !common.json {
        common.present(&shown, |shown| {
            print_fields(["name", "description", "workspace", "platform", "file"].map(|key| (key, text(&shown[key]))));
            print_fields([("variables", joined(&shown["variables"]))]);
            output::print(format!("\n{}", document.text().trim_end()));
        });
    }
    assembly.map(drop).map_err(|faults| faults.report(common.json))
}

fn print_template(template: &Value) {
    print_fields([
        ("template", text(&template["agentType"])),
        ("name", text(&template["meta"]["displayName"])),
        ("description", text(&template["meta"]["description"])),
        ("version", text(&template["version"])),
        ("status", text(&template["status"])),
        ("runs", what_it_runs(template)),
        ("tenant", if template["requiresTenant"] == true { "required" } else { "" }.to_owned()),
        ("may spawn", joined(&template["delegation"]["allowedChildTypes"])),
    ]);
    print_program(&template["ir"], &template["ir"]["triggers"]);
}

fn print_agent(agent: &Value) {
    let labels = [
        ("agent", "id"),
        ("key", "key"),
        ("name", "name"),
        ("status", "status"),
        ("tenant", "tenant_id"),
        ("user", "user_id"),
        ("parent", "parent_id"),
        ("host", "host"),
        ("address", "address"),
        ("template", "template"),
        ("revision", "revision"),
        ("identity", "identity_fingerprint"),
    ];
    print_fields(labels.map(|(label, field)| (label, text(&agent[field]))));
    print_fields(["workspace", "platform", "path"].map(|field| (field, text(&agent["workstation"][field]))));
    print_fields([("created", local_time(&agent["created_at"])), ("scopes", joined(&agent["scopes"]))]);
    print_program(&agent["ir"], &agent["triggers"]);
}

fn print_tool(tool: &Value) {
    print_fields([
        ("tool", text(&tool["name"])),
        ("description", text(&tool["description"])),
        ("effect", text(&tool["effect"])),
        ("capability", text(&tool["capability"])),
        ("idempotent", text(&tool["idempotent"])),
        ("tenants", joined(&tool["tenants"])),
        ("transport", text(&tool["transport"]["kind"])),
        ("url", text(&tool["transport"]["url"])),
    ]);
}

pub(super) fn print_program(ir: &Value, triggers: &Value) {
    print_fields(items(triggers).iter().map(|trigger| ("trigger", describe_trigger(trigger))));
    let grants = ir["guards"]["capabilities"].as_object().into_iter().flatten();
    print_fields(grants.map(|(capability, grant)| ("guard", format!("{capability}: {}", text(&grant["level"])))));
    let mut rows = Vec::new();
    add_steps(&ir["steps"], 0, &mut rows);
    if !rows.is_empty() {
        output::print("");
        Table::new(["STEP", "TYPE", "DETAIL", "WHEN"], rows).print("");
    }
}

fn add_steps(steps: &Value, depth: usize, rows: &mut Vec<[String; 4]>) {
    const TELLING_FIELDS: [&str; 9] =
        ["tool", "template", "text", "prompt", "signal", "event", "for", "until", "items"];
    for step in items(steps) {
        let detail = TELLING_FIELDS.iter().find_map(|field| step.get(field)).map(text).unwrap_or_default();
        let id = "  ".repeat(depth) + &text(&step["id"]);
        rows.push([id, text(&step["type"]), shorten(&detail, MAX_DETAIL_CHARACTERS), text(&step["when"])]);
        add_steps(&step["steps"], depth + 1, rows);
    }
}

fn joined(list: &Value) -> String {
    items(list).iter().map(text).collect::<Vec<_>>().join(", ")
}
