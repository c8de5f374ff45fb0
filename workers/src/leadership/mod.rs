//! Who leads the log, and what a leader may let out, and when.
//!
//! Nothing here touches a socket, a file or a clock except through a [`Node`], so the simulator runs this very code.

pub mod calls;
mod door;
mod lease;
mod log;
mod seat;
mod sequencer;
pub mod succession;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use weir_engine::State;
use weir_engine::effect::Effect;
use weir_engine::leader::Term;
use weir_schemas::log::InboxCursor;
use weir_schemas::object::Object;
use weir_schemas::{Digest, Time};

pub use self::door::{Door, Reply, Submission, Word};
pub use self::log::{Deposed, Log, Unstored};
pub use self::seat::{COMMAND_PATIENCE, DRAIN_PATIENCE, Route, Seat, ask, catch_up};
pub use crate::metrics::Metrics;
pub use crate::views::Commit;

/// What a worker gives to following and leading: its log, its views, its peers, and the passing of time.
pub trait Node: Send + Sync + Sized + 'static {
    type Log: Log;

    fn seat(&self) -> &Seat;
    fn log(&self) -> &Self::Log;
    fn meters(&self) -> &Metrics;

    /// The wall clock, which can jump.
    fn now(&self) -> Time;
    fn instant(&self) -> Instant;
    fn sleep(&self, pause: Duration) -> impl Future<Output = ()> + Send + use<Self>;
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static);
    fn random(&self) -> Digest;

    /// The state at the last commit that the views have.
    fn restore(&self) -> impl Future<Output = Result<State>> + Send;
    /// Hands a commit to the views and to subscribers.
    fn project(&self, commit: Commit, state: &State);
    /// The sequence of the last frame that the views have.
    fn projected(&self) -> &watch::Receiver<u64>;
    /// Returns once the views have the frame at `sequence`.
    fn reach(&self, sequence: u64) -> impl Future<Output = ()> + Send;
    /// Whether the views need time before they are given more.
    fn is_behind(&self) -> bool;
    fn write_objects(&self, objects: &[Object]) -> impl Future<Output = ()> + Send;

    /// Makes the door reachable under this name, and returns the task that answers there.
    fn listen(
        self: &Arc<Self>,
        leader: Digest,
        door: Door,
    ) -> impl Future<Output = Result<BoxFuture<'static, ()>>> + Send;
    /// [`Reply::NotLeader`] if nobody listens under that name, and `None` if no answer comes within `patience`.
    fn tell(&self, leader: Digest, word: Word, patience: Duration) -> impl Future<Output = Option<Reply>> + Send;

    /// Tries another way to the other workers, if there is one.
    fn reconnect(&self);

    fn term(&self, epoch: u64, leader: Digest, seed: u64) -> Term;
    /// What starts the effects of one term.
    fn executor(self: &Arc<Self>, office: Office) -> impl FnMut(Effect) + Send + use<Self>;
    /// Starts what else a leader does. The future that it returns ends once a successor would find nothing left of that.
    fn begin_duties(
        self: &Arc<Self>,
        office: &Office,
        inbox: InboxCursor,
    ) -> impl Future<Output = Result<BoxFuture<'static, ()>>> + Send;
}

/// One term of one worker.
#[derive(Clone)]
pub struct Office {
    pub door: Door,
    pub term: CancellationToken,
    /// Ends with the term only if the leader is deposed. One that hands over finishes what it began.
    pub calls: CancellationToken,
}

/// `None` if `work` takes longer than `patience`.
pub async fn within<T>(node: &impl Node, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = async { node.sleep(patience).await } => None,
    }
}
