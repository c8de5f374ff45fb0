//! What only a sandbox needs of the desk and of its host.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_launchers::{Layout, Sandbox, Secret};
use weir_schemas::log::Agent;
use weir_schemas::workstation::{SandboxOptions, TerminalSize, Workstation};
use weir_schemas::{Failure, Name, Raw, Refusal};

use super::host::Host;
use super::{Link, ToDesk, ToHost};
use crate::Worker;
use crate::leadership::COMMAND_PATIENCE;
use crate::roles::Entitlement;

const SOURCE_RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Layout,
    Upload { offset: u64, piece: Vec<u8> },
    Type { keys: Vec<u8>, size: Option<TerminalSize> },
    Project { offset: u64 },
}

fn parts<'a>(worker: &'a Worker, agent: &'a Agent) -> Option<(&'a Workstation, &'a SandboxOptions, Entitlement<'a>)> {
    let workstation = agent.workstation.as_deref()?;
    let entitlement = worker.services.roles.entitlement(&agent.acting.as_ref()?.role, agent.tenant.as_ref());
    Some((workstation, workstation.sandbox.as_ref()?, entitlement))
}

/// Without its secrets: an order can be large enough to travel through the object store, which is on disk.
pub(super) fn describe(worker: &Worker, agent: &Agent, input: &Raw) -> Result<Option<Sandbox>, Refusal> {
    let Some((workstation, options, entitlement)) = parts(worker, agent) else { return Ok(None) };
    let definition = workstation.definition()?;
    if options.mount_inode.is_some() {
        worker.services.roles.check_mount(&workstation.path)?;
    }
    let input: serde_json::Value = input.decode().unwrap_or_default();
    let command = |has_terminal| definition.sandbox_command(workstation.platform, input["task"].as_str(), has_terminal);
    Ok(Some(Sandbox {
        command: command(options.terminal.is_some()),
        command_without_terminal: command(false),
        rules: entitlement.rules(&definition.compute.egress)?,
        secrets: Vec::new(),
        deadline: definition.compute.timeout_ms.map(|timeout_ms| agent.created_at.plus(timeout_ms).timestamp()),
        terminal: options.terminal,
        awaits_upload: options.awaits_upload,
        mount: options.mount_inode.map(|inode| (workstation.path.clone(), inode)),
    }))
}

pub(super) async fn fetch_secrets(worker: &Worker, id: &Name) -> Result<Result<Vec<Secret>, Failure>, Refusal> {
    worker.catch_up().await?;
    let agent = worker.views().await.agent(id).filter(|agent| agent.status.is_live());
    Ok(match agent.as_ref().and_then(|agent| parts(worker, agent)) {
        Some((_, options, entitlement)) => entitlement.fetch(&options.secrets).await,
        None => Ok(Vec::new()),
    })
}

impl Link {
    /// A host keeps none on disk, so it asks again after a restart. A sandbox that is running then waits for a source
    /// that is away, until its deadline.
    pub(super) async fn secrets(
        &self,
        agent: &Name,
        sandbox: &Sandbox,
        is_running: bool,
    ) -> Result<Vec<Secret>, Failure> {
        loop {
            let has_time = sandbox.deadline.is_none_or(|deadline| crate::now().timestamp() < deadline);
            match self.ask_desk::<Result<_, Failure>>(ToDesk::Secrets { agent: agent.clone() }).await {
                Err(failure) if is_running && has_time && failure.code == "secret_missing" => {
                    tracing::warn!("{agent} has no network for now: {}", failure.message)
                }
                outcome => return outcome,
            }
            tokio::time::sleep(SOURCE_RETRY_PAUSE).await;
        }
    }

    async fn send_on<T: serde::de::DeserializeOwned>(
        &self,
        host: &str,
        agent: &Name,
        errand: Errand,
    ) -> Result<T, Refusal> {
        self.ask_host(host, ToHost::Sandbox { agent: agent.clone(), errand }, COMMAND_PATIENCE).await
    }

    /// `None` until the host has begun with it.
    pub async fn layout(&self, host: &str, agent: &Name) -> Result<Option<Layout>, Refusal> {
        self.send_on(host, agent, Errand::Layout).await
    }

    pub async fn upload(&self, host: &str, agent: &Name, offset: u64, piece: Vec<u8>) -> Result<(), Refusal> {
        self.send_on(host, agent, Errand::Upload { offset, piece }).await
    }

    pub async fn type_in(
        &self,
        host: &str,
        agent: &Name,
        keys: Vec<u8>,
        size: Option<TerminalSize>,
    ) -> Result<(), Refusal> {
        self.send_on(host, agent, Errand::Type { keys, size }).await
    }

    /// `None` while the host is still collecting it.
    pub async fn read_project(&self, host: &str, agent: &Name, offset: u64) -> Result<Option<Vec<u8>>, Refusal> {
        self.send_on(host, agent, Errand::Project { offset }).await
    }
}

pub(super) async fn run_errand(host: &Host, request: &async_nats::Message, agent: Name, errand: Errand) {
    let (link, place) = (&host.link, host.launchers.place(&agent));
    match errand {
        Errand::Layout => link.reply(request, Ok(place.layout())).await,
        Errand::Upload { offset, piece } => link.reply(request, place.take_upload(offset, &piece)).await,
        Errand::Type { keys, size } => link.reply(request, host.launchers.type_in(&agent, keys, size).await).await,
        Errand::Project { offset } => {
            let is_collected = !host.tended.lock().contains_key(&agent) && place.layout().is_none();
            let detail =
                format!("the host keeps no project of `{agent}`: it was mounted, never ran, or ended long ago");
            let piece = is_collected.then(|| place.read_project(offset)).transpose();
            link.reply(request, piece.map_err(|_| Refusal::new(404, "project_not_found", detail))).await
        }
    }
}
