//! One attempt at a run's turn, with its text published as it comes. That text is for watching: it is stored nowhere,
//! and whoever misses some has the whole in the turn's `step.completed`.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::sync::mpsc;
use weir_engine::command::{CallOutcome, Report};
use weir_engine::effect::Turn;
use weir_engine::evaluate::not_configured;
use weir_schemas::log::Tokens;
use weir_schemas::names::NOBODY;
use weir_schemas::{Id, Name, Refusal};

use crate::Worker;
use crate::executor::Shared;
use crate::leadership::calls::still_leads;

/// Pieces that wait for a slow subscriber. It misses those beyond.
const QUEUED_PIECES: usize = 1_024;

pub(in crate::executor) async fn run(shared: Arc<Shared>, turn: Box<Turn>) {
    let Turn { run, step, token, tenant, agent, attempt, conversation } = *turn;
    let (worker, public) = (&shared.worker, &shared.worker.public);
    let outcome = async {
        // Another worker, configured otherwise, may have begun the step.
        let model = worker.model.as_ref().ok_or_else(|| CallOutcome::Failed(not_configured()))?;
        let subject = public.subject(&format!("tokens.{}.{agent}.{run}", tenant.as_deref().unwrap_or(NOBODY)));
        let (mut held, mut offset) = (String::new(), 0);
        let mut publish = |text: &str| {
            let piece = json!({"run_id": run, "agent_id": agent, "step": step, "attempt": attempt, "offset": offset, "text": text});
            offset += text.len();
            // It never waits for the broker, which would hold up the model.
            drop(
                (!text.is_empty())
                    .then(|| public.client.publish(subject.clone(), piece.to_string().into()).now_or_never()),
            );
        };
        let mut on_text = |text: &str| {
            held = model.secrets.redact(&[&held, text].concat());
            let rest = held.split_off(model.secrets.unfinished_from(&held));
            publish(&std::mem::replace(&mut held, rest));
        };
        let (reply, tokens) =
            model.ask(conversation, worker.loader(), still_leads(&**worker, &shared.office.door), &mut on_text).await?;
        publish(&held);
        Ok((worker.objects.keep(tenant.as_ref(), reply).await, tokens))
    };
    let (began, metrics) = (std::time::Instant::now(), &worker.metrics);
    let outcome: Result<(_, Tokens), _> = outcome.await;
    metrics.turn_seconds.observe(began.elapsed().as_secs_f64());
    match &outcome {
        Ok((_, used)) => {
            metrics.tokens.iter().zip([used.input, used.output]).for_each(|(sum, used)| _ = sum.inc_by(used))
        }
        Err(fault) => metrics.count_fault(Turn::QUEUE, crate::metrics::fault_of(fault)),
    }
    shared.report(Report::Replied { run, step, token, outcome }).await;
}

impl Worker {
    /// The JSON of each piece of text that models write from now on, on any worker. `None` stands for every one.
    pub async fn follow_tokens(
        &self,
        tenant: Option<&Name>,
        agent: Option<&Name>,
        run: Option<Id>,
    ) -> Result<mpsc::Receiver<Bytes>, Refusal> {
        let run = run.map(|run| run.to_string());
        let parts = [tenant.map(Name::as_str), agent.map(Name::as_str), run.as_deref()].map(|part| part.unwrap_or("*"));
        let subscribing = self.public.client.subscribe(self.public.subject(&format!("tokens.{}", parts.join("."))));
        let mut pieces =
            subscribing.await.map_err(|_| Refusal::unavailable("the broker does not answer; try again"))?;
        let (sender, receiver) = mpsc::channel(QUEUED_PIECES);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    () = sender.closed() => return,
                    Some(piece) = pieces.next() => drop(sender.try_send(piece.payload)),
                }
            }
        });
        Ok(receiver)
    }
}
