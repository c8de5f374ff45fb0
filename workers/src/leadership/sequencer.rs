//! The leader's loop: decide, gather entries into a commit, append it, and only then let anything out.
//!
//! One commit is in flight while the next fills, so a commit holds whatever arrived during the last fsync. There is
//! no batching timer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;
use weir_engine::command::Answer;
use weir_engine::effect::Effect;
use weir_engine::rows::RowChange;
use weir_engine::{Leader, State};
use weir_schemas::log::{Entry, FRAME_BODY_BYTES, Head, Resource, encode_into};
use weir_schemas::object::Object;

use super::door::Queues;
use super::lease::Lease;
use super::{Commit, DRAIN_PATIENCE, Deposed, Door, Log, Node, Reply, Submission};
use crate::Logged;

/// Deciding stops here until the commit in flight lands. It leaves room for the last decision to fit in one frame.
const FULL_BYTES: usize = FRAME_BODY_BYTES / 2;
/// While this many calls wait for their turn, a commit takes only so many requests. Starting a run is quicker than
/// finishing one, so under overload the starts would take the time that the backlog needs.
const BACKLOG_CALLS: usize = 4_096;
const RATION_REQUESTS: usize = 16;
/// How long deciding goes on before other tasks get a turn.
const SLICE: Duration = Duration::from_micros(500);
/// Timers are in wall-clock time, which can jump while this sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// How much longer than its predecessor's drain a successor waits for the outcomes.
const HANDOVER_MARGIN: Duration = Duration::from_secs(3);

/// Decisions that are not on disk yet, and all that must wait until they are.
#[derive(Default)]
struct Batch {
    body: Vec<u8>,
    objects: Vec<Object>,
    records: Vec<Arc<Logged>>,
    effects: Vec<Effect>,
    replies: Vec<(oneshot::Sender<Reply>, Answer)>,
    requests: usize,
    has_its_ration: bool,
}

struct InFlight {
    batch: Batch,
    rows: Vec<RowChange>,
    head: Head,
    began: Instant,
    landing: BoxFuture<'static, Result<(), Deposed>>,
}

pub struct Sequencer<N, E> {
    node: Arc<N>,
    leader: Leader,
    queues: Queues,
    lease: Arc<Lease>,
    start_effect: E,
    /// The end of the last commit that was sealed.
    head: Head,
    position: u64,
    filling: Batch,
    in_flight: Option<InFlight>,
    /// False while its predecessor's lease may still run.
    may_vouch: bool,
    /// Held for as long as it may start a call, so that a stop does not find none in flight just before one begins.
    may_call: Option<TaskTrackerToken>,
}

impl<N: Node, E: FnMut(Effect)> Sequencer<N, E> {
    /// Its first [`Sequencer::flush`] is the election.
    pub fn new(node: Arc<N>, leader: Leader, head: Head, door: &Door, queues: Queues, start_effect: E) -> Self {
        Sequencer {
            may_call: Some(node.seat().unfinished.token()),
            node,
            leader,
            queues,
            lease: door.lease.clone(),
            start_effect,
            head,
            position: head.position,
            filling: Batch::default(),
            in_flight: None,
            may_vouch: false,
        }
    }

    /// Leads until it is deposed, or until the worker is stopping and `relieved` ends. Then it resigns.
    pub async fn run(&mut self, relieved: impl Future<Output = ()>) -> Result<(), Deposed> {
        self.may_vouch = true;
        let (node, mut arrived) = (self.node.clone(), Vec::new());
        let mut projected = node.projected().clone();
        let (mut alarm, mut alarm_at) = (std::pin::pin!(node.sleep(Duration::ZERO)), None);
        let (mut stopped, mut relieved) = (std::pin::pin!(node.seat().stopping.cancelled()), std::pin::pin!(relieved));
        if node.seat().stopping.is_cancelled() {
            self.leader.drain();
        }
        loop {
            let is_behind = node.is_behind();
            let has_room = self.filling.body.len() < FULL_BYTES && !is_behind;
            let is_busy = has_room && self.decide_for_a_slice(&mut arrived);
            self.seal();
            let is_idle = self.filling.body.len() < FULL_BYTES && !is_behind && !is_busy;
            if let Some(due) = self.leader.next_due().filter(|_| is_idle) {
                let pause = Duration::from_millis(due.ms_since(node.now())).min(LONGEST_SLEEP);
                let at = node.instant() + pause;
                if alarm_at.is_none_or(|set| at < set) {
                    alarm.set(node.sleep(pause));
                    alarm_at = Some(at);
                }
            }
            tokio::select! {
                biased;
                landed = async { self.in_flight.as_mut().expect("guarded").landing.as_mut().await }, if self.in_flight.is_some() => self.land(landed)?,
                () = &mut stopped, if self.may_call.is_some() => {
                    self.leader.drain();
                    self.flush().await?;
                    self.may_call = None;
                }
                () = &mut relieved, if self.may_call.is_none() => break,
                () = tokio::task::yield_now(), if is_busy && self.filling.body.len() < FULL_BYTES => {}
                Some(submission) = self.queues.internal.recv(), if is_idle => arrived.push(submission),
                Some(submission) = self.queues.requests.recv(), if is_idle && !self.filling.has_its_ration => {
                    self.count_request();
                    arrived.push(submission);
                }
                () = &mut alarm, if is_idle && alarm_at.is_some() => alarm_at = None,
                _ = projected.changed(), if is_behind || self.leader.state.rows.is_waiting() => {
                    self.leader.state.rows.forget_through(*projected.borrow());
                }
            }
        }
        self.resign().await
    }

    /// Requests can go to the successor, but nobody would send the outcomes in the queue again.
    async fn resign(&mut self) -> Result<(), Deposed> {
        self.queues.requests.close();
        self.queues.internal.close();
        while let Some(submission) = self.queues.internal.recv().await {
            self.decide(submission, self.node.now());
        }
        self.turn_away().await;
        self.lease.resign();
        let is_finishing = !self.node.seat().closing.is_cancelled();
        self.leader.resign(is_finishing.then_some((DRAIN_PATIENCE + HANDOVER_MARGIN).as_millis() as u64));
        self.flush().await
    }

    /// Takes turns among outcomes, requests and the engine's own work. Says whether any is left.
    fn decide_for_a_slice(&mut self, arrived: &mut Vec<Submission>) -> bool {
        let (began, now) = (self.node.instant(), self.node.now());
        loop {
            arrived.extend(self.queues.internal.try_recv());
            if !self.filling.has_its_ration {
                arrived.extend(self.queues.requests.try_recv().inspect(|_| self.count_request()));
            }
            let was_asked = !arrived.is_empty();
            arrived.drain(..).for_each(|submission| self.decide(submission, now));
            let has_worked = self.leader.work(now);
            self.gather();
            if !was_asked && !has_worked {
                return false;
            } else if self.filling.body.len() >= FULL_BYTES || self.node.instant() - began >= SLICE {
                return true;
            }
        }
    }

    fn count_request(&mut self) {
        self.filling.requests += 1;
        self.filling.has_its_ration =
            self.filling.requests.is_multiple_of(RATION_REQUESTS) && self.leader.calls_waiting() >= BACKLOG_CALLS;
    }

    fn decide(&mut self, Submission { input, reply }: Submission, now: weir_schemas::Time) {
        let answer = input.map_or(Ok(Resource::Nothing), |input| self.leader.decide(input, now));
        self.filling.replies.extend(reply.map(|reply| (reply, answer)));
    }

    fn gather(&mut self) {
        let (output, filling) = (&mut self.leader.output, &mut self.filling);
        filling.objects.append(&mut output.objects);
        filling.effects.append(&mut output.effects);
        for entry in output.entries.drain(..) {
            let start = filling.body.len();
            encode_into(&entry, &mut filling.body);
            if let Entry::Record(record) = entry {
                self.position += 1;
                filling.records.push(Logged::new(self.position, record, filling.body.len() - start));
            }
        }
    }

    /// Starts the next commit, unless one is in flight or nothing waits.
    fn seal(&mut self) {
        let filling = &self.filling;
        if self.in_flight.is_some()
            || (filling.body.is_empty() && filling.replies.is_empty() && filling.effects.is_empty())
        {
            return;
        }
        let (after, began) = (self.head.sequence, self.node.instant());
        // Even a refusal rests on the log, so with nothing to append it needs the lease, or to know that the log ends here.
        if filling.body.is_empty() && self.lease.holds(began) {
            let batch = std::mem::take(&mut self.filling);
            return self.release(batch);
        } else if filling.body.is_empty() && self.node.log().is_replicated() {
            self.leader.vouch();
            self.gather();
        }
        let mut batch = std::mem::take(&mut self.filling);
        let frames = self.head.seal(&batch.body, batch.records.len() as u64);
        let rows = if frames.is_empty() { Vec::new() } else { self.leader.state.take_rows(self.head.sequence) };
        self.node.meters().log_bytes.inc_by(frames.iter().map(|frame| frame.len() as u64).sum());
        self.filling.body = std::mem::take(&mut batch.body);
        self.filling.body.clear();
        self.filling.body.shrink_to(FRAME_BODY_BYTES);
        let (node, objects) = (self.node.clone(), std::mem::take(&mut batch.objects));
        let landing = Box::pin(async move {
            if frames.is_empty() && Box::pin(node.log().last_sequence()).await != after {
                return Err(Deposed::Fenced);
            }
            node.write_objects(&objects).await;
            for (frame, after) in frames.into_iter().zip(after..) {
                node.log().append(after, frame.into()).await?;
            }
            Ok(())
        });
        self.in_flight = Some(InFlight { batch, rows, head: self.head, began, landing });
    }

    fn land(&mut self, landed: Result<(), Deposed>) -> Result<(), Deposed> {
        landed?;
        let InFlight { mut batch, rows, head, began, .. } = self.in_flight.take().expect("it has just landed");
        if self.may_vouch {
            self.lease.renew(began);
        }
        self.leader.state.rows.forget_through(*self.node.projected().borrow());
        if !rows.is_empty() {
            let meters = self.node.meters();
            meters.commit_seconds.observe((self.node.instant() - began).as_secs_f64());
            batch.records.iter().for_each(|logged| _ = meters.events[logged.record.event.event_type() as usize].inc());
            self.node.project(Commit { head, records: std::mem::take(&mut batch.records), rows }, &self.leader.state);
            self.node.seat().committed.send_replace(head);
        }
        self.release(batch);
        Ok(())
    }

    fn release(&mut self, batch: Batch) {
        let sequence = self.head.sequence;
        batch.effects.into_iter().for_each(&mut self.start_effect);
        batch.replies.into_iter().for_each(|(reply, answer)| drop(reply.send(Reply::Decided { answer, sequence })));
    }

    /// Commits all that has been decided.
    pub async fn flush(&mut self) -> Result<(), Deposed> {
        self.gather();
        self.seal();
        while let Some(in_flight) = &mut self.in_flight {
            let landed = in_flight.landing.as_mut().await;
            self.land(landed)?;
            self.seal();
        }
        Ok(())
    }

    /// Closes the door, and sends back what was never decided.
    async fn turn_away(&mut self) {
        for queue in [&mut self.queues.requests, &mut self.queues.internal] {
            queue.close();
            while let Some(Submission { reply, .. }) = queue.recv().await {
                reply.into_iter().for_each(|reply| drop(reply.send(Reply::NotLeader)));
            }
        }
    }

    /// None of what it decided since its last commit happened, though the state that it returns has it.
    pub async fn abdicate(mut self, cause: Deposed) -> State {
        self.lease.give_up();
        self.turn_away().await;
        // Nobody can say whether a log that has lost frames has the last one.
        let unwritten = self.in_flight.filter(|_| cause == Deposed::Fenced).map(|in_flight| in_flight.batch);
        let batches = unwritten.into_iter().chain([self.filling]);
        batches.flat_map(|batch| batch.replies).for_each(|(reply, _)| drop(reply.send(Reply::NotLeader)));
        self.leader.state
    }

    pub fn into_state(self) -> State {
        self.leader.state
    }
}
