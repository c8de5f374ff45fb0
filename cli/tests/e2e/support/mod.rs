//! The harness. All of it blocks, so that a test reads as a plain story; one shared runtime does the I/O.

mod broker;
mod client;
mod cluster;
mod credentials;
mod desk;
mod endpoint;
mod json;
mod launches;
pub mod mcp;
mod model;
mod nats;
pub mod podman;
mod process;
pub mod sandboxes;
mod server;
mod shortcuts;
pub mod smtp;
mod sse;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use broker::{ACCOUNTS, Broker, FSYNC, nats_server_path, quiet_port, worker_at};
pub use client::{Client, Reply};
pub use cluster::Cluster;
pub use credentials::{python_script, subject};
pub use desk::{Desk, SECRET, snapshot};
pub use endpoint::{Answer, Call, Endpoint};
pub use json::{Json, assert_ascending_ids};
pub use launches::{Scratch, is_in_own_network, is_running};
pub use model::{Api, MODEL_KEY, Says, calls, chunk, event_stream, says, think, turn_of};
pub use nats::Nats;
pub use process::{Finished, Process, finish, free_port, processes_using, weir_command};
pub use serde_json::{Value, json};
pub use server::Weir;
pub use shortcuts::{allow, failure, for_each, grant, ir, quick_retry, say, set_step, signature, tool_step, wait_step};

/// How long anything may take. Only a failing test waits this long, so it is generous enough for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring is the one provider that weir is built with")]
    rustls::crypto::ring::default_provider().install_default().expect("the only provider");
    tokio::runtime::Runtime::new().unwrap()
});

/// Runs `future` on the shared runtime, and fails the test if it hangs.
#[track_caller]
pub fn block_on<T>(future: impl IntoFuture<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE * 2, future).await }).expect("an answer in time")
}

/// Polls until `probe` finds something, and returns that.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    poll(what, || probe().ok_or_else(String::new))
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Lets the clock reach `time`, for tests of what happens when time has passed.
pub fn wait_for_clock(time: jiff::Timestamp) {
    wait_until("the clock", || jiff::Timestamp::now() >= time);
}

pub fn seconds(count: i64) -> jiff::SignedDuration {
    jiff::SignedDuration::from_secs(count)
}

/// Polls until `read` gives a value that `accept` takes; a failure shows the last one.
#[track_caller]
pub fn settle(what: &str, mut read: impl FnMut() -> Value, accept: impl Fn(&Value) -> bool) -> Value {
    poll(what, || {
        let value = read();
        if accept(&value) { Ok(value) } else { Err(format!("last seen: {:.3000}", value.to_string())) }
    })
}

#[track_caller]
fn poll<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match probe() {
            Ok(found) => return found,
            Err(last) => assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}\n{last}"),
        }
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}
