//! Launch hosts, and how they and the workers talk: requests on the private account, alike for the host inside
//! `weir serve` and for a `weir host`.
//!
//! A host is never told to start or stop anything. It asks the leader's [desk] what it should be running, and brings
//! what it finds in line with that, so no message matters enough to be missed.

mod chat;
pub(crate) mod desk;
mod host;
mod sandboxes;
mod tending;

use std::sync::Arc;
use std::time::Duration;

use async_nats::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_engine::command::LaunchNews;
use weir_launchers::{Piece, Sandbox};
use weir_schemas::runtime::Runtime;
use weir_schemas::{Failure, Id, Json, Name, Raw, Refusal};

pub use self::chat::Chat;
pub use self::host::HostConfig;
use crate::Worker;
use crate::jetstream::{Access, Account, Objects};
use crate::leadership::COMMAND_PATIENCE;
use crate::peers::{self, unpack};

const DESK: &str = "desk";

/// Each is answered with a `Result<_, Refusal>`.
#[derive(Serialize, Deserialize)]
enum ToDesk {
    /// For the ids of the agents that the host should be running.
    Roster {
        host: Name,
    },
    /// For an [`Order`], if it is still wanted.
    Order {
        agent: Name,
    },
    Report {
        run: Id,
        news: LaunchNews,
    },
    /// For a sandbox's secrets, or why they cannot be had.
    Secrets {
        agent: Name,
    },
}

#[derive(Serialize, Deserialize)]
struct Order {
    run: Id,
    tenant: Option<Name>,
    runtime: Result<(Runtime, Option<Sandbox>), Failure>,
    variables: Vec<(Name, String)>,
    input: Json,
    has_started: bool,
}

/// An empty message only wakes the host.
#[derive(Serialize, Deserialize)]
enum ToHost {
    Ping,
    /// For a [`Printed`].
    Log {
        agent: Name,
        offset: u64,
        /// Whether to wait a moment if there is nothing new.
        lingers: bool,
    },
    Chat(Chat),
    Sandbox {
        agent: Name,
        errand: sandboxes::Errand,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Printed {
    pub piece: Piece,
    /// Whether the host still had the launch in hand before it read this.
    pub may_grow: bool,
}

#[derive(Clone)]
pub struct Link {
    account: Account,
    objects: Arc<Objects>,
}

impl Link {
    /// For a host with no worker beside it.
    pub async fn connect(private: &Access, namespace: &str) -> anyhow::Result<Link> {
        weir_schemas::names::check_name(namespace).map_err(|cause| anyhow::anyhow!("the namespace {cause}"))?;
        let account = Account::connect(private, namespace).await?;
        account.ensure_has_log().await?;
        Ok(Link { objects: Objects::open(&account).await?, account })
    }

    fn host_subject(&self, host: &str) -> String {
        self.account.subject(&format!("host.{host}"))
    }

    /// `None` if nobody answered.
    async fn request<T: DeserializeOwned>(
        &self,
        subject: String,
        question: &impl Serialize,
        patience: Duration,
    ) -> Option<Result<T, Refusal>> {
        let reply = peers::request((&self.account, &self.objects), subject, question, patience).await.ok()?;
        unpack(&self.objects, &reply.payload).await
    }

    async fn reply(&self, request: &Message, answer: Result<impl Serialize, Refusal>) {
        peers::reply((&self.account, &self.objects), request, &answer).await;
    }

    /// Asks until a leader answers.
    async fn ask_desk<T: DeserializeOwned>(&self, question: ToDesk) -> T {
        loop {
            if let Some(Ok(answer)) = self.request(self.account.subject(DESK), &question, COMMAND_PATIENCE).await {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn ask_host<T: DeserializeOwned>(
        &self,
        host: &str,
        question: ToHost,
        patience: Duration,
    ) -> Result<T, Refusal> {
        let detail =
            || format!("the host `{host}` does not answer; see that its `weir serve` or `weir host` is running");
        let answer = self.request(self.host_subject(host), &question, patience).await;
        answer.unwrap_or_else(|| Err(Refusal::new(503, "host_unavailable", detail())))
    }

    pub(crate) async fn wake(self, host: Name) {
        drop(self.account.client.publish(self.host_subject(&host), Vec::new().into()).await);
    }

    pub async fn read_log(&self, host: &str, agent: Name, offset: u64, lingers: bool) -> Result<Printed, Refusal> {
        self.ask_host(host, ToHost::Log { agent, offset, lingers }, COMMAND_PATIENCE).await
    }

    pub async fn chat(&self, host: &str, chat: Chat) -> Result<Raw, Refusal> {
        self.ask_host(host, ToHost::Chat(chat), chat::PATIENCE + COMMAND_PATIENCE).await
    }
}

impl Worker {
    pub fn hosts(&self) -> Link {
        Link { account: self.private.clone(), objects: self.objects.clone() }
    }
}
