//! Tool calls: the gate at each dispatch, the intent that goes before a call, and what each outcome leads to.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use weir_schemas::ir::Program;
use weir_schemas::log::{
    Action, Approval, ApprovalStatus, Call, Dispatch, Draft, DraftStatus, Event, Intent, StepEvent,
};
use weir_schemas::requests::Post;
use weir_schemas::time::{DAY_MS, MINUTE_MS, SECOND_MS};
use weir_schemas::{Failure, Id, Json, Name, Refusal, Time, limits};

use super::steps::spec;
use super::{Broken, Leader, Moved, Timer, Work, expect, restores};
use crate::authority::{self, Consent, Leash, Question, Verdict};
use crate::command::CallOutcome;
use crate::effect::{Effect, ToolCall};
use crate::run::{Phase, Run, flow};

const DEFAULT_CALL_TIMEOUT_MS: u64 = 5 * MINUTE_MS;
const DEFAULT_APPROVAL_TIMEOUT_MS: u64 = 7 * DAY_MS;
const START_WITHIN_MS: u64 = 10 * SECOND_MS;
const PROBE_PAUSE_MS: std::ops::RangeInclusive<u64> = 50..=5 * SECOND_MS;

/// The calls of one tool. Those that cannot go yet wait here with no intent in the log, so a crash leaves nothing
/// unknown about them, and a tool with no worker costs one attempt per pause however many runs need it.
#[derive(Default)]
pub(super) struct ToolQueue {
    pub in_flight: HashSet<u64, foldhash::fast::RandomState>,
    pub waiting: VecDeque<(Id, Name)>,
    absent_since: Option<Time>,
    has_probe_timer: bool,
    /// A probe went out and was not turned back, so a worker may be busy with it.
    probe_is_out: bool,
}

impl ToolQueue {
    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    fn has_room(&self) -> bool {
        self.absent_since.is_none() && self.in_flight.len() < limits::CALLS_IN_FLIGHT_PER_TOOL
    }
}

impl Leader {
    pub(super) fn start_call(&mut self, id: Id, path: &Name, call: Arc<Call>, timeout_ms: Option<u64>) -> Moved {
        self.dispatch(id, path, &call, Some(timeout_ms), false)
    }

    pub(super) fn redispatch(&mut self, id: Id, path: &Name, is_next: bool) -> Moved {
        let run = self.run(id)?;
        let Some(step) = run.open.get(path).filter(|_| run.may_move() && run.failing_around(path).is_none()) else {
            return Ok(());
        };
        match step.phase {
            Phase::Ready => {}
            Phase::Retrying { at, .. } if at <= self.now => {}
            _ => return Ok(()),
        }
        if step.is_turn() {
            return self.dispatch_turn(id, path, is_next);
        }
        let call = expect(step.call(), "the step's call")?.clone();
        self.dispatch(id, path, &call, None, is_next)
    }

    /// `starting` holds the step's timeout if this is its first pass, which shares an event with its start.
    fn dispatch(
        &mut self,
        id: Id,
        path: &Name,
        call: &Arc<Call>,
        starting: Option<Option<u64>>,
        is_next: bool,
    ) -> Moved {
        let run = self.run(id)?;
        let (program, open) = (self.program_of(run)?, run.open.get(path));
        let timeout_ms = starting.unwrap_or_else(|| open.and_then(|step| step.timeout_ms));
        let tool = self.state.live.tool(&call.tool, run.tenant.as_ref()).filter(|_| !call.is_post).cloned();
        let capability = match &tool {
            Some(tool) => tool.writes.then(|| tool.capability.clone()),
            None => Some(Post::CAPABILITY.into()),
        };
        let verdict = match call.is_post || tool.is_some() {
            true => self.gate(run, path, capability.as_ref(), call)?.for_tool(tool.as_deref()),
            false => Verdict::Refuse(Failure::new(
                "unknown_tool",
                format!("no tool `{}` is registered for this agent's tenant", call.tool),
            )),
        };
        let queue = tool.as_ref().map(|tool| tool.queue()).unwrap_or_default();
        let has_turn = self.may_send(&queue, is_next);
        let is_events = call.is_post || tool.as_ref().is_some_and(|tool| tool.writes_events());
        let is_repeatable = tool.as_ref().is_some_and(|tool| tool.is_repeatable());
        // What only writes events was lost with them.
        let must_ask =
            capability.is_some() && !is_events && self.may_have_been_sent(run, open.map(|step| &**step), is_repeatable);
        let intent = (matches!(verdict, Verdict::Go(_)) && (is_events || has_turn) && !must_ask)
            .then(|| self.intent(open.map(|step| step.attempts), is_repeatable));
        let trace = run.origin.trace();
        let (tenant, agent, token) = (run.tenant.clone(), run.agent.clone(), self.next_position());
        let is_retrying = open.is_some_and(|step| step.phase != Phase::Ready);
        let dispatch = Dispatch { decision: verdict.decision(), capability, intent };
        match starting {
            Some(_) => self.emit_step(
                id,
                path,
                StepEvent::Started { action: Action::Call(call.clone()), timeout_ms, dispatch: Some(dispatch) },
            ),
            None if intent.is_none() && matches!(verdict, Verdict::Go(_)) && !is_retrying => {}
            None => self.emit_step(id, path, StepEvent::Dispatched(dispatch)),
        }

        let (step, tool_name, args) = (path.clone(), call.tool.clone(), call.args.clone());
        let post = call.is_post.then(|| Post::from_args(&args)).flatten();
        // A reply's output is its text, whatever becomes of the post.
        let text = post.as_ref().map(|post| Json::small(&post.text));
        let change = match (verdict, intent, tool) {
            (Verdict::Go(_), Some(_), Some(_)) if is_events => match self.write_built_in(id, path, &tool_name, &args) {
                Ok(output) => flow::completed(self.keeper(tenant.as_ref()).keep(output)),
                Err(failure) => flow::failed(spec(&program, path)?, failure),
            },
            (Verdict::Go(_), Some(intent), Some(tool)) => {
                let timeout_ms = timeout_ms.unwrap_or(DEFAULT_CALL_TIMEOUT_MS);
                self.send(ToolCall { run: id, step, token, tenant, agent, tool, args, intent, timeout_ms, trace });
                return Ok(());
            }
            (Verdict::Go(_), Some(_), None) => {
                let Post { text: words, thread } = expect(post, "the reply's text")?;
                self.post_for_run(id, thread, words);
                flow::completed(expect(text, "the reply's text")?)
            }
            (Verdict::Go(_), None, _) if must_ask => restores::unresolved("call"),
            (Verdict::Go(_), None, _) => {
                self.queue_of(&queue).waiting.push_back((id, step));
                return Ok(());
            }
            (Verdict::Ask { reason }, ..) => StepEvent::ApprovalRequested(Box::new(Approval {
                id: self.next_id(),
                tenant_id: tenant,
                agent_id: agent,
                run_id: id,
                step,
                tool: tool_name,
                args,
                reason,
                status: ApprovalStatus::Pending,
                requested_at: self.now,
                expires_at: self.now.plus(timeout_ms.unwrap_or(DEFAULT_APPROVAL_TIMEOUT_MS)),
                decided_by: None,
                comment: None,
            })),
            (Verdict::Draft, _, tool) => {
                let tool = tool.and_then(|tool| tool.drafts()).map_or(tool_name, Name::from);
                let draft = self.draft(id, path, &Call { tool, ..Call::clone(call) })?;
                flow::completed(text.unwrap_or(draft))
            }
            (Verdict::Propose, ..) => {
                let fields = [("proposed", &Json::small(&true)), ("tool", &Json::small(&tool_name)), ("args", &args)];
                flow::completed(text.unwrap_or_else(|| self.keeper(tenant.as_ref()).map(fields)))
            }
            (Verdict::Refuse(failure), ..) => flow::failed(spec(&program, path)?, failure),
        };
        self.emit_step(id, path, change);
        Ok(())
    }

    pub(super) fn may_send(&self, tool: &str, is_next: bool) -> bool {
        let is_free = |queue: &ToolQueue| is_next || (queue.has_room() && queue.waiting.is_empty());
        !self.is_draining && self.tool_queues.get(tool).is_none_or(is_free)
    }

    pub(super) fn intent(&self, attempts: Option<u32>, repeatable: bool) -> Intent {
        let attempt = attempts.unwrap_or(0) + 1;
        Intent { epoch: self.term.epoch, attempt, start_by: self.now.plus(START_WITHIN_MS), repeatable }
    }

    pub(super) fn queue_of(&mut self, tool: &str) -> &mut ToolQueue {
        self.tool_queues.entry(tool.into()).or_default()
    }

    fn send(&mut self, call: ToolCall) {
        self.queue_of(&call.tool.queue()).in_flight.insert(call.token);
        self.output.effects.push(Effect::Call(Box::new(call)));
    }

    /// Stores a draft, and returns it as a step's output.
    fn draft(&mut self, id: Id, path: &Name, call: &Call) -> Result<Json, Broken> {
        let run = self.run(id)?;
        let doubted_since = self.doubt(run.since()).map(|_| run.since());
        let (draft_id, tenant, agent) = (self.next_id(), run.tenant.clone(), run.agent.clone());
        let draft = Draft {
            id: draft_id,
            tenant_id: tenant.clone(),
            agent_id: agent.clone(),
            run_id: id,
            step: path.clone(),
            tool: call.tool.clone(),
            is_post: call.is_post,
            args: call.args.clone(),
            status: DraftStatus::Pending,
            created_at: self.now,
            doubted_since,
            settled_by: None,
            sent_run_id: None,
        };
        self.emit_agent(&agent, Event::DraftCreated(Box::new(draft)));
        let fields = [
            ("drafted", &Json::small(&true)),
            ("id", &Json::small(&draft_id)),
            ("tool", &Json::small(&call.tool)),
            ("args", &call.args),
        ];
        Ok(self.keeper(tenant.as_ref()).map(fields))
    }

    /// Gathers every set of guards that binds the run: those of its revision and of its agent now, and likewise for
    /// each ancestor. So lowering a guard applies at once, and raising one only to new runs.
    pub(super) fn with_leashes<T>(&self, run: &Run, decide: impl FnOnce(&[Leash]) -> T) -> Result<T, Refusal> {
        let mut bindings: Vec<(_, Arc<Program>, &Run)> = Vec::new();
        let (mut spender, mut next_run) = (run, Some(run));
        for agent in self.state.live.lineage(&run.agent) {
            let mut pinned = None;
            if let Some(own) = next_run.take_if(|next| next.agent == agent.id) {
                (spender, next_run) = (own, own.parent().and_then(|parent| self.state.live.run(parent)));
                let guarded_by = own.origin.extra().guarded_by;
                pinned = Some(guarded_by.unwrap_or(own.origin.definition));
                bindings.push((
                    agent,
                    guarded_by.map_or_else(|| self.program_of(own), |digest| self.program(digest))?,
                    own,
                ));
            }
            if pinned != Some(agent.setup.definition) {
                bindings.push((agent, self.program(agent.setup.definition)?, spender));
            }
        }
        let leashes: Vec<Leash> = bindings
            .iter()
            .map(|(agent, program, spender)| Leash {
                agent: &agent.id,
                guards: &program.guards,
                spent: &spender.spent,
                usage: &agent.usage,
            })
            .collect();
        Ok(decide(&leashes))
    }

    fn gate(&self, run: &Run, path: &str, capability: Option<&Name>, call: &Call) -> Result<Verdict, Refusal> {
        let step = run.open.get(path);
        let consent = match (&run.origin.extra().sent_by, step.is_some_and(|step| step.approved)) {
            (Some(_), _) => Consent::SentByPerson,
            (None, true) => Consent::Approved,
            (None, false) => Consent::None,
        };
        let charged = step.is_some_and(|step| step.charged);
        let question =
            Question { capability, call: Some(call), mode: run.origin.mode, now: self.now, consent, charged };
        self.with_leashes(run, |leashes| authority::decide(&question, leashes))
    }

    pub(super) fn take_outcome(&mut self, id: Id, path: &Name, token: u64, queue: &str, outcome: CallOutcome) -> Moved {
        let run = self.run(id)?;
        let Some(step) = run.open.get(path).filter(|step| step.token == token) else { return Ok(()) };
        let program = self.program_of(run)?;
        let definition = spec(&program, path)?;
        let retry = |error, pause_ms| flow::after_fault(definition, step.attempts, error, self.now, pause_ms);
        let change = match (&step.phase, outcome) {
            (Phase::Calling { repeatable: true }, CallOutcome::Unknown { error, retry_after_ms }) => {
                retry(error, retry_after_ms)
            }
            (Phase::Calling { .. }, CallOutcome::Unknown { error, .. }) => StepEvent::Unresolved { error },
            (Phase::Calling { .. } | Phase::Unresolved(_), known) => match known {
                CallOutcome::Done(output) => flow::completed(output),
                CallOutcome::Failed(error) => flow::failed(definition, error),
                CallOutcome::TurnedAway { error, retry_after_ms } => retry(error, retry_after_ms),
                CallOutcome::NotTaken => StepEvent::Stalled,
                CallOutcome::Unknown { .. } => return Ok(()),
            },
            _ => return Ok(()),
        };
        let failing = run.failing_around(path).map(Name::from);
        if change == StepEvent::Stalled {
            self.queue_of(queue).waiting.push_front((id, path.clone()));
        }
        self.emit_step(id, path, change);
        self.consequences.extend(failing.map(|block| Work::Visit(id, block)));
        Ok(())
    }

    /// Deals with a call that an earlier leader began. Being cut off is not the tool's fault, so it never fails a step.
    pub(super) fn recover_call(&mut self, id: Id, path: &Name) -> Moved {
        let step = self.run(id)?.open.get(path).filter(|step| matches!(step.phase, Phase::Calling { .. }));
        let Some(step) = step.filter(|step| step.token < self.first_position) else { return Ok(()) };
        let handed_over = self.state.live.clock.handed_over;
        if let Some((_, end)) = handed_over.filter(|(through, end)| step.token <= *through && self.now < *end) {
            self.timers.insert((end, Timer::HandedOver(id, path.clone())));
            return Ok(());
        }
        let error = Failure::new("interrupted", "the worker stopped during the call");
        let change = match step.phase {
            Phase::Calling { repeatable: true } => StepEvent::Retrying { error, at: self.now },
            _ => StepEvent::Unresolved { error },
        };
        self.emit_step(id, path, change);
        Ok(())
    }

    pub(super) fn call_returned(&mut self, tool: &Name, token: u64, outcome: &CallOutcome) {
        let queue = self.tool_queues.entry(tool.clone()).or_default();
        queue.in_flight.remove(&token);
        queue.probe_is_out = false;
        if matches!(outcome, CallOutcome::NotTaken) {
            queue.absent_since.get_or_insert(self.now);
            return self.set_probe_timer(tool);
        }
        queue.absent_since = None;
        self.consequences.extend((!queue.waiting.is_empty()).then(|| Work::Release(tool.clone())));
    }

    fn set_probe_timer(&mut self, tool: &Name) {
        let Some(queue) = self.tool_queues.get_mut(tool) else { return };
        if let Some(since) = queue.absent_since.filter(|_| !std::mem::replace(&mut queue.has_probe_timer, true)) {
            let pause_ms = (self.now.ms_since(since) / 4).clamp(*PROBE_PAUSE_MS.start(), *PROBE_PAUSE_MS.end());
            self.timers.insert((self.now.plus(pause_ms), Timer::Probe(tool.clone())));
        }
    }

    pub(super) fn probe(&mut self, tool: &Name) {
        let Some(queue) = self.tool_queues.get_mut(tool) else { return };
        queue.has_probe_timer = false;
        if queue.absent_since.is_none() || queue.probe_is_out || queue.waiting.is_empty() {
            queue.absent_since = None;
            return self.release(tool);
        }
        let before = queue.in_flight.len();
        while let Some((run, step)) = self
            .tool_queues
            .get_mut(tool)
            .filter(|queue| queue.in_flight.len() == before)
            .and_then(|queue| queue.waiting.pop_front())
        {
            self.for_run(run, |leader| leader.redispatch(run, &step, true));
        }
        self.tool_queues.entry(tool.clone()).or_default().probe_is_out = true;
        self.set_probe_timer(tool);
    }

    /// Sends one waiting call, and comes back for the next.
    pub(super) fn release(&mut self, tool: &Name) {
        let Some((run, step)) =
            self.tool_queues.get_mut(tool).filter(|queue| queue.has_room()).and_then(|queue| queue.waiting.pop_front())
        else {
            return;
        };
        self.for_run(run, |leader| leader.redispatch(run, &step, true));
        self.consequences.push_back(Work::Release(tool.clone()));
    }
}
