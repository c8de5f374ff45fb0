//! What people do to runs: approvals, drafts, resolutions and signals.

use serde_json::json;
use weir_schemas::ir::{Definition, Level};
use weir_schemas::log::{
    Action, Approval, ApprovalStatus, Draft, DraftStatus, Event, Origin, OriginExtra, Provenance, Resolution, Resource,
    RunEvent, StepEvent,
};
use weir_schemas::requests::Post;
use weir_schemas::{Failure, Id, Json, Name, Raw, Refusal, limits};

use super::steps::spec;
use super::{Leader, Moved, Work};
use crate::command::{Answer, Caller};
use crate::rows::Row;
use crate::run::{Phase, flow};

impl Leader {
    fn require_say_over(&self, caller: &Caller, agent: &Name) -> Result<(), Refusal> {
        caller.require_say_over(&*self.find_agent(caller, agent)?)
    }

    pub(super) fn decide_approval(
        &mut self,
        caller: &Caller,
        id: Id,
        approve: bool,
        comment: Option<String>,
    ) -> Answer {
        let found =
            self.look_up::<Approval>(Row::Approval(id)).filter(|approval| caller.sees(approval.tenant_id.as_ref()));
        let approval = found.ok_or_else(|| Refusal::not_found("approval", id))?;
        self.require_say_over(caller, &approval.agent_id)?;
        let is_parked = self.state.live.run(approval.run_id).is_none_or(|run| run.parked.is_some());
        if approval.status != ApprovalStatus::Pending || approval.expires_at <= self.now || is_parked {
            return Err(Refusal::new(409, "approval_closed", "it has been decided, has expired, or its run has ended"));
        }
        let status = if approve { ApprovalStatus::Approved } else { ApprovalStatus::Denied };
        self.for_run(approval.run_id, |leader| {
            leader.close_approval(approval.run_id, &approval.step, status, Some(caller.signature()), comment)
        });
        Ok(Resource::Nothing)
    }

    pub(super) fn close_approval(
        &mut self,
        id: Id,
        path: &Name,
        status: ApprovalStatus,
        by: Option<Name>,
        comment: Option<String>,
    ) -> Moved {
        let failure = match (status, &by, &comment) {
            (ApprovalStatus::Approved, ..) => None,
            (_, Some(by), Some(comment)) => Some(Failure::new("approval_denied", format!("denied by {by}: {comment}"))),
            (_, Some(by), None) => Some(Failure::new("approval_denied", format!("denied by {by}"))),
            (_, None, _) => Some(Failure::new("approval_expired", "nobody decided in time")),
        };
        self.record_verdict(id, path, status, by, comment);
        match failure {
            Some(failure) => {
                self.emit_step(id, path, flow::failed(spec(&*self.program_of(self.run(id)?)?, path)?, failure))
            }
            None => self.consequences.push_back(Work::Dispatch { run: id, step: path.clone(), is_next: false }),
        }
        Ok(())
    }

    pub(super) fn record_verdict(
        &mut self,
        id: Id,
        path: &Name,
        status: ApprovalStatus,
        decided_by: Option<Name>,
        comment: Option<String>,
    ) {
        if let Some(Phase::Approval(pending)) = self.state.live.run(id).and_then(|run| Some(&run.open.get(path)?.phase))
        {
            let decided = Approval { status, decided_by, comment, ..(**pending).clone() };
            self.emit_step(id, path, StepEvent::ApprovalDecided(Box::new(decided)));
        }
    }

    /// `step` may be left out when only one is unresolved.
    pub(super) fn resolve(
        &mut self,
        caller: &Caller,
        id: Id,
        step: Option<Name>,
        attempt: Option<u32>,
        resolution: Resolution,
        output: Json,
    ) -> Answer {
        let run = self.find_run(caller, id)?;
        self.require_say_over(caller, &run.agent)?;
        let unresolved =
            run.open.iter().filter(|(_, open)| matches!(open.phase, Phase::Unresolved(_))).map(|(path, _)| path);
        let path = match unresolved.filter(|path| step.as_ref().is_none_or(|step| step == *path)).collect::<Vec<_>>()[..]
        {
            [path] => path.clone(),
            [] => {
                return Err(Refusal::new(
                    409,
                    "nothing_to_resolve",
                    "no such step waits for a resolution; see the run's `waiting_for`",
                ));
            }
            _ => return Err(Refusal::invalid("/step", "is required: several steps wait for a resolution")),
        };
        let latest = run.open[&path].attempts;
        if attempt.is_some_and(|attempt| attempt != latest) {
            let detail = format!("it is attempt {latest} that is in doubt now; find out what became of that one");
            return Err(Refusal::new(409, "other_attempt", detail));
        }
        let by = caller.signature();
        self.for_run(id, |leader| {
            let program = leader.program_of(leader.run(id)?)?;
            leader.emit_step(id, &path, StepEvent::Resolved { resolution, by: by.clone() });
            match resolution {
                Resolution::Done => leader.emit_step(id, &path, flow::completed(output)),
                Resolution::Failed => {
                    let failure = Failure::new("resolved_failed", format!("{by} found that the call failed"));
                    leader.emit_step(id, &path, flow::failed(spec(&program, &path)?, failure));
                }
                Resolution::Retry => {
                    leader.consequences.push_back(Work::Dispatch { run: id, step: path.clone(), is_next: false });
                    leader.visit_owner_of(id, &path);
                }
            }
            Ok(())
        });
        Ok(Resource::Run(id))
    }

    pub(super) fn signal(&mut self, caller: &Caller, id: Id, name: Name, body: Json) -> Answer {
        let run = self.find_run(caller, id)?;
        let waits_for_it = |action: &Action| matches!(action, Action::Signal { name: awaited } if *awaited == name);
        let waiter = run
            .open
            .iter()
            .filter(|(_, step)| step.action.as_ref().is_some_and(waits_for_it))
            .min_by_key(|(_, step)| step.token);
        let waiter = waiter.map(|(path, _)| path.clone());
        if waiter.is_none() && run.signals.len() >= limits::KEPT_SIGNALS_PER_RUN {
            return Err(Refusal::new(
                429,
                "too_many_signals",
                format!("the run holds {} signals that it has not taken yet", run.signals.len()),
            ));
        }
        self.emit_run(id, RunEvent::SignalReceived { name, body });
        waiter.into_iter().for_each(|path| self.for_run(id, |leader| leader.deliver_signal(id, &path)));
        Ok(Resource::Run(id))
    }

    fn pending_draft(&self, caller: &Caller, id: Id) -> Result<Draft, Refusal> {
        let found = self.look_up::<Draft>(Row::Draft(id)).filter(|draft| caller.sees(draft.tenant_id.as_ref()));
        let draft = found.ok_or_else(|| Refusal::not_found("draft", id))?;
        self.require_say_over(caller, &draft.agent_id)?;
        match draft.status {
            DraftStatus::Pending => Ok(Draft { settled_by: Some(caller.signature()), ..draft }),
            _ => Err(Refusal::new(409, "draft_closed", "it has been sent or discarded")),
        }
    }

    fn settle_draft(&mut self, draft: Draft) {
        self.emit(draft.tenant_id.clone(), Some(draft.agent_id.clone()), Event::DraftSettled(Box::new(draft)));
    }

    /// A built-in tool fails only when it has done nothing, so its draft can be mended and sent again.
    pub(super) fn return_draft(&mut self, failed_run: Id, origin: &Origin) -> Option<()> {
        let trigger: serde_json::Value = origin.trigger.inline()?.decode().ok()?;
        let draft: Draft = self.look_up(Row::Draft(Id::parse(trigger["draft_id"].as_str()?)?))?;
        let is_built_in = self.state.live.tool(&draft.tool, draft.tenant_id.as_ref())?.is_built_in();
        let is_its_own = draft.status == DraftStatus::Sent && draft.sent_run_id == Some(failed_run);
        (is_built_in && is_its_own)
            .then(|| self.settle_draft(Draft { status: DraftStatus::Pending, settled_by: None, ..draft }))
    }

    pub(super) fn discard_draft(&mut self, caller: &Caller, id: Id) -> Answer {
        self.settle_draft(Draft { status: DraftStatus::Discarded, ..self.pending_draft(caller, id)? });
        Ok(Resource::Nothing)
    }

    /// The gate would refuse it too, but by then the draft would be used up.
    fn refuse_if_disabled(&self, draft: &Draft) -> Result<(), Refusal> {
        let tool = self.state.live.tool(&draft.tool, draft.tenant_id.as_ref()).filter(|_| !draft.is_post);
        let capability = tool.map_or(Post::CAPABILITY, |tool| &tool.capability);
        for agent in std::iter::successors(self.agent(&draft.agent_id), |agent| self.agent(agent.parent.as_ref()?)) {
            if self.program(agent.setup.definition)?.guards.level(capability) == Level::Disabled {
                return Err(Refusal::new(
                    403,
                    "not_authorized",
                    format!("`{capability}` is disabled for agent `{}`", agent.id),
                ));
            }
        }
        Ok(())
    }

    /// The call is made by a run of one step, so it gets the same intent, retries and resolution as any other.
    pub(super) fn send_draft(&mut self, caller: &Caller, id: Id, edited: Option<Json>) -> Answer {
        let draft = self.pending_draft(caller, id)?;
        self.refuse_if_disabled(&draft)?;
        let args = edited.unwrap_or(draft.args.clone());
        let step = if draft.is_post {
            Post::from_args(&args)
                .ok_or_else(|| Refusal::invalid("/args", "must have a `text` and a `thread`, within 64 KiB"))?;
            json!({"id": "send", "type": "reply", "text": "{{ input.text }}", "thread": "{{ input.thread }}"})
        } else {
            let gone =
                || Refusal::new(409, "unknown_tool", format!("the tool `{}` is no longer registered", draft.tool));
            let tool = self.state.live.tool(&draft.tool, draft.tenant_id.as_ref()).ok_or_else(gone)?;
            args.inline()
                .map_or(Ok(()), |args| tool.check_arguments(args))
                .map_err(|error| Refusal::invalid("/args", error.message))?;
            json!({"id": "send", "type": "tool", "tool": draft.tool, "args": "{{ input }}"})
        };
        let definition = Definition::new(Raw::of(&json!({"name": "Send a draft", "steps": [step]})));
        let origin = self.origin(
            &draft.agent_id,
            Json::small(&json!({"kind": "draft", "draft_id": id, "sent_by": draft.settled_by})),
            args.clone(),
        )?;
        let since = draft.doubted_since.unwrap_or(draft.created_at);
        let extra = OriginExtra {
            guarded_by: Some(origin.definition),
            source: self.unstored(&definition),
            sent_by: draft.settled_by.clone(),
            ..*self.inherit(Provenance { since, ..self.cause.provenance }).unwrap_or_default()
        };
        self.check_capacity(None)?;
        self.reopen(&draft.agent_id)?;
        let run = self.create_run(
            &draft.agent_id,
            Origin { definition: definition.digest, extra: Some(Box::new(extra)), ..origin },
        )?;
        self.settle_draft(Draft { status: DraftStatus::Sent, args, sent_run_id: Some(run), ..draft });
        Ok(Resource::Run(run))
    }
}
