//! Checks what weir depends on, as `weir serve` would find it on this machine. It starts and fetches nothing.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use weir_launchers::Launchers;
use weir_workers::nats::Fsync;
use weir_workers::{Model, ModelTable};

use super::whoami;
use crate::client::Target;
use crate::display::{count, one_line, text};
use crate::host::Launching;
use crate::output::{self, BAD, FAINT, GOOD, PENDING, PLAIN, Text};
use crate::workstation::Catalogue;
use crate::{broker, serve};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    serve: serve::Options,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// Something optional is absent.
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    detail: String,
    fix: Option<String>,
}

fn ok(detail: impl Into<String>) -> Finding {
    Finding { status: Status::Ok, detail: detail.into(), fix: None }
}

fn warning(detail: impl Into<String>, fix: &str) -> Finding {
    Finding { status: Status::Warning, detail: detail.into(), fix: Some(fix.to_owned()) }
}

fn failed(detail: impl Into<String>, fix: &str) -> Finding {
    Finding { status: Status::Failed, ..warning(detail, fix) }
}

/// `fix` is for any error.
async fn check(
    name: &'static str,
    fix: &str,
    checking: impl Future<Output = Result<Finding>>,
) -> (&'static str, Finding) {
    let outcome = tokio::time::timeout(PATIENCE, checking).await.context("there was no answer in time").flatten();
    (name, outcome.unwrap_or_else(|error| failed(format!("{error:#}"), fix)))
}

pub async fn run(Options { json, serve }: Options) -> Result<()> {
    let mut serve = serve.with_file()?;
    let settling = async { serve.settle().map(|_| ok("the settings fit together")) };
    let config = check("config", "mend that setting; `weir serve` refuses to start with it", settling).await;
    let (target, model) = (Target::with_data(serve.data.take()), std::mem::take(&mut serve.model));
    let outside_fix = "see that the broker runs, with JetStream, and that --nats has its address and credentials";
    let managed_fix = "name a nats-server 2.12 or later in WEIR_NATS_SERVER, or unset that to let weir fetch one";
    let broker_fix = if serve.nats.is_some() { outside_fix } else { managed_fix };
    let (broker, server, runtime, model, catalogue) = tokio::join!(
        check("broker", broker_fix, check_broker(&serve)),
        check(
            "server",
            "see that it runs, and check WEIR_URL and WEIR_API_KEY or run `weir login`",
            check_server(&target)
        ),
        check("containers", "check that server's address and credentials", check_runtime(&serve.launch)),
        check("model", "check WEIR_MODEL_URL, WEIR_MODEL and WEIR_MODEL_KEY, or [model]", check_model(model)),
        check("catalogue", "set WEIR_CATALOG to a catalogue's folder, or unset it", async { check_catalogue() }),
    );
    let findings = [config, broker, server, runtime, model, catalogue];

    let failures = findings.iter().filter(|(_, finding)| finding.status == Status::Failed).count();
    if json {
        let checks = findings
            .iter()
            .map(|(name, it)| json!({"name": name, "status": it.status, "detail": it.detail, "fix": it.fix}));
        output::print_json(&json!({"ok": failures == 0, "checks": checks.collect::<Vec<_>>()}));
    } else {
        findings.iter().for_each(print);
    }
    ensure!(failures == 0, "{} failed", count(failures, "check"));
    Ok(())
}

fn print((name, Finding { status, detail, fix }): &(&str, Finding)) {
    let (word, style) = match status {
        Status::Ok => ("ok", GOOD),
        Status::Warning => ("warning", PENDING),
        Status::Failed => ("failed", BAD),
    };
    let detail = one_line(detail.lines().next().unwrap_or_default());
    output::print(Text::styled(style, format!("{word:<9}")).and(PLAIN, format!("{name:<12}{detail}")));
    fix.iter().for_each(|fix| output::print(Text::styled(FAINT, format!("{:21}fix: {fix}", ""))));
}

async fn check_broker(serve: &serve::Options) -> Result<Finding> {
    let Some([private, _]) = serve.named_accounts()? else {
        return Ok(match broker::find_binary().await? {
            Some(binary) => {
                ok(format!("managed, from {}; weir runs it with `sync_interval: always`", binary.display()))
            }
            None => warning(
                "there is no nats-server 2.12 or later on this machine",
                "`weir serve` fetches one; or install it on PATH, or name it in WEIR_NATS_SERVER",
            ),
        });
    };
    Ok(match serve.broker.fsync(&private).await? {
        Fsync::Always => ok("the outside broker answers, and has `sync_interval: always`"),
        Fsync::Lacking(brokers) => failed(
            format!("a power cut would lose acknowledged commands, since these do not fsync: {}", brokers.join(", ")),
            "set `sync_interval: always` in their `jetstream` block",
        ),
        Fsync::Unseen => warning(
            "the outside broker answers, but does not show whether it has `sync_interval: always`",
            "name its monitoring address with --nats-monitor",
        ),
    })
}

async fn check_server(target: &Target) -> Result<Finding> {
    let Some(client) = target.connect_if_running()? else {
        return Ok(warning("no local server is running", "run `weir serve`, or `weir login URL` for one elsewhere"));
    };
    let identity = whoami::identify(&client).await?;
    client.get_bytes(client.route(&["readyz"])).await.context("it is up, but has no leader; look at its broker")?;
    Ok(ok(format!("{} is ready, and the key's role is {}", client.url(), text(&identity["role"]))))
}

async fn check_runtime(launch: &Launching) -> Result<Finding> {
    // Nothing is launched, so the name, the folder and the API's address are not used.
    let host = launch.host("doctor".into(), "default", Path::new(""), Some("http://127.0.0.1".to_owned()))?;
    let mut answers = Launchers::new(host.launchers)?.check_runtimes().await.into_iter();
    let (_, containers) = answers.next().expect("every host looks for a container runtime");
    let mut working: Vec<&str> = containers.iter().map(|()| "Docker or Podman").collect();
    for (name, answer) in answers {
        answer.map_err(anyhow::Error::msg)?;
        working.push(name);
    }
    Ok(match containers {
        Err(cause) if working.is_empty() => warning(
            cause.split("; ").next().unwrap_or_default(),
            "for sandboxes and images, start Docker or `podman system service -t 0`, or name the socket with --docker",
        ),
        _ => ok(format!("{} answered", working.join(" and "))),
    })
}

async fn check_model(table: ModelTable) -> Result<Finding> {
    let Some(settings) = table.settle()? else {
        return Ok(warning(
            "none is set, so `model` steps use their `fallback`",
            "set WEIR_MODEL_URL, WEIR_MODEL and WEIR_MODEL_KEY",
        ));
    };
    Ok(match Model::new(settings).probe().await? {
        (name, true) => ok(format!("its server answers, and lists `{name}`")),
        (name, false) => warning(
            format!("its server answers, but does not list `{name}`"),
            "check WEIR_MODEL, and that WEIR_MODEL_URL ends in /v1",
        ),
    })
}

fn check_catalogue() -> Result<Finding> {
    let Some(catalogue) = Catalogue::find(&std::env::current_dir()?)? else {
        return Ok(warning("there is none here", "for workstations, make one with `weir new`, or set WEIR_CATALOG"));
    };
    let ((definitions, faults), root) = (catalogue.check(), catalogue.root.display());
    Ok(match faults.is_empty() {
        true => ok(format!("{} in {root}", count(definitions, "definition"))),
        false => failed(format!("{root}: {:#}", faults.report(false)), "mend the lines that are shown on stderr"),
    })
}
