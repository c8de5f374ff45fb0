//! Reads steps, and checks that each names only tools that exist and results that it can see.

use std::collections::HashSet;

use serde_json::json;

use super::{Block, Catalog, EventWait, Model, Opening, Retry, Step, StepKind, Wake, read_messages};
use crate::cloud_event::EventType;
use crate::expression::{Expression, Needs, Setting, Template};
use crate::json_schema::Schema;
use crate::names::{check_type_name, did_you_mean};
use crate::reader::{Fields, Node, check_label, integer_within};
use crate::time::parse_duration_ms;
use crate::{Name, Raw, Time, limits};

const STEP_VARIABLES: &[&str] = &["input", "trigger", "agent", "now", "state", "steps", "errors"];

pub(super) fn read_body(node: Option<Node>, catalog: Option<&dyn Catalog>) -> Block {
    let Some(node) = node else { return Block::default() };
    let mut reader = StepReader {
        catalog,
        variables: STEP_VARIABLES.to_vec(),
        visible: Vec::new(),
        visible_set: HashSet::new(),
        unresolved: Vec::new(),
        retry: Retry::DEFAULT,
        depth: 0,
    };
    let body = reader.block(&node, Order::InTurn);
    for (id, path) in reader.unresolved.into_iter().take(limits::FAULTS_REPORTED) {
        let hint = did_you_mean(&id, reader.visible.iter().map(Name::as_str).filter(|known| *known != id));
        node.report(path, format!("no step `{id}` has a result that this one can see{hint}"));
    }
    body
}

#[derive(PartialEq)]
enum Order {
    InTurn,
    AtOnce,
}

struct StepReader<'a> {
    /// Absent for a stored definition, which was checked when it came.
    catalog: Option<&'a dyn Catalog>,
    variables: Vec<&'static str>,
    /// The ids whose results the next step can see, in the order that they came into view.
    visible: Vec<Name>,
    visible_set: HashSet<Name>,
    /// Steps named before they were in view. A loop forgives those that its previous round supplies.
    unresolved: Vec<(Name, String)>,
    /// The enclosing block's `retry`, which its steps inherit.
    retry: Retry,
    depth: usize,
}

type KindReader = fn(&mut StepReader, &mut Fields, &mut Needs) -> Option<StepKind>;

const KINDS: &[(&str, KindReader)] = &[
    ("tool", tool),
    ("model", model),
    ("reply", reply),
    ("sleep", sleep),
    ("wait", wait),
    ("set", set),
    ("spawn", spawn),
    ("for_each", for_each),
    ("loop", repeat),
    ("parallel", |reader, fields, _| {
        Some(StepKind::Parallel { body: reader.block(&fields.required("steps")?, Order::AtOnce) })
    }),
    ("launch", |_, _, _| Some(StepKind::Launch)),
];

impl StepReader<'_> {
    fn block(&mut self, node: &Node, order: Order) -> Block {
        if self.depth > limits::BLOCK_DEPTH {
            return node.fault(format!("blocks nest deeper than {} levels", limits::BLOCK_DEPTH)).unwrap_or_default();
        }
        node.must_meet(|| json!({"minItems": 1}));
        let items = node.items();
        if items.as_ref().is_some_and(Vec::is_empty) {
            node.fault::<()>("needs at least one step");
        }
        self.depth += 1;
        let (mut steps, mut ids, mut held_back) = (Vec::new(), HashSet::new(), Vec::new());
        for mut fields in items.iter().flatten().filter_map(|item| item.named("Step")?.fields()) {
            let id = fields.required("id").and_then(|node| {
                let id = node.name()?;
                if ids.insert(id.clone()) {
                    Some(id)
                } else {
                    node.fault(format!("another step here is already called `{id}`"))
                }
            });
            let before = self.visible.len();
            steps.extend(self.step(id.clone().unwrap_or_default(), &mut fields));
            self.reveal(id);
            if order == Order::AtOnce {
                held_back.extend(self.hide_from(before));
            }
        }
        self.reveal(held_back);
        self.depth -= 1;
        Block::new(steps)
    }

    fn step(&mut self, id: Name, fields: &mut Fields) -> Option<Step> {
        let mut needs = Needs::default();
        let when = fields.optional("when").and_then(|node| Expression::read(&node, &mut needs));
        let timeout_ms = setting(fields, "timeout", &mut needs, parse_timeout_ms);
        self.check(&mut needs, &fields.node);
        let continues = fields.choice("on_error", &[("fail", false), ("continue", true)]).unwrap_or(false);
        let inherited = self.retry;
        let retry = fields.nested("retry").map_or(inherited, |fields| read_retry(fields, inherited));
        let offered = &KINDS[..KINDS.len() - usize::from(self.catalog.is_some())];
        let Some(read_kind) = fields.tag("type", offered) else {
            fields.ignore_rest();
            return None;
        };
        self.retry = retry;
        let kind = read_kind(self, fields, &mut needs);
        self.retry = inherited;
        self.check(&mut needs, &fields.node);
        if needs.expressions > limits::EXPRESSIONS_PER_STEP {
            return fields.node.fault(format!("has more than {} expressions", limits::EXPRESSIONS_PER_STEP));
        }
        Some(Step { id, when, timeout_ms, retry, continues, needs, kind: kind? })
    }

    fn check(&mut self, needs: &mut Needs, node: &Node) {
        let named = needs.check(node, &self.variables);
        self.unresolved.extend(named.into_iter().filter(|(id, _)| !self.visible_set.contains(id)));
    }

    fn reveal(&mut self, ids: impl IntoIterator<Item = Name>) {
        self.visible.extend(ids.into_iter().filter(|id| self.visible_set.insert(id.clone())));
    }

    fn hide_from(&mut self, count: usize) -> Vec<Name> {
        let hidden = self.visible.split_off(count);
        for id in &hidden {
            self.visible_set.remove(id);
        }
        hidden
    }

    fn with_variables<T>(&mut self, more: &[&'static str], read: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.variables.len();
        self.variables.extend(more);
        let value = read(self);
        self.variables.truncate(count);
        value
    }
}

fn setting<T>(
    fields: &mut Fields,
    key: &'static str,
    needs: &mut Needs,
    parse: fn(&str) -> Result<T, String>,
) -> Option<Setting<T>> {
    Setting::read(&fields.optional(key)?, needs, parse)
}

fn template_or(fields: &mut Fields, key: &'static str, needs: &mut Needs, default: Raw) -> Template {
    fields.optional(key).and_then(|node| Template::read(&node, needs)).unwrap_or(Template::Literal(default))
}

/// A list, or text that is to give one.
fn list_template(node: &Node, needs: &mut Needs) -> Option<Template> {
    node.takes(|| json!({"type": ["array", "string"]}));
    Template::read(node, needs)
}

fn parse_timeout_ms(text: &str) -> Result<u64, String> {
    Some(parse_duration_ms(text)?).filter(|timeout_ms| *timeout_ms > 0).ok_or_else(|| "must be at least 1ms".to_owned())
}

fn read_retry(mut fields: Fields, inherited: Retry) -> Retry {
    Retry {
        max_attempts: fields.integer("max_attempts", 1..=10_000).map_or(inherited.max_attempts, |most| most as u32),
        backoff_ms: fields
            .optional("backoff")
            .and_then(|node| node.parsed(parse_duration_ms))
            .unwrap_or(inherited.backoff_ms),
    }
}

fn tool(reader: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let args = template_or(fields, "args", needs, Raw::empty_object());
    Some(StepKind::Tool { tool: tool_name(reader, &fields.required("tool")?)?, args })
}

fn tool_name(reader: &StepReader, node: &Node) -> Option<Name> {
    let tool = node.name()?;
    match reader.catalog {
        Some(catalog) if !catalog.has_tool(&tool) && !node.is_saturated() => {
            let hint = did_you_mean(&tool, catalog.tool_names().iter().map(Name::as_str));
            node.fault(format!("no tool `{tool}` is registered for this tenant{hint}"))
        }
        _ => Some(tool),
    }
}

fn model(reader: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let opening = match fields.either(["prompt", "messages"]) {
        [Some(prompt), None] => Template::read(&prompt, needs).map(Opening::Prompt),
        [None, Some(node)] => list_template(&node, needs).and_then(|messages| {
            if let Template::Literal(raw) = &messages {
                node.check(read_messages(raw))?;
            }
            Some(Opening::Messages(messages))
        }),
        _ => fields.node.fault("a `model` step needs exactly one of `prompt` and `messages`"),
    };
    let mut listed = HashSet::new();
    let tools = fields.list("tools", |node| tool_name(reader, &node).filter(|tool| listed.insert(tool.clone())));
    let max_turns = setting(fields, "max_turns", needs, |text| integer_within(text, 1..=limits::TURNS_PER_MODEL_STEP));
    let output_schema = fields.optional("output_schema").and_then(Schema::read_bounded);
    let name = setting(fields, "model", needs, |name| {
        if name.is_empty() { Ok(()) } else { check_label(name) }.map(|()| name.into())
    });
    let fallback = fields.present("fallback").and_then(|node| Template::read(&node, needs));
    let inner = Model::inner_steps(reader.retry);
    Some(StepKind::Model(Box::new(Model { opening: opening?, tools, max_turns, output_schema, name, fallback, inner })))
}

fn reply(_: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let thread = fields.present("thread").and_then(|node| Template::read(&node, needs));
    Some(StepKind::Reply { text: Template::read(&fields.required("text")?, needs)?, thread })
}

fn sleep(_: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    match fields.either(["for", "until"]) {
        [Some(node), None] => Setting::read(&node, needs, parse_duration_ms).map(Wake::After),
        [None, Some(node)] => Setting::read(&node, needs, Time::parse).map(Wake::At),
        _ => fields.node.fault("a `sleep` step needs exactly one of `for` and `until`"),
    }
    .map(StepKind::Sleep)
}

fn wait(reader: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let [signal, event] = fields.either(["signal", "event"]);
    let filter = if signal.is_none() || event.is_some() { fields.optional("match") } else { None };
    match (signal, event) {
        (Some(signal), None) => Some(StepKind::Signal {
            name: Setting::read(&signal, needs, |name| check_label(name).map(|()| name.into()))?,
        }),
        (None, Some(event)) => {
            let mut needs = Needs::default();
            let filter = filter.and_then(|node| Expression::read(&node, &mut needs));
            reader.with_variables(&["event"], |reader| reader.check(&mut needs, &event));
            Some(StepKind::Event(Box::new(EventWait { event_type: event.parsed(EventType::parse)?, filter, needs })))
        }
        _ => fields.node.fault("a `wait` step needs either `signal`, or `event` and optionally `match`"),
    }
}

fn set(_: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let value = template_or(fields, "value", needs, Raw::null());
    let read_entry =
        |(key, node): (Name, Node)| Some((node.check(check_label(&key).map(|()| key))?, Template::read(&node, needs)?));
    Some(StepKind::Set { value, state: fields.entries("state").into_iter().filter_map(read_entry).collect() })
}

fn spawn(_: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let input = template_or(fields, "input", needs, Raw::empty_object());
    let wait = fields.flag("wait").unwrap_or(true);
    let template =
        Setting::read(&fields.required("template")?, needs, |name| check_type_name(name).map(|()| name.into()))?;
    Some(StepKind::Spawn { template, input, wait })
}

fn for_each(reader: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let items = fields.required("items").and_then(|node| match list_template(&node, needs)? {
        Template::Literal(raw) if !raw.text().starts_with('[') => {
            node.fault("must be a list, or one {{ … }} that gives a list")
        }
        items => Some(items),
    });
    let concurrency = setting(fields, "concurrency", needs, |text| integer_within(text, 1..=limits::LOOP_CONCURRENCY));
    reader.check(needs, &fields.node);
    let (steps, before) = (fields.required("steps")?, reader.visible.len());
    let body = reader.with_variables(&["item", "index"], |reader| reader.block(&steps, Order::InTurn));
    reader.hide_from(before);
    Some(StepKind::ForEach { items: items?, concurrency, body })
}

fn repeat(reader: &mut StepReader, fields: &mut Fields, needs: &mut Needs) -> Option<StepKind> {
    let max = setting(fields, "max", needs, |text| integer_within(text, 1..=limits::ITEMS_PER_LOOP));
    reader.check(needs, &fields.node);
    let mut until_needs = Box::<Needs>::default();
    let until = fields.optional("until").and_then(|node| Expression::read(&node, &mut until_needs));
    let (steps, before) = (fields.required("steps")?, reader.unresolved.len());
    let body = reader.with_variables(&["previous", "index"], |reader| {
        let body = reader.block(&steps, Order::InTurn);
        reader.check(&mut until_needs, &steps);
        body
    });
    if until.is_some() {
        let inside = reader.unresolved.split_off(before);
        reader.unresolved.extend(inside.into_iter().filter(|(id, _)| !reader.visible_set.contains(id)));
    }
    Some(StepKind::Loop { until, until_needs, max, body })
}
