//! A person's machine: a home, a project and a catalogue, beside a server's data directory.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Finished, Json, Weir, finish, weir_command};

/// The value of `TRACKER_TOKEN`.
pub const SECRET: &str = "value-that-stays-in-the-shell";

const CATALOGUE: &[(&str, &str)] = &[
    (
        "definitions/triage.toml",
        r#"[harness]
name = "triage"
description = "Sorts incoming reports"
instructions = "triage.agents.md"
model = "opus"

[shared]
skills = ["reproduce", "label"]
mcps = ["tracker", "docs"]

[claude-code]
settings = ["base", "strict"]
hooks = ["guard"]
agents = ["readers/log-reader"]

[env]
workspace = "bare"
"#,
    ),
    (
        "definitions/review.toml",
        r#"[worker]
name = "review"
description = "Reads changes"

[workstation]
instructions = "review.agents.md"
model = "sonnet"
skills = ["reproduce"]
mcps = ["tracker"]

[workstation.claude-code]
settings = ["base"]
"#,
    ),
    ("definitions/triage.agents.md", "# Triage\n\nOldest first.\n"),
    ("definitions/review.agents.md", "Tests first.\n"),
    (
        "registries/mcp.json",
        r#"{"mcpServers": {
  "tracker": {"command": "tracker-mcp", "args": ["--stdio"], "env": {"TRACKER_TOKEN": "${TRACKER_TOKEN}", "MODE": "ro"}},
  "docs": {"url": "https://docs.example/mcp", "headers": {"Authorization": "Bearer ${TRACKER_TOKEN}"}},
  "unused": {"command": "unused"}
}}"#,
    ),
    ("registries/skills/reproduce/SKILL.md", "Reproduce it.\n"),
    ("registries/skills/reproduce/scripts/run.sh", "#!/bin/sh\necho ran\n"),
    ("registries/skills/label/SKILL.md", "Label it.\n"),
    (
        "harnesses/claude-code/settings/base.json",
        r#"{"permissions": {"allow": ["Read"]}, "env": {"A": "1", "B": "1"}}"#,
    ),
    (
        "harnesses/claude-code/settings/strict.json",
        r#"{"permissions": {"allow": ["Read", "Grep"]}, "env": {"B": "2"}}"#,
    ),
    (
        "harnesses/claude-code/hooks/guard/hook.json",
        r#"{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard.sh now"}]}]}}"#,
    ),
    ("harnesses/claude-code/hooks/guard/guard.sh", "#!/bin/sh\necho \"guarded $1\"\n"),
    ("harnesses/claude-code/agents/readers/log-reader.md", "Reads logs.\n"),
];

pub struct Desk {
    pub weir: Weir,
    pub project: PathBuf,
    pub catalogue: PathBuf,
}

impl Desk {
    pub fn new() -> Desk {
        let mut desk = Desk::without_server();
        desk.weir.launch();
        desk
    }

    pub fn without_server() -> Desk {
        let weir = Weir::configure();
        let [project, catalogue, _] = ["my project", "catalogue", "home"].map(|name| {
            fs::create_dir(weir.path(name)).unwrap();
            weir.path(name).canonicalize().unwrap()
        });
        let desk = Desk { weir, project, catalogue };
        CATALOGUE.iter().for_each(|(path, content)| desk.shelve(path, content));
        desk
    }

    /// Writes a file of the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes a file of the catalogue.
    pub fn shelve(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write(self.catalogue.join(path), content);
    }

    /// Adds the definition `name`, with these lines after its name.
    pub fn define(&self, name: &str, rest: &str) {
        self.shelve(&format!("definitions/{name}.toml"), format!("[harness]\nname = \"{name}\"\n{rest}\n"));
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(self.read(path).trim_start_matches('\u{feff}')).unwrap()
    }

    pub fn files(&self) -> BTreeMap<PathBuf, (u32, String)> {
        snapshot(&self.project)
    }

    /// Gives `command` this person's folder and variables.
    pub fn enter(&self, mut command: Command) -> Command {
        command.current_dir(&self.project).env("HOME", self.weir.path("home")).env("TRACKER_TOKEN", SECRET);
        command.env_remove("XDG_STATE_HOME").env_remove("XDG_CONFIG_HOME").env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("WEIR_CATALOG", &self.catalogue).env("WEIR_DATA", self.weir.data());
        // A server that a command starts has this home, and should still find the broker that was fetched.
        command.env("WEIR_LISTEN", "127.0.0.1:0").env("WEIR_NATS_SERVER", super::nats_server_path());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.enter(weir_command());
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn spawn(&self, name: &str) -> String {
        self.run(&["spawn", name, "--json"]).exits(0).json().id()
    }

    #[track_caller]
    pub fn stop(&self, agent: &str) -> String {
        self.run(&["stop", agent]).exits(0).stderr
    }
}

/// The mode and content of all that is in a folder, but git's own files. Links are not followed.
pub fn snapshot(root: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| entry.file_name() != ".git");
    let describe = |path: PathBuf| {
        let metadata = path.symlink_metadata().unwrap();
        let bytes = if metadata.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        (path.strip_prefix(root).unwrap().to_owned(), (metadata.permissions().mode(), bytes.escape_ascii().to_string()))
    };
    walk.map(|entry| describe(entry.unwrap().into_path())).collect()
}
