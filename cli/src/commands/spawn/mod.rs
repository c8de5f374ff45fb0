mod offline;
mod sandbox;
mod workstation;

use std::path::Path;
use std::slice;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Map, Value, json};
use weir_schemas::curated::Curated;
use weir_schemas::names::DEFAULT_TENANT;
use weir_schemas::reader::choose;
use weir_schemas::workstation::{Platform, Workspace};

use super::apply::{Batch, print_warnings};
use super::arguments::{Common, identifier, json_object};
use super::list::what_it_runs;
use crate::client::Client;
use crate::display::{Table, items, one_line, print_fields, text};
use crate::documents::{self, Document, Kind};
use crate::output;
use crate::workstation::Catalogue;

#[derive(Args)]
pub struct Options {
    /// A definition, a registered template or a curated agent; or a file. A template's file is registered first
    #[arg(value_name = "NAME|FILE", value_parser = identifier)]
    pub(super) template: String,

    /// What to do; the first run reads it as input.task
    #[arg(long)]
    pub(super) task: Option<String>,

    /// Further input for the first run
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub(super) input: Option<Map<String, Value>>,

    /// Values for its `params`
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub(super) params: Option<Map<String, Value>>,

    /// Spawn it as this agent's child, in that agent's tenant
    #[arg(long, value_name = "ID", value_parser = identifier)]
    pub(super) parent: Option<String>,

    /// The template's version label; a deprecated template needs one
    #[arg(long, value_name = "LABEL")]
    pub(super) version: Option<String>,

    /// Where to launch a sandbox, an image or a command [default: its parent's host, else the server's machine]
    #[arg(long, value_name = "NAME")]
    pub(super) host: Option<String>,

    /// Spawn it in this role of the server's, which decides a sandbox's secrets; the server may refuse
    #[arg(long = "as", value_name = "ROLE", value_parser = identifier)]
    pub(super) role: Option<String>,

    /// Spawn it in no tenant, whatever --tenant says
    #[arg(long, conflicts_with = "parent")]
    pub(super) global: bool,

    /// Assemble the workstation in this folder, whatever its definition says
    #[arg(long, group = "workspace", help_heading = "Workstations")]
    bare: bool,

    /// Assemble it in a new git worktree
    #[arg(long, group = "workspace", help_heading = "Workstations")]
    worktree: bool,

    /// Run it in a sandbox
    #[arg(long, group = "workspace", help_heading = "Workstations")]
    sandbox: bool,

    /// Assemble it for this coding agent [default: the definition's, else claude-code]
    #[arg(long, value_name = "NAME", value_parser = platform(), help_heading = "Workstations")]
    platform: Option<Platform>,

    /// Override the definition's workspace without being asked
    #[arg(long, short, help_heading = "Workstations")]
    yes: bool,

    /// Show what it would write or be allowed to do, and change nothing
    #[arg(long)]
    pub(super) dry: bool,

    #[command(flatten)]
    pub(super) common: Common,
}

fn platform() -> impl TypedValueParser<Value = Platform> {
    PossibleValuesParser::new(Platform::ALL.iter().map(|(name, _)| *name)).try_map(|name| choose(&name, Platform::ALL))
}

impl Options {
    fn workspace(&self) -> Option<Workspace> {
        let flags =
            [(self.bare, Workspace::Bare), (self.worktree, Workspace::Worktree), (self.sandbox, Workspace::Sandbox)];
        flags.into_iter().find_map(|(is_given, workspace)| is_given.then_some(workspace))
    }
}

pub async fn run(options: Options) -> Result<()> {
    let (project, name) = (std::env::current_dir()?, &options.template);
    let loaded = match read_file(&options)? {
        Some(file) if file.is_definition() => Catalogue::for_file(&file.path, &project)?.load_document(file),
        Some(file) => return spawn_template(&options, Some(file), "").await,
        None => {
            let catalogue = Catalogue::find(&project)?;
            let Some(loaded) = catalogue.as_ref().and_then(|catalogue| catalogue.load(name)) else {
                let hint = catalogue.map(|catalogue| catalogue.hint(name)).unwrap_or_default();
                return spawn_template(&options, None, &hint).await;
            };
            loaded
        }
    };
    workstation::run(&options, loaded.map_err(|faults| faults.report(options.common.json))?, project).await
}

/// `hint` names a definition that may have been meant.
async fn spawn_template(options: &Options, file: Option<Document>, hint: &str) -> Result<()> {
    let no_definition = || format!("no catalogue here has a definition `{}`{hint}", options.template);
    let is_for_workstation = options.workspace().is_some() || options.platform.is_some();
    ensure!(!is_for_workstation, "only a workstation takes a workspace or a platform, and {}", no_definition());
    let target = &options.common.target;
    let client = match target.connect_if_running()? {
        Some(client) => client,
        // Neither a dry run nor a slip of the finger should leave a server behind.
        None if options.dry => match (&file, Curated::find(&options.template)) {
            (Some(file), _) => return offline::preview_file(options, file),
            (None, Ok(curated)) => return offline::preview_curated(options, curated),
            (None, Err(_)) => target.connect().with_context(no_definition)?,
        },
        None if file.is_none() && !hint.is_empty() => target.connect().with_context(no_definition)?,
        None => target.connect_or_start().await?,
    };
    match spawn_on(options, client, file).await {
        Err(error) if !hint.is_empty() => Err(error.context(no_definition())),
        outcome => outcome,
    }
}

async fn spawn_on(options: &Options, client: Client, file: Option<Document>) -> Result<()> {
    if file.is_none() && super::install::is_curated(&client, &options.template).await? {
        return super::install::run(options, &client).await;
    }
    if let Some(file) = &file {
        let answer = Batch::of(slice::from_ref(file)).submit(&client, options.dry, options.common.json).await?;
        print_warnings(items(&answer["changes"]));
    }
    let name = file.as_ref().and_then(Document::name).unwrap_or(&options.template);
    let mut request = json!({
        "agentType": name,
        "tenantId": tenant(options, &client).await?,
        "parentId": options.parent,
        "version": options.version,
        "host": options.host,
        "role": options.role,
        "task": options.task,
        "input": options.input,
        "params": options.params,
    });
    request.as_object_mut().expect("an object").retain(|_, value| !value.is_null());

    if options.dry {
        let template = match &file {
            Some(file) => file.value.clone(),
            None => client.get(client.route(&["v1", "templates", name])).await?,
        };
        return preview(options, &client, request, &template).await;
    }
    let spawned = client.post(client.route(&["spawn"]), &request).await?;
    options.common.present(&spawned, print_spawned);
    Ok(())
}

fn read_file(options: &Options) -> Result<Option<Document>> {
    let path = Path::new(&options.template);
    // A type's name may hold dots, but never a slash.
    if !(options.template.contains('/') || documents::has_known_format(path) && path.exists()) {
        return Ok(None);
    }
    let file = Document::read(path).map_err(|faults| faults.report(options.common.json))?;
    if file.kind() != Kind::Template && !file.is_definition() {
        bail!("{0} has no `agentType`, so it is not a template; load it with `weir apply {0}`", path.display());
    }
    Ok(Some(file))
}

/// The route takes no tenant to mean a global agent, which is rarely what a person at a terminal wants.
async fn tenant(options: &Options, client: &Client) -> Result<Option<String>> {
    if !options.global && (options.parent.is_some() || options.common.target.tenant.is_some()) {
        return Ok(options.common.target.tenant.clone());
    }
    let identity = client.get(client.route(&["v1", "whoami"])).await?;
    ensure!(!options.global || identity["role"] == "admin", "only an admin key can spawn a global agent");
    Ok((!options.global).then(|| identity["tenant_id"].as_str().unwrap_or(DEFAULT_TENANT).to_owned()))
}

async fn preview(options: &Options, client: &Client, request: Value, template: &Value) -> Result<()> {
    let name = text(&request["agentType"]);
    ensure!(template["status"] != "disabled", "`{name}` is disabled");
    ensure!(
        template["status"] != "deprecated" || options.version.is_some(),
        "`{name}` is deprecated; name a --version"
    );
    ensure!(template["requiresTenant"] != true || !options.global, "`{name}` needs a tenant; leave out --global");
    if let Some(parent) = &options.parent {
        let route = client.route(&["v1", "spawn-policy"]).with("parentId", parent).with("childType", &name);
        let policy = client.get(route).await?;
        ensure!(policy["allowed"] == true, "`{parent}` may not spawn `{name}`: {}", text(&policy["reason"]));
    }
    let mut preview = match &template["ir"] {
        ir @ Value::Object(_) => client.post(client.route(&["v1", "agents", "dry-run"]), ir).await?,
        _ => json!({"effects": [], "warnings": []}),
    };
    preview["request"] = request;
    options.common.present(&preview, |preview| {
        let request = &preview["request"];
        print_fields([
            ("template", name),
            ("runs", what_it_runs(template)),
            ("tenant", text(&request["tenantId"])),
            ("parent", text(&request["parentId"])),
            ("host", text(&request["host"])),
        ]);
        // What an image or a command will do cannot be told from outside.
        if template["ir"].is_object() {
            print_effects(preview);
        }
    });
    output::say("Dry run: nothing was spawned.");
    Ok(())
}

pub(super) fn print_spawned(spawned: &Value) {
    let agent = text(&spawned["workloadName"]);
    output::print(&agent);
    output::say(format!("Follow it with: weir events {agent} -f"));
    if let Some(run) = spawned["runId"].as_str() {
        output::say(format!("See its run with: weir trace {run}"));
    }
}

pub(super) fn print_effects(preview: &Value) {
    let row = |effect: &Value| ["step", "tool", "capability", "decision"].map(|field| text(&effect[field]));
    Table::new(["STEP", "TOOL", "CAPABILITY", "DECISION"], items(&preview["effects"]).iter().map(row))
        .print("It has no step that calls a tool.");
    items(&preview["warnings"]).iter().for_each(|warning| output::warn(one_line(&text(warning))));
}
