//! What a real worker gives to following and leading.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use weir_engine::State;
use weir_engine::effect::Effect;
use weir_engine::leader::Term;
use weir_schemas::log::InboxCursor;
use weir_schemas::object::Object;
use weir_schemas::{Digest, Time};

use crate::executor::Executor;
use crate::leadership::{Commit, Door, Log as _, Metrics, Node, Office, Reply, Seat, Word};
use crate::{Worker, feed, hosts, inbox, jetstream, peers, spicedb, telemetry};

impl Node for Worker {
    type Log = jetstream::Log;

    fn seat(&self) -> &Seat {
        &self.seat
    }

    fn log(&self) -> &jetstream::Log {
        &self.log
    }

    fn meters(&self) -> &Metrics {
        &self.metrics
    }

    fn now(&self) -> Time {
        crate::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, pause: Duration) -> impl Future<Output = ()> + Send + use<> {
        tokio::time::sleep(pause)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(task);
    }

    fn random(&self) -> Digest {
        Digest(crate::random())
    }

    async fn restore(&self) -> Result<State> {
        let views = self.views.clone();
        Ok(tokio::task::spawn_blocking(move || State::restore(views.archive())).await?)
    }

    fn project(&self, commit: Commit, state: &State) {
        let (head, records) = (commit.head, commit.records.clone());
        self.projector.push(commit);
        self.hub.publish(&records, (head.position, head.sequence));
        self.metrics.position.set(head.position as i64);
        self.metrics.agents.set(state.live.agents.len() as i64);
        self.metrics.runs.set(state.live.runs.len() as i64);
    }

    fn projected(&self) -> &watch::Receiver<u64> {
        &self.projector.reached
    }

    async fn reach(&self, sequence: u64) {
        self.projector.reach(sequence).await;
    }

    fn is_behind(&self) -> bool {
        self.projector.is_behind()
    }

    async fn write_objects(&self, objects: &[Object]) {
        self.objects.write(objects).await;
    }

    async fn listen(self: &Arc<Self>, leader: Digest, door: Door) -> Result<BoxFuture<'static, ()>> {
        Ok(Box::pin(peers::serve(self, leader, door).await?))
    }

    async fn tell(&self, leader: Digest, word: Word, patience: Duration) -> Option<Reply> {
        peers::tell(self, leader, word, patience).await
    }

    fn reconnect(&self) {
        let client = self.private.client.clone();
        drop(self.log.is_replicated().then(|| tokio::spawn(async move { client.force_reconnect().await })));
    }

    fn term(&self, epoch: u64, leader: Digest, seed: u64) -> Term {
        Term {
            epoch,
            leader,
            seed,
            source: self.source.clone(),
            identities: self.identities(),
            host: self.host.clone(),
            archive: self.views.clone(),
            programs: self.programs.clone(),
            has_model: self.model.is_some(),
        }
    }

    fn executor(self: &Arc<Self>, office: Office) -> impl FnMut(Effect) + Send + use<> {
        let mut executor = Executor::new(self.clone(), office);
        move |effect| executor.start(effect)
    }

    async fn begin_duties(self: &Arc<Self>, office: &Office, cursor: InboxCursor) -> Result<BoxFuture<'static, ()>> {
        let (door, worker) = (|| office.door.clone(), self.clone());
        self.begin_duty(office, hosts::desk::serve(self).await?);
        let (published, mut feed_position) = watch::channel(0);
        self.begin_duty(office, feed::run(self.clone(), published));
        let reading = inbox::run(self.clone(), door(), cursor);
        self.begin_duty(office, self.seat.stopping.clone().run_until_cancelled_owned(reading));
        if let Some(traces) = self.services.traces.clone() {
            self.begin_duty(office, telemetry::export(self.clone(), traces).await);
        }
        if let Some(target) = self.spicedb.clone() {
            self.begin_duty(office, spicedb::run(self.clone(), door(), target));
        }
        Ok(Box::pin(async move {
            let end = worker.seat.committed.borrow().position;
            drop(feed_position.wait_for(|position| *position >= end).await);
        }))
    }
}

impl Worker {
    /// A panic in it ends the worker: one that led on without its feed or inbox would keep the standbys out.
    fn begin_duty(&self, office: &Office, duty: impl Future<Output: Send> + Send + 'static) {
        let (task, crashed) =
            (tokio::spawn(office.term.clone().run_until_cancelled_owned(duty)), self.duty_crashed.clone());
        tokio::spawn(async move { task.await.is_err_and(|error| error.is_panic()).then(|| crashed.cancel()) });
    }
}
