//! The bodies that arrive both over HTTP and through the NATS inbox.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{check_scope, check_type_name};
use crate::reader::{Fields, Node};
use crate::workstation::Workstation;
use crate::{Json, Name, Raw, Time, limits};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spawn {
    pub agent_type: Name,
    pub tenant: Option<Name>,
    pub user: Option<Name>,
    pub parent: Option<Name>,
    pub version: Option<Name>,
    /// `{task, …input}`, or nothing if neither was given.
    pub input: Option<Json>,
    pub scopes: Option<Vec<Name>>,
    pub params: Option<Raw>,
    /// Where to launch an image or a command.
    pub host: Option<Name>,
    /// Brings its own template, of which `agent_type` is only the name.
    pub workstation: Option<Box<Workstation>>,
    /// Whoever submits it has checked that the caller may take this role.
    pub role: Option<Name>,
}

impl Spawn {
    /// Returns the input apart: where a large one is kept depends on the tenant, which may be the parent's.
    pub fn read(node: Node) -> Option<(Spawn, Option<Raw>)> {
        let mut fields = node.fields()?.empty_is_absent();
        let task = fields.optional("task").filter(|task| task.string().is_some());
        let input = fields.optional("input");
        let has_task =
            input.as_ref().and_then(Node::entries).is_some_and(|entries| entries.iter().any(|(key, _)| key == "task"));
        let input = match (task.filter(|_| !has_task), input.map(|input| input.raw())) {
            (Some(task), input) => Some(input.unwrap_or_else(Raw::empty_object).with_field("task", &task.raw())),
            (None, input) => input,
        };
        let [agent_type, workstation] = fields.either(["agentType", "workstation"]);
        let workstation = workstation.map(Workstation::read);
        let spawn = Spawn {
            tenant: fields.optional("tenantId").and_then(|node| node.name()),
            user: fields.label("userId"),
            parent: fields.label("parentId"),
            version: fields.label("version"),
            host: fields.optional("host").and_then(|node| node.name()),
            role: fields.optional("role").and_then(|node| node.name()),
            input: None,
            scopes: fields.optional("scopes").map(|node| node.list(|scope| scope.checked(check_scope))),
            params: fields.optional("params").and_then(|node| node.document()),
            agent_type: match (&workstation, agent_type) {
                (Some(_), Some(both)) => both.fault("give either this or a `workstation`")?,
                (Some(workstation), None) => workstation.as_ref()?.name.clone(),
                (None, _) => fields.required("agentType")?.checked(check_type_name)?,
            },
            workstation: workstation.flatten().map(Box::new),
        };
        Some((spawn, input))
    }
}

pub fn read_input(fields: &mut Fields) -> Raw {
    fields.optional("input").map_or_else(Raw::empty_object, |node| node.raw())
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    /// Given by the sender, or else by weir.
    pub id: Option<Name>,
    pub thread_id: Name,
    pub sender: Name,
    pub text: String,
    pub sent_at: Option<Time>,
    pub mentions: Vec<Name>,
    pub content_type: Name,
    /// Present if an agent posted it.
    pub signature: Option<String>,
}

impl Message {
    pub fn new(thread_id: Name, sender: Name, text: String) -> Message {
        Message {
            id: None,
            thread_id,
            sender,
            text,
            sent_at: None,
            mentions: Vec::new(),
            content_type: "text".into(),
            signature: None,
        }
    }

    pub fn read(node: Node) -> Option<Message> {
        Message::read_with(node, |_| None)
    }

    /// A message as weir shows it. One that is being posted may not bring a signature.
    pub fn read_signed(node: Node) -> Option<Message> {
        Message::read_with(node, |fields| fields.string("signature"))
    }

    fn read_with(node: Node, read_signature: fn(&mut Fields) -> Option<String>) -> Option<Message> {
        let mut fields = node.fields()?;
        let [thread_id, sender] = ["thread_id", "sender"].map(|key| fields.required(key)?.label());
        let text = fields.required("text").and_then(|node| node.string());
        let (id, mentions, content_type) =
            (fields.label("id"), fields.labels("mentions"), fields.label("content_type"));
        let sent_at = fields.optional("sent_at").and_then(|node| node.parsed(Time::parse));
        let signature = read_signature(&mut fields);
        let plain = Message { signature, ..Message::new(thread_id?, sender?, text?) };
        Some(Message { id, sent_at, mentions, content_type: content_type.unwrap_or(plain.content_type), ..plain })
    }

    pub fn opening(&self) -> Message {
        let text = self.text[..self.text.floor_char_boundary(limits::OPENING_BYTES)].to_owned();
        Message { text, mentions: Vec::new(), ..self.clone() }
    }

    pub fn to_lowercase(&self) -> Message {
        let lower = |name: &Name| Name::from(name.as_str().to_lowercase());
        Message {
            mentions: self.mentions.iter().map(lower).collect(),
            content_type: lower(&self.content_type),
            ..Message::new(lower(&self.thread_id), lower(&self.sender), self.text.to_lowercase())
        }
    }
}

/// The arguments of a `reply` that posts in a thread.
#[derive(Debug, Serialize, Deserialize)]
pub struct Post {
    pub text: String,
    pub thread: Name,
}

impl Post {
    pub const TOOL: &str = "reply";
    pub const CAPABILITY: &str = "thread_replies";

    pub fn from_args(args: &Json) -> Option<Post> {
        args.inline()?.decode().ok()
    }
}
