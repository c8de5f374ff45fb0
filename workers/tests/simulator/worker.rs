//! One process on a machine. It gives weir's own following and leading a simulated world to run in.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use weir_engine::State;
use weir_engine::effect::Effect;
use weir_engine::leader::Term;
use weir_engine::programs::Programs;
use weir_schemas::identity::Identities;
use weir_schemas::log::InboxCursor;
use weir_schemas::object::Object;
use weir_schemas::{Digest, Time};
use weir_workers::leadership::{Commit, Door, Metrics, Node, Office, Reply, Seat, Word, succession};

use crate::disk::Disk;
use crate::executor::Owner;
use crate::network::Wire;
use crate::tools;
use crate::world::World;

static FIRST_INSTANT: LazyLock<Instant> = LazyLock::new(Instant::now);
/// Shared by all seeds, to save compiling.
static PROGRAMS: LazyLock<Arc<Programs>> = LazyLock::new(Arc::default);

pub struct Worker {
    pub world: Arc<World>,
    pub owner: Owner,
    pub wire: Wire,
    pub disk: Arc<Disk>,
    /// Ends when it has stopped of its own accord.
    pub stopped: CancellationToken,
    seat: Seat,
    metrics: Metrics,
    projected: (watch::Sender<u64>, watch::Receiver<u64>),
}

impl Worker {
    pub fn start(world: &Arc<World>, machine: usize) {
        let mut home = world.machines[machine].lock();
        let worker = Arc::new(Worker {
            world: world.clone(),
            owner: world.executor.serial(),
            wire: Wire { world: world.clone(), machine },
            disk: home.disk.clone(),
            stopped: CancellationToken::new(),
            seat: Seat::new(home.head),
            metrics: Metrics::default(),
            projected: watch::channel(home.head.sequence),
        });
        home.worker = Some(worker.clone());
        worker.spawn(worker.clone().keep_projecting());
        worker.clone().spawn(async move {
            succession::run(worker.clone(), None).await.unwrap_or_else(|error| panic!("a worker gave up: {error:#}"));
            worker.stopped.cancel();
        });
    }

    pub fn kill(&self) {
        self.world.executor.kill(self.owner);
        let mut home = self.world.machines[self.wire.machine].lock();
        home.worker = None;
        home.unprojected.clear();
    }

    /// The views lag behind, so that decisions rest on the overlay and a crash loses some of them.
    async fn keep_projecting(self: Arc<Self>) {
        let mut committed = self.seat.committed.subscribe();
        loop {
            drop(committed.wait_for(|head| head.sequence > *self.projected.1.borrow()).await);
            self.world.executor.sleep_up_to_ms(60).await;
            let mut home = self.world.machines[self.wire.machine].lock();
            while let Some(Commit { head, records, rows }) = home.unprojected.pop_front() {
                let records: Vec<_> = records.iter().map(|logged| &logged.record).collect();
                self.disk.project(head.position, &records, rows);
                home.head = head;
            }
            self.projected.0.send_replace(home.head.sequence);
        }
    }
}

struct Listening(Arc<World>, Digest);

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.listeners.lock().remove(&self.1);
    }
}

impl Node for Worker {
    type Log = Wire;

    fn seat(&self) -> &Seat {
        &self.seat
    }

    fn log(&self) -> &Wire {
        &self.wire
    }

    fn meters(&self) -> &Metrics {
        &self.metrics
    }

    fn now(&self) -> Time {
        self.world.now_on(self.wire.machine)
    }

    fn instant(&self) -> Instant {
        *FIRST_INSTANT + self.world.executor.elapsed()
    }

    fn sleep(&self, pause: Duration) -> impl Future<Output = ()> + Send + use<> {
        self.world.executor.sleep(pause)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.world.executor.spawn(self.owner, task);
    }

    fn random(&self) -> Digest {
        Digest::of(&[&self.world.executor.below(u64::MAX).to_le_bytes()])
    }

    async fn restore(&self) -> Result<State> {
        Ok(State::restore(&*self.disk))
    }

    fn project(&self, commit: Commit, _: &State) {
        self.world.machines[self.wire.machine].lock().unprojected.push_back(commit);
    }

    fn projected(&self) -> &watch::Receiver<u64> {
        &self.projected.1
    }

    async fn reach(&self, sequence: u64) {
        drop(self.projected.0.subscribe().wait_for(|reached| *reached >= sequence).await);
    }

    fn is_behind(&self) -> bool {
        self.world.machines[self.wire.machine].lock().unprojected.len() > 12
    }

    async fn write_objects(&self, objects: &[Object]) {
        assert!(objects.is_empty(), "the users send no large values");
    }

    async fn listen(self: &Arc<Self>, leader: Digest, door: Door) -> Result<BoxFuture<'static, ()>> {
        self.world.listeners.lock().insert(leader, (self.clone(), door));
        let listening = Listening(self.world.clone(), leader);
        Ok(Box::pin(async move {
            let _listening = listening;
            std::future::pending().await
        }))
    }

    async fn tell(&self, leader: Digest, word: Word, patience: Duration) -> Option<Reply> {
        self.wire.travel().await;
        let ((reply, replied), asker) = (oneshot::channel(), self.wire.clone());
        let listener = self.world.listeners.lock().get(&leader).cloned();
        match listener {
            _ if asker.cut_at().is_some() => {}
            None => return Some(Reply::NotLeader),
            Some((peer, _)) if peer.wire.is_estranged() || asker.is_estranged() => return Some(Reply::NotLeader),
            Some((peer, _)) if peer.wire.cut_at().is_some() || self.world.strikes("lost word", 300) => {}
            Some((peer, door)) => peer.clone().spawn(async move {
                let answer = door.hear(&*peer, word).await;
                peer.wire.travel().await;
                let gets_through = peer.wire.cut_at().or(asker.cut_at()).is_none();
                drop(answer.filter(|_| gets_through).map(|answer| reply.send(answer)));
            }),
        }
        self.wire.await_answer(replied, patience).await
    }

    fn reconnect(&self) {}

    fn term(&self, epoch: u64, leader: Digest, seed: u64) -> Term {
        Term {
            epoch,
            leader,
            seed,
            source: "/weir/simulated".into(),
            identities: Identities::new("simulated"),
            host: "here".into(),
            archive: self.disk.clone(),
            programs: PROGRAMS.clone(),
            has_model: false,
        }
    }

    fn executor(self: &Arc<Self>, office: Office) -> impl FnMut(Effect) + Send + use<> {
        let worker = self.clone();
        move |effect| match effect {
            Effect::Call(call) => {
                worker.spawn(tools::call(worker.clone(), office.door.clone(), call, worker.seat.unfinished.token()))
            }
            other => panic!("no agent here asks for {other:?}"),
        }
    }

    async fn begin_duties(self: &Arc<Self>, _: &Office, _: InboxCursor) -> Result<BoxFuture<'static, ()>> {
        self.world.count("term");
        Ok(Box::pin(async {}))
    }
}
