//! What starts an agent's runs.

use serde_json::json;

use super::START_VARIABLES;
use crate::cloud_event::EventType;
use crate::cron::Cron;
use crate::expression::{Expression, Needs};
use crate::reader::{Fields, Node};
use crate::requests::Message;
use crate::tool::{check_header_name, secret_name};
use crate::{Digest, Name, limits};

#[derive(Debug)]
pub struct Trigger {
    pub kind: TriggerKind,
    pub when: Option<Expression>,
    pub dedupe: Option<Expression>,
    pub needs: Needs,
}

#[derive(Debug)]
pub enum TriggerKind {
    Manual,
    /// `id` outlives an edit of the agent that leaves the times alone.
    Schedule {
        id: Digest,
        cron: Box<Cron>,
        overlap: Overlap,
        catch_up: CatchUp,
    },
    Message(MessageFilter),
    Webhook {
        verify: Option<Signature>,
    },
    Event {
        event_type: EventType,
    },
}

impl TriggerKind {
    pub fn name(&self) -> &'static str {
        match self {
            TriggerKind::Manual => "manual",
            TriggerKind::Schedule { .. } => "schedule",
            TriggerKind::Message(_) => "message_arrival",
            TriggerKind::Webhook { .. } => "inbound_webhook",
            TriggerKind::Event { .. } => "event",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Overlap {
    Allow,
    Skip,
    Queue,
    Cancel,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum CatchUp {
    Latest,
    All,
    None,
}

#[derive(Debug)]
pub struct Signature {
    pub header: Name,
    /// The environment variable that holds the secret.
    pub variable: Name,
}

/// All in lower case. An empty list sets no condition.
#[derive(Debug, Default)]
pub struct MessageFilter {
    pub senders: Vec<Name>,
    pub threads: Vec<Name>,
    pub contains: Vec<Name>,
    pub content_types: Vec<Name>,
    pub mention_required: bool,
}

impl MessageFilter {
    /// `message` is in lower case; `names` are those that mention the agent.
    pub fn admits(&self, message: &Message, names: &[&str]) -> bool {
        let listed = |list: &[Name], value: &Name| list.is_empty() || list.contains(value);
        listed(&self.senders, &message.sender)
            && listed(&self.threads, &message.thread_id)
            && listed(&self.content_types, &message.content_type)
            && (self.contains.is_empty() || self.contains.iter().any(|part| message.text.contains(part.as_str())))
            && (!self.mention_required || names.iter().any(|name| mentions(message, &name.to_lowercase())))
    }
}

fn mentions(message: &Message, name: &str) -> bool {
    let is_word = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_');
    let handle = format!("@{name}");
    let stands_alone =
        |(at, _)| !message.text[..at].ends_with(is_word) && !message.text[at + handle.len()..].starts_with(is_word);
    message.mentions.iter().any(|mention| mention.trim_start_matches('@') == name)
        || message.text.match_indices(&handle).any(stands_alone)
}

pub(super) fn read_all(node: &Node) -> Vec<Trigger> {
    let mut schedule_ids = Vec::new();
    node.must_meet(|| json!({"maxItems": limits::TRIGGERS_PER_AGENT}));
    let items = node.items().unwrap_or_default();
    if items.len() > limits::TRIGGERS_PER_AGENT {
        return node.fault(format!("has more than {} triggers", limits::TRIGGERS_PER_AGENT)).unwrap_or_default();
    }
    items.iter().filter_map(|item| read_trigger(item.named("Trigger")?.fields()?, &mut schedule_ids)).collect()
}

fn read_trigger(mut fields: Fields, schedule_ids: &mut Vec<Digest>) -> Option<Trigger> {
    type Reader = fn(&mut Fields) -> Option<TriggerKind>;
    const KINDS: &[(&str, Reader)] = &[
        ("manual", |_| Some(TriggerKind::Manual)),
        ("schedule", read_schedule),
        ("message_arrival", |fields| {
            Some(TriggerKind::Message(fields.nested("filter").map(read_filter).unwrap_or_default()))
        }),
        ("inbound_webhook", |fields| {
            Some(TriggerKind::Webhook { verify: fields.nested("verify").and_then(read_signature) })
        }),
        ("event", |fields| Some(TriggerKind::Event { event_type: fields.required("type")?.parsed(EventType::parse)? })),
    ];
    let mut needs = Needs::default();
    let when = fields.optional("when").and_then(|node| Expression::read(&node, &mut needs));
    let dedupe = fields.optional("dedupe").and_then(|node| Expression::read(&node, &mut needs));
    needs.check(&fields.node, START_VARIABLES);
    let Some(read_kind) = fields.tag("kind", KINDS) else {
        fields.ignore_rest();
        return None;
    };
    let mut kind = read_kind(&mut fields)?;
    if let TriggerKind::Schedule { id, .. } = &mut kind {
        if needs.is_bulky() {
            fields.node.fault::<()>(
                "a schedule's conditions must be short, and not both multiply and compare; use a step's `when`",
            );
        }
        while schedule_ids.contains(id) {
            *id = Digest::of(&[&id.0]);
        }
        schedule_ids.push(*id);
    }
    Some(Trigger { kind, when, dedupe, needs })
}

fn read_schedule(fields: &mut Fields) -> Option<TriggerKind> {
    const OVERLAPS: &[(&str, Overlap)] =
        &[("allow", Overlap::Allow), ("skip", Overlap::Skip), ("queue", Overlap::Queue), ("cancel", Overlap::Cancel)];
    const CATCH_UPS: &[(&str, CatchUp)] =
        &[("latest", CatchUp::Latest), ("all", CatchUp::All), ("none", CatchUp::None)];
    let overlap = fields.choice("overlap", OVERLAPS).unwrap_or(Overlap::Allow);
    let catch_up = fields.choice("catch_up", CATCH_UPS).unwrap_or(CatchUp::Latest);
    let cron = Box::new(Cron::read(fields)?);
    Some(TriggerKind::Schedule { id: Digest::of(&[cron.identity().as_bytes()]), cron, overlap, catch_up })
}

fn read_filter(fields: Fields) -> MessageFilter {
    let mut fields = fields.empty_is_absent();
    let mut one_or_many = |key| {
        let items = fields.optional(key).map(Node::one_or_many).unwrap_or_default();
        items.iter().filter_map(|item| Some(item.label()?.as_str().to_lowercase().into())).collect()
    };
    MessageFilter {
        senders: one_or_many("senders"),
        threads: one_or_many("threads"),
        contains: one_or_many("contains"),
        content_types: one_or_many("content_type"),
        mention_required: fields.flag("mention_required").unwrap_or(false),
    }
}

fn read_signature(mut fields: Fields) -> Option<Signature> {
    let header = fields.optional("header").and_then(|node| node.checked(check_header_name));
    // The message must not repeat the value.
    let not_a_variable = || "must be written ${ENV_VAR}: a secret in the IR would be kept in the log".to_owned();
    let variable =
        fields.required("secret")?.parsed(|text| secret_name(text).map(Name::from).ok_or_else(not_a_variable))?;
    Some(Signature { header: header.unwrap_or_else(|| "X-Hub-Signature-256".into()), variable })
}
