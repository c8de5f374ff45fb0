//! The `data` of each event. It holds at most a few inline values, so every event fits in a NATS message.

use super::ObjectWriter;
use crate::limits;
use crate::log::{Action, Completion, Dispatch, Event, RunEvent, Setup, StepEvent};

type Data<'a, 'b> = &'a mut ObjectWriter<'b>;

pub(super) fn write(event: &Event, data: Data) {
    match event {
        Event::Run { run, change } => run_event(change, data.field("run_id", run)),
        Event::TemplateRegistered { revision, status, registration } => {
            let template = &registration.template;
            data.field("agent_type", &template.agent_type).field("revision", revision).field("status", status);
            data.optional("version", &template.version)
        }
        Event::TemplateStatusChanged { agent_type, status } => {
            data.field("agent_type", agent_type).field("status", status)
        }
        Event::TemplateDeleted { agent_type } => data.field("agent_type", agent_type),
        Event::ToolRegistered(tool) => {
            data.field("name", &tool.name).field("effect", if tool.writes { "write" } else { "read" })
        }
        Event::ToolDeleted { name, .. } | Event::McpServerDeleted { name, .. } => data.field("name", name),
        Event::McpServerRegistered(server) => data.field("name", &server.name).field("tools", &server.tools.len()),
        Event::KeyCreated(key) => {
            data.field("key_id", &key.id).field("role", &key.role).optional("user_id", &key.user_id);
            data.optional("roles", &Some(&key.roles).filter(|roles| !roles.is_empty()))
                .optional("expires_at", &key.expires_at)
        }
        Event::KeyDeleted { id } => data.field("key_id", id),
        Event::AgentSpawned { agent, .. } => {
            setup(&agent.setup, data).optional("key", &agent.key);
            if let Some(workstation) = &agent.workstation {
                data.field("workspace", &workstation.workspace).field("platform", &workstation.platform);
                data.field("path", &workstation.path);
            }
            if let Some(acting) = &agent.acting {
                data.field("person", &acting.person).field("role", &acting.role);
            }
            data.optional("user_id", &agent.user).optional("parent_id", &agent.parent)
        }
        Event::AgentUpdated { setup: updated, .. } => setup(updated, data).field("revision", &updated.revision),
        Event::AgentDelegated { child, child_type, scopes } => {
            data.field("child_id", child).field("child_type", child_type).field("scopes", scopes)
        }
        Event::SpawnDenied { child_type, reason } => {
            data.field("child_type", child_type).field("code", &reason.code).field("detail", &reason.message)
        }
        Event::ConsentChanged(consent) => {
            data.field("consent_id", &consent.id).optional("user_id", &consent.user_id);
            data.field("parent_type", &consent.parent_type).field("child_type", &consent.child_type);
            data.optional("expires_at", &consent.expires_at).optional("decided_by", &consent.decided_by)
        }
        Event::AgentConsented => data,
        Event::AgentCustom { kind, payload } => data.field("type", kind).field("payload", payload),
        Event::RelationsChanged(changes) => {
            let [written, removed] = [&changes.written, &changes.removed]
                .map(|changed| changed.iter().map(|holders| &holders.relation).collect::<Vec<_>>());
            data.field("written", &written).field("removed", &removed)
        }
        Event::CredentialRenewed { generation } => data.field("generation", generation),
        Event::SigningKeyRotated(keys) => data.field("keeps_previous", &!keys.retired.is_empty()),
        Event::LogRestored { last_position, made_at } => {
            data.field("last_event_id", &format_args!("{last_position}")).field("backup_made_at", made_at)
        }
        Event::EffectsResumed { by, sends_writes } => data.field("by", by).field("send_writes", sends_writes),
        Event::AgentPaused { by } => data.field("paused_with", by),
        Event::AgentResumed | Event::AgentReopened { .. } | Event::AgentCompleted => data,
        Event::AgentActivated | Event::AgentRegistered => data,
        Event::AgentFailed(error) => data.field("error", error),
        Event::AgentRevoked { reason, .. } => data.field("reason", reason),
        Event::MessageReceived { id, thread_id, sender, message, .. } => {
            data.field("message_id", id).field("thread_id", thread_id).field("sender", sender).field("message", message)
        }
        Event::CalendarEntrySaved(entry) => data.field("entry_id", &entry.id).optional("title", &entry.title()),
        Event::CalendarEntryDeleted { id } => data.field("entry_id", id),
        Event::ScheduleMissed(missed) => {
            data.field("count", &missed.count).field("first", &missed.first).field("last", &missed.last);
            data.field("reason", &missed.reason.code).field("detail", &missed.reason.message)
        }
        Event::TriggerSuppressed { kind, reason } => {
            data.field("kind", kind).field("reason", &reason.code).field("detail", &reason.message)
        }
        Event::DraftCreated(draft) | Event::DraftSettled(draft) => {
            data.field("draft_id", &draft.id).field("run_id", &draft.run_id).field("step", &draft.step);
            data.field("tool", &draft.tool).field("args", &draft.args);
            data.optional("by", &draft.settled_by).optional("sent_run_id", &draft.sent_run_id)
        }
        Event::Item { item, .. } => data.fields_of(&item.fields()),
        Event::PersonSaved { person, .. } => data.fields_of(&person.fields()),
        Event::PersonDeleted { id, .. } => data.field("id", id),
        Event::CommandRejected { command, refusal } => {
            data.field("command", command).field("status", &refusal.status).field("code", &refusal.code);
            data.field("detail", &refusal.detail).field("errors", &refusal.errors)
        }
    };
}

fn setup<'a, 'b>(setup: &Setup, data: Data<'a, 'b>) -> Data<'a, 'b> {
    data.field("name", &setup.name);
    match &setup.template {
        Some((agent_type, revision)) => data.field("agent_type", agent_type).field("template_revision", revision),
        None => data,
    }
}

fn run_event<'a, 'b>(change: &RunEvent, data: Data<'a, 'b>) -> Data<'a, 'b> {
    match change {
        RunEvent::Step { step, change } => step_event(change, data.field("step", step)),
        RunEvent::Created(origin) => {
            data.field("mode", &origin.mode).field("trigger", &origin.trigger).field("input", &origin.input);
            data.optional("parent_run_id", &origin.extra().parent.as_ref().map(|(run, _)| run));
            data.optional("forked_from", &origin.extra().forked_from)
        }
        RunEvent::AwaitingConsent { consent } => data.field("consent_id", consent),
        RunEvent::Keyed { key } => data.field("key", key),
        RunEvent::Admitted | RunEvent::Paused | RunEvent::Resumed | RunEvent::Held | RunEvent::Released => data,
        RunEvent::Parked { reason } | RunEvent::Cancelled { reason } => data.field("reason", reason),
        RunEvent::StateLoaded(memory) => data.field("keys", &memory.entries.len()),
        RunEvent::SignalReceived { name, body } => data.field("name", name).field("body", body),
        RunEvent::Completed { output, answer } => data.field("output", output).optional("answer", answer),
        RunEvent::Failed(error) => data.field("error", error),
    }
}

fn step_event<'a, 'b>(change: &StepEvent, data: Data<'a, 'b>) -> Data<'a, 'b> {
    match change {
        StepEvent::Started { action: started, dispatch: passed, .. } => {
            action(started, data.field("type", started.step_type()));
            passed.iter().fold(data, |data, passed| dispatch(passed, data))
        }
        StepEvent::Completed { output, effect } => match effect.as_deref() {
            Some(Completion::SetState(entries)) => {
                let keys = entries.iter().map(|(key, _)| key).take(limits::PAGE_DEFAULT);
                data.field("output", output).field("state_keys", &keys.collect::<Vec<_>>())
            }
            Some(Completion::Used(tokens)) => data.field("output", output).field("tokens", tokens),
            _ => data.field("output", output),
        },
        StepEvent::Failed { error, .. } | StepEvent::Unresolved { error } => data.field("error", error),
        StepEvent::Kept(kept) => {
            data.optional("output", &kept.outcome.as_ref().ok()).optional("error", &kept.outcome.as_ref().err())
        }
        StepEvent::Dispatched(passed) => dispatch(passed, data),
        StepEvent::Retrying { error, at } => data.field("error", error).field("retry_at", at),
        StepEvent::Resolved { resolution, by } => data.field("outcome", resolution).field("by", by),
        StepEvent::ApprovalRequested(approval) | StepEvent::ApprovalDecided(approval) => {
            data.field("approval_id", &approval.id).field("tool", &approval.tool).field("args", &approval.args);
            data.field("reason", &approval.reason)
                .field("status", &approval.status)
                .field("expires_at", &approval.expires_at);
            data.optional("decided_by", &approval.decided_by).optional("comment", &approval.comment)
        }
        StepEvent::Launched { address } => data.optional("address", address),
        StepEvent::Spawned { agent, run } => data.field("child_id", agent).field("child_run_id", run),
        StepEvent::Continued { tools, correction } => data.field("tools", tools).optional("correction", correction),
        StepEvent::Skipped
        | StepEvent::Cancelled
        | StepEvent::Evaluating
        | StepEvent::Repeated
        | StepEvent::TimedOut
        | StepEvent::Stalled => data,
    }
}

fn action(action: &Action, data: Data) {
    match action {
        Action::Call(call) => data.field("tool", &call.tool).field("args", &call.args),
        Action::Launch { host } => data.optional("host", host),
        Action::Sleep { until } => data.field("until", until),
        Action::Signal { name } => data.field("signal", name),
        Action::Event { event_type } => data.field("event", event_type.name()),
        Action::Spawn { template, input, .. } => data.field("template", template).field("input", input),
        Action::ForEach { items, .. } => data.field("items", &items.len()),
        Action::Model(prompt) => data.field("messages", &prompt.messages).optional("model", &prompt.model),
        Action::Fallback => data.field("fallback", &true),
        Action::Reply | Action::Set | Action::Turn | Action::Loop { .. } | Action::Parallel { .. } => data,
    };
}

fn dispatch<'a, 'b>(dispatch: &Dispatch, data: Data<'a, 'b>) -> Data<'a, 'b> {
    data.field("decision", &dispatch.decision).optional("attempt", &dispatch.intent.map(|intent| intent.attempt))
}
