//! What the log holds of a conversation with a model. Each message is in one event, and no turn repeats another's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Digest, Json, Name, Raw};

/// A `model` step's fields, evaluated.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Prompt {
    /// A list of `{role, content}`, with the persona first.
    pub messages: Json,
    pub model: Option<Name>,
    pub tools: Vec<Name>,
    pub max_turns: u32,
    /// Lets replay notice an edit. The schema itself is in the definition.
    pub output_schema: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Tokens {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn plus(self, more: Tokens) -> Tokens {
        Tokens { input: self.input.saturating_add(more.input), output: self.output.saturating_add(more.output) }
    }
}

/// A turn's output, whichever API gave it. It is stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<RequestedCall>,
    pub stop: Stop,
    pub api: ModelApi,
    /// What only that API understands, and wants back on the next turn.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub opaque: Map<String, Value>,
    /// The server gave no counts, so the tokens were reckoned from the bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tokens_estimated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestedCall {
    pub id: String,
    pub name: String,
    /// An object, or else a string that holds what the model wrote instead.
    pub arguments: Raw,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub opaque: Map<String, Value>,
}

impl RequestedCall {
    pub fn object(&self) -> Option<&Raw> {
        Some(&self.arguments).filter(|arguments| arguments.text().starts_with('{'))
    }
}

#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    End,
    /// It ran out of tokens, so its last part is incomplete.
    Length,
    Refusal,
}

#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelApi {
    #[default]
    OpenAi,
    Anthropic,
}

impl Reply {
    /// The JSON in the text, which models like to put in a Markdown fence.
    pub fn json(&self) -> Result<Raw, crate::json::JsonError> {
        let fenced = || {
            let (_, rest) = self.text.split_once("```")?;
            Raw::parse(rest.rsplit_once("```")?.0.trim_start_matches(char::is_alphabetic).as_bytes()).ok()
        };
        Raw::parse(self.text.as_bytes()).or_else(|error| fenced().ok_or(error))
    }
}
