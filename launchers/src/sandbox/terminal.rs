//! A sandbox's terminal, which its host stays attached to: what it shows goes into the log, and keys come from workers.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, Upgraded};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, Notify, mpsc};
use tokio_util::sync::CancellationToken;
use weir_schemas::Name;
use weir_schemas::workstation::TerminalSize;

use crate::container::Containers;
use crate::{Fault, GRACE, Log};

/// What looks like the start of a secret may be the echo of a key, so it is held back no longer than this.
const HOLD_BACK: Duration = Duration::from_millis(30);
const REATTACH_PAUSE: Duration = Duration::from_secs(1);
const QUEUED_INPUTS: usize = 64;

#[derive(Clone)]
pub struct Terminal {
    pub keys: mpsc::Sender<Vec<u8>>,
    /// Held while attached.
    attached: Arc<Mutex<()>>,
}

impl Terminal {
    /// Returns once it is attached, and attaches again whenever the runtime hangs up.
    pub async fn open(
        containers: Arc<Containers>,
        agent: Name,
        log: Log,
        printed: Arc<Notify>,
        stop: CancellationToken,
    ) -> Result<Terminal, Fault> {
        let mut stream = Some(attach(&containers, &agent).await?);
        let ((keys, mut typed), attached) = (mpsc::channel(QUEUED_INPUTS), Arc::new(Mutex::new(())));
        let terminal = Terminal { keys, attached: attached.clone() };
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            loop {
                if let Some(stream) = stream {
                    let _attached = attached.lock().await;
                    pump(stream, &mut typed, &log, &printed).await;
                }
                tokio::time::sleep(REATTACH_PAUSE).await;
                stream = attach(&containers, &agent).await.ok();
            }
        }));
        Ok(terminal)
    }

    /// After the exit: waits for the last of what it showed.
    pub async fn drain(&self) {
        drop(tokio::time::timeout(GRACE, self.attached.lock()).await);
    }
}

pub async fn resize(containers: &Containers, agent: &str, size: TerminalSize) -> Result<(), Fault> {
    let path = format!("containers/{agent}/resize?h={}&w={}", size.rows, size.columns);
    containers.api.send("resize the terminal", containers.call(Method::POST, &path), &[]).await.map(drop)
}

async fn attach(containers: &Containers, agent: &str) -> Result<Upgraded, Fault> {
    let request =
        containers.long_call(Method::POST, &format!("containers/{agent}/attach?stream=1&stdin=1&stdout=1&stderr=1"));
    // The runtime's own keys for detaching start with Ctrl-P, which agents use. `weir attach` never sends these.
    let request =
        request.query(&[("detachKeys", "ctrl-],ctrl-]")]).header("connection", "Upgrade").header("upgrade", "tcp");
    async { request.send().await?.upgrade().await }.await.map_err(|error| containers.api.unreachable(error))
}

async fn pump(stream: Upgraded, typed: &mut mpsc::Receiver<Vec<u8>>, log: &Log, printed: &Notify) {
    let (mut shown, mut input) = tokio::io::split(stream);
    let typing = async {
        while let Some(keys) = typed.recv().await {
            drop(input.write_all(&keys).await);
        }
    };
    let showing = async {
        let (mut writer, mut buffer) = (log.writer(), vec![0; 16 << 10]);
        loop {
            tokio::select! {
                biased;
                count = shown.read(&mut buffer) => match count {
                    Ok(count @ 1..) => writer.write(&buffer[..count]),
                    _ => return,
                },
                () = tokio::time::sleep(HOLD_BACK), if writer.is_holding() => writer.flush(),
            }
            printed.notify_waiters();
        }
    };
    tokio::select! {
        () = typing => {}
        () = showing => {}
    }
}
