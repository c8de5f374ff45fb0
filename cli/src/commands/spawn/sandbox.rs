//! `weir spawn` of a workstation in a sandbox.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use weir_schemas::limits;
use weir_schemas::workstation::{SANDBOX_HOME, TerminalSize};

use super::workstation::{Request, print_preview};
use crate::client::{Client, Login};
use crate::commands::{attach, whoami};
use crate::display::{items, print_fields, text};
use crate::output;
use crate::workstation::{File, archive};

const START_POLL: Duration = Duration::from_millis(50);

pub async fn run(request: Request<'_>) -> Result<()> {
    let (options, definition) = (request.options, &request.loaded.definition);
    let (compute, common) = (&definition.compute, &options.common);
    let mut secrets = request.secrets();
    if definition.infers_credentials {
        secrets.extend(compute.required_vars.iter().cloned());
    }
    let needed: BTreeSet<_> = compute.required_vars.iter().chain(&request.assembly.variables).cloned().collect();
    for name in needed.difference(&secrets) {
        output::warn(format!("a sandbox does not get {name} from this shell; add it to `keys` under [env.secrets]"));
    }
    let host = options.host.as_deref().or(compute.host.as_deref());
    let mut shown = json!({
        "name": definition.name,
        "workspace": request.workspace,
        "platform": request.platform,
        "path": request.project,
        "image": compute.image,
        "host": host,
        "egress": compute.egress.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "secrets": secrets,
    });
    let files = request.assembly.files_for_home(request.platform)?;
    if options.dry {
        shown["files"] = files.iter().map(describe).collect();
        common.present(&shown, print_plan);
        return Ok(());
    }

    check_holds_no_keys(&request)?;
    output::say(format!("It may reach: {}. Its secrets: {}.", list(&shown["egress"]), list(&shown["secrets"])));
    let client = common.target.connect_or_start().await?;
    // A server that has just started has made its directory.
    check_holds_no_keys(&request)?;
    let identity = whoami::identify(&client).await.context("a sandbox needs a login; see `weir login --help`")?;
    let own_terminal = attach::own_size().filter(|_| !common.json);
    // With nothing to do, the agent would wait for a person, who can attach later.
    let task = options.task.as_deref().or_else(|| options.input.as_ref()?.get("task")?.as_str());
    let is_idle = task.is_none_or(|task| task.trim().is_empty()) && compute.command.is_none();
    let may_mount = identity["role"] == "admin" && host.is_none();
    let mut body = request.body(&client, &request.project).await?;
    body["host"] = json!(host);
    body["workstation"]["sandbox"] = json!({
        "secrets": shown["secrets"],
        "terminal": own_terminal.or(is_idle.then_some(TerminalSize::USUAL)),
        "upload": true,
        "mountInode": may_mount.then_some(request.project.metadata()?.ino()),
    });
    let spawned = client.post(client.route(&["spawn"]), &body).await?;
    let id = text(&spawned["workloadName"]);
    let layout = match start(&client, &id, &files, &request.project).await {
        Ok(layout) => layout,
        Err(error) => {
            // The run knows best why it failed. If it has not, it would wait for its files.
            attach::check_outcome(&client, &id).await?;
            drop(client.delete(client.route(&["v1", "agents", &id])).await);
            return Err(error);
        }
    };
    let more = [&spawned, &layout].into_iter().flat_map(|answer| answer.as_object().cloned().unwrap_or_default());
    shown.as_object_mut().expect("an object").extend(more);
    shown["id"] = json!(id);
    common.present(&shown, |_| output::print(&id));
    match (own_terminal.is_some(), layout["terminal"] == true) {
        (true, true) => return attach::attach(common, &id, &layout).await,
        (false, true) => output::say(format!("Join it with: weir attach {id}")),
        (_, false) => output::say(format!("Follow it with: weir logs {id} -f")),
    }
    if layout["mounted"] != true {
        output::say(format!("It works on a copy of the project. When it has ended, get that with: weir fetch {id}"));
    }
    Ok(())
}

fn check_holds_no_keys(request: &Request) -> Result<()> {
    for private in [request.options.common.target.directory().ok(), Login::path()].into_iter().flatten() {
        let is_inside = private.canonicalize().is_ok_and(|private| private.starts_with(&request.project));
        ensure!(
            !is_inside,
            "the agent would get {}, with weir's keys; spawn from a folder without it",
            private.display()
        );
    }
    Ok(())
}

fn describe(file: &File) -> Value {
    let diff =
        str::from_utf8(&file.bytes).ok().map(|text| text.lines().map(|line| format!("+{line}\n")).collect::<String>());
    json!({"path": Path::new(SANDBOX_HOME).join(&file.path), "action": "create", "diff": diff})
}

fn list(names: &Value) -> String {
    match items(names) {
        [] => "none".to_owned(),
        names => names.iter().map(text).collect::<Vec<_>>().join(", "),
    }
}

fn print_plan(plan: &Value) {
    print_fields(["image", "host"].map(|field| (field, text(&plan[field]))));
    print_fields(["egress", "secrets"].map(|field| (field, list(&plan[field]))));
    print_preview(plan);
}

/// Sends what its host asks for, and waits until it has started. Returns what the host has settled.
async fn start(client: &Client, id: &str, files: &[File], project: &Path) -> Result<Value> {
    let layout = client.get(client.route(&["v1", "agents", id, "sandbox"])).await?;
    let (mut archive, mut offset) = (archive::pack(files, (layout["mounted"] != true).then_some(project))?, 0);
    loop {
        let mut piece = Vec::new();
        let length = (&mut archive).take(limits::SANDBOX_PIECE_BYTES as u64).read_to_end(&mut piece)?;
        let route = client.route(&["v1", "agents", id, "sandbox", "files"]).with("offset", &offset.to_string());
        client.post_bytes(route, piece).await?;
        offset += length;
        if length == 0 {
            break;
        }
    }
    loop {
        let agent = client.get(client.route(&["v1", "agents", id])).await?;
        match agent["status"].as_str() {
            Some("pending") => tokio::time::sleep(START_POLL).await,
            Some("failed") if !has_run(client, id).await? => anyhow::bail!("`{id}` did not start"),
            _ => return Ok(layout),
        }
    }
}

/// One that ran and failed at once was still spawned, and has a log.
async fn has_run(client: &Client, id: &str) -> Result<bool> {
    let runs = client.get(client.route(&["v1", "agents", id, "runs"])).await?;
    Ok(runs[0]["error"]["code"] == "exit_code")
}
