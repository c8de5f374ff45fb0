//! The `weir` binary: a worker with its managed broker, and the commands that talk to one.

mod broker;
mod client;
mod commands;
mod data_dir;
mod display;
mod documents;
#[cfg(test)]
mod fuzz;
mod host;
mod logging;
mod nats;
mod output;
mod serve;
mod workstation;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs AI agents durably on NATS JetStream
#[derive(Parser)]
#[command(name = "weir", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a worker, with a broker of its own unless --nats names one
    Serve(Box<serve::Options>),
    /// Offer this machine for launching agents, over NATS
    Host(Box<host::Options>),
    #[command(hide = true)]
    Supervise { directory: std::path::PathBuf },
    #[command(hide = true)]
    SandboxInit,
    /// See weir at work, on a temporary server with sample agents
    Demo(commands::demo::Options),
    #[command(flatten)]
    Client(Box<commands::Command>),
}

/// Exits with 0 when done and 1 on failure; clap exits with 2 on a wrong call.
fn main() -> ExitCode {
    let command = Cli::parse().command;
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but the NATS client is built on it too")]
    rustls::crypto::ring::default_provider().install_default().expect("this is the only place that installs one");
    let outcome = match command {
        Command::Serve(options) => run_on(Builder::new_multi_thread(), serve::run(*options)),
        Command::Host(options) => run_on(Builder::new_current_thread(), host::run(*options)),
        Command::Supervise { directory } => run_on(Builder::new_current_thread(), weir_launchers::supervise(directory)),
        Command::SandboxInit => {
            run_on(Builder::new_current_thread(), async { std::process::exit(weir_launchers::init_sandbox().await?) })
        }
        Command::Demo(options) => run_on(Builder::new_multi_thread(), commands::demo::run(options)),
        // Starting worker threads would cost a client more than its one request does.
        Command::Client(command) => run_on(Builder::new_current_thread(), command.run()),
    };
    match outcome.and_then(|()| output::finish()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}

fn run_on(mut runtime: Builder, command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = runtime.enable_all().thread_stack_size(weir_schemas::limits::STACK_BYTES).build()?;
    let outcome = runtime.block_on(command);
    // A blocking thread may be waiting for a broker that has just been stopped.
    runtime.shutdown_background();
    outcome
}
