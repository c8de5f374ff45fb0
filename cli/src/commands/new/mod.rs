//! `weir new`: a project that holds something to spawn.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use serde_json::{Map, Value, json};
use weir_schemas::curated::Curated;
use weir_schemas::names::{check_type_name, did_you_mean};
use weir_schemas::workstation::Platform;

use super::arguments::{Common, identifier};
use crate::documents::Document;
use crate::output;
use crate::workstation::{self, Assembly, Catalogue, File, Loaded};

const STARTER: &str = "workstation";
/// Paths within a catalogue. `NAME` and `PLATFORM` are filled in.
const STARTER_FILES: &[(&str, &str)] = &[
    ("definitions/NAME.toml", include_str!("definition.toml")),
    ("definitions/NAME.agents.md", include_str!("instructions.md")),
    (Catalogue::SERVERS, include_str!("mcp.json")),
    ("registries/skills/review-changes/SKILL.md", include_str!("skill.md")),
    ("harnesses/claude-code/settings/base.json", include_str!("settings.json")),
    ("harnesses/claude-code/hooks/show-branch/hook.json", include_str!("hook.json")),
    ("harnesses/claude-code/hooks/show-branch/show-branch.sh", include_str!("hook.sh")),
    ("harnesses/claude-code/agents/explainer.md", include_str!("subagent.md")),
];

#[derive(Args)]
pub struct Options {
    /// `workstation`, a platform (claude-code, codex, cursor), or anything that `weir list` shows
    #[arg(value_parser = identifier)]
    template: String,

    /// The project's folder, which may exist already
    name: PathBuf,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { template, name: folder, common }: Options) -> Result<()> {
    let folder = fs::canonicalize(&folder).or_else(|_| std::path::absolute(&folder))?;
    let shown = folder.to_str().context("the folder's name is not UTF-8")?;
    let words = shown.trim_end_matches('/').rsplit('/').next().unwrap_or_default().split_whitespace();
    let name = words.collect::<Vec<_>>().join("-");
    check_type_name(&name).map_err(|cause| anyhow!("the folder gives the project its name, and that {cause}"))?;
    let (files, to_spawn) = contents(&template, &name, &common).await?;
    if let Some(taken) = files.iter().find(|file| folder.join(&file.path).symlink_metadata().is_ok()) {
        bail!("{} exists already; nothing was written", folder.join(&taken.path).display());
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {shown}"))?;
    workstation::create_all(&folder.canonicalize()?, &files)?;
    let paths: Vec<_> = files.iter().map(|file| &file.path).collect();
    common.present(&json!({"path": shown, "spawn": to_spawn, "files": paths}), |_| {
        paths.iter().for_each(|path| output::print(folder.join(path).display().to_string()));
        output::say(format!("In that folder, try: weir spawn {to_spawn}"));
    });
    Ok(())
}

/// The project's files, and what `weir spawn` takes there.
async fn contents(template: &str, name: &str, common: &Common) -> Result<(Vec<File>, String)> {
    let catalogue = Catalogue::find(&std::env::current_dir()?)?;
    if let Some(loaded) = catalogue.as_ref().and_then(|catalogue| catalogue.load(template)) {
        let loaded = loaded.map_err(|faults| faults.report(common.json))?;
        return Ok((copy(&loaded, common)?, template.to_owned()));
    }
    let platforms = Platform::ALL.iter().map(|(platform, _)| (*platform, *platform));
    let starters: Vec<_> = [(STARTER, Platform::ClaudeCode.name())].into_iter().chain(platforms).collect();
    if let Some((_, platform)) = starters.iter().find(|(starter, _)| *starter == template) {
        let fill = |text: &str| text.replace("PLATFORM", platform).replace("NAME", name);
        let file = |(path, text): &(&str, &str)| in_catalogue(fill(path), fill(text).into(), text.starts_with("#!"));
        return Ok((STARTER_FILES.iter().map(file).collect(), name.to_owned()));
    }
    let registered = match common.target.connect_if_running()? {
        Some(client) => client.find(client.route(&["v1", "templates", template])).await?,
        None => None,
    };
    let curated = || Curated::find(template).ok().map(|curated| json!({"agentType": name, "ir": curated.ir()}));
    let Some(Value::Object(mut document)) = registered.or_else(curated) else {
        let definitions = catalogue.map(|catalogue| catalogue.definitions()).unwrap_or_default();
        let known = starters.iter().map(|(starter, _)| *starter).chain(Curated::ALL.iter().map(|curated| curated.id));
        let hint = did_you_mean(template, known.chain(definitions.iter().map(String::as_str)));
        bail!("`{template}` is not `{STARTER}`, a platform, or anything that `weir list` shows{hint}");
    };
    document.insert("agentType".to_owned(), json!(name));
    document.shift_remove("status");
    let path = format!("{name}.json");
    Ok((vec![File::new(path.clone().into(), format!("{:#}\n", Value::Object(document)).into(), false)], path))
}

fn in_catalogue(path: impl AsRef<Path>, bytes: Vec<u8>, is_program: bool) -> File {
    File::new(Path::new(Catalogue::FOLDER).join(path), bytes, is_program)
}

/// A catalogue with one definition, and all that it names on any platform.
fn copy(loaded: &Loaded, common: &Common) -> Result<Vec<File>> {
    let root = &loaded.catalogue.root;
    let assembly = Assembly::of(loaded, Platform::ClaudeCode).map_err(|faults| faults.report(common.json))?;
    let mut files = Vec::new();
    for source in [&loaded.document.path].into_iter().chain(&assembly.sources) {
        ensure!(source.starts_with(root), "{} is not in the catalogue", source.display());
        let is_program = source.metadata()?.permissions().mode() & 0o100 != 0;
        files.push(in_catalogue(source.strip_prefix(root)?, fs::read(source)?, is_program));
    }
    if !loaded.definition.mcps.is_empty() {
        let all = Document::read(&root.join(Catalogue::SERVERS)).map_err(|faults| faults.report(common.json))?.value;
        let named = loaded.definition.mcps.iter().map(|server| server.name.as_str());
        let servers: Map<_, _> = named.map(|name| (name.to_owned(), all["mcpServers"][name].clone())).collect();
        files.push(in_catalogue(Catalogue::SERVERS, format!("{:#}\n", json!({"mcpServers": servers})).into(), false));
    }
    Ok(files)
}
