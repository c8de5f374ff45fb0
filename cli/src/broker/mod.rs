//! The managed broker: a nats-server on loopback that lives and dies with weir. Its files are in `DIR/broker/`.

mod binary;
mod debian;
mod process;
mod release;
mod settings;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::binary::find as find_binary;
use self::process::{Launcher, Process};
use self::settings::{Settings, User};
use crate::{data_dir, output};

const FIRST_RESTART_DELAY: Duration = Duration::from_millis(50);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(5);
/// Another program can take a port between weir finding it free and the broker binding it.
const MAX_PORT_ATTEMPTS: u32 = 5;

/// A running broker. Dropping it also stops it, but without waiting.
pub struct Broker {
    /// weir's user in the account that holds the log.
    pub private_url: String,
    /// weir's user in the account that holds the feed, the inbox and the tools.
    pub public_url: String,
    /// The user that people and their programs get, in the public account.
    pub operator_url: String,
    keep_running: DropGuard,
    stopped: oneshot::Receiver<()>,
}

impl Broker {
    /// Returns once the broker takes connections. The caller must hold the data directory's lock.
    pub async fn start(data_dir: &Path) -> Result<Broker> {
        let directory = std::path::absolute(data_dir.join("broker"))?;
        data_dir::create_private_dir(&directory)?;
        let launcher = Launcher { binary: binary::find_or_fetch().await?, directory };

        let stop = CancellationToken::new();
        let keep_running = stop.clone().drop_guard();
        let (report_start, started) = oneshot::channel();
        let (report_stop, stopped) = oneshot::channel();
        // Linux signals the broker when the *thread* that started it ends, so that thread is the broker's alone.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("broker".into()).spawn(move || {
            runtime.block_on(async {
                match first_launch(&launcher).await {
                    Ok((process, settings)) => {
                        let _ = report_start.send(Ok(settings.clone()));
                        supervise(&launcher, &settings, process, &stop).await;
                    }
                    Err(error) => drop(report_start.send(Err(error))),
                }
            });
            let _ = report_stop.send(());
        })?;

        let settings = started.await.context("the broker's supervisor ended")??;
        Ok(Broker {
            private_url: settings.url(User::Private),
            public_url: settings.url(User::Public),
            operator_url: settings.url(User::Operator),
            keep_running,
            stopped,
        })
    }

    /// The private one, then the public one.
    pub fn accounts(&self) -> [weir_workers::nats::Access; 2] {
        [&self.private_url, &self.public_url].map(|url| url.clone().into())
    }

    /// Returns once the broker has flushed its store and ended.
    pub async fn stop(self) {
        drop(self.keep_running);
        let _ = self.stopped.await;
    }
}

async fn first_launch(launcher: &Launcher) -> Result<(Process, Settings)> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        // This comes first, because a broker that outlived its weir would still be on the port.
        let store = launcher.claim_store().await?;
        let mut settings = Settings::load_or_create(&launcher.directory)?;
        if !settings.port_is_free() {
            let taken = settings.port;
            settings.move_to_free_port(&launcher.directory)?;
            output::say(format!(
                "Another program has taken the broker's port {taken}, so it moves to {}. \
                 NATS clients need the new nats_url from connection.json.",
                settings.port
            ));
        }
        match launcher.launch(store, &settings).await {
            Err(_) if attempts < MAX_PORT_ATTEMPTS && !settings.port_is_free() => {}
            outcome => return Ok((outcome?, settings)),
        }
    }
}

/// Restarts the broker whenever it ends, always on the same port: that is where its clients are retrying.
async fn supervise(launcher: &Launcher, settings: &Settings, mut process: Process, stop: &CancellationToken) {
    let mut delay = FIRST_RESTART_DELAY;
    loop {
        let since = Instant::now();
        let Some(ending) = stop.run_until_cancelled(process.ended()).await else { return process.stop().await };
        tracing::warn!("the broker ended ({ending}); starting it again");
        if since.elapsed() > LONGEST_RESTART_DELAY {
            delay = FIRST_RESTART_DELAY;
        }
        let relaunch = async {
            loop {
                tokio::time::sleep(delay).await;
                delay = LONGEST_RESTART_DELAY.min(delay * 2);
                match async { launcher.launch(launcher.claim_store().await?, settings).await }.await {
                    Ok(process) => return process,
                    Err(error) => tracing::error!("{error:#}"),
                }
            }
        };
        let Some(relaunched) = stop.run_until_cancelled(relaunch).await else { return };
        process = relaunched;
    }
}
