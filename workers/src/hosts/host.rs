//! A host's loop: compare the roster with what is here, and answer workers' questions.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::{Message, Subscriber};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;
use weir_launchers::{Launchers, Settings};
use weir_schemas::names::check_name;
use weir_schemas::{Name, Refusal, limits};

use super::{Link, Printed, ToDesk, ToHost, chat, sandboxes, tending};
use crate::HashMap;
use crate::peers::unpack;

/// A wake-up can be lost with the leader that owed it.
const ROUND: Duration = Duration::from_secs(2);
const LOG_POLL: Duration = Duration::from_millis(200);

pub struct HostConfig {
    pub name: Name,
    pub launchers: Settings,
}

pub(super) struct Host {
    name: Name,
    pub link: Link,
    pub launchers: Launchers,
    pub room: Semaphore,
    /// An entry stays until the roster has dropped its agent and nothing is left of it, so none is tended twice.
    pub tended: Mutex<HashMap<Name, Tended>>,
    pub chat_client: chat::Client,
    wake: Notify,
}

#[derive(Default)]
pub(super) struct Tended {
    unwanted: CancellationToken,
    pub address: Option<String>,
}

impl Link {
    /// Hosts launches until the returned token is cancelled, which leaves them running for the next start to adopt.
    pub async fn start_host(self, HostConfig { name, launchers }: HostConfig) -> Result<CancellationToken> {
        check_name(&name).map_err(|cause| anyhow::anyhow!("the host's name {cause}"))?;
        let launchers = Launchers::new(launchers)?;
        let is_taken = self.ask_host::<()>(&name, ToHost::Ping, Duration::from_secs(1)).await.is_ok();
        ensure!(!is_taken, "another host is already called `{name}`; choose another name");
        let requests = self.account.client.subscribe(self.host_subject(&name)).await?;
        let (tended, chat_client, wake) = Default::default();
        let room = Semaphore::new(limits::LAUNCHES_PER_HOST);
        let host = Arc::new(Host { name, link: self, launchers, room, tended, chat_client, wake });

        // A thread of its own, since starting processes and using files would hold up the engine's.
        let (stop, runtime) =
            (CancellationToken::new(), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let hosting = stop.clone().run_until_cancelled_owned(async move {
            tokio::join!(host.keep_in_line(), host.listen(requests), host.launchers.find_pods())
        });
        let thread = std::thread::Builder::new().name("host".to_owned());
        thread.spawn(move || runtime.block_on(hosting)).context("cannot start the host's thread")?;
        Ok(stop)
    }
}

impl Host {
    async fn keep_in_line(self: &Arc<Self>) {
        loop {
            let roster: Vec<Name> = self.link.ask_desk(ToDesk::Roster { host: self.name.clone() }).await;
            self.reconcile(&roster);
            drop(tokio::time::timeout(ROUND, self.wake.notified()).await);
        }
    }

    fn reconcile(self: &Arc<Self>, roster: &[Name]) {
        let (wanted, found) = (roster.iter().collect::<HashSet<_>>(), self.launchers.found());
        let mut tended = self.tended.lock();
        for agent in roster.iter().chain(&found) {
            tended.entry(agent.clone()).or_insert_with(|| {
                let entry = Tended::default();
                tokio::spawn(tending::tend(self.clone(), agent.clone(), entry.unwanted.clone()));
                entry
            });
        }
        tended.iter().filter(|(agent, _)| !wanted.contains(agent)).for_each(|(_, entry)| entry.unwanted.cancel());
    }

    async fn listen(self: &Arc<Self>, mut requests: Subscriber) {
        while let Some(request) = requests.next().await {
            match request.payload.is_empty() {
                true => self.wake.notify_one(),
                false => drop(tokio::spawn(self.clone().answer(request))),
            }
        }
    }

    /// A terminal's output ends the wait at once, since somebody is typing.
    async fn read_log(&self, agent: &Name, offset: u64, lingers: bool) -> Printed {
        let read = || {
            let may_grow = self.tended.lock().contains_key(agent);
            Printed { piece: self.launchers.place(agent).log.read(offset), may_grow }
        };
        let (next_print, printed) = (self.launchers.next_print(), read());
        if !lingers || !printed.piece.bytes.is_empty() {
            return printed;
        }
        drop(tokio::time::timeout(LOG_POLL, next_print).await);
        read()
    }

    async fn answer(self: Arc<Self>, request: Message) {
        let link = &self.link;
        match unpack(&link.objects, &request.payload).await {
            Some(ToHost::Ping) => link.reply(&request, Ok(())).await,
            Some(ToHost::Log { agent, offset, lingers }) => {
                link.reply(&request, Ok(self.read_log(&agent, offset, lingers).await)).await
            }
            Some(ToHost::Sandbox { agent, errand }) => sandboxes::run_errand(&self, &request, agent, errand).await,
            Some(ToHost::Chat(chat)) => link.reply(&request, chat::pass_on(&self, &chat).await).await,
            None => {
                link.reply(&request, Err::<(), _>(Refusal::unavailable("the host runs another version of weir"))).await
            }
        }
    }
}
