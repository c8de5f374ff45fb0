//! The way into one term's sequencer.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot, watch};
use weir_engine::command::{Answer, Input};
use weir_schemas::Refusal;
use weir_schemas::log::Resource;

use super::Node;
use super::lease::Lease;

const QUEUED_REQUESTS: usize = 16_384;
const QUEUED_INTERNAL: usize = 2_048;

pub struct Submission {
    /// Without one, it only asks the leader to vouch for what is committed.
    pub input: Option<Input>,
    pub reply: Option<oneshot::Sender<Reply>>,
}

/// What a follower says to the leader.
#[derive(Debug, Serialize, Deserialize)]
pub enum Word {
    Ping { can_take_over: bool },
    Ask(Option<Input>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// `sequence` is a frame at or after all that the answer rests on.
    Decided {
        answer: Answer,
        sequence: u64,
    },
    /// It surely had no effect, and can be sent to the next leader.
    NotLeader,
    Alive,
}

#[derive(Clone)]
pub struct Door {
    /// Users' requests, which are refused when it is full.
    requests: mpsc::Sender<Submission>,
    /// Outcomes and inbox messages, whose senders wait.
    pub internal: mpsc::Sender<Submission>,
    pub(super) lease: Arc<Lease>,
    /// When a follower that can take over last pinged.
    pub(super) standby_seen: watch::Sender<Option<Instant>>,
}

pub(super) struct Queues {
    pub requests: mpsc::Receiver<Submission>,
    pub internal: mpsc::Receiver<Submission>,
}

impl Door {
    pub(super) fn new() -> (Door, Queues) {
        let ((requests, from_users), (internal, from_inside)) =
            (mpsc::channel(QUEUED_REQUESTS), mpsc::channel(QUEUED_INTERNAL));
        let door = Door { requests, internal, lease: Arc::default(), standby_seen: watch::Sender::default() };
        (door, Queues { requests: from_users, internal: from_inside })
    }

    /// Waits for room. `None` if the term ended with the outcome unknown.
    pub async fn ask(&self, input: Option<Input>) -> Option<Reply> {
        let (reply, replied) = oneshot::channel();
        match self.internal.send(Submission { input, reply: Some(reply) }).await {
            Ok(()) => replied.await.ok(),
            Err(_) => Some(Reply::NotLeader),
        }
    }

    /// `node` is the worker behind this door. `None` if the term ended with the outcome unknown.
    pub async fn hear(&self, node: &impl Node, word: Word) -> Option<Reply> {
        let decided = |answer| Some(Reply::Decided { answer, sequence: node.seat().committed.borrow().sequence });
        match word {
            Word::Ping { can_take_over } => {
                if can_take_over {
                    self.standby_seen.send_replace(Some(node.instant()));
                }
                Some(Reply::Alive)
            }
            Word::Ask(None) if self.lease.holds(node.instant()) => decided(Ok(Resource::Nothing)),
            Word::Ask(input @ Some(Input::Request(_))) => {
                let (reply, replied) = oneshot::channel();
                match self.requests.try_send(Submission { input, reply: Some(reply) }) {
                    Ok(()) => replied.await.ok(),
                    Err(TrySendError::Closed(_)) => Some(Reply::NotLeader),
                    Err(TrySendError::Full(_)) => decided(Err(Refusal::new(
                        503,
                        "overloaded",
                        "too many commands are waiting; try again shortly",
                    ))),
                }
            }
            Word::Ask(input) => self.ask(input).await,
        }
    }
}
