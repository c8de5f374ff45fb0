//! `weir spawn` of a workstation's definition.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use similar::TextDiff;
use weir_schemas::Name;
use weir_schemas::workstation::{ASSEMBLED_SIGNAL, Platform, Workspace};

use super::Options;
use crate::client::Client;
use crate::display::{DIFF_TIME_LIMIT, count, items, one_line, print_fields, text};
use crate::documents::Faults;
use crate::output::{self, BAD, FAINT, GOOD, PENDING, PLAIN, Text};
use crate::workstation::{Assembly, Ledger, Loaded, Plan, Project, Worktree, needs};

/// A spawn that has been read, checked and confirmed.
pub struct Request<'a> {
    pub options: &'a Options,
    pub loaded: Loaded,
    pub assembly: Assembly,
    pub workspace: Workspace,
    pub platform: Platform,
    pub project: PathBuf,
}

pub async fn run(options: &Options, loaded: Loaded, project: PathBuf) -> Result<()> {
    let (definition, name) = (&loaded.definition, &loaded.definition.name);
    ensure!(project.to_str().is_some(), "the name of the folder {} is not UTF-8", project.display());
    ensure!(
        options.parent.is_none() && options.version.is_none() && options.params.is_none(),
        "`{name}` is a workstation, and takes no --parent, --version or --params"
    );
    let platform = options.platform.unwrap_or(definition.platform);
    let workspace = options.workspace().unwrap_or(definition.compute.workspace);
    ensure!(
        options.host.is_none() || workspace == Workspace::Sandbox,
        "only a sandbox runs on a --host; add --sandbox"
    );
    if let Err(fault) = definition.check_workspace(options.workspace()).map_err(|fault| loaded.place(&fault)) {
        // A sandbox's files can be shown before it has an image.
        if !(options.dry && workspace == Workspace::Sandbox) {
            return Err(Faults::from(fault).report(options.common.json));
        }
        output::warn(fault.brief());
    }
    let assembly = Assembly::of(&loaded, platform).map_err(|faults| faults.report(options.common.json))?;
    let request = Request { options, loaded, assembly, workspace, platform, project };
    request.assembly.warnings.iter().for_each(output::warn);
    request.confirm_overrides()?;
    if workspace == Workspace::Sandbox {
        return super::sandbox::run(request).await;
    }
    // Some programs are slow to tell their versions, so they are asked while the rest goes on.
    let warning = async {
        let lacking = needs::lacking(&request.loaded.definition.compute, &request.secrets(), options.dry).await;
        lacking.iter().for_each(output::warn);
    };
    let shown = tokio::join!(warning, request.spawn_here()).1?;
    options.common.present(&shown, if options.dry { print_preview } else { print_spawned });
    Ok(())
}

impl Request<'_> {
    /// The variables that hold its credentials.
    pub fn secrets(&self) -> BTreeSet<Name> {
        let definition = &self.loaded.definition;
        match definition.infers_credentials {
            true => self.assembly.variables.clone(),
            false => definition.compute.secrets.iter().cloned().collect(),
        }
    }

    /// For `POST /spawn`.
    pub async fn body(&self, client: &Client, path: &Path) -> Result<Value> {
        let Request { options, loaded, workspace, platform, .. } = self;
        let workstation =
            json!({"definition": loaded.document.value, "workspace": workspace, "platform": platform, "path": path});
        let tenant = super::tenant(options, client).await?;
        let Options { task, input, role, .. } = options;
        Ok(json!({"workstation": workstation, "tenantId": tenant, "task": task, "input": input, "role": role}))
    }

    fn confirm_overrides(&self) -> Result<()> {
        let (definition, name) = (&self.loaded.definition, &self.loaded.definition.name);
        if self.platform != definition.platform {
            let (own, asked) = (definition.platform.name(), self.platform.name());
            output::warn(format!("--platform {asked} overrides `{name}`, and leaves out all that is only for {own}"));
        }
        if let (Some(own), Some(asked)) = (&definition.compute.host, &self.options.host)
            && own != asked
        {
            output::warn(format!("--host {asked} overrides the host of `{name}`, which is {own}"));
        }
        if self.workspace != Workspace::Sandbox && !definition.compute.sandbox_keys.is_empty() {
            let keys = definition.compute.sandbox_keys.join("`, `");
            output::warn(format!("nothing confines `{name}` outside a sandbox, and its `{keys}` will be ignored"));
        }
        let (own, asked) = (definition.compute.workspace, self.workspace.name());
        if self.workspace == own {
            return Ok(());
        }
        let risk = match (own, self.workspace) {
            (Workspace::Sandbox, _) => ": the agent will reach all that you can, with your credentials",
            (_, Workspace::Bare) => ": the agent will change this working tree",
            _ => "",
        };
        output::warn(format!("--{asked} overrides the workspace of `{name}`, which is {}{risk}", own.name()));
        if !self.options.yes && !self.options.dry {
            ensure!(io::stdin().is_terminal(), "there is no terminal to confirm that on; add --yes");
            output::say("Go on? [y/N]");
            let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was spawned");
        }
        Ok(())
    }

    async fn spawn_here(&self) -> Result<Value> {
        let name = &self.loaded.definition.name;
        let worktree =
            (self.workspace == Workspace::Worktree).then(|| Worktree::new(&self.project, name)).transpose()?;
        let path = worktree.as_ref().map_or(self.project.clone(), Worktree::project);
        match &worktree {
            Some(worktree) if self.options.dry => return Ok(self.describe(&path, worktree.preview(&self.assembly)?)),
            None if self.options.dry => return self.preview(&path),
            // What is sure to fail should not start a server, or leave an agent in the log.
            None => drop(Plan::preview(&path, &self.assembly)?),
            Some(_) => {}
        }
        Ledger::follow_moves(&self.project);
        let client = self.options.common.target.connect_or_start().await?;
        let spawned = client.post(client.route(&["spawn"]), &self.body(&client, &path).await?).await?;
        let (id, run) = (text(&spawned["workloadName"]), text(&spawned["runId"]));
        let assembled = self.assemble(&client, &path, worktree.as_ref(), &id, &run).await;
        if assembled.is_err() {
            // That fails the agent. If the server cannot be told, the run times out.
            drop(client.post(client.route(&["v1", "runs", &run, "cancel"]), &json!({})).await);
        }
        let mut shown = self.summary(&path);
        shown.as_object_mut().expect("an object").extend(spawned.as_object().cloned().unwrap_or_default());
        (shown["id"], shown["files"]) = (json!(id), json!(assembled?));
        shown["branch"] = json!(worktree.map(|worktree| worktree.branch));
        Ok(shown)
    }

    async fn assemble(
        &self,
        client: &Client,
        path: &Path,
        worktree: Option<&Worktree>,
        id: &str,
        run: &str,
    ) -> Result<Vec<PathBuf>> {
        let mut project = Project::open(path)?;
        project.revoke_recovered(client).await;
        let files = project.add(worktree, id, &self.assembly)?;
        let signal = client.route(&["v1", "runs", run, "signals", ASSEMBLED_SIGNAL]);
        match client.post(signal, &json!({"path": path, "files": files})).await {
            Ok(_) => Ok(files),
            Err(error) => project.remove(id).and(Err(error)),
        }
    }

    fn summary(&self, path: &Path) -> Value {
        let Request { loaded, workspace, platform, .. } = self;
        let mut start = vec![platform.program()];
        // Cursor reads no model from a project's files.
        if let (Platform::Cursor, Some(model)) = (platform, loaded.definition.model(*platform)) {
            start.extend(["--model", model.as_str()]);
        }
        json!({"name": loaded.definition.name, "path": path, "workspace": workspace, "platform": platform, "start": start})
    }

    /// What `--dry` shows for an assembly in `path`.
    pub fn preview(&self, path: &Path) -> Result<Value> {
        Ok(self.describe(path, Plan::preview(path, &self.assembly)?))
    }

    fn describe(&self, path: &Path, plan: Plan) -> Value {
        plan.warnings.iter().for_each(output::warn);
        let mut shown = self.summary(path);
        let files = plan.changes.iter().map(|(path, change)| {
            let [before, after] =
                [&change.before, &change.after].map(|bytes| str::from_utf8(bytes.as_deref().unwrap_or_default()).ok());
            let diff = before.zip(after).map(|(before, after)| {
                let diff = TextDiff::configure().timeout(DIFF_TIME_LIMIT).diff_lines(before, after);
                diff.unified_diff().missing_newline_hint(false).to_string()
            });
            json!({"path": path, "action": if change.before.is_some() { "update" } else { "create" }, "diff": diff})
        });
        shown["files"] = files.collect();
        shown
    }
}

pub fn print_preview(preview: &Value) {
    print_fields([("definition", text(&preview["name"]))]);
    print_fields(["workspace", "platform", "path"].map(|field| (field, text(&preview[field]))));
    for file in items(&preview["files"]) {
        let (sign, style) = if file["action"] == "create" { ('+', GOOD) } else { ('~', PENDING) };
        let title = one_line(&format!("{sign} {} {}", text(&file["action"]), text(&file["path"])));
        output::print(Text::styled(style.bold(), format!("\n{title}")));
        for line in file["diff"].as_str().unwrap_or("(not text)").lines() {
            let styles = [('+', GOOD), ('-', BAD), ('@', FAINT)];
            let style = styles.iter().find(|(sign, _)| line.starts_with(*sign)).map_or(PLAIN, |(_, style)| *style);
            output::print(Text::styled(style, format!("  {line}")));
        }
    }
    output::say("Dry run: nothing was spawned.");
}

fn print_spawned(spawned: &Value) {
    let (id, start) = (text(&spawned["id"]), items(&spawned["start"]).iter().map(text).collect::<Vec<_>>().join(" "));
    output::print(&id);
    output::say(format!("Wrote {} in {}", count(items(&spawned["files"]).len(), "file"), text(&spawned["path"])));
    output::say(format!("Start the agent there with: {start}\nTake it out again with: weir stop {id}"));
}
