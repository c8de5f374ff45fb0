//! What a definition needs of this machine. Whatever is lacking is only a warning.

use std::collections::BTreeSet;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::process::Command;
use weir_schemas::Name;
use weir_schemas::workstation::{Compute, Requirement};

const VERSION_PATIENCE: Duration = Duration::from_secs(5);
/// Those whose program has another name.
const PROGRAMS: &[(&str, &str)] = &[
    ("python", "python3"),
    ("rust", "rustc"),
    ("golang", "go"),
    ("nodejs", "node"),
    ("ripgrep", "rg"),
    ("github-cli", "gh"),
    ("azure-cli", "az"),
];

/// Those that are known to do nothing else when asked for their version. A definition can name any program.
const HARMLESS: &str = "aws az bun cargo clang cmake deno docker dotnet gcc gcloud gh git go helm java jq kubectl make \
                        node npm perl php pnpm podman python python3 rg ruby rustc temporal terraform uv yarn zig";

/// A dry run is for a definition that is not trusted yet, and so runs no program that could act for it.
pub async fn lacking(compute: &Compute, variables: &BTreeSet<Name>, is_dry: bool) -> Vec<String> {
    let names: BTreeSet<&Name> = compute.required_vars.iter().chain(&compute.secrets).chain(variables).collect();
    let unset = names.into_iter().filter(|name| env::var_os(name).is_none_or(|value| value.is_empty()));
    let programs = join_all(compute.runtimes.iter().chain(&compute.tools).map(|needed| check(needed, is_dry))).await;
    unset.map(|name| format!("{name} is not set in this shell")).chain(programs.into_iter().flatten()).collect()
}

async fn check(needed: &Requirement, is_dry: bool) -> Option<String> {
    let name = needed.name.as_str();
    let other_name = PROGRAMS.iter().find(|(known, _)| *known == name).map(|(_, program)| *program);
    let Some(program) = other_name.into_iter().chain([name]).chain(name.strip_suffix("-cli")).find_map(on_path) else {
        return Some(format!("{needed} is needed, and is not on PATH"));
    };
    let wanted = needed.version.as_ref()?;
    if is_dry && !HARMLESS.split(' ').any(|harmless| program.ends_with(harmless)) {
        return Some(format!("{name} {wanted} is needed, and --dry does not run {} to check", program.display()));
    }
    // In a project, version managers run or download whatever its files tell them to.
    match version_of(&program, if is_dry { "/" } else { "." }).await {
        Some(found) if format!("{found}.").starts_with(&format!("{wanted}.")) => None,
        Some(found) => Some(format!("{name} {wanted} is needed, and {} is {found}", program.display())),
        None => Some(format!("{name} {wanted} is needed, and {} does not tell its version", program.display())),
    }
}

/// A relative folder on PATH would find a program of the project's.
fn on_path(name: &str) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).filter(|folder| folder.is_absolute()).map(|folder| folder.join(name)).find(is_program)
}

async fn version_of(program: &Path, folder: &str) -> Option<String> {
    let arguments: &[&str] = match program.file_name()?.to_str()? {
        "go" | "zig" | "helm" => &["version"],
        "kubectl" => &["version", "--client"],
        "java" => &["-version"],
        _ => &["--version"],
    };
    let mut command = Command::new(program);
    let asking = command.args(arguments).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(VERSION_PATIENCE, asking).await.ok()?.ok().filter(|it| it.status.success())?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].join(&b'\n')).into_owned();
    let numbers = || text.split(|it: char| !it.is_ascii_digit() && it != '.').map(|number| number.trim_matches('.'));
    numbers().find(|number| number.contains('.')).or_else(|| numbers().find(|it| !it.is_empty())).map(str::to_owned)
}
