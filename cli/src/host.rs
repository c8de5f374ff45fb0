//! `weir host`, and the settings that it shares with the host inside `weir serve`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio::signal::unix::{SignalKind, signal};
use url::Url;
use weir_launchers::{Cluster, OpenSandbox, Settings};
use weir_schemas::{Digest, Name};
use weir_workers::hosts::{HostConfig, Link};

use crate::client::variable;
use crate::data_dir::{self, DataDir};
use crate::nats::Login;
use crate::serve;

/// Where a cluster puts a pod's own credentials.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(clap::Args)]
pub struct Options {
    /// What spawns call this machine
    #[arg(long, env = "WEIR_HOST_NAME", value_name = "NAME")]
    name: String,
    /// The broker's private account, as the workers have it
    #[arg(long, env = "WEIR_NATS", value_name = "URL", hide_env_values = true)]
    nats: String,
    /// Which log on that broker
    #[arg(long, env = "WEIR_NAMESPACE", value_name = "NAME", default_value = "default")]
    namespace: String,
    /// Where to keep its launches and their logs [default: hosts/NAMESPACE/NAME in the user's data directory]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    login: Login,
    #[command(flatten)]
    launch: Launching,
}

#[derive(clap::Args, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Launching")]
pub struct Launching {
    /// weir's API as launched agents reach it [default: where `serve` listens; `host` takes WEIR_URL]
    #[arg(long, env = "WEIR_AGENT_URL", value_name = "URL")]
    agent_url: Option<String>,
    /// The socket of Docker or Podman [default: DOCKER_HOST, else the usual places]
    #[arg(long, env = "WEIR_DOCKER", value_name = "SOCKET")]
    docker: Option<String>,
    /// Run images as pods, through this API server or `in-cluster`
    #[arg(long, env = "WEIR_KUBERNETES", value_name = "URL")]
    kubernetes: Option<String>,
    /// Where to create them [default: weir's own in a cluster, else default]
    #[arg(long, env = "WEIR_KUBERNETES_NAMESPACE", value_name = "NAME")]
    kubernetes_namespace: Option<String>,
    /// A file that holds the API server's bearer token
    #[arg(long, env = "WEIR_KUBERNETES_TOKEN_FILE", value_name = "FILE")]
    kubernetes_token_file: Option<PathBuf>,
    /// The API server's certificate authority, in PEM
    #[arg(long, env = "WEIR_KUBERNETES_CA_FILE", value_name = "FILE")]
    kubernetes_ca_file: Option<PathBuf>,
    /// Run sandboxes on this OpenSandbox server; its key is read from WEIR_OPENSANDBOX_KEY
    #[arg(long, env = "WEIR_OPENSANDBOX", value_name = "URL")]
    opensandbox: Option<String>,
    /// Where to keep launches and their logs [default: in --data; for `serve --nats`, in the user's state directory]
    #[arg(long, env = "WEIR_LAUNCHES", value_name = "DIR")]
    launches: Option<PathBuf>,
}

pub async fn run(Options { name, nats, namespace, data, login, launch }: Options) -> Result<()> {
    crate::logging::log_to_stderr("warn,weir=info");
    serve::allow_many_files();
    weir_schemas::names::check_name(&name).map_err(|cause| anyhow::anyhow!("--name {cause}"))?;
    let link = Link::connect(&login.access(nats), &namespace).await?;
    let data =
        data.map_or_else(|| data_dir::or_default(None).map(|data| data.join("hosts").join(&namespace).join(&name)), Ok);
    let data = DataDir::lock(&data?)?;
    let config = launch.host(name.as_str().into(), &namespace, data.path(), std::env::var("WEIR_URL").ok())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let _hosting = link.start_host(config).await?.drop_guard();
    tracing::info!("hosting launches as `{name}`");
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping; what was launched goes on, and the next start adopts it");
    Ok(())
}

/// For a worker among others. It is the same at each start, even if the data directory has been emptied.
pub fn default_name(data: &Path) -> Name {
    let node = std::process::Command::new("uname").arg("-n").output().map(|uname| uname.stdout).unwrap_or_default();
    let start = node.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').take(50);
    let machine: String = start.copied().map(char::from).collect();
    let place = Digest::of(&[&node, data.as_os_str().as_encoded_bytes()]).to_string();
    format!("{machine}-{place:.6}").trim_start_matches('-').into()
}

impl Launching {
    /// Paths in a file are relative to its `folder`.
    pub fn or(self, file: Launching, folder: &Path) -> Launching {
        let beside = |path: Option<PathBuf>| path.map(|path| folder.join(path));
        Launching {
            agent_url: self.agent_url.or(file.agent_url),
            docker: self.docker.or(file.docker),
            kubernetes: self.kubernetes.or(file.kubernetes),
            kubernetes_namespace: self.kubernetes_namespace.or(file.kubernetes_namespace),
            kubernetes_token_file: self.kubernetes_token_file.or(beside(file.kubernetes_token_file)),
            kubernetes_ca_file: self.kubernetes_ca_file.or(beside(file.kubernetes_ca_file)),
            opensandbox: self.opensandbox.or(file.opensandbox),
            launches: self.launches.or(beside(file.launches)),
        }
    }

    /// For a data directory that is only a cache: running agents cannot be rebuilt from the log.
    pub fn kept_apart_from(self, data: &Path) -> Launching {
        let own = format!("{:.16}", Digest::of(&[data.as_os_str().as_encoded_bytes()]).to_string());
        let state = dirs::state_dir().or_else(dirs::data_local_dir).map(|state| state.join("weir-launches").join(own));
        Launching { launches: self.launches.or(state), ..self }
    }

    pub fn host(&self, name: Name, namespace: &str, data: &Path, api_url: Option<String>) -> Result<HostConfig> {
        let api_url = self.agent_url.clone().or(api_url);
        let api_url = api_url.context("set --agent-url to weir's API, as agents on this machine reach it")?;
        let open_sandbox = self.opensandbox.as_deref().map(|url| http_url("--opensandbox", url)).transpose()?;
        let launchers = Settings {
            // A launch that one namespace does not know is stopped, so each has its own.
            directory: self.launches.as_ref().map_or(Ok(data.join("launches")), std::path::absolute)?.join(namespace),
            owner: Digest::of(&[namespace.as_bytes(), b" ", name.as_bytes()]).to_string(),
            api_url: http_url("--agent-url", &api_url)?,
            docker_socket: self.docker_socket()?,
            cluster: self.kubernetes.as_deref().map(|server| self.cluster(server)).transpose()?,
            open_sandbox: open_sandbox.map(|url| OpenSandbox { url, key: variable("WEIR_OPENSANDBOX_KEY") }),
        };
        Ok(HostConfig { name, launchers })
    }

    fn docker_socket(&self) -> Result<PathBuf> {
        let inherited = std::env::var("DOCKER_HOST").ok().filter(|host| host.starts_with("unix://"));
        match self.docker.as_ref().or(inherited.as_ref()).map(|named| named.trim_start_matches("unix://")) {
            Some(named) if named.contains("://") => {
                bail!("--docker takes a unix socket; run `weir host` on a remote machine")
            }
            Some(named) => Ok(named.into()),
            None => {
                let docker = PathBuf::from("/var/run/docker.sock");
                let podman =
                    dirs::runtime_dir().into_iter().chain(["/run".into()]).map(|run| run.join("podman/podman.sock"));
                Ok(std::iter::once(docker.clone()).chain(podman).find(|socket| socket.exists()).unwrap_or(docker))
            }
        }
    }

    fn cluster(&self, server: &str) -> Result<Cluster> {
        let own = |file: &str| (server == "in-cluster").then(|| Path::new(SERVICE_ACCOUNT).join(file));
        let own_namespace = own("namespace").and_then(|file| std::fs::read_to_string(file).ok());
        Ok(Cluster {
            url: http_url(
                "--kubernetes",
                if server == "in-cluster" { "https://kubernetes.default.svc" } else { server },
            )?,
            namespace: self.kubernetes_namespace.clone().or(own_namespace).unwrap_or_else(|| "default".to_owned()),
            token_file: self.kubernetes_token_file.clone().or(own("token")),
            ca_file: self.kubernetes_ca_file.clone().or(own("ca.crt")),
        })
    }
}

fn http_url(flag: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("{flag} must be an address such as https://example.com:8443, not `{text}`"))
}
