//! Carries out the engine's effects, and reports how they went.

mod built_in;
mod call;
mod http;
mod mail;
mod mcp;
pub mod model;
mod nats;
mod runaways;
mod search;
pub(crate) mod secrets;
mod services;
mod watch;

use std::sync::{Arc, LazyLock};

use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use weir_engine::command::Report;
use weir_engine::effect::Effect;
use weir_engine::evaluate::{Evaluated, Job};
use weir_schemas::Failure;

pub use self::call::parse_retry_after_ms;
pub use self::http::read_body;
pub use self::mail::SmtpTable;
pub use self::mcp::list_mcp_tools;
pub use self::search::SearchTable;
pub use self::services::Services;
use crate::leadership::{Office, calls};
use crate::{HashMap, Worker};

/// Each may use a few hundred megabytes, so this is the cap on their memory.
const EVALUATIONS_AT_ONCE: usize = 2;

const EVALUATION_PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);

/// They outlive the term that began them.
static RUNAWAYS: LazyLock<runaways::Runaways> = LazyLock::new(Default::default);

pub struct Executor {
    shared: Arc<Shared>,
    watchers: HashMap<u64, AbortHandle>,
}

struct Shared {
    worker: Arc<Worker>,
    office: Office,
    clients: http::Clients,
    mcp: mcp::Sessions,
    evaluations: Semaphore,
}

impl Executor {
    pub fn new(worker: Arc<Worker>, office: Office) -> Executor {
        let (clients, evaluations) = (http::Clients::default(), Semaphore::new(EVALUATIONS_AT_ONCE));
        Executor {
            shared: Arc::new(Shared { worker, office, clients, mcp: mcp::Sessions::default(), evaluations }),
            watchers: HashMap::default(),
        }
    }

    pub fn start(&mut self, effect: Effect) {
        let (shared, Office { term, calls, .. }) = (self.shared.clone(), &self.shared.office);
        match effect {
            // A call outlives the term: its outcome is still worth having, and goes to the next leader.
            Effect::Call(call) => {
                drop(tokio::spawn(call::run(shared, call, self.shared.worker.seat.unfinished.token())))
            }
            Effect::Evaluate(subject, job) => drop(tokio::spawn(term.clone().run_until_cancelled_owned(async move {
                let result = shared.evaluate(*job).await;
                shared.report(Report::Evaluated { subject, result }).await;
            }))),
            Effect::Watch(watch) => self.start_stoppable(watch.token, term.clone(), watch::run(shared, watch)),
            Effect::Turn(turn) => {
                let (token, turn) = (turn.token, model::turn::run(shared, turn));
                self.start_stoppable(token, calls.clone(), self.shared.worker.seat.unfinished.track_future(turn))
            }
            Effect::Disconnect { home, server, before } => shared.mcp.disconnect(home, server, before),
            Effect::WakeHost(host) => drop(tokio::spawn(shared.worker.hosts().wake(host))),
            Effect::Unwatch { token } => drop(self.watchers.remove(&token).inspect(AbortHandle::abort)),
        }
    }

    fn start_stoppable(&mut self, token: u64, end: CancellationToken, work: impl Future<Output = ()> + Send + 'static) {
        let task = tokio::spawn(end.run_until_cancelled_owned(work));
        self.watchers.insert(token, task.abort_handle()).inspect(AbortHandle::abort);
    }
}

impl Shared {
    async fn report(&self, report: Report) {
        calls::report(&*self.worker, &self.office.door, report).await;
    }

    async fn evaluate(&self, job: Job) -> Result<Evaluated, Failure> {
        let loader = self.worker.loader();
        let _turn = self.evaluations.acquire().await;
        let give_up = async {
            // One that waits for the object store is not at fault.
            tokio::time::sleep(EVALUATION_PATIENCE).await;
            while !self.worker.private.is_connected() {
                tokio::time::sleep(EVALUATION_PATIENCE).await;
            }
        };
        let (tenant, mut objects) = (job.variables.tenant.clone(), Vec::new());
        let work = move || (job.run(Some(loader), &mut objects), objects);
        let (result, objects) = RUNAWAYS.run(tenant, give_up, work).await?;
        self.worker.objects.write(&objects).await;
        result.map_err(|halt| halt.into_failure())
    }

    async fn off_thread<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let _turn = self.evaluations.acquire().await;
        match tokio::task::spawn_blocking(work).await {
            Ok(value) => value,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The process is ending.
            Err(_) => std::future::pending().await,
        }
    }
}
