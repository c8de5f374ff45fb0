//! Where the server finds a sandbox's secret: a `[secrets.NAME]` table of the configuration file.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use weir_launchers::{Origin, Secret};
use weir_schemas::workstation::Egress;
use weir_schemas::{Failure, Name, limits};

/// Less than a host waits for the leader's answer.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretTable {
    env: Option<String>,
    file: Option<PathBuf>,
    command: Option<Vec<String>>,
    #[serde(default)]
    hosts: Vec<String>,
}

#[derive(Clone)]
pub struct Source {
    store: Store,
    hosts: Vec<Origin>,
}

#[derive(Clone)]
enum Store {
    Variable(String),
    File(PathBuf),
    Command { program: String, arguments: Vec<String>, folder: PathBuf },
}

impl SecretTable {
    /// Files are found, and commands run, in `folder`.
    pub fn settle(self, name: &str, folder: &Path) -> Result<Source> {
        let store = match (self.env, self.file, self.command.as_deref()) {
            (variable, None, None) => Store::Variable(variable.unwrap_or_else(|| name.to_owned())),
            (None, Some(file), None) => Store::File(folder.join(file)),
            (None, None, Some([program, arguments @ ..])) => {
                Store::Command { program: program.clone(), arguments: arguments.to_vec(), folder: folder.to_owned() }
            }
            _ => bail!("give one of `env`, `file` and a `command` that is not empty"),
        };
        Ok(Source { store, hosts: self.hosts.iter().map(|host| parse_host(host)).collect::<Result<_>>()? })
    }
}

/// It means HTTPS unless it says `http://`.
fn parse_host(text: &str) -> Result<Origin> {
    let (scheme, place) = text.trim().trim_end_matches('/').split_once("://").unwrap_or(("https", text.trim()));
    let is_one_host = Egress::parse(place).is_ok_and(|egress| !egress.host.starts_with('*'));
    let origin = Origin::of(&format!("{scheme}://{place}")).filter(|_| is_one_host);
    origin.with_context(|| {
        format!("`{text}` in `hosts` must be one host, such as api.example.com or http://10.0.0.5:8080")
    })
}

impl Source {
    pub fn variable(name: &str) -> Source {
        Source { store: Store::Variable(name.to_owned()), hosts: Vec::new() }
    }

    /// Whether it binds this variable's value to hosts.
    pub fn binds(&self, variable: &str) -> bool {
        !self.hosts.is_empty() && matches!(&self.store, Store::Variable(own) if own == variable)
    }

    pub fn file(&self) -> Option<&Path> {
        if let Store::File(path) = &self.store { Some(path) } else { None }
    }

    pub async fn fetch(self, name: Name) -> Result<Secret, Failure> {
        let late = |_| anyhow::anyhow!("it took over {} seconds", PATIENCE.as_secs());
        match tokio::time::timeout(PATIENCE, self.store.read()).await.map_err(late).flatten() {
            Ok(value) => Ok(Secret { name, value, hosts: self.hosts }),
            Err(cause) => {
                Err(Failure::new("secret_missing", format!("the server cannot get the secret {name}: {cause:#}")))
            }
        }
    }
}

impl Store {
    /// No error repeats what was read or printed, since errors go into the log.
    async fn read(&self) -> Result<String> {
        let bytes = match self {
            Store::Variable(name) => {
                let value =
                    std::env::var_os(name).with_context(|| format!("set {name} in the environment of `weir serve`"))?;
                read_capped(value.as_encoded_bytes()).await?
            }
            Store::File(path) => {
                read_capped(
                    tokio::fs::File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?,
                )
                .await?
            }
            Store::Command { program, arguments, folder } => {
                let mut command = tokio::process::Command::new(program);
                command.args(arguments).current_dir(folder).kill_on_drop(true);
                let running = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
                let mut running = running.with_context(|| format!("cannot run `{program}`"))?;
                let printed = read_capped(running.stdout.take().expect("piped")).await?;
                let status = running.wait().await?;
                ensure!(status.success(), "`{program}` ended with {status}; run it by hand to see why");
                printed
            }
        };
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).context("it is not UTF-8 text")?;
        let value = text.trim_start_matches('\u{feff}').trim();
        ensure!(!value.is_empty(), "it is empty");
        Ok(value.to_owned())
    }
}

async fn read_capped(source: impl AsyncRead + Unpin) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limits::SECRET_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() <= limits::SECRET_BYTES, "it is over {} KiB", limits::SECRET_BYTES >> 10);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_secret_reads_the_same_however_it_was_saved_or_says_why_not() {
        let fetch = async |script: &str| {
            let command = Some(["sh", "-c", script].map(str::to_owned).to_vec());
            let source = SecretTable { env: None, file: None, command, hosts: vec![] }.settle("A", Path::new("/"));
            source.unwrap().fetch("A".into()).await.map(|secret| secret.value).unwrap_or_else(|failure| failure.message)
        };
        for script in ["printf value", r"printf '\357\273\277value\r\n'", r"printf '\nvalue \n\n'"] {
            assert_eq!(fetch(script).await, "value");
        }
        for (script, cause) in [
            ("true", "is empty"),
            (r"printf '\377\376v\000'", "not UTF-8"),
            ("yes", "over 16 KiB"),
            ("echo value; echo value >&2; exit 3", "status: 3"),
        ] {
            let message = fetch(script).await;
            assert!(message.contains(cause) && !message.contains("value"), "{message}");
        }
    }

    #[test]
    fn a_bound_host_means_https_unless_it_says_otherwise() {
        let read = |text| parse_host(text).ok().map(|origin| (origin.is_tls, origin.host.to_string(), origin.port));
        assert_eq!(read("API.example.com"), Some((true, "api.example.com".to_owned(), 443)));
        assert_eq!(read("http://10.0.0.5:8080/"), Some((false, "10.0.0.5".to_owned(), 8080)));
        assert_eq!(["*.example.com", "example.com/v1", "ftp://example.com", ""].map(read), [const { None }; 4]);
    }
}
