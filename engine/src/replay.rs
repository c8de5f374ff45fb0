//! Decides a recorded run again, and compares. What came from outside (outcomes, signals, people's decisions, the
//! time) is taken from the record, so nothing is called and nothing but the log is read.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use weir_schemas::ir::{self, Program, StepKind};
use weir_schemas::log::{Action, Completion, Decision, Dispatch, Event, Record, RunEvent, StepEvent};
use weir_schemas::object::Keeper;
use weir_schemas::tool::Tool;
use weir_schemas::{Failure, Name, Time};

use crate::HashMap;
use crate::authority::{self, Consent, Leash, Question};
use crate::evaluate::{Evaluated, Job, Loader, Plan, Task, Variables};
use crate::run::conversation::after_turn;
use crate::run::flow::{self, Move};
use crate::run::path::{self, ROOT};
use crate::run::{Phase, Run};
use crate::trace::run_change;

#[derive(PartialEq, Debug, Serialize, JsonSchema)]
pub struct Divergence {
    pub step: Option<Name>,
    pub reason: String,
    pub recorded: Value,
    pub replayed: Value,
}

type Checked<T = ()> = Result<T, Box<Divergence>>;

fn differs<T>(step: &str, reason: impl Into<String>, recorded: Value, replayed: Value) -> Checked<T> {
    Err(Box::new(Divergence { step: (step != ROOT).then(|| step.into()), reason: reason.into(), recorded, replayed }))
}

/// `program` is the one to try: `original`, or an edit of it.
pub fn replay<'a>(
    records: impl IntoIterator<Item = (u64, &'a Record)>,
    original: Arc<Program>,
    program: Arc<Program>,
    loader: Arc<dyn Loader>,
) -> Option<Box<Divergence>> {
    let mut records = records.into_iter();
    let (_, first) = records.next()?;
    let Event::Run { run: id, change: RunEvent::Created(origin) } = &first.event else { return None };
    let mut replay = Replay {
        run: Run::new(*id, first, origin),
        original,
        program,
        loader,
        snapshots: HashMap::default(),
        endings: HashMap::default(),
    };
    records
        .try_for_each(|(position, record)| {
            run_change(record).map_or(Ok(()), |change| replay.take(position, record.time, change))
        })
        .err()
}

struct Replay {
    run: Run,
    original: Arc<Program>,
    program: Arc<Program>,
    loader: Arc<dyn Loader>,
    /// What was seen by evaluations that the record shows as begun, and not yet as used.
    snapshots: HashMap<Name, Variables>,
    /// How started steps must end, where their expressions decide that.
    endings: HashMap<Name, StepEvent>,
}

impl Replay {
    fn take(&mut self, position: u64, time: Time, change: &RunEvent) -> Checked {
        let decided = match change {
            RunEvent::Step { step, change } => {
                self.check_step(step, time, change)?.map(|change| RunEvent::Step { step: step.clone(), change })
            }
            RunEvent::Completed { .. } | RunEvent::Failed(_) if self.run.admitted => {
                self.check_end(change).map(|()| None)?
            }
            _ => None,
        };
        self.run.apply(position, time, decided.as_ref().unwrap_or(change));
        Ok(())
    }

    fn check_end(&self, recorded: &RunEvent) -> Checked {
        match flow::next(&self.run, &self.program, ROOT) {
            Some(Move::EndRun(ending)) if ending.ending() == recorded.ending() => Ok(()),
            Some(Move::Begin(step)) => differs(&step, "the run ended before this step", Value::Null, json!("begins")),
            _ => differs(ROOT, "the run ends differently", json!(recorded.ending()), Value::Null),
        }
    }

    /// Returns the event to apply in place of the recorded one, if they are alike but for the program's shape.
    fn check_step(&mut self, path: &Name, time: Time, recorded: &StepEvent) -> Checked<Option<StepEvent>> {
        if *recorded == StepEvent::Cancelled {
            return Ok(None);
        }
        if !self.run.open.contains_key(path) {
            self.check_turn(path)?;
        }
        let program = self.program.clone();
        let Some(spec) = program.body.find(path) else {
            return differs(path, "the definition has no such step", describe(recorded), Value::Null);
        };
        let open = self.run.open.get(path);
        let replayed = match (open.map(|step| &step.phase), recorded) {
            (_, StepEvent::Kept(_) | StepEvent::TimedOut) => return Ok(None),
            (_, StepEvent::Evaluating) => {
                self.snapshots.insert(path.clone(), Variables::at_step(&self.run, path, time));
                return Ok(None);
            }
            (None | Some(Phase::Unbegun), _) => return self.check_begin(path, spec, time, recorded).map(Some),
            // The budget is shared with other runs.
            (_, StepEvent::Failed { error, .. })
                if error.code == "budget_exceeded" && open.is_some_and(|step| step.prompt().is_some()) =>
            {
                flow::failed(spec, error.clone())
            }
            (Some(Phase::Block(_)), _) => self.close_block(path, spec, time)?,
            (_, StepEvent::Completed { .. }) if self.endings.contains_key(path) => {
                self.endings.remove(path).unwrap_or(StepEvent::Cancelled)
            }
            (_, StepEvent::Completed { output, effect: Some(effect) })
                if matches!(**effect, Completion::TookEvent(_)) =>
            {
                let started_at = open.map_or(time, |step| step.started_at);
                let mut variables = Variables::at_step(&self.run, path, started_at);
                variables.event = Some(output.clone());
                return match self.evaluate(variables, Task::Condition { path: path.clone() }) {
                    Ok(Evaluated::Condition(true)) => Ok(None),
                    _ => differs(path, "`match` does not hold for the event that it took", json!(output), Value::Null),
                };
            }
            (_, StepEvent::Retrying { error, .. }) if error.code != "interrupted" => {
                flow::after_fault(spec, open.map_or(0, |step| step.attempts), error.clone(), time, None)
            }
            (_, StepEvent::Failed { error, .. }) => flow::failed(spec, error.clone()),
            _ => return Ok(None),
        };
        compare(path, recorded, &replayed).map(|()| None)
    }

    fn check_turn(&self, path: &Name) -> Checked {
        let place = path::split(path);
        match flow::step_due_in(&self.run, &self.program, place.owner, place.iteration) {
            Some(due) if due == path => Ok(()),
            Some(due) if self.original.body.find(&due).is_none() => {
                differs(&due, format!("this step is new, and comes before `{path}`"), Value::Null, json!("begins"))
            }
            due => differs(path, "it is not this step's turn", json!(path), json!(due)),
        }
    }

    fn evaluate(&self, variables: Variables, task: Task) -> Result<Evaluated, Failure> {
        Job { program: self.program.clone(), variables, task }
            .run(Some(self.loader.clone()), &mut Vec::new())
            .map_err(|halt| halt.into_failure())
    }

    fn variables(&mut self, path: &Name, now: Time) -> Variables {
        self.snapshots.remove(path).unwrap_or_else(|| Variables::at_step(&self.run, path, now))
    }

    fn check_begin(&mut self, path: &Name, spec: &ir::Step, time: Time, recorded: &StepEvent) -> Checked<StepEvent> {
        let variables = self.variables(path, time);
        let begin =
            |has_model| self.evaluate(variables.clone(), Task::Begin { path: path.clone(), tool: None, has_model });
        // The record says whether there was a model, unless the step failed before it started: then either may be why.
        let result = match recorded {
            StepEvent::Failed { error, .. } if matches!(spec.kind, StepKind::Model(_)) => match begin(false) {
                Err(failure) if failure.code == error.code => Err(failure),
                without if error.code == "model_not_configured" => without,
                _ => begin(true),
            },
            _ => begin(!matches!(recorded, StepEvent::Started { action: Action::Fallback, .. })),
        };
        let replayed = match result {
            Err(failure) => flow::failed(spec, failure),
            Ok(Evaluated::Begin(Some(plan))) => {
                let Plan { action, timeout_ms, ending } = *plan;
                self.endings.extend(ending.map(|ending| (path.clone(), ending)));
                let dispatch = if let StepEvent::Started { dispatch, .. } = recorded { dispatch.clone() } else { None };
                StepEvent::Started { action, timeout_ms, dispatch }
            }
            Ok(_) => StepEvent::Skipped,
        };
        compare(path, recorded, &replayed)?;
        if let StepEvent::Started {
            action: action @ (Action::Call(_) | Action::Turn), dispatch: Some(dispatch), ..
        } = &replayed
        {
            self.check_guards(path, time, action, dispatch)?;
        }
        Ok(replayed)
    }

    /// The recorded decision also rested on other agents and other runs, so this compares what each definition's own
    /// guards would say.
    fn check_guards(&self, path: &Name, now: Time, action: &Action, dispatch: &Dispatch) -> Checked {
        let (capability, mode) = (dispatch.capability.as_ref(), self.run.origin.mode);
        let [before, after] = [&self.original, &self.program].map(|program| {
            let own = [Leash { agent: &self.run.agent, guards: &program.guards, spent: &self.run.spent, usage: &[] }];
            let Action::Call(call) = action else {
                return authority::decide_turn(false, &own).map_or(Decision::Refuse, |_| Decision::Read);
            };
            let question = Question { capability, call: Some(call), mode, now, consent: Consent::None, charged: false };
            // The log does not say whose tool it was, but one that was called is not the built-in one that only drafts.
            let drafter = Tool::built_in(&call.tool).filter(|_| dispatch.decision == Decision::Draft);
            authority::decide(&question, &own).for_tool(drafter.map(AsRef::as_ref)).decision()
        });
        if before == after {
            Ok(())
        } else {
            differs(path, "the guards decide differently", json!(dispatch.decision), json!(after))
        }
    }

    fn close_block(&mut self, path: &Name, spec: &ir::Step, time: Time) -> Checked<StepEvent> {
        let judged = self
            .run
            .open
            .get(path)
            .is_some_and(|step| step.is_evaluating && flow::is_judged(spec))
            .then_some(Move::Judge);
        let variables = self.variables(path, time);
        let (tenant, mut objects) = (self.run.tenant.clone(), Vec::new());
        let mut keeper = Keeper { tenant: tenant.as_ref(), unwritten: &mut objects };
        let replayed = match flow::next(&self.run, &self.program, path).or(judged) {
            Some(Move::Begin(step)) => {
                return differs(&step, "its block went on without this step", Value::Null, json!("begins"));
            }
            Some(Move::Abort(failure)) => Some(flow::failed(spec, failure)),
            Some(Move::Judge) => match self.evaluate(variables, Task::Condition { path: path.clone() }) {
                Ok(Evaluated::Reply(judgement)) => {
                    self.run.open.get(path).and_then(|open| after_turn(open, spec, judgement))
                }
                Ok(evaluated) => {
                    flow::after_round(&self.run, spec, path, evaluated == Evaluated::Condition(true), &mut keeper)
                }
                Err(failure) => Some(flow::failed(spec, failure)),
            },
            _ => self.run.block(path).map(|block| flow::collect(block, spec, &mut keeper)),
        };
        Ok(replayed.unwrap_or(StepEvent::Cancelled))
    }
}

fn compare(path: &str, recorded: &StepEvent, replayed: &StepEvent) -> Checked {
    if recorded == replayed {
        return Ok(());
    }
    let (recorded, replayed) = (describe(recorded), describe(replayed));
    let field = ["event", "type"]
        .into_iter()
        .map(str::to_owned)
        .chain(recorded.as_object().into_iter().flat_map(|fields| fields.keys().cloned()));
    // Messages name places in the document, which an edit moves.
    match field.filter(|field| field != "message").find(|field| recorded[field] != replayed[field]) {
        None => Ok(()),
        Some(field) if field == "event" => {
            let [was, is] = [&recorded, &replayed].map(|side| side["event"].as_str().unwrap_or_default().to_owned());
            differs(path, format!("it {is}, where the record has that it {was}"), recorded, replayed)
        }
        Some(field) => differs(path, format!("its `{field}` differs"), recorded, replayed),
    }
}

/// What a step did, leaving out what cannot change a run's result.
fn describe(change: &StepEvent) -> Value {
    match change {
        StepEvent::Started { action, .. } => {
            let mut fields = match action {
                Action::Call(call) => json!({"tool": call.tool, "args": call.args}),
                Action::Sleep { until } => json!({"until": until}),
                Action::Signal { name } => json!({"signal": name}),
                Action::Event { event_type } => json!({"waits_for": event_type.name()}),
                Action::Spawn { template, input, wait } => json!({"template": template, "input": input, "wait": wait}),
                Action::ForEach { items, .. } => json!({"items": items}),
                Action::Model(prompt) => json!(prompt),
                Action::Fallback => json!({"fallback": true}),
                Action::Launch { .. } => json!({}),
                Action::Reply | Action::Set | Action::Turn | Action::Loop { .. } | Action::Parallel { .. } => json!({}),
            };
            (fields["event"], fields["type"]) = (json!("starts"), json!(action.step_type()));
            fields
        }
        StepEvent::Completed { output, effect } => {
            let state =
                if let Some(Completion::SetState(entries)) = effect.as_deref() { json!(entries) } else { Value::Null };
            json!({"event": "completes", "output": output, "state": state})
        }
        StepEvent::Failed { error, continues } => {
            json!({"event": "fails", "code": error.code, "message": error.message, "on_error": if *continues { "continue" } else { "fail" }})
        }
        StepEvent::Skipped => json!({"event": "is skipped"}),
        StepEvent::Repeated => json!({"event": "goes round again"}),
        StepEvent::Continued { tools, .. } => json!({"event": "takes another turn", "tools": tools}),
        StepEvent::Retrying { .. } => json!({"event": "is retried"}),
        _ => json!({"event": "waits"}),
    }
}
