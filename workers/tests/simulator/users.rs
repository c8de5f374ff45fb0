//! Those who send commands, each through a random worker, and check what they are told.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use weir_engine::command::{Answer, Caller, Command, Idempotency, Input, Request};
use weir_engine::run::Phase;
use weir_schemas::log::{Resolution, Resource, Role};
use weir_schemas::{Digest, Json};
use weir_workers::leadership::{self, Node};

use crate::agents::{KINDS, TENANT};
use crate::worker::Worker;
use crate::world::World;

/// Does it in a random worker's process. `None` if that is killed first, or none is up.
async fn on_a_worker<T: Send + 'static, Work: Future<Output = T> + Send + 'static>(
    world: &World,
    work: impl FnOnce(Arc<Worker>) -> Work,
) -> Option<T> {
    world.executor.sleep_up_to_ms(20).await;
    let (worker, (reply, replied)) = (world.executor.pick(world.workers())?, oneshot::channel());
    let work = work(worker.clone());
    worker.spawn(async move { drop(reply.send(work.await)) });
    replied.await.ok()
}

/// `None` if nobody knows what became of it.
pub async fn send(world: &World, command: Command, idempotency: Option<Idempotency>) -> Option<Answer> {
    let caller = Caller::new(Role::Admin, TENANT.into(), None);
    let input = Input::Request(Box::new(Request { caller, command, idempotency, inbox: None }));
    let answer = on_a_worker(world, async |worker| leadership::ask(&*worker, Some(input)).await).await;
    let known = answer.filter(|answer| !answer.as_ref().is_err_and(|refusal| refusal.status == 503));
    world.count(if known.is_some() { "command answered" } else { "command failed" });
    known
}

pub async fn start_run(world: Arc<World>) {
    let (number, agent) = (world.executor.serial(), world.executor.pick(&KINDS[..4]).unwrap().key.clone());
    let key = Digest::of(&[&number.to_le_bytes()]);
    let idempotency = world.executor.one_in(2).then_some(Idempotency { key, request: key });
    let command = Command::StartRun { agent, input: Json::small(&number) };
    let mut answer = send(&world, command.clone(), idempotency).await;
    while answer.is_none() && idempotency.is_some() {
        answer = send(&world, command.clone(), idempotency).await;
    }
    match answer {
        Some(Ok(Resource::Run(run))) => world.checker().see_start(number, run),
        // An earlier try may be still on its way.
        Some(Err(_)) if idempotency.is_none() => world.checker().see_refusal(number),
        _ => {}
    }
}

pub async fn read(world: Arc<World>) {
    let acknowledged = world.checker().last_acknowledged;
    let reading = async move |worker: Arc<Worker>| {
        if leadership::catch_up(&*worker).await.is_ok() {
            let shown = worker.seat().committed.borrow().position;
            assert!(
                shown >= acknowledged,
                "a read stopped at {shown}, short of an acknowledged write at {acknowledged}"
            );
        }
    };
    on_a_worker(&world, reading).await;
}

/// Takes authority away, or gives it back.
pub async fn meddle(world: Arc<World>) {
    let (chance, kind) = (&world.executor, world.executor.pick(&*KINDS).unwrap());
    let (agent, runs) = (kind.key.clone(), world.checker().unfinished_runs());
    let (harm, remedy) = match (chance.below(5), chance.pick(runs)) {
        (0, Some((run, _))) => (Command::Cancel(run), None),
        (1, Some((_, agent))) if agent.starts_with("child") => (Command::Revoke { agent }, None),
        (2, _) => (Command::Pause { agent: agent.clone() }, Some(Command::Resume { agent })),
        _ => (kind.put(false), Some(kind.put(true))),
    };
    send(&world, harm, None).await;
    chance.sleep_up_to_ms(3_000).await;
    if let Some(remedy) = remedy {
        send(&world, remedy, None).await;
    }
}

/// A person who approves every call, and asks the tool what became of each write that is in doubt.
pub async fn attend(world: Arc<World>) {
    loop {
        world.executor.sleep(Duration::from_millis(500)).await;
        for command in decisions(&world) {
            let world = world.clone();
            world
                .executor
                .clone()
                .spawn(crate::executor::OUTSIDE, async move { drop(send(&world, command, None).await) });
        }
    }
}

fn decisions(world: &World) -> Vec<Command> {
    let (checker, mut decisions) = (world.checker(), Vec::new());
    for (run, _) in checker.unfinished_runs() {
        for (path, step) in &checker.state.live.run(run).unwrap().open {
            decisions.push(match &step.phase {
                Phase::Approval(asked) => Command::DecideApproval { approval: asked.id, approve: true, comment: None },
                Phase::Unresolved(_) => {
                    let was_paid = world.payments.lock().contains(&Digest::of(&[run.as_bytes(), path.as_bytes()]));
                    let resolution = if was_paid { Resolution::Done } else { Resolution::Retry };
                    let (step, attempt) = (Some(path.clone()), Some(step.attempts));
                    Command::Resolve { run, step, attempt, resolution, output: Json::null() }
                }
                _ => continue,
            });
        }
    }
    decisions
}
