//! Where a worker stands: how far it has read, who leads, and whether it is stopping. Commands go to the leader,
//! wherever that is, and reads wait for its position.

use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_engine::command::{Answer, Input};
use weir_schemas::log::Head;
use weir_schemas::{Digest, Refusal};

use super::succession::PING_PAUSE;
use super::{Door, Node, Reply, Word, within};

/// How long a caller waits for a leader and a commit, before it gets a 503.
pub const COMMAND_PATIENCE: Duration = Duration::from_secs(10);
/// How long a stop waits for calls in flight.
pub const DRAIN_PATIENCE: Duration = Duration::from_secs(25);
const ASK_PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub enum Route {
    Nowhere,
    Here(Door),
    Peer(Digest),
}

/// A stop has two parts, and the worker answers requests between them.
pub struct Seat {
    /// The end of the last whole commit that this worker has seen.
    pub committed: watch::Sender<Head>,
    pub route: watch::Sender<Route>,
    /// First it starts nothing more, and hands the log to a standby as soon as there is one.
    pub stopping: CancellationToken,
    /// Then it resigns, if it still leads, and follows no further.
    pub closing: CancellationToken,
    /// Calls in flight, and whatever else must end before the second part.
    pub unfinished: TaskTracker,
}

impl Seat {
    pub fn new(head: Head) -> Seat {
        let (closing, unfinished) = (CancellationToken::new(), TaskTracker::new());
        unfinished.close();
        let (committed, route) = (watch::Sender::new(head), watch::Sender::new(Route::Nowhere));
        Seat { committed, route, stopping: closing.child_token(), closing, unfinished }
    }

    /// The first part of a stop. Returns once the second would cut nothing short, or has been waited for long enough.
    pub async fn wind_down(&self, node: &impl Node) {
        self.stopping.cancel();
        within(node, DRAIN_PATIENCE, self.closing.run_until_cancelled(self.unfinished.wait())).await;
    }
}

/// Returns once this worker has every commit that was acknowledged anywhere before the call.
pub async fn catch_up(node: &impl Node) -> Result<(), Refusal> {
    if matches!(&*node.seat().route.borrow(), Route::Here(door) if door.lease.holds(node.instant())) {
        return Ok(());
    }
    Box::pin(ask(node, None)).await.map(drop)
}

/// When this returns, whatever this worker shows includes the input's effect.
pub async fn ask(node: &impl Node, input: Option<Input>) -> Answer {
    let unknown =
        || Refusal::unavailable("no leader confirmed this in time; send it again with the same Idempotency-Key");
    let seat = node.seat();
    let asking = async {
        loop {
            let route = seat.route.borrow().clone();
            let reply = match route {
                Route::Here(door) => door.hear(node, Word::Ask(input.clone())).await,
                Route::Peer(leader) => Box::pin(forward(node, leader, input.clone())).await,
                Route::Nowhere if seat.closing.is_cancelled() => {
                    return Err(Refusal::unavailable("this worker is stopping; try another"));
                }
                Route::Nowhere => Some(Reply::NotLeader),
            };
            match reply {
                Some(Reply::Decided { answer, sequence }) => {
                    if seat.committed.borrow().sequence < sequence {
                        drop(seat.committed.subscribe().wait_for(|head| head.sequence >= sequence).await);
                    }
                    return answer;
                }
                None if input.is_some() => return Err(unknown()),
                _ => node.sleep(ASK_PAUSE).await,
            }
        }
    };
    within(node, COMMAND_PATIENCE, asking).await.unwrap_or_else(|| Err(unknown()))
}

/// `None` if nobody knows whether the leader acted on it.
async fn forward(node: &impl Node, leader: Digest, input: Option<Input>) -> Option<Reply> {
    let mut route = node.seat().route.subscribe();
    let replaced = async {
        drop(route.wait_for(|route| !matches!(route, Route::Peer(current) if *current == leader)).await);
        // One that resigned may still have this answer on its way.
        node.sleep(3 * PING_PAUSE).await;
    };
    tokio::select! {
        biased;
        reply = node.tell(leader, Word::Ask(input), COMMAND_PATIENCE) => reply,
        () = replaced => None,
    }
}
