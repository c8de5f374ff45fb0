//! Tasks, time and chance, all following from one seed. Of the tasks that can run, a random one does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

/// What running a task once, or looking at the clock, takes.
const TICK: Duration = Duration::from_micros(20);

/// The process that a task belongs to.
pub type Owner = u64;
/// Never frozen or killed: the log, the tools and the users.
pub const OUTSIDE: Owner = 0;

pub struct Executor {
    inner: Mutex<Inner>,
    ready: Arc<Mutex<BTreeSet<(Owner, u64)>>>,
}

struct Inner {
    elapsed: Duration,
    chance: fastrand::Rng,
    serial: u64,
    tasks: BTreeMap<(Owner, u64), (BoxFuture<'static, ()>, Waker)>,
    timers: BTreeMap<(Duration, u64), Waker>,
    frozen: BTreeSet<Owner>,
}

struct Wakes(Arc<Mutex<BTreeSet<(Owner, u64)>>>, (Owner, u64));

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.lock().insert(self.1);
    }
}

impl Executor {
    pub fn new(seed: u64) -> Arc<Executor> {
        let (elapsed, serial, tasks, timers, frozen) = Default::default();
        let inner = Inner { elapsed, chance: fastrand::Rng::with_seed(seed), serial, tasks, timers, frozen };
        Arc::new(Executor { inner: Mutex::new(inner), ready: Arc::default() })
    }

    pub fn elapsed(&self) -> Duration {
        let mut inner = self.inner.lock();
        inner.elapsed += TICK;
        inner.elapsed
    }

    /// A number that it has not given before.
    pub fn serial(&self) -> u64 {
        let mut inner = self.inner.lock();
        inner.serial += 1;
        inner.serial
    }

    pub fn below(&self, end: u64) -> u64 {
        self.inner.lock().chance.u64(..end)
    }

    pub fn one_in(&self, times: u64) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len() as u64) as usize))
    }

    pub fn sleep(self: &Arc<Self>, pause: Duration) -> impl Future<Output = ()> + Send + use<> {
        let (executor, until, mut is_set) = (self.clone(), self.elapsed() + pause, false);
        std::future::poll_fn(move |context| {
            let serial = executor.serial();
            let mut inner = executor.inner.lock();
            if inner.elapsed >= until {
                return Poll::Ready(());
            } else if !std::mem::replace(&mut is_set, true) {
                inner.timers.insert((until, serial), context.waker().clone());
            }
            Poll::Pending
        })
    }

    pub fn sleep_up_to_ms(self: &Arc<Self>, most_ms: u64) -> impl Future<Output = ()> + Send + use<> {
        self.sleep(Duration::from_micros(self.below(most_ms * 1_000)))
    }

    pub fn spawn(&self, owner: Owner, task: impl Future<Output = ()> + Send + 'static) {
        let id = (owner, self.serial());
        let waker = Waker::from(Arc::new(Wakes(self.ready.clone(), id)));
        waker.wake_by_ref();
        self.inner.lock().tasks.insert(id, (Box::pin(task), waker));
    }

    pub fn set_frozen(&self, owner: Owner, is_frozen: bool) {
        let frozen = &mut self.inner.lock().frozen;
        _ = if is_frozen { frozen.insert(owner) } else { frozen.remove(&owner) };
    }

    pub fn kill(&self, owner: Owner) {
        let killed: Vec<_> = self.inner.lock().tasks.extract_if((owner, 0)..(owner + 1, 0), |_, _| true).collect();
        drop(killed);
    }

    /// Runs until `main` ends, and then drops every task.
    pub fn run(&self, main: impl Future<Output = ()> + Send + 'static) {
        let (on_end, mut ended) = tokio::sync::oneshot::channel();
        self.spawn(OUTSIDE, async move {
            main.await;
            _ = on_end.send(())
        });
        while ended.try_recv().is_err() {
            self.step();
        }
        let tasks = std::mem::take(&mut self.inner.lock().tasks);
        drop(tasks);
    }

    fn step(&self) {
        let now = self.elapsed();
        let mut inner = self.inner.lock();
        inner.timers.extract_if(..(now, u64::MAX), |_, _| true).for_each(|(_, waker)| waker.wake());
        let runnable: Vec<_> =
            self.ready.lock().iter().copied().filter(|(owner, _)| !inner.frozen.contains(owner)).collect();
        let Some(id) = inner.chance.choice(runnable) else {
            inner.elapsed = inner.timers.keys().next().expect("every task waits for another").0;
            return;
        };
        self.ready.lock().remove(&id);
        let Some((mut task, waker)) = inner.tasks.remove(&id) else { return };
        drop(inner);
        if task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            self.inner.lock().tasks.insert(id, (task, waker));
        }
    }
}
