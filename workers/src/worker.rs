//! A running worker, as the API sees it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use weir_engine::command::{Answer, Input, Request};
use weir_engine::evaluate::Loader;
use weir_engine::programs::Programs;
use weir_engine::trace::Trace;
use weir_schemas::identity::Identities;
use weir_schemas::ir::Program;
use weir_schemas::log::{ApiKey, Event, Head, log_id_of};
use weir_schemas::{Digest, Failure, Id, Json, Name, Raw, Refusal, cloud_event};

use crate::hub::Hub;
use crate::jetstream::{self, Access, Account, Log, Objects};
use crate::leadership::{self, COMMAND_PATIENCE, Log as _, Route, Seat, succession};
use crate::metrics::Metrics;
use crate::views::{List, Projector, Views};
use crate::{Logged, Model, ModelSettings, Services, SpiceDb, Subscription, feed, inbox};

const SUBSCRIBER_QUEUE_BYTES: usize = 1 << 20;

/// Told the frames read and the frames to read, while the worker catches up with the log. It is dropped after that.
pub type Progress = Box<dyn Fn(u64, u64) + Send + Sync>;

pub struct Config {
    pub namespace: String,
    pub private: Access,
    pub public: Access,
    /// Whether no other worker can reach the broker.
    pub is_sole_worker: bool,
    pub views_path: PathBuf,
    pub services: Services,
    /// The launch host beside this worker.
    pub host: Name,
    pub progress: Option<Progress>,
    pub spicedb: Option<SpiceDb>,
    pub model: Option<ModelSettings>,
}

pub struct Worker {
    pub namespace: String,
    /// The `source` of this namespace's events.
    pub source: String,
    pub services: Services,
    pub programs: Arc<Programs>,
    pub(crate) host: Name,
    pub model: Option<Arc<Model>>,
    pub(crate) is_sole_worker: bool,
    pub(crate) private: Account,
    pub(crate) public: Account,
    pub(crate) log: Log,
    pub(crate) objects: Arc<Objects>,
    pub(crate) views: Arc<Views>,
    pub(crate) projector: Projector,
    pub(crate) hub: Hub,
    pub(crate) metrics: Metrics,
    pub(crate) seat: Seat,
    pub(crate) duty_crashed: CancellationToken,
    pub(crate) spicedb: Option<SpiceDb>,
    pub(crate) secret: [u8; 32],
}

impl Worker {
    /// Returns once commands can be taken. The task ends after [`Worker::close`], or early with what went wrong.
    pub async fn start(config: Config) -> Result<(Arc<Worker>, JoinHandle<Result<()>>)> {
        let Config { namespace, private, public, is_sole_worker, views_path, host, progress, spicedb, model, services } =
            config;
        crate::check_namespace(&namespace)?;
        let path = views_path.clone();
        let opening = tokio::task::spawn_blocking(move || Views::open(&path));
        let (private, public) =
            tokio::try_join!(Account::connect(&private, &namespace), Account::connect(&public, &namespace))?;
        let (log, objects, secret, ..) = tokio::try_join!(
            Log::open(&private),
            Objects::open(&private),
            jetstream::secret(&private),
            feed::stream(&public, is_sole_worker),
            inbox::stream(&public)
        )?;
        let (mut views, mut head) = opening.await??;
        if head.sequence > 0 && !is_log_of(&private, &log, head, &views_path).await? {
            tracing::warn!("rebuilding the views: they were made from another log");
            drop(views);
            (views, head) = Views::create(&views_path)?;
        }
        let views = Arc::new(views);
        let worker = Arc::new(Worker {
            source: cloud_event::source(&namespace),
            namespace,
            services,
            programs: Arc::default(),
            host,
            model: model.map(|settings| Arc::new(Model::new(settings))),
            projector: Projector::start(views.clone(), head)?,
            hub: Hub::new(head.position, head.sequence, views.keys()),
            metrics: Metrics::default(),
            seat: Seat::new(head),
            duty_crashed: CancellationToken::new(),
            is_sole_worker,
            private,
            public,
            log,
            objects,
            views,
            spicedb,
            secret,
        });
        let mut task = tokio::spawn(worker.clone().run(progress));
        let mut route = worker.seat.route.subscribe();
        tokio::select! {
            _ = route.wait_for(|route| !matches!(route, Route::Nowhere)) => {}
            ended = &mut task => return Err(ended?.err().unwrap_or_else(|| anyhow::anyhow!("the worker stopped"))),
        }
        Ok((worker, task))
    }

    async fn run(self: Arc<Self>, progress: Option<Progress>) -> Result<()> {
        let mut projected = self.projector.reached.clone();
        let mut succession = tokio::spawn(succession::run(self.clone(), progress));
        let ended = tokio::select! {
            ended = &mut succession => ended.context("the engine crashed").flatten(),
            // Closing the projector says why it has stopped.
            _ = projected.wait_for(|_| false) => Ok(()),
            () = self.duty_crashed.cancelled() => Err(anyhow::anyhow!("one of the leader's tasks crashed")),
            () = async { self.seat.closing.cancelled().await; tokio::time::sleep(COMMAND_PATIENCE).await } => {
                Err(anyhow::anyhow!("the broker did not answer while stopping; the next start takes up what was left"))
            }
        };
        succession.abort();
        self.close();
        self.seat.route.send_replace(Route::Nowhere);
        tokio::task::spawn_blocking(move || self.projector.close()).await?.and(ended)
    }

    /// Starts nothing more, hands the log to a standby if there is one, and waits for the calls in flight. It goes on
    /// taking commands until [`Worker::close`].
    pub async fn wind_down(&self) {
        self.seat.wind_down(self).await;
    }

    /// Resigns if it still leads, and ends the worker's task.
    pub fn close(&self) {
        self.seat.closing.cancel();
    }

    pub fn is_stopping(&self) -> bool {
        self.seat.stopping.is_cancelled()
    }

    /// When this returns, whatever this worker shows includes the command's effect.
    pub async fn submit(&self, request: Request) -> Answer {
        self.ask(Some(Input::Request(Box::new(request)))).await
    }

    /// Returns once this worker has every commit that was acknowledged anywhere before the call.
    pub async fn catch_up(&self) -> Result<(), Refusal> {
        leadership::catch_up(self).await
    }

    pub(crate) async fn ask(&self, input: Option<Input>) -> Answer {
        leadership::ask(self, input).await
    }

    /// The views, with all that this worker has seen committed. After [`Worker::catch_up`] that is everything.
    pub async fn views(&self) -> &Arc<Views> {
        let sequence = self.seat.committed.borrow().sequence;
        self.projector.reach(sequence).await;
        &self.views
    }

    pub fn program(&self, digest: Digest) -> Result<Arc<Program>, Refusal> {
        self.programs.get(digest, || self.views.definition(digest))
    }

    pub fn key(&self, id: Id) -> Option<ApiKey> {
        self.hub.key(id)
    }

    /// A secret that every worker of the namespace derives alike, and that is stored nowhere.
    pub fn derive_secret(&self, purpose: &str, subject: &[u8]) -> String {
        let derived =
            blake3::Hasher::new_keyed(&self.secret).update(purpose.as_bytes()).update(&[0]).update(subject).finalize();
        hex::encode(&derived.as_bytes()[..20])
    }

    pub fn identities(&self) -> Identities {
        Identities::new(&self.derive_secret("identity", b""))
    }

    /// Without `after`, only what happens from now on.
    pub fn subscribe(self: &Arc<Self>, list: List, after: Option<u64>) -> Subscription {
        Subscription::new(self.clone(), list, after, SUBSCRIBER_QUEUE_BYTES)
    }

    /// The event that created the run.
    pub async fn first_record(&self, id: Id) -> Option<Arc<Logged>> {
        if let Some(records) = self.hub.recent_run(id) {
            return records.into_iter().next();
        }
        let record = self.views().await.reader().get(id.position())?;
        matches!(record.event, Event::Run { run, .. } if run == id).then(|| Logged::sized(id.position(), record))
    }

    pub async fn trace(&self, id: Id) -> Option<Trace> {
        if let Some(records) = self.hub.recent_run(id) {
            return Trace::new(records.iter().map(|logged| (logged.position, &logged.record)), true);
        }
        let views = self.views().await.clone();
        let fold =
            move || Trace::new(views.reader().run(id).iter().map(|(position, record)| (*position, record)), true);
        tokio::task::spawn_blocking(fold).await.expect("reading a run does not panic")
    }

    /// The run once it has ended or needs a person, or as it is when `give_up` ends.
    pub async fn settled_trace(&self, id: Id, give_up: impl Future<Output = ()>) -> Option<Trace> {
        let mut give_up = std::pin::pin!(give_up);
        loop {
            let (mut watch, may_have_settled) = self.hub.watch_run(id);
            if may_have_settled {
                let trace = self.trace(id).await?;
                if trace.is_settled() {
                    return Some(trace);
                }
            }
            let has_given_up = tokio::select! {
                biased;
                _ = &mut watch.settled => false,
                () = &mut give_up => true,
            };
            let trace = self.trace(id).await?;
            if has_given_up || trace.is_settled() {
                return Some(trace);
            }
        }
    }

    /// Puts a large value in the object store, so that a command can name it.
    pub async fn keep(&self, tenant: Option<&Name>, raw: Raw) -> Result<Json, Refusal> {
        if raw.text().len() <= weir_schemas::limits::INLINE_BYTES {
            return Ok(Json::Inline(raw));
        }
        patiently(self.objects.keep(tenant, raw)).await
    }

    pub async fn load(&self, json: &Json) -> Result<Raw, Refusal> {
        match json {
            Json::Inline(raw) => Ok(raw.clone()),
            Json::Stored(link) => self.read_object(&link.name).await,
        }
    }

    pub async fn read_object(&self, name: &str) -> Result<Raw, Refusal> {
        patiently(Box::pin(self.objects.read(name))).await?.map_err(|_: Failure| Refusal::not_found("object", name))
    }

    /// For blocking threads.
    pub fn loader(&self) -> Arc<dyn Loader> {
        self.objects.clone()
    }
}

/// Whether views that reach `head` were made from this log. If they were and it has since lost frames, they are the only
/// sign of that, and going on would send the lost part's writes again.
async fn is_log_of(account: &Account, log: &Log, head: Head, views: &Path) -> Result<bool> {
    let frame_at = async |sequence| account.once_available(|| log.frame_at(sequence)).await;
    let has_head =
        async || anyhow::Ok(frame_at(head.sequence).await?.is_some_and(|frame| Digest::of(&[&frame]) == head.hash));
    if has_head().await? {
        return Ok(true);
    }
    let last = match log.last_sequence().await {
        0 => None,
        sequence => frame_at(sequence).await?,
    };
    if last.map(|frame| log_id_of(&frame)).transpose().context("the log's last frame is unusable")? != Some(head.log_id)
    {
        return Ok(false);
    }
    ensure!(
        log.end_from(head.sequence).await.is_ok() && has_head().await?,
        "the log has lost frames that this worker has seen, up to {}: restore a backup, or to go on without them, and \
         risk sending their writes again, delete {}",
        head.sequence,
        views.display()
    );
    Ok(true)
}

async fn patiently<T>(work: impl Future<Output = T>) -> Result<T, Refusal> {
    tokio::time::timeout(3 * COMMAND_PATIENCE, work)
        .await
        .map_err(|_| Refusal::unavailable("the object store does not answer; try again"))
}
