use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use weir_workers::Account;
use weir_workers::backup::{Summary, restore};
use weir_workers::nats::Access;

use super::backup;
use crate::broker::Broker;
use crate::data_dir::{self, DataDir};
use crate::nats::BrokerOptions;
use crate::{output, serve};

#[derive(Args)]
pub struct Options {
    /// What `weir backup` wrote
    file: PathBuf,
    /// A data directory that has no log [default: the user's data directory]
    #[arg(long, env = "WEIR_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// An outside broker's private account, to restore there instead
    #[arg(long, env = "WEIR_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    /// Its public account [default: the same as --nats]
    #[arg(long, env = "WEIR_NATS_PUBLIC", value_name = "URL", hide_env_values = true)]
    nats_public: Option<String>,
    /// A namespace that has never been used [default: the backup's]
    #[arg(long, env = "WEIR_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    /// The configuration of `weir serve`, for any of these that are not given
    #[arg(long, env = "WEIR_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: BrokerOptions,
}

pub async fn run(Options { file, data, nats, nats_public, namespace, config, json, broker }: Options) -> Result<()> {
    crate::logging::log_to_stderr("warn");
    let place =
        serve::Options { data, nats, nats_public, namespace, config, broker, ..Default::default() }.with_file()?;
    let outside = place.outside_accounts().await?;
    let summary = backup::check(&file)?;
    let namespace = place.namespace.unwrap_or_else(|| summary.namespace.clone());
    weir_workers::check_namespace(&namespace)?;
    let source = (file.as_path(), &summary);
    match outside {
        Some(accounts) => write(source, accounts, &namespace).await?,
        None => into_directory(source, &data_dir::or_default(place.data)?, &namespace).await?,
    }
    summary.lacks.iter().for_each(output::warn);
    if json {
        output::print_json(&json!(Summary { namespace, ..summary }));
    } else {
        output::say(format!("Restored {}.", backup::describe(&summary)));
        output::say(format!("Serve it with `--namespace {namespace}`. Its effects stay paused until `weir resume`."));
    }
    Ok(())
}

/// The broker's store is made beside its place, and moves in once it is whole.
async fn into_directory(source: (&Path, &Summary), directory: &Path, namespace: &str) -> Result<()> {
    let data = DataDir::lock(directory)?;
    let (store, staging) = (data.path().join("broker"), data.path().join("restoring"));
    ensure!(
        !store.exists(),
        "{} already has a log, and a restore never goes over existing data; choose another --data",
        directory.display()
    );
    if staging.exists() {
        std::fs::remove_dir_all(&staging).with_context(|| format!("cannot remove {}", staging.display()))?;
    }
    let written = async {
        let broker = Broker::start(&staging).await?;
        let written = write(source, broker.accounts(), namespace).await;
        broker.stop().await;
        written?;
        std::fs::rename(staging.join("broker"), store)?;
        Ok(std::fs::File::open(data.path())?.sync_all()?)
    };
    let written = written.await;
    drop(std::fs::remove_dir_all(&staging));
    written
}

async fn write(source: (&Path, &Summary), [private, public]: [Access; 2], namespace: &str) -> Result<()> {
    let (private, public) =
        tokio::try_join!(Account::connect(&private, namespace), Account::connect(&public, namespace))?;
    let style = ProgressStyle::with_template("restoring {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(source.1.bytes).with_style(style).with_finish(ProgressFinish::AndClear);
    super::unless_interrupted(restore(source, (&private, &public), |bytes| bar.set_position(bytes))).await
}
