//! Turns a run's events into a span for each step and one for the run, named as the GenAI conventions have it.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_engine::effect::call_id;
use weir_engine::run::path::{self, ROOT};
use weir_schemas::log::{
    Action, Completion, Dispatch, Event, Origin, Record, Reply, RunEvent, SpanRef, StepEvent, Stop,
};
use weir_schemas::{Failure, Id, Json, Name, Raw, Time};

use super::Traces;
use super::otlp::{Attributes, EndedSpan, Kind, Span};
use crate::HashMap;
use crate::executor::model::ModelIdentity;

/// Past this many, runs are forgotten, and read again when they next move.
const REMEMBERED_RUNS: usize = 32_768;
const EVENTS_PER_SPAN: usize = 128;
/// Stands for a name that a model made up, which is its own text and may quote the prompt.
const UNKNOWN_TOOL: &str = "(unknown)";

pub struct Spans {
    traces: Arc<Traces>,
    model: Option<ModelIdentity>,
    /// `None` for one that is not sampled.
    runs: HashMap<Id, Option<OpenRun>>,
    /// Not yet sent.
    pub ended: Vec<EndedSpan>,
    pub ended_bytes: usize,
}

struct OpenRun {
    origin: Arc<Origin>,
    /// By path. The run's own is at the root.
    open: HashMap<Name, Open>,
}

#[derive(Default)]
struct Open {
    began: Time,
    action: Option<Action>,
    dispatch: Option<Dispatch>,
    attempts: u32,
    events: Vec<(Time, &'static str)>,
}

impl Spans {
    pub fn new(traces: Arc<Traces>, model: Option<ModelIdentity>) -> Spans {
        Spans { traces, model, runs: HashMap::default(), ended: Vec::new(), ended_bytes: 0 }
    }

    pub fn knows(&self, run: Id) -> bool {
        self.runs.contains_key(&run)
    }

    pub fn forget(&mut self) {
        self.runs = HashMap::default();
    }

    /// What is not `is_new` has had its spans sent.
    pub fn take(&mut self, record: &Record, is_new: bool) {
        let Event::Run { run: id, change } = &record.event else { return };
        if let RunEvent::Created(origin) = change {
            if self.runs.len() >= REMEMBERED_RUNS {
                self.forget();
            }
            let is_sampled = self.traces.samples(&SpanRef::of(*id, None, origin.trace()));
            self.runs.insert(*id, is_sampled.then(|| OpenRun { origin: origin.clone(), open: HashMap::default() }));
        }
        let ended = self.runs.get_mut(id).and_then(|run| run.as_mut()?.follow(record, change));
        if let (Some((path, open)), Some(Some(run)), true) = (ended, self.runs.get(id), is_new) {
            let (cause, owner) = (run.origin.trace(), path::split(path).owner);
            let mut span = Span {
                own: SpanRef::of(*id, Some(path), cause),
                parent: if path == ROOT { cause } else { Some(SpanRef::of(*id, Some(owner), cause)) },
                name: String::new(),
                kind: Kind::Internal,
                times: [open.began, record.time],
                attributes: Attributes::default(),
                events: &open.events,
                error: None,
            };
            span.attributes.text("weir.run.id", id.to_string()).optional("weir.tenant.id", record.tenant.as_ref());
            span.attributes
                .text("weir.outcome", record.event.event_type().name().rsplit('.').next().unwrap_or_default());
            match change {
                RunEvent::Step { change, .. } => self.describe_step(&mut span, (*id, run), (path, &open), change),
                _ => describe_run(&mut span, record, &run.origin),
            }
            if let Some(Failure { code, message }) = failure_in(change) {
                span.attributes.text("error.type", code);
                // A message may quote a prompt or an argument.
                span.error = Some(if self.traces.captures_content { message.as_str() } else { code.as_str() });
            }
            let span = span.end();
            self.ended_bytes += prost::Message::encoded_len(&span);
            self.ended.push(span);
        }
        if change.ending().is_some() {
            self.runs.remove(id);
        }
    }

    fn describe_step(&self, span: &mut Span, (id, run): (Id, &OpenRun), (path, open): (&str, &Open), end: &StepEvent) {
        let (output, effect) = match end {
            StepEvent::Completed { output, effect } => (output.inline(), effect.as_deref()),
            _ => (None, None),
        };
        let (attributes, step_type) = (&mut span.attributes, open.action.as_ref().map_or("step", Action::step_type));
        attributes.text("weir.step.id", path).text("weir.step.type", step_type);
        if let Some(Dispatch { decision, .. }) = &open.dispatch {
            attributes
                .optional("weir.decision", json!(decision).as_str())
                .number("weir.attempts", open.attempts.into());
        }
        let prompt = match run.open.get(path::split(path).owner).and_then(|owner| owner.action.as_ref()) {
            Some(Action::Model(prompt)) => Some(prompt),
            _ => None,
        };
        span.name = match &open.action {
            Some(Action::Call(call)) if !call.is_post => {
                let is_made_up = prompt.is_some_and(|prompt| !prompt.tools.contains(&call.tool));
                let tool = if is_made_up { UNKNOWN_TOOL } else { call.tool.as_str() };
                attributes.text("gen_ai.operation.name", "execute_tool").text("gen_ai.tool.name", tool);
                attributes.text("gen_ai.tool.call.id", call_id(id, path).to_string());
                if self.traces.captures_content {
                    attributes.optional("gen_ai.tool.call.arguments", call.args.inline().map(Raw::text));
                    attributes.optional("gen_ai.tool.call.result", output.map(Raw::text));
                }
                format!("execute_tool {tool}")
            }
            Some(Action::Turn) => {
                let usual = self.model.as_ref().map(|model| model.name.as_str());
                let model = prompt.and_then(|prompt| prompt.model.as_deref()).or(usual);
                attributes.text("gen_ai.operation.name", "chat").optional("gen_ai.request.model", model);
                attributes.optional("gen_ai.conversation.id", run.origin.thread.as_ref());
                if let Some(ModelIdentity { provider, host, port, .. }) = &self.model {
                    attributes.text("gen_ai.provider.name", provider).text("server.address", host);
                    attributes.number("server.port", u64::from(*port));
                }
                if let Some(Completion::Used(tokens)) = effect {
                    attributes.number("gen_ai.usage.input_tokens", tokens.input);
                    attributes.number("gen_ai.usage.output_tokens", tokens.output);
                }
                self.describe_messages(attributes, prompt.map(|prompt| &prompt.messages), output);
                span.kind = Kind::Client;
                format!("chat {}", model.unwrap_or_default()).trim_end().to_owned()
            }
            _ => format!("{step_type} {}", path::split(path).id),
        };
    }

    fn describe_messages(&self, attributes: &mut Attributes, opening: Option<&Json>, reply: Option<&Raw>) {
        let text = |content: &Value| json!({"type": "text", "content": content});
        let opening = opening.filter(|_| self.traces.captures_content).and_then(|it| it.inline()?.decode().ok());
        let message = |message: &Value| json!({"role": message["role"], "parts": [text(&message["content"])]});
        let messages = opening.map(|messages: Vec<Value>| messages.iter().map(message).collect::<Value>().to_string());
        attributes.optional("gen_ai.input.messages", messages);
        let Some(reply) = reply.and_then(|reply| reply.decode::<Reply>().ok()) else { return };
        let reason = match reply.stop {
            Stop::End if reply.tool_calls.is_empty() => "stop",
            Stop::End => "tool_call",
            Stop::Length => "length",
            Stop::Refusal => "content_filter",
        };
        attributes.list_of_one("gen_ai.response.finish_reasons", reason);
        if self.traces.captures_content {
            let calls = reply.tool_calls.iter();
            let calls =
                calls.map(|it| json!({"type": "tool_call", "id": it.id, "name": it.name, "arguments": it.arguments}));
            let parts: Value =
                (!reply.text.is_empty()).then(|| text(&json!(reply.text))).into_iter().chain(calls).collect();
            let messages = json!([{"role": "assistant", "parts": parts, "finish_reason": reason}]);
            attributes.text("gen_ai.output.messages", messages.to_string());
        }
    }
}

fn describe_run(span: &mut Span, record: &Record, origin: &Origin) {
    span.name = format!("invoke_agent {}", origin.agent_name);
    span.attributes.text("gen_ai.operation.name", "invoke_agent").text("gen_ai.provider.name", "weir");
    span.attributes.optional("gen_ai.agent.id", record.agent.as_ref()).text("gen_ai.agent.name", &origin.agent_name);
    span.attributes.optional("gen_ai.conversation.id", origin.thread.as_ref());
    span.attributes.optional("weir.run.mode", json!(origin.mode).as_str());
}

fn failure_in(change: &RunEvent) -> Option<&Failure> {
    match change {
        RunEvent::Failed(error) | RunEvent::Step { change: StepEvent::Failed { error, .. }, .. } => Some(error),
        _ => None,
    }
}

impl OpenRun {
    /// Returns what the event ends, if that has a span.
    fn follow<'a>(&mut self, record: &Record, change: &'a RunEvent) -> Option<(&'a str, Open)> {
        let (path, of_step) = match change {
            RunEvent::Step { step, change } => (step.as_str(), Some(change)),
            _ => (ROOT, None),
        };
        let open = self.open.entry(path.into()).or_insert_with(|| Open { began: record.time, ..Open::default() });
        let dispatch = match of_step {
            Some(StepEvent::Skipped | StepEvent::Kept(_)) => return self.open.remove(path).and(None),
            Some(StepEvent::Completed { .. } | StepEvent::Failed { .. } | StepEvent::Cancelled) => {
                return Some((path, self.open.remove(path)?));
            }
            None if change.ending().is_some() => return Some((path, self.open.remove(path)?)),
            Some(StepEvent::Started { action, dispatch, .. }) => {
                open.action = Some(action.clone());
                dispatch.as_ref()
            }
            Some(StepEvent::Dispatched(dispatch)) => Some(dispatch),
            _ => None,
        };
        if let Some(dispatch) = dispatch {
            open.attempts = dispatch.intent.map_or(open.attempts, |intent| intent.attempt);
            open.dispatch = Some(dispatch.clone());
        }
        let is_first = matches!(change, RunEvent::Created(_)) || matches!(of_step, Some(StepEvent::Started { .. }));
        if !is_first && open.events.len() < EVENTS_PER_SPAN {
            open.events.push((record.time, record.event.event_type().name()));
        }
        None
    }
}
