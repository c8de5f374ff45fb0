//! `weir serve`: a worker, its API and, unless it is given one, its broker.

mod options;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use weir_api::Api;
use weir_workers::{Config, Progress, Worker};

pub use self::options::Options;
use self::options::Settled;
use crate::broker::Broker;
use crate::data_dir::{self, Connection, DataDir};
use crate::host;
use crate::logging::log_to_stderr;

/// How long a stop waits for clients that are slow to read their answers.
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Server {
    pub connection: Connection,
    sign_in_path: String,
    is_on_loopback: bool,
    worker: Arc<Worker>,
    /// `None` once it has ended.
    work: Option<JoinHandle<Result<()>>>,
    http: JoinHandle<std::io::Result<()>>,
    close_http: CancellationToken,
    hosting: CancellationToken,
    signals: [Signal; 2],
    broker: Option<Broker>,
    data: DataDir,
}

pub async fn run(options: Options) -> Result<()> {
    log_to_stderr("warn,weir=info");
    let is_unattended = options.unattended || crate::logging::is_json();
    let server = start(options).await?;
    tracing::info!(
        "serving {}; its admin key is in {}",
        server.connection.url,
        server.data.path().join("connection.json").display()
    );
    match server.is_watched() && !is_unattended {
        true => server.print_sign_in_link(),
        false => tracing::info!("`weir console` prints a link that signs in to the console"),
    }
    server.run_until_signal().await
}

pub async fn start(options: Options) -> Result<Server> {
    let mut options = options.with_file()?;
    let Settled { services, login, admin_key, spicedb } = options.settle()?;
    let outside = options.outside_accounts().await?;
    let Options { data, listen, namespace, host_name, launch, model, .. } = options;
    let model = model.settle()?;
    allow_many_files();

    let data = DataDir::lock(&data_dir::or_default(data)?)?;
    let listener = bind(listen.as_deref().unwrap_or("127.0.0.1:8080")).await?;
    let namespace = namespace.unwrap_or_else(|| "default".to_owned());
    let own_name = || if outside.is_some() { host::default_name(data.path()) } else { "local".into() };
    let host_name = host_name.map_or_else(own_name, Into::into);
    let launch = if outside.is_some() { launch.kept_apart_from(data.path()) } else { launch };
    let host = launch.host(host_name, &namespace, data.path(), Some(local_url(&listener)?))?;
    let (broker, [private, public], nats_url) = match outside {
        Some([private, public]) => {
            let nats_url = public.urls.clone();
            (None, [private, public], nats_url)
        }
        None => {
            let broker = Broker::start(data.path()).await?;
            let (accounts, nats_url) = (broker.accounts(), broker.operator_url.clone());
            (Some(broker), accounts, nats_url)
        }
    };
    let config = Config {
        namespace,
        private,
        public,
        is_sole_worker: broker.is_some(),
        views_path: data.path().join("views"),
        services,
        host: host.name.clone(),
        progress: Some(progress_bar()),
        spicedb,
        model,
    };
    let starting = async {
        let (worker, work) = Worker::start(config).await?;
        match worker.hosts().start_host(host).await {
            Ok(hosting) => Ok((worker, work, hosting)),
            Err(error) => {
                worker.close();
                drop(work.await);
                Err(error)
            }
        }
    };
    let (worker, work, hosting) = match starting.await {
        Ok(started) => started,
        Err(error) => {
            futures_util::future::OptionFuture::from(broker.map(Broker::stop)).await;
            return Err(error);
        }
    };

    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let (api, close_http) = (Api::new(worker.clone(), admin_key, login), CancellationToken::new());
    let connection = Connection {
        url: local_url(&listener)?,
        api_key: api.admin_key().to_owned(),
        nats_url: Some(nats_url),
        pid: std::process::id(),
    };
    let (sign_in_path, is_on_loopback) = (api.sign_in_path(), listener.local_addr()?.ip().is_loopback());
    let http = tokio::spawn(api.serve(listener, close_http.clone().cancelled_owned()));
    connection.write(data.path())?;
    Ok(Server {
        connection,
        sign_in_path,
        is_on_loopback,
        worker,
        work: Some(work),
        http,
        close_http,
        hosting,
        signals,
        broker,
        data,
    })
}

impl Server {
    /// Whether a person reads its output. That of a service, a container or a cluster's worker is gathered with the
    /// logs, where a way in must not be.
    fn is_watched(&self) -> bool {
        let is_under_systemd = ["INVOCATION_ID", "JOURNAL_STREAM"].iter().any(|name| std::env::var_os(name).is_some());
        std::io::IsTerminal::is_terminal(&std::io::stdout())
            || (self.broker.is_some() && self.is_on_loopback && !is_under_systemd)
    }

    pub fn print_sign_in_link(&self) {
        let link = format!("{}{}", self.connection.url, self.sign_in_path);
        crate::output::print(format!("Open the console with this link, which works once, for 15 minutes:\n  {link}"));
    }

    /// Also returns, with the cause, if the worker cannot go on.
    pub async fn run_until_signal(mut self) -> Result<()> {
        let [terminate, interrupt] = &mut self.signals;
        let failure = tokio::select! {
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
            Some(ended) = futures_util::future::OptionFuture::from(self.work.as_mut()) => Some(ended),
        };
        match &failure {
            Some(_) => self.work = None,
            None => tracing::info!("stopping, once the calls in flight have ended"),
        }
        self.stop().await?;
        failure.unwrap_or(Ok(Ok(())))?
    }

    /// The API stays up while calls finish, since a tool may need it to.
    pub async fn stop(self) -> Result<()> {
        self.worker.wind_down().await;
        self.close_http.cancel();
        drop(tokio::time::timeout(CLIENT_PATIENCE, self.http).await);
        // Only now, since the host answers for logs, chat and terminals.
        self.hosting.cancel();
        self.worker.close();
        let ended = futures_util::future::OptionFuture::from(self.work).await;
        futures_util::future::OptionFuture::from(self.broker.map(Broker::stop)).await;
        data_dir::remove_if_present(&self.data.path().join("connection.json"))?;
        ended.unwrap_or(Ok(Ok(())))?
    }
}

/// Each subscriber, each call in flight and each launch takes some.
pub fn allow_many_files() {
    let most_files = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
}

async fn bind(address: &str) -> Result<TcpListener> {
    const BACKLOG: u32 = 4_096;
    let bound = async {
        let address = tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bound.await.with_context(|| format!("cannot listen on {address}; choose another HOST:PORT with --listen"))
}

fn local_url(listener: &TcpListener) -> Result<String> {
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            std::net::Ipv4Addr::LOCALHOST.into()
        } else {
            std::net::Ipv6Addr::LOCALHOST.into()
        });
    }
    Ok(format!("http://{address}"))
}

/// Shown on a terminal while the worker reads what its views lack.
fn progress_bar() -> Progress {
    let style = ProgressStyle::with_template("reading the log {wide_bar} {human_pos}/{human_len} frames, {eta} left");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("a valid template"))
        .with_finish(indicatif::ProgressFinish::AndClear);
    Box::new(move |read, total| {
        if bar.length().is_none() {
            tracing::info!("bringing the views up to date with {total} frames of the log");
            bar.set_length(total);
        }
        bar.set_position(read);
    })
}
