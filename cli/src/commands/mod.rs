//! The commands that a person types, one to a file.

mod apply;
mod approvals;
mod arguments;
mod attach;
mod backup;
mod completions;
mod console;
mod decide;
pub mod demo;
mod doctor;
mod events;
mod fetch;
mod install;
mod list;
mod login;
mod logs;
mod new;
mod replay;
mod resolve;
mod restore;
mod resume;
mod run;
mod runs;
mod show;
mod spawn;
mod status;
mod stop;
mod trace;
mod verify;
mod whoami;

use anyhow::Result;
use clap::Subcommand;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Subcommand)]
pub enum Command {
    /// Bring templates, tools and agents in line with files
    Apply(apply::Options),
    /// List the definitions and templates that can be spawned
    List(arguments::Common),
    /// Show a definition, a template, an agent or a tool
    Show(show::Options),
    /// Start a project that holds something to spawn
    New(new::Options),
    /// Spawn an agent from a workstation's definition or a template
    Spawn(spawn::Options),
    /// List the live agents
    Status(status::Options),
    /// Revoke an agent and all that it spawned, and take a workstation's files out
    Stop(stop::Options),
    /// Show or follow what a launched agent prints
    Logs(logs::Options),
    /// Join a sandbox's terminal
    Attach(attach::Options),
    /// Get the project back from a sandbox that worked on a copy
    Fetch(fetch::Options),
    /// Run an agent and print its answer
    Run(run::Options),
    /// List runs, newest first
    Runs(runs::Options),
    /// List or follow events, oldest first
    Events(events::Options),
    /// Show a run as a timeline
    Trace(trace::Options),
    /// Check that a run's decisions come out the same again, calling nothing
    Replay(replay::Options),
    /// List the calls that wait for approval
    Approvals(approvals::Options),
    /// Let a call go ahead
    Approve(decide::Options),
    /// Refuse a call, which fails its step
    Deny(decide::Options),
    /// Say what became of a write whose outcome is unknown
    Resolve(resolve::Options),
    /// Check the log, its objects and the views, or a backup
    Verify(verify::Options),
    /// Copy a running server's log, objects and keys to a file
    Backup(backup::Options),
    /// Write a backup into an empty data directory or namespace
    Restore(restore::Options),
    /// Let calls, launches and timers go on after a restore
    Resume(resume::Options),
    /// Log in to a server, with a key or at its identity provider
    Login(login::Options),
    /// Forget the login
    Logout(arguments::Common),
    /// Show the server in use, and the key's role there
    Whoami(arguments::Common),
    /// Print a one-time link that signs a browser in to the console
    Console(arguments::Common),
    /// Check the broker, the server, the container runtime, the model and the catalogue
    Doctor(Box<doctor::Options>),
    /// Print a shell's completion script
    Completions(completions::Options),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Apply(options) => apply::run(options).await,
            Self::List(options) => list::run(options).await,
            Self::Show(options) => show::run(options).await,
            Self::New(options) => new::run(options).await,
            Self::Spawn(options) => spawn::run(options).await,
            Self::Status(options) => status::run(options).await,
            Self::Stop(options) => stop::run(options).await,
            Self::Logs(options) => logs::run(options).await,
            Self::Run(options) => run::run(options).await,
            Self::Runs(options) => runs::run(options).await,
            Self::Events(options) => events::run(options).await,
            Self::Trace(options) => trace::run(options).await,
            Self::Replay(options) => replay::run(options).await,
            Self::Approvals(options) => approvals::run(options).await,
            Self::Approve(options) => decide::run(options, "approve").await,
            Self::Deny(options) => decide::run(options, "deny").await,
            Self::Resolve(options) => resolve::run(options).await,
            Self::Verify(options) => verify::run(options).await,
            Self::Backup(options) => backup::run(options).await,
            Self::Restore(options) => restore::run(options).await,
            Self::Resume(options) => resume::run(options).await,
            Self::Attach(options) => attach::run(options).await,
            Self::Fetch(options) => fetch::run(options).await,
            Self::Login(options) => login::run(options).await,
            Self::Logout(options) => login::log_out(options).await,
            Self::Doctor(options) => doctor::run(*options).await,
            Self::Whoami(options) => whoami::run(options).await,
            Self::Console(options) => console::run(options).await,
            Self::Completions(options) => completions::run(options),
        }
    }
}

/// Turns Ctrl-C or SIGTERM into an error, so that what is half written is cleared away.
async fn unless_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        outcome = work => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    anyhow::bail!("interrupted")
}
