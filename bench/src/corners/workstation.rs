//! A bare spawn and its stop, from the start of the process to its end.
//!
//! For each skill the catalogue has a server and a definition, and the project 50 files and 5 permissions of its own.
//! The definition that is spawned names a quarter of the skills and servers.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::{Figure, Setup};
use crate::figures::{median, milliseconds};
use crate::http::excerpt;
use crate::weir::Weir;
use crate::workspace;

const ROUNDS: usize = 21;

fn write(root: &Path, path: &str, content: impl ToString) -> Result<()> {
    let path = root.join(path);
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, content.to_string())?)
}

fn fill(project: &Path, size: usize) -> Result<()> {
    let (catalogue, prose) = (project.join(".weir"), "Read the code before you change it.\n".repeat(100));
    let names: Vec<String> = (0..size).map(|index| format!("item-{index}")).collect();
    let named = json!(names[..size.div_ceil(4)]);
    for name in &names {
        let head = format!("[harness]\nname = '{name}'\ninstructions = 'notes.md'\n");
        let lists = format!("[shared]\nskills = {named}\nmcps = {named}\n[claude-code]\nsettings = ['base']\n");
        write(&catalogue, &format!("definitions/{name}.toml"), head + &lists)?;
        for file in ["SKILL.md", "reference.md", "scripts/run.sh"] {
            write(&catalogue, &format!("registries/skills/{name}/{file}"), &prose)?;
        }
        (0..50).try_for_each(|file| write(project, &format!("src/{name}/{file}.rs"), ""))?;
    }
    let server = |name: &String| (name.clone(), json!({"command": name, "env": {"TOKEN": "${TOKEN:-none}"}}));
    write(&catalogue, "registries/mcp.json", json!({"mcpServers": names.iter().map(server).collect::<Map<_, _>>()}))?;
    let allowing = |prefix: &str, count: usize| {
        let rules: Value = (0..count).map(|index| format!("Bash({prefix}-{index} *)")).collect();
        format!("{:#}", json!({"permissions": {"allow": rules}}))
    };
    write(&catalogue, "harnesses/claude-code/settings/base.json", allowing("shared", size))?;
    write(project, ".claude/settings.json", allowing("own", 5 * size))?;
    write(&catalogue, "definitions/notes.md", &prose)?;
    write(project, "AGENTS.md", prose.repeat(size.div_ceil(20)))
}

pub async fn measure(Setup { binary, size, .. }: Setup<'_>) -> Result<Vec<Figure>> {
    let (weir, home) = (Weir::start(binary).await?, workspace::scratch()?);
    let project = home.path().join("project");
    fill(&project, size)?;
    let call = |arguments: &[&str], times_ms: &mut Vec<f64>| {
        let mut command = weir.cli();
        command.args(arguments).current_dir(&project).env("HOME", home.path()).env_remove("XDG_STATE_HOME");
        let began = Instant::now();
        let output = command.output()?;
        times_ms.push(milliseconds(began.elapsed()));
        ensure!(output.status.success(), "weir {}: {}", arguments[0], excerpt(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    };
    let (mut spawns, mut stops, mut lists) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let agent = call(&["spawn", "item-0"], &mut spawns)?;
        ensure!(project.join(".claude/skills/item-0/SKILL.md").exists(), "the spawn wrote no skill");
        call(&["stop", agent.trim()], &mut stops)?;
        ensure!(!project.join(".claude/skills").exists(), "the stop left skills behind");
        call(&["list"], &mut lists)?;
    }
    Ok(vec![
        Figure::new("weir spawn, bare (median ms)", median(&spawns)).under(100.0),
        Figure::new("weir stop (median ms)", median(&stops)),
        Figure::new("weir list (median ms)", median(&lists)),
    ])
}
