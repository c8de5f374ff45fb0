//! A workstation, as a sandbox on an OpenSandbox server, which does the filtering and holds the bound secrets. It is
//! found again by a label with its agent's id, and its agent is one command in the background there.

mod daemon;
mod requests;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use url::Url;
use weir_schemas::workstation::{SANDBOX_HOME, SANDBOX_PROJECT};

use self::daemon::Daemon;
use crate::launch::Exit;
use crate::rest::{self, Api, PATIENCE, passing};
use crate::sandbox::files::{ARCHIVE, Layout};
use crate::sandbox::{Sandbox, check_command, is_past, timed_out};
use crate::{Attempt, Fault, Launch, Launcher, Place, Started};

const KEY_HEADER: &str = "open-sandbox-api-key";
/// Holds `null` from before the command is sent, which is therefore never sent twice, and then its id.
const COMMAND_FILE: &str = "command.json";
const CURSOR_FILE: &str = "cursor.json";
const INNER_ARCHIVE: &str = "/tmp/weir-files.tar";
const PROJECT_ARCHIVE: &str = "/tmp/weir-project.tar";
const POLL: Duration = Duration::from_millis(500);
/// Creating includes pulling the image.
const START_PATIENCE: Duration = Duration::from_secs(15 * 60);

pub struct OpenSandbox {
    pub url: Url,
    pub key: Option<String>,
}

pub struct OpenSandboxes {
    url: Url,
    key: HeaderMap,
    api: Api,
    client: Client,
}

#[derive(Deserialize)]
struct Found {
    id: String,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    state: String,
    message: Option<String>,
}

impl Found {
    fn has_ended(&self) -> bool {
        matches!(&*self.status.state, "Stopping" | "Terminated" | "Failed")
    }
}

impl OpenSandboxes {
    pub fn new(OpenSandbox { url, key }: OpenSandbox) -> anyhow::Result<OpenSandboxes> {
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            headers.insert(
                KEY_HEADER,
                HeaderValue::try_from(key).map_err(|_| anyhow::anyhow!("OpenSandbox's key is not a key"))?,
            );
        }
        let client = rest::client(&url).build()?;
        Ok(OpenSandboxes {
            api: Api(format!("OpenSandbox at {}", url.origin().ascii_serialization())),
            url,
            key: headers,
            client,
        })
    }

    fn call(&self, method: Method, path: &str) -> RequestBuilder {
        let base = self.url.as_str().trim_end_matches('/').trim_end_matches("/v1");
        self.client.request(method, format!("{base}/v1/sandboxes{path}")).headers(self.key.clone()).timeout(PATIENCE)
    }

    async fn find(&self, place: &Place) -> Result<Option<Found>, Fault> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Found>,
        }
        let request =
            self.call(Method::GET, "").query(&[("metadata", format!("{}={}", requests::AGENT_LABEL, place.agent))]);
        let page: Option<Page> = self.api.find("list its sandboxes", request).await.map_err(passing)?;
        Ok(page.and_then(|page| page.items.into_iter().next()))
    }

    async fn daemon(&self, found: &Found) -> Result<Daemon<'_>, Fault> {
        #[derive(Deserialize)]
        struct Endpoint {
            endpoint: String,
            headers: Option<HashMap<String, String>>,
        }
        let request = self.call(Method::GET, &format!("/{}/endpoints/{}", found.id, daemon::PORT));
        let endpoint = self.api.find("show the sandbox's address", request).await?;
        let Endpoint { endpoint, headers } = endpoint.ok_or_else(|| Fault::lost("sandbox"))?;
        let headers = HeaderMap::try_from(&headers.unwrap_or_default()).map_err(|error| self.api.unreachable(error))?;
        Ok(Daemon { api: &self.api, client: &self.client, url: format!("{}://{endpoint}", self.url.scheme()), headers })
    }

    /// Creates it if it is not there, and waits until it runs.
    async fn bring_up(&self, launch: &Launch, sandbox: &Sandbox, unwanted: &CancellationToken) -> Result<Found, Fault> {
        if self.find(&launch.place).await?.is_none() {
            let request = self.call(Method::POST, "").timeout(START_PATIENCE).json(&requests::create(launch, sandbox));
            self.api.send("create the sandbox", request, &[]).await?;
        }
        let began = Instant::now();
        loop {
            let found = self.find(&launch.place).await?.ok_or_else(|| Fault::lost("sandbox"))?;
            if found.status.state == "Running" {
                return Ok(found);
            } else if found.has_ended() || began.elapsed() > START_PATIENCE {
                let Status { state, message } = found.status;
                return Err(Fault::failed(format!("its sandbox is {state}: {:.1000}", message.unwrap_or_default())));
            }
            unwanted.run_until_cancelled(tokio::time::sleep(POLL)).await.ok_or_else(Fault::unwanted)?;
        }
    }

    async fn collect(&self, place: &Place, found: &Found, command: &str) -> Result<(), Fault> {
        let daemon = self.daemon(found).await?;
        drop(daemon.interrupt(command).await);
        // tar also fails if an agent that is still ending changes a file, and what it has packed is then worth keeping.
        match daemon.run(&json!({"argv": ["tar", "-cf", PROJECT_ARCHIVE, "-C", SANDBOX_HOME, "project"]})).await {
            Err(Fault::Final(failure)) => tracing::warn!("packing the project of {}: {}", place.agent, failure.message),
            outcome => drop(outcome?),
        }
        if let Some(project) = daemon.download(PROJECT_ARCHIVE).await? {
            place.keep_project(project).await.map_err(|error| passing(error.into()))?;
        }
        Ok(())
    }
}

fn command_of(place: &Place) -> Option<String> {
    place.read::<Option<String>>(COMMAND_FILE).flatten()
}

impl Launcher for OpenSandboxes {
    fn check(&self) -> Attempt<'_, ()> {
        Box::pin(async {
            self.api.send("list its sandboxes", self.call(Method::GET, "?pageSize=1"), &[]).await.map(drop)
        })
    }

    fn start<'a>(&'a self, launch: &'a Launch, unwanted: &'a CancellationToken) -> Attempt<'a, Started> {
        Box::pin(async move {
            let (place, sandbox) = (&launch.place, launch.sandbox.as_ref().ok_or_else(|| Fault::lost("definition"))?);
            if launch.has_started || place.path(COMMAND_FILE).exists() {
                return command_of(place).map(|_| Started::default()).ok_or_else(|| Fault::lost("command"));
            }
            check_command(&sandbox.command_without_terminal)?;
            let vault = requests::vault(sandbox)?;
            place.settle_layout(Layout { is_mounted: false, has_terminal: false, deadline: sandbox.deadline })?;
            if sandbox.awaits_upload {
                place.await_upload(unwanted).await?;
            }
            let found = self.bring_up(launch, sandbox, unwanted).await?;
            if let Some(vault) = vault {
                let request = self.call(Method::POST, &format!("/{}/credential-vault", found.id)).json(&vault);
                self.api.send("take the secrets", request, &[409]).await?;
            }
            let daemon = self.daemon(&found).await?;
            daemon.run(&json!({"argv": ["mkdir", "-p", SANDBOX_PROJECT]})).await?;
            if sandbox.awaits_upload {
                daemon.upload(&place.door().join(ARCHIVE), INNER_ARCHIVE).await?;
                daemon.run(&json!({"argv": ["tar", "-xzof", INNER_ARCHIVE, "-C", SANDBOX_HOME]})).await?;
            }
            let mut command = json!({
                "argv": sandbox.command_without_terminal,
                "cwd": SANDBOX_PROJECT,
                "envs": sandbox.environment(launch),
                "background": true,
            });
            if let Some(left_ms) = requests::time_left_ms(sandbox) {
                command["timeout"] = json!(left_ms);
            }
            place.write(COMMAND_FILE, &Value::Null)?;
            place.write(COMMAND_FILE, &daemon.run(&command).await?)?;
            Ok(Started::default())
        })
    }

    fn wait<'a>(&'a self, place: &'a Place) -> Attempt<'a, Exit> {
        Box::pin(async move {
            let deadline = place.layout().and_then(|layout| layout.deadline);
            let gone = |what| if is_past(deadline) { timed_out() } else { Fault::lost(what) };
            let command = command_of(place).ok_or_else(|| Fault::lost("command"))?;
            let found = self.find(place).await?.filter(|found| !found.has_ended()).ok_or_else(|| gone("sandbox"))?;
            let (daemon, mut writer) = (self.daemon(&found).await.map_err(passing)?, place.log.writer());
            loop {
                let status = daemon.status(&command).await.map_err(passing)?.ok_or_else(|| gone("command"))?;
                let cursor = place.read(CURSOR_FILE).unwrap_or(0);
                if let Some((printed, next)) = daemon.printed(&command, cursor).await.map_err(passing)? {
                    writer.copy(rest::body(printed)).await;
                    place.write(CURSOR_FILE, &next)?;
                }
                match status["exit_code"].as_i64().filter(|_| status["running"] != true) {
                    Some(code) if code == 0 || !is_past(deadline) => {
                        let cause = status["error"].as_str().filter(|cause| !cause.is_empty()).map(str::to_owned);
                        return Ok(Exit { code, cause, output: Vec::new() });
                    }
                    _ if is_past(deadline) => return Err(timed_out()),
                    _ => tokio::time::sleep(POLL).await,
                }
            }
        })
    }

    fn remove<'a>(&'a self, place: &'a Place) -> Attempt<'a, ()> {
        Box::pin(async move {
            let Some(found) = self.find(place).await? else { return Ok(()) };
            if let Some(command) = command_of(place).filter(|_| !found.has_ended()) {
                match self.collect(place, &found, &command).await {
                    Err(Fault::Final(failure)) => {
                        tracing::warn!("the project of {} is lost: {}", place.agent, failure.message)
                    }
                    outcome => outcome?,
                }
            }
            self.api
                .send("remove the sandbox", self.call(Method::DELETE, &format!("/{}", found.id)), &[404])
                .await
                .map(drop)
        })
    }
}
