//! Measures the `weir` binary from outside, on loopback servers that it starts itself.

mod chart;
mod cluster;
mod compare;
mod corners;
mod faults;
mod feed;
mod figures;
mod http;
mod load;
mod process;
mod receiver;
mod restate;
mod round;
mod runs;
mod tool;
mod weir;
mod workspace;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::network::isolated;

/// Measures weir from outside. Linux only: memory and CPU time come from /proc.
#[derive(Parser)]
struct Arguments {
    /// The weir binary to measure [default: a release build of this workspace]
    #[arg(long, global = true, value_name = "PATH")]
    weir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a NATS tool that answers every call with 100 bytes
    Tool(tool::Options),
    /// Time weir alone on runs whose steps call that tool
    Runs(runs::Options),
    /// Time weir and Restate in alternating rounds
    Compare(compare::Options),
    /// Time everything else, each at two sizes
    Corners(corners::Options),
    /// Time weir on three brokers, and its failovers
    Cluster(cluster::measure::Options),
    /// Break brokers and workers under load, and check that nothing is lost or repeated
    Faults(faults::Options),
}

// One thread, because the load generator shares its cores with what it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Arguments { weir, command } = Arguments::parse();
    // A thousand subscribers do not fit in the usual 1,024 open files. The servers inherit this limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    let binary = || workspace::weir_binary(weir.as_deref());
    match command {
        Command::Tool(options) => tool::serve(options).await,
        Command::Runs(options) => until_interrupted(runs::run(&binary()?, options)).await,
        Command::Compare(options) => until_interrupted(compare::run(&binary()?, options)).await,
        Command::Corners(options) => until_interrupted(corners::run(&binary()?, options)).await,
        Command::Cluster(options) => {
            until_interrupted(isolated(binary, |folder| cluster::measure::run(folder, options))).await
        }
        Command::Faults(options) => until_interrupted(isolated(binary, |folder| faults::run(folder, options))).await,
    }
}

/// Dropping the work stops its servers and removes their data.
async fn until_interrupted(work: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        result = work => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}
