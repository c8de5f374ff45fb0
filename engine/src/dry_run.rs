//! Predicts what a run would do, by the gate that live runs pass through.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::expression::{Template, plain_text};
use weir_schemas::ir::{Block, Guards, Model, Program, Step, StepKind, TriggerKind};
use weir_schemas::log::{Agent, Call, DailyUse, Decision, Mode};
use weir_schemas::requests::Post;
use weir_schemas::tool::Tool;
use weir_schemas::{Failure, Json, Name, Refusal, Time};

use crate::authority::{self, Consent, Leash, Question, Verdict};
use crate::run::{Charge, Spent, path};

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Prediction {
    pub effects: Vec<PredictedEffect>,
    pub would_auto_reply: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PredictedEffect {
    pub step: Name,
    pub tool: Name,
    pub capability: Option<Name>,
    pub decision: Decision,
}

pub struct Setting<'a> {
    pub program: &'a Program,
    /// The agent and then its ancestors, each with its program. Empty for an IR that is no agent yet.
    pub lineage: &'a [(Agent, Arc<Program>)],
    pub tool: &'a dyn Fn(&str) -> Option<Arc<Tool>>,
    /// What a tool would fail with for want of a setting.
    pub lack: &'a dyn Fn(&Tool) -> Option<Failure>,
    /// Whether the agent may spawn this type.
    pub may_spawn: &'a dyn Fn(&Name) -> Result<(), Refusal>,
    pub now: Time,
    pub has_model: bool,
}

pub fn predict(setting: &Setting) -> Prediction {
    let mut walk = Walk { setting, spent: Spent::default(), used: Vec::new(), prediction: Prediction::default() };
    walk.block(path::ROOT, &setting.program.body, false);
    let granted = setting.program.guards.capabilities.iter().map(|(capability, _)| capability);
    // A grant that only the agent's children use is in order.
    let may_delegate = setting.program.delegation.is_some()
        || setting.lineage.first().is_some_and(|(agent, _)| agent.setup.delegation.is_some());
    for unused in granted.filter(|capability| !may_delegate && !walk.used.contains(capability)) {
        let hint = weir_schemas::names::did_you_mean(unused, walk.used.iter().map(Name::as_str));
        walk.prediction.warnings.push(format!("no step uses the capability `{unused}`{hint}"));
    }
    walk.prediction
}

struct Walk<'a> {
    setting: &'a Setting<'a>,
    spent: Spent,
    used: Vec<Name>,
    prediction: Prediction,
}

impl Walk<'_> {
    fn block(&mut self, owner: &str, block: &Block, repeats: bool) {
        for step in &block.steps {
            let path = path::join(owner, None, &step.id);
            self.step(&path, step, repeats);
            let repeats =
                repeats || matches!(step.kind, StepKind::ForEach { .. } | StepKind::Loop { until: Some(_), .. });
            step.body().into_iter().for_each(|body| self.block(&path, body, repeats));
        }
    }

    fn step(&mut self, path: &Name, step: &Step, repeats: bool) {
        match &step.kind {
            StepKind::Tool { tool: name, args } => match (self.setting.tool)(name) {
                Some(tool) => {
                    let literal =
                        if let Template::Literal(raw) = args { Some(Json::Inline(raw.clone())) } else { None };
                    self.call(path, name, tool.writes.then(|| tool.capability.clone()), literal.as_ref(), repeats);
                }
                None => self.refuse(path, name, "no such tool is registered for this tenant"),
            },
            StepKind::Model(model) => self.model(path, model),
            StepKind::Reply { thread, .. } => {
                let has_thread = match thread {
                    Some(Template::Literal(raw)) => !plain_text(raw).is_empty(),
                    Some(_) => true,
                    None => self
                        .setting
                        .program
                        .triggers
                        .iter()
                        .any(|trigger| matches!(trigger.kind, TriggerKind::Message(_))),
                };
                if has_thread {
                    let decision = self.call(path, &Post::TOOL.into(), Some(Post::CAPABILITY.into()), None, repeats);
                    self.prediction.would_auto_reply |= decision == Decision::Auto;
                }
            }
            StepKind::Spawn { template, .. } => {
                match template.literal().map(|child_type| (self.setting.may_spawn)(&child_type)) {
                    Some(Err(refusal)) => self.refuse(path, "spawn", &refusal.detail),
                    Some(Ok(())) => self.add(path, "spawn", None, Decision::Auto),
                    None => self.warn(path, "which template it spawns, and so whether it may, depends on the run"),
                }
            }
            _ => {}
        }
    }

    /// Lists each tool that the model may call, as its first call would be decided.
    fn model(&mut self, path: &Name, model: &Model) {
        match (self.setting.has_model, &model.fallback) {
            (true, _) => {}
            (false, Some(_)) => self.warn(path, "no model is configured, so it gives its `fallback` and calls no tool"),
            (false, None) => self
                .warn(path, "no model is configured and it has no `fallback`, so it fails with `model_not_configured`"),
        }
        if self.setting.has_model {
            self.spent.add(&Charge::Call(None));
        }
        let spent = self.spent.clone();
        for name in &model.tools {
            match (self.setting.tool)(name) {
                Some(tool) => _ = self.call(path, name, tool.writes.then(|| tool.capability.clone()), None, false),
                None => self.refuse(path, name, "no such tool is registered for this tenant"),
            }
            self.spent = spent.clone();
        }
    }

    fn call(
        &mut self,
        path: &Name,
        tool: &Name,
        capability: Option<Name>,
        args: Option<&Json>,
        repeats: bool,
    ) -> Decision {
        let setting = self.setting;
        let mut binding: Vec<(&str, &Guards, Vec<DailyUse>)> = setting
            .lineage
            .iter()
            .map(|(agent, program)| (agent.id.as_str(), &program.guards, agent.usage.clone()))
            .collect();
        binding
            .extend(binding.is_empty().then(|| (setting.program.name.as_str(), &setting.program.guards, Vec::new())));
        for (_, _, usage) in &mut binding {
            self.spent
                .writes
                .iter()
                .for_each(|(capability, writes)| DailyUse::add(usage, capability, setting.now, *writes));
        }
        let leashes: Vec<Leash> =
            binding.iter().map(|(agent, guards, usage)| Leash { agent, guards, spent: &self.spent, usage }).collect();
        let call = args.map(|args| Call::new(tool.clone(), args.clone()));
        let question = Question {
            capability: capability.as_ref(),
            call: call.as_ref(),
            mode: Mode::Live,
            now: setting.now,
            consent: Consent::None,
            charged: false,
        };
        let called = (setting.tool)(tool);
        let verdict = authority::decide(&question, &leashes).for_tool(called.as_deref());
        let grants = || {
            capability
                .iter()
                .flat_map(|capability| binding.iter().filter_map(|(_, guards, _)| guards.grant(capability)))
        };
        let checks_args = grants().any(|grant| grant.approved_domains.is_some() || grant.max_duration_min.is_some());
        match &verdict {
            Verdict::Refuse(failure) => self.warn(path, &failure.message),
            Verdict::Ask { .. } if grants().next().is_none() => {
                self.warn(path, "its capability has no grant, so every call will ask")
            }
            Verdict::Go(Decision::Auto) if args.is_none() && checks_args => {
                self.warn(path, "it will ask if its arguments are beyond the limits")
            }
            Verdict::Go(Decision::Auto) if repeats => {
                self.warn(path, "it repeats, and will ask once it is past `max_per_run`")
            }
            _ => {}
        }
        if let Some(failure) = called.as_deref().and_then(setting.lack) {
            self.warn(path, &failure.message);
        }
        let decision = verdict.decision();
        if matches!(verdict, Verdict::Go(_) | Verdict::Ask { .. }) {
            self.spent.add(&Charge::Call(capability.clone().filter(|_| decision == Decision::Auto)));
        }
        self.used.extend(capability.clone().filter(|capability| !self.used.contains(capability)));
        self.add(path, tool, capability, decision);
        decision
    }

    fn add(&mut self, path: &Name, tool: &str, capability: Option<Name>, decision: Decision) {
        self.prediction.effects.push(PredictedEffect { step: path.clone(), tool: tool.into(), capability, decision });
    }

    fn refuse(&mut self, path: &Name, tool: &str, cause: &str) {
        self.add(path, tool, None, Decision::Refuse);
        self.warn(path, cause);
    }

    fn warn(&mut self, path: &Name, warning: &str) {
        self.prediction.warnings.push(format!("step `{path}`: {warning}"));
    }
}
