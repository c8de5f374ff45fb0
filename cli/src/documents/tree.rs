//! What the three formats are parsed into: JSON's data model, with each part's place in the text.

use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;
use weir_schemas::limits::NESTING_LEVELS;

/// Byte offsets.
pub type Span = Range<usize>;

pub struct Flaw {
    pub span: Span,
    pub message: String,
}

impl Flaw {
    pub fn new(span: Span, message: impl ToString) -> Self {
        Self { span, message: message.to_string() }
    }
}

pub fn too_deep(most_levels: usize) -> String {
    format!("this is nested more than {most_levels} levels deep")
}

pub fn duplicate_key(key: &str) -> String {
    format!("duplicate key `{key}`")
}

pub struct Node {
    pub span: Span,
    pub content: Content,
}

pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Table(Vec<Entry>),
    /// Valid in its format, but JSON cannot hold it. The text says why.
    Unrepresentable(&'static str),
}

pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Content {
    pub fn float(number: f64) -> Self {
        let finite = serde_json::Number::from_f64(number);
        finite.map_or(Self::Unrepresentable("a number must be finite"), |number| Self::Scalar(number.into()))
    }
}

impl Node {
    pub fn to_document(&self) -> Result<Value, Vec<Flaw>> {
        let mut flaws = Vec::new();
        let value = self.to_value(1, &mut flaws);
        match &value {
            Value::Object(fields) if !fields.is_empty() => {}
            Value::Object(_) | Value::Null => flaws.push(Flaw::new(0..0, "the file holds no document")),
            _ => {
                flaws.push(Flaw::new(self.span.clone(), "a file must hold one object: a template, a tool or an agent"))
            }
        }
        if flaws.is_empty() { Ok(value) } else { Err(flaws) }
    }

    /// A file with nothing in it counts as `{}`.
    pub fn to_object(&self) -> Result<Value, Vec<Flaw>> {
        let mut flaws = Vec::new();
        match self.to_value(1, &mut flaws) {
            _ if !flaws.is_empty() => Err(flaws),
            Value::Null if self.span.is_empty() => Ok(Value::Object(Default::default())),
            object @ Value::Object(_) => Ok(object),
            _ => Err(vec![Flaw::new(self.span.clone(), "the file must hold one object")]),
        }
    }

    fn to_value(&self, depth: usize, flaws: &mut Vec<Flaw>) -> Value {
        let mut refuse = |message: String| {
            flaws.push(Flaw::new(self.span.clone(), message));
            Value::Null
        };
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::Unrepresentable(reason) => refuse((*reason).to_owned()),
            _ if depth > NESTING_LEVELS => refuse(too_deep(NESTING_LEVELS)),
            Content::List(items) => items.iter().map(|item| item.to_value(depth + 1, flaws)).collect(),
            Content::Table(entries) => {
                let mut keys = HashSet::new();
                let fields = entries.iter().map(|Entry { key, key_span, value }| {
                    if !keys.insert(key) {
                        flaws.push(Flaw::new(key_span.clone(), duplicate_key(key)));
                    }
                    (key.clone(), value.to_value(depth + 1, flaws))
                });
                fields.collect()
            }
        }
    }

    /// Where a JSON Pointer leads. For something that is missing, that is the part that should have held it.
    pub fn locate(&self, pointer: &str) -> Span {
        let (mut node, mut span) = (self, self.span.clone());
        for token in pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")) {
            let found = match &node.content {
                Content::List(items) => {
                    token.parse().ok().and_then(|index: usize| items.get(index)).map(|item| (item, item.span.clone()))
                }
                Content::Table(entries) => {
                    entries.iter().find(|entry| entry.key == token).map(|entry| (&entry.value, entry.span()))
                }
                _ => None,
            };
            let Some(found) = found else { break };
            (node, span) = found;
        }
        span
    }
}

impl Entry {
    /// A pointer does not say whether the key or its value is at fault, so a plain value is marked with its key.
    fn span(&self) -> Span {
        match self.value.content {
            Content::Scalar(_) => self.key_span.start..self.value.span.end.max(self.key_span.end),
            _ => self.key_span.clone(),
        }
    }
}
