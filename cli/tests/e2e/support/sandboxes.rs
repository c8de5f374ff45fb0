//! A project with a catalogue, to spawn sandboxes from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::podman::IMAGE;
use super::{Client, Json, Scratch, Value, finish, weir_command};

pub struct Bench(Scratch);

impl Bench {
    /// The project is a repository with one commit, an uncommitted file and an ignored one.
    pub fn new() -> Bench {
        let bench = Bench(Scratch::new());
        for (path, text) in [
            ("catalogue/definitions/job.md", "Fix the build.\n"),
            (
                "catalogue/registries/skills/triage/SKILL.md",
                "---\nname: triage\ndescription: Sorts faults\n---\nSort.\n",
            ),
            ("project/AGENTS.md", "The project's own rules.\n"),
            ("project/.gitignore", ".env\n"),
        ] {
            bench.write(path, text);
        }
        bench.git(
            &bench.project(),
            "init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm first",
        );
        bench.write("project/notes.txt", "draft\n");
        bench.write("project/.env", "PRIVATE=1\n");
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    pub fn project(&self) -> PathBuf {
        self.path("project").canonicalize().unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(path)).expect(path)).into_owned()
    }

    #[track_caller]
    pub fn git(&self, folder: &Path, words: &str) -> String {
        finish(Command::new("sh").args(["-c", &format!("git {words}")]).current_dir(folder)).exits(0).stdout
    }

    /// The definition `job`, with these lines at the end of its `[env]`.
    pub fn define_with(&self, env: &str) {
        let start = "[harness]\nname = 'job'\ninstructions = 'job.md'\n[shared]\nskills = ['triage']\n[env]\nworkspace = 'sandbox'";
        self.write("catalogue/definitions/job.toml", &format!("{start}\n{env}\n"));
    }

    /// One that runs a script in busybox.
    pub fn define(&self, script: &str, env: &str) {
        self.define_with(&format!("image = {IMAGE:?}\ncommand = ['sh', '-c', {}]\n{env}", Value::from(script)));
    }

    /// Sets `command` to run in the project, as this client.
    pub fn aim(&self, mut command: Command, client: &Client) -> Command {
        command.current_dir(self.project()).env("WEIR_CATALOG", self.path("catalogue"));
        command.env("WEIR_URL", client.url()).env("WEIR_API_KEY", client.key());
        command
    }

    pub fn cli(&self, client: &Client, arguments: &[&str]) -> super::Finished {
        finish(self.aim(weir_command(), client).args(arguments))
    }

    /// Returns the ids of the agent and of its run.
    #[track_caller]
    pub fn spawn(&self, client: &Client, more: &[&str]) -> (String, String) {
        let spawned = self.cli(client, &[&["spawn", "job", "--json"], more].concat()).exits(0).json();
        (spawned.id(), spawned.text("runId"))
    }

    /// Spawns it, and returns all that it has printed once it has completed.
    #[track_caller]
    pub fn output(&self, client: &Client, more: &[&str]) -> String {
        let (agent, run) = self.spawn(client, more);
        let printed = self.cli(client, &["logs", &agent, "-f"]).exits(0).stdout;
        assert_eq!(client.get(&format!("/v1/runs/{run}"))["status"], "completed", "{printed}");
        printed
    }
}

/// The files under `folder` that hold `text`.
pub fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let holds = |path: &PathBuf| {
        fs::read(path).is_ok_and(|bytes| bytes.len() < 16 << 20 && String::from_utf8_lossy(&bytes).contains(text))
    };
    files.map(walkdir::DirEntry::into_path).filter(holds).collect()
}
