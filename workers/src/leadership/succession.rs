//! Following the log, and taking it over. Only the guarded append decides who leads; pings decide when to try.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;
use weir_engine::{Leader, State};
use weir_schemas::Digest;
use weir_schemas::log::{ChainReader, Entry, Head};

use super::sequencer::Sequencer;
use super::{Commit, Door, Log, Node, Office, Reply, Route, Word, lease, within};
use crate::{Logged, Progress};

pub(super) const PING_PAUSE: Duration = Duration::from_millis(200);
/// A leader that is killed is noticed at the next ping. This is for one that hangs or is cut off.
const PING_PATIENCE: Duration = Duration::from_millis(1_500);
/// How long a worker that is stopping leaves the log to the others, before it leads again to record its own calls.
const STANDBY_HEAD_START: Duration = Duration::from_secs(1);
/// How long a worker that was replaced leaves the log to a successor that it has never reached. Two workers that reach the
/// log and not each other would otherwise replace each other faster than either can commit.
const TRUCE: Duration = Duration::from_secs(10);
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);
/// How long a former leader goes on telling followers that it took no part in their commands.
const LINGER: Duration = Duration::from_millis(500);
/// How long a stop with no successor waits for the feed to have every event. The next leader publishes what is left.
const DUTIES_PATIENCE: Duration = Duration::from_secs(2);

/// Runs until the worker is closed, or the log turns out to be damaged.
pub async fn run<N: Node>(node: Arc<N>, mut progress: Option<Progress>) -> Result<()> {
    let (seat, mut kept, mut truce_ends) = (node.seat(), None, node.instant());
    while !seat.closing.is_cancelled() {
        let head = *seat.committed.borrow();
        let mut state = match kept {
            Some(state) => state,
            // The views are the checkpoint, and the only state that is known to be committed.
            None => {
                node.reach(head.sequence).await;
                node.restore().await?
            }
        };
        let following = follow(&*node, &mut state, head, truce_ends, &mut progress);
        let Some(head) = seat.closing.run_until_cancelled(following).await else { break };
        kept = lead(&node, state, head?).await?;
        if kept.is_none() {
            truce_ends = node.instant() + TRUCE;
        }
    }
    Ok(())
}

/// Applies the log as it grows. Returns its end once nobody seems to lead it.
async fn follow(
    node: &impl Node,
    state: &mut State,
    head: Head,
    truce_ends: Instant,
    progress: &mut Option<Progress>,
) -> Result<Head> {
    let (mut chain, mut frames) = (ChainReader::after(head), Box::pin(node.log().tail(head.sequence)));
    let mut was_gone = None;
    loop {
        let end = node.log().end_from(chain.head.sequence).await?;
        if end == chain.head.sequence && was_gone == Some(state.live.clock.leader) {
            return Ok(chain.head);
        }
        let mut watched: Option<(Option<Digest>, _)> = None;
        loop {
            let leader = state.live.clock.leader;
            if chain.head.sequence >= end && watched.as_ref().is_none_or(|(known, _)| *known != leader) {
                drop(progress.take());
                watched = Some((leader, Box::pin(until_gone(node, leader, truce_ends))));
            }
            let (sequence, frame) = tokio::select! {
                biased;
                () = async { watched.as_mut().expect("guarded").1.as_mut().await }, if watched.is_some() => {
                    was_gone = Some(leader);
                    break;
                }
                frame = frames.next() => frame.context("the log's tail ended")?,
            };
            let read = chain.read(sequence, &frame).with_context(|| format!("frame {sequence} of the log is unusable"));
            let Some(entries) = read? else { continue };
            let mut records = Vec::with_capacity(entries.len());
            for (entry, size_bytes) in entries {
                state.apply(&entry);
                if let Entry::Record(record) = entry {
                    records.push(Logged::new(state.live.clock.position, record, size_bytes));
                }
            }
            let rows = state.take_rows(sequence);
            node.project(Commit { head: chain.head, records, rows }, state);
            node.seat().committed.send_replace(chain.head);
            if node.is_behind() {
                node.reach(sequence).await;
            }
            state.rows.forget_through(*node.projected().borrow());
            progress.iter().for_each(|report| report(sequence - head.sequence, end.max(sequence) - head.sequence));
        }
    }
}

/// Routes commands to the leader for as long as it answers.
async fn until_gone(node: &impl Node, leader: Option<Digest>, truce_ends: Instant) {
    let (seat, mut has_answered, mut reconnect_at) = (node.seat(), false, node.instant() + PING_PAUSE);
    while let Some(leader) = leader {
        let ping = Word::Ping { can_take_over: !seat.stopping.is_cancelled() };
        if !matches!(node.tell(leader, ping, PING_PATIENCE).await, None | Some(Reply::NotLeader)) {
            has_answered = true;
            seat.route.send_if_modified(
                |route| !matches!(std::mem::replace(route, Route::Peer(leader)), Route::Peer(known) if known == leader),
            );
        } else if has_answered || node.instant() >= truce_ends {
            break;
        } else if node.instant() >= reconnect_at {
            reconnect_at = node.instant() + RECONNECT_PAUSE;
            node.reconnect();
        }
        node.sleep(PING_PAUSE).await;
    }
    seat.route.send_replace(Route::Nowhere);
    if seat.stopping.is_cancelled() {
        node.sleep(STANDBY_HEAD_START).await;
    }
}

/// Returns the state, unless it was replaced in office: then that holds decisions which were never committed.
async fn lead<N: Node>(node: &Arc<N>, state: State, mut head: Head) -> Result<Option<State>> {
    if head.sequence == 0 {
        head.log_id = node.random();
    }
    head.epoch += 1;
    let (seat, id, clock) = (node.seat(), node.random(), state.live.clock.clone());
    let seed = u64::from_le_bytes(head.log_id.0[..8].try_into()?);
    let leader = Leader::new(state, node.term(head.epoch, id, seed), node.now());

    let (door, queues) = Door::new();
    let office = Office { door, term: CancellationToken::new(), calls: seat.closing.child_token() };
    let _end_of_term = office.term.clone().drop_guard();
    // Before the election is in the log, so that no follower who reads it finds nobody there.
    listen(node, id, &office).await?;
    let mut sequencer = Sequencer::new(node.clone(), leader, head, &office.door, queues, node.executor(office.clone()));
    let Some(elected) = seat.closing.run_until_cancelled(sequencer.flush()).await else { return Ok(None) };
    if let Err(cause) = elected {
        // An election moves only the clock, and restoring a large state would keep this worker's requests waiting.
        let mut state = sequencer.abdicate(cause).await;
        state.live.clock = clock;
        return Ok(Some(state));
    }
    if clock.leader.is_some() {
        node.sleep(lease::SUCCESSOR_WAIT).await;
    }
    tracing::info!("leading the log in epoch {}", head.epoch);
    let duties_done = node.begin_duties(&office, clock.inbox).await?;
    seat.route.send_replace(Route::Here(office.door.clone()));
    node.meters().leading.set(1);
    let led = sequencer.run(until_relieved(&**node, &office.door)).await;
    seat.route.send_replace(Route::Nowhere);
    node.meters().leading.set(0);
    match led {
        Ok(()) if seat.closing.is_cancelled() => drop(within(&**node, DUTIES_PATIENCE, duties_done).await),
        Ok(()) => tracing::info!("handed the log over"),
        Err(cause) => {
            tracing::info!("another worker leads the log");
            office.calls.cancel();
            sequencer.abdicate(cause).await;
            return Ok(None);
        }
    }
    Ok(Some(sequencer.into_state()))
}

async fn listen<N: Node>(node: &Arc<N>, id: Digest, office: &Office) -> Result<()> {
    let (answering, owner, term) = (node.listen(id, office.door.clone()).await?, node.clone(), office.term.clone());
    // A follower whose command met with silence could not tell its client what became of it.
    let (mut has_followers, standby_seen) = (Some(node.seat().unfinished.token()), office.door.standby_seen.clone());
    let lingering = async move {
        let last_ping = || *standby_seen.borrow();
        let until_alone = async {
            owner.seat().stopping.cancelled().await;
            while is_recent(&*owner, last_ping()) {
                owner.sleep(PING_PAUSE).await;
            }
            drop(has_followers.take());
        };
        term.run_until_cancelled(until_alone).await;
        term.cancelled().await;
        owner.sleep(LINGER).await;
    };
    node.spawn(async move {
        tokio::select! {
            biased;
            () = answering => {}
            () = lingering => {}
        }
    });
    Ok(())
}

fn is_recent(node: &impl Node, ping: Option<Instant>) -> bool {
    ping.is_some_and(|at| node.instant() < at + 3 * PING_PAUSE)
}

/// Ends when there is a standby to hand over to, or the worker is closed.
async fn until_relieved(node: &impl Node, door: &Door) {
    let mut seen = door.standby_seen.subscribe();
    let standby = async { drop(seen.wait_for(|seen| is_recent(node, *seen)).await) };
    node.seat().closing.run_until_cancelled(standby).await;
}
