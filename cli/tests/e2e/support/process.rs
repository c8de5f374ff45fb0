//! Child processes that never outlive their test.

use std::fs::File;
use std::io::{Read, Seek};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::eventually;

/// The binary under test, with none of the caller's own `WEIR_*` and `OTEL_*` settings but the choice of nats-server.
pub fn weir_command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    for (name, _) in std::env::vars_os() {
        if ["WEIR_", "OTEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
            && name != "WEIR_NATS_SERVER"
        {
            command.env_remove(name);
        }
    }
    command.env_remove("INVOCATION_ID").env_remove("JOURNAL_STREAM");
    // No test may reach the machine's own containers.
    command.env("WEIR_DOCKER", "/nonexistent/weir-test/docker.sock");
    // Nor use the login of whoever runs it.
    command.env("XDG_CONFIG_HOME", "/nonexistent/weir-test/config");
    command.env("NO_PROXY", "127.0.0.1,localhost").stdin(Stdio::null());
    command
}

/// For a program that cannot be told to pick its own.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A child that is killed when dropped.
pub struct Process(Child);

impl Process {
    /// Starts `command`, appending all that it prints to the file `output`.
    pub fn spawn(command: &mut Command, output: &Path) -> Process {
        let file = File::options().create(true).append(true).open(output).unwrap();
        Process(command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap())
    }

    /// Starts a server, and waits until it takes connections on a loopback port.
    #[track_caller]
    pub fn listening(command: &mut Command, port: u16, output: &Path) -> Process {
        let mut process = Process::spawn(command, output);
        eventually("the server to listen", || {
            assert_eq!(process.exit_status(), None, "{}", std::fs::read_to_string(output).unwrap());
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        process
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process to end", || self.exit_status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The id and command line of each process that names `directory`, a test's own, in its arguments.
pub fn processes_using(directory: &Path) -> Vec<(Pid, String)> {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "pid=", "-o", "args="]).output().expect("ps");
    String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter(|line| line.contains(directory.to_str().unwrap()))
        .filter_map(|line| line.trim().split_once(' '))
        .filter_map(|(pid, arguments)| Some((Pid::from_raw(pid.parse().ok()?)?, arguments.trim().to_owned())))
        .collect()
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Finished {
        assert_eq!(self.code, Some(code), "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stdout)
    }
}

/// Runs `command` to its end.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
    command.stdout(files[0].try_clone().unwrap()).stderr(files[1].try_clone().unwrap());
    let code = Process(command.spawn().unwrap()).wait().code();
    let [stdout, stderr] = files.map(|mut file| {
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
        text
    });
    Finished { code, stdout, stderr }
}
