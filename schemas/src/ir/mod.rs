//! The agent IR: a program that the engine steps through.

mod guards;
mod model;
mod step_reader;
mod steps;
mod triggers;

use serde_json::{Map, Value, json};

pub use self::guards::{Delegation, Grant, Guards, Level};
pub use self::model::{Model, Opening, read_messages};
pub use self::steps::{Block, EventWait, Retry, Step, StepKind, Wake};
pub use self::triggers::{CatchUp, MessageFilter, Overlap, Signature, Trigger, TriggerKind};
use crate::expression::{Expression, Needs};
use crate::json_schema::Schema;
use crate::reader::{Fields, Node, read};
use crate::{Digest, Fault, Name, Raw, limits};

/// What an expression sees before its run has a step: in a trigger, or as the concurrency key.
const START_VARIABLES: &[&str] = &["input", "trigger", "agent", "now"];

#[derive(Debug)]
pub struct Program {
    pub name: Name,
    pub persona: Option<String>,
    pub triggers: Vec<Trigger>,
    pub body: Block,
    pub params: Option<Schema>,
    pub concurrency: Option<Concurrency>,
    pub delegation: Option<Delegation>,
    pub guards: Guards,
}

#[derive(Debug)]
pub struct Concurrency {
    pub limit: u32,
    pub key: Option<Expression>,
    pub needs: Needs,
}

/// What a new document is checked against.
pub trait Catalog {
    fn has_tool(&self, name: &str) -> bool;
    fn tool_names(&self) -> Vec<Name>;
}

/// For a reader with no registry at hand, to which no tool is unknown.
pub struct EveryTool;

impl Catalog for EveryTool {
    fn has_tool(&self, _: &str) -> bool {
        true
    }

    fn tool_names(&self) -> Vec<Name> {
        Vec::new()
    }
}

/// A document that is known to be a valid IR, and the name that it is stored under.
#[derive(Clone, PartialEq, Debug, serde::Serialize, serde::Deserialize)]
pub struct Definition {
    pub digest: Digest,
    pub source: Raw,
}

impl Definition {
    pub fn new(source: Raw) -> Definition {
        Definition { digest: source.content_digest(), source }
    }
}

impl Program {
    /// Compiles a stored definition. Its tools may have gone since; that is found out at dispatch.
    pub fn compile(source: &Raw) -> Result<Program, Vec<Fault>> {
        read(source, |node| read_program(&node, None))
    }

    /// Reads a user's IR.
    pub fn read(node: &Node, catalog: &dyn Catalog) -> Option<(Definition, Program)> {
        let source = node.document()?;
        let program = read_program(node, Some(catalog))?;
        Some((Definition::new(source), program))
    }

    /// An agent's parameters: those given, and the schema's defaults for the rest.
    pub fn parameters(&self, given: Option<&Raw>) -> Result<Option<Raw>, Vec<Fault>> {
        match &self.params {
            Some(schema) => schema.parameters(given).map(Some),
            None if given
                .is_none_or(|given| given.decode().is_ok_and(|given: Map<String, Value>| given.is_empty())) =>
            {
                Ok(None)
            }
            None => {
                Err(vec![Fault { path: "/params".to_owned(), message: "this agent declares no `params`".to_owned() }])
            }
        }
    }

    pub fn is_launch(&self) -> bool {
        matches!(self.body.steps[..], [Step { kind: StepKind::Launch, .. }])
    }

    pub fn has_standing_trigger(&self) -> bool {
        self.triggers.iter().any(|trigger| !matches!(trigger.kind, TriggerKind::Manual))
    }

    /// Webhook triggers are addressed by their order among themselves, so other triggers can come and go.
    pub fn webhooks(&self) -> impl Iterator<Item = (usize, &Trigger)> {
        self.triggers.iter().enumerate().filter(|(_, trigger)| matches!(trigger.kind, TriggerKind::Webhook { .. }))
    }
}

fn read_program(node: &Node, catalog: Option<&dyn Catalog>) -> Option<Program> {
    let mut fields = node.named("Ir")?.fields()?;
    if let Some(version) = fields.optional("schema_version").filter(|version| !is_version_one(version)) {
        version.fault::<()>("must be 1");
    }
    fields.string("description");
    Some(Program {
        name: fields.label("name").unwrap_or_else(|| "agent".into()),
        persona: fields.string("persona"),
        triggers: fields.optional("triggers").map(|node| triggers::read_all(&node)).unwrap_or_default(),
        body: step_reader::read_body(fields.required("steps"), catalog),
        params: fields.optional("params").and_then(Schema::read_bounded),
        concurrency: fields.nested("concurrency").map(read_concurrency),
        delegation: fields.nested("delegation").map(Delegation::read),
        guards: fields.nested("guards").map(Guards::read).unwrap_or_default(),
    })
}

fn is_version_one(version: &Node) -> bool {
    version.takes(|| json!({"enum": [1, "1", "1.0"]}));
    matches!(version.text().trim_matches('"'), "1" | "1.0")
}

fn read_concurrency(mut fields: Fields) -> Concurrency {
    let mut needs = Needs::default();
    let limit = fields.integer("limit", 1..=limits::UNFINISHED_RUNS as u64).unwrap_or(1) as u32;
    let key = fields.optional("key").and_then(|node| Expression::read(&node, &mut needs));
    needs.check(&fields.node, START_VARIABLES);
    Concurrency { limit, key, needs }
}

#[cfg(test)]
mod tests;
