//! One `weir serve` in a directory of its own.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::process::{Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::process::Process;
use super::{Client, Finished, Json, Nats, eventually, finish, processes_using, weir_command};

/// Dereferences to a [`Client`] with the admin key.
pub struct Weir {
    admin: Client,
    process: Option<Process>,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    directory: TempDir,
}

impl Weir {
    /// A running server on its managed broker.
    pub fn start() -> Weir {
        Weir::configure().started()
    }

    /// A server that is not yet running: add `args` and `env`, then call `started`.
    pub fn configure() -> Weir {
        let directory = tempfile::Builder::new().prefix("weir-e2e-").tempdir().unwrap();
        Weir { admin: Client::default(), process: None, arguments: vec![], environment: vec![], directory }
    }

    pub fn args(mut self, arguments: &[&str]) -> Weir {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Weir {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// With this text as its configuration file.
    pub fn config(self, text: &str) -> Weir {
        let file = self.path("weir.toml");
        fs::write(&file, text).unwrap();
        self.args(&["--config", file.to_str().unwrap()])
    }

    pub fn started(mut self) -> Weir {
        self.launch();
        self
    }

    /// A path for a test's own files, beside the data directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// All that `serve` has printed, over all its starts.
    pub fn output(&self) -> String {
        fs::read_to_string(self.path("serve.log")).unwrap_or_default()
    }

    pub fn serve_command(&self) -> Command {
        let mut command = weir_command();
        command.arg("serve").arg("--data").arg(self.data()).args(["--listen", "127.0.0.1:0"]);
        command.env("XDG_STATE_HOME", self.path("state"));
        command.args(&self.arguments).envs(self.environment.clone());
        command
    }

    /// Starts or restarts the server and waits until it is ready. Clients follow it to its new port.
    pub fn launch(&mut self) {
        let mut process = Process::spawn(&mut self.serve_command(), &self.path("serve.log"));
        let connection = eventually("serve to be ready", || {
            assert_eq!(process.exit_status(), None, "serve ended");
            self.read_connection().filter(|connection| connection["pid"] == process.id())
        });
        self.process = Some(process);
        self.admin.aim(&connection.text("url"), &connection.text("api_key"));
    }

    fn read_connection(&self) -> Option<Value> {
        serde_json::from_slice(&fs::read(self.data().join("connection.json")).ok()?).ok()
    }

    pub fn connection(&self) -> Value {
        self.read_connection().expect("connection.json")
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("a running server").signal(signal);
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.process.take().expect("a running server").wait()
    }

    /// `kill -9`.
    pub fn crash(&mut self) {
        self.signal(Signal::KILL);
        self.wait_for_exit();
    }

    /// SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait_for_exit().code(), Some(0));
    }

    pub fn lose_views(&self) {
        fs::remove_dir_all(self.data().join("views")).unwrap();
    }

    pub fn crash_and_restart(&mut self) {
        self.crash();
        self.launch();
    }

    /// Crashes, and comes back with nothing but the log.
    pub fn crash_and_rebuild(&mut self) {
        self.crash();
        self.lose_views();
        self.launch();
    }

    /// A connection to the managed broker's public account.
    pub fn nats(&self) -> Nats {
        Nats::connect(&self.connection().text("nats_url"))
    }

    /// The command line, pointed at this server with the admin key.
    pub fn cli_command(&self, arguments: &[&str]) -> Command {
        let mut command = weir_command();
        command.args(arguments).env("WEIR_URL", self.url()).env("WEIR_API_KEY", self.key());
        command
    }

    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.cli_command(arguments))
    }
}

impl Deref for Weir {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Drop for Weir {
    fn drop(&mut self) {
        self.process = None;
        // A managed broker may outlive a killed server. So do supervisors, which take their agents with them if asked.
        for (pid, arguments) in processes_using(self.directory.path()) {
            let _ =
                kill_process(pid, if arguments.starts_with("weir supervise") { Signal::TERM } else { Signal::KILL });
        }
        if std::thread::panicking() {
            eprintln!("--- serve printed:\n{:.6000}", self.output());
        }
    }
}
