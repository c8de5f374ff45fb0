//! Work that may never end. Jinja does not meter comparisons, and a thread cannot be stopped, so one that is given up
//! on keeps only the processor time that nothing else wants, and a tenant can leave only so many behind.

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::process::{Pid, setpriority_process};
use tokio::sync::oneshot;
use weir_schemas::{Failure, Name, limits};

const LOWEST_PRIORITY: i32 = 19;

#[derive(Default)]
pub struct Runaways(Mutex<Vec<(Option<Name>, JoinHandle<()>)>>);

impl Runaways {
    /// Does `work` on a thread of its own, and waits for it until `give_up` ends.
    pub async fn run<T: Send + 'static>(
        &self,
        tenant: Option<Name>,
        give_up: impl Future<Output = ()>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let failure = |message: &str| Failure::new("expression_error", message);
        if self.left_by(&tenant) >= limits::RUNAWAY_EXPRESSIONS_PER_TENANT {
            return Err(failure(
                "too many of this tenant's expressions have never ended; restarting the worker ends them",
            ));
        }
        let ((done, result), thread_id) = (oneshot::channel(), Arc::new(OnceLock::new()));
        let own_id = thread_id.clone();
        let thread = std::thread::Builder::new().stack_size(limits::STACK_BYTES).spawn(move || {
            own_id.get_or_init(this_thread);
            drop(done.send(work()));
        });
        let thread = thread.map_err(|error| failure(&format!("cannot start a thread: {error}")))?;
        tokio::select! {
            biased;
            result = result => result.map_err(|_| failure("the expression cannot be evaluated")),
            () = give_up => {
                thread_id.get().into_iter().flatten().for_each(|id| _ = setpriority_process(Some(*id), LOWEST_PRIORITY));
                self.0.lock().push((tenant, thread));
                Err(failure("the expression takes too long"))
            }
        }
    }

    fn left_by(&self, tenant: &Option<Name>) -> usize {
        let mut threads = self.0.lock();
        threads.retain(|(_, thread)| !thread.is_finished());
        threads.iter().filter(|(owner, _)| owner == tenant).count()
    }
}

/// Only on Linux does a thread have a priority of its own.
fn this_thread() -> Option<Pid> {
    Pid::from_raw(std::fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_tenant_can_leave_only_so_many_behind_and_they_give_way() {
        let (runaways, acme, mut held) = (Runaways::default(), Some(Name::from("acme")), Vec::new());
        for _ in 0..limits::RUNAWAY_EXPRESSIONS_PER_TENANT {
            let ((began, has_begun), (release, released)) = (oneshot::channel(), oneshot::channel());
            let (tell, priority) = oneshot::channel();
            let endless = move || {
                began.send(()).unwrap();
                released.blocking_recv().unwrap();
                tell.send(rustix::process::getpriority_process(this_thread()).unwrap()).unwrap();
            };
            let failure = runaways.run(acme.clone(), async { has_begun.await.unwrap() }, endless).await.unwrap_err();
            assert_eq!(failure.message, "the expression takes too long");
            held.push((release, priority));
        }
        assert!(runaways.run(acme.clone(), std::future::pending(), || 1).await.is_err());
        assert_eq!(runaways.run(None, std::future::pending(), || 1).await, Ok(1));

        let (release, priority) = held.remove(0);
        release.send(()).unwrap();
        assert_eq!(priority.await.unwrap() == LOWEST_PRIORITY, cfg!(target_os = "linux"));
        while runaways.run(acme.clone(), std::future::pending(), || 1).await.is_err() {
            tokio::task::yield_now().await;
        }
    }
}
