//! A tool's secrets: read where the call is made, and taken out of all that comes back.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_schemas::tool::spellings;
use weir_schemas::{Failure, Name, Raw};

const REDACTED: &str = "[redacted]";

pub struct Secrets {
    pub values: BTreeMap<Name, String>,
    /// Each value as it is, and as JSON, a URL or a form would spell it. Longest first.
    pub spellings: Vec<String>,
}

impl Secrets {
    pub fn read<'a>(names: impl IntoIterator<Item = &'a Name>) -> Result<Secrets, Failure> {
        let read = |name: &Name| match std::env::var(name.as_str()) {
            Ok(value) => Ok((name.clone(), value.trim_end_matches(['\r', '\n']).to_owned())),
            Err(_) => Err(Failure::new("secret_missing", format!("set {name} in the environment of `weir serve`"))),
        };
        Ok(Secrets::new(names.into_iter().map(read).collect::<Result<_, _>>()?))
    }

    pub fn new(values: BTreeMap<Name, String>) -> Secrets {
        let mut spellings: Vec<String> = values.values().flat_map(|value| spellings(value)).collect();
        spellings.sort_unstable_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        spellings.dedup();
        Secrets { values, spellings }
    }

    pub fn redact(&self, text: &str) -> String {
        self.spellings.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED))
    }

    /// Where the end of `text` may be the start of a secret, which the next piece of a stream would complete.
    pub fn unfinished_from(&self, text: &str) -> usize {
        let longest = self.spellings.first().map_or(0, String::len);
        let begins_one = |start: &usize| {
            text.get(*start..).is_some_and(|end| self.spellings.iter().any(|secret| secret.starts_with(end)))
        };
        (text.len().saturating_sub(longest)..text.len()).find(begins_one).unwrap_or(text.len())
    }

    pub fn redact_json(&self, json: Raw) -> Raw {
        let may_hold = |secret: &String| json.text().contains(secret) || json.text().contains('\\');
        // What cannot be parsed here cannot be read by an expression either, but it would still be shown.
        match self.spellings.iter().any(may_hold).then(|| json.decode::<Value>()) {
            None => json,
            Some(Err(_)) => Raw::of(&self.redact(json.text())),
            Some(Ok(value)) => {
                Some(self.redact_value(&value)).filter(|clean| *clean != value).map_or(json, |clean| Raw::of(&clean))
            }
        }
    }

    pub fn redact_value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.redact(text).into(),
            Value::Number(number) if self.spellings.contains(&number.to_string()) => REDACTED.into(),
            Value::Array(items) => items.iter().map(|item| self.redact_value(item)).collect(),
            Value::Object(entries) => {
                entries.iter().map(|(key, item)| (self.redact(key), self.redact_value(item))).collect()
            }
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_in_each_spelling_and_other_values_are_untouched() {
        let secrets = Secrets::new([("A".into(), "s/é \"x".to_owned()), ("B".into(), "1".to_owned())].into());
        let redacted = |json: &str| secrets.redact_json(Raw::parse(json.as_bytes()).unwrap()).text().to_owned();
        assert_eq!(
            redacted(r#"{"s\/\u00e9 \"x":["?k=s%2F%C3%A9%20%22x",1]}"#),
            r#"{"[redacted]":["?k=[redacted]",1]}"#
        );
        assert_eq!(redacted(r#"["\n",1.10]"#), r#"["\n",1.10]"#);
    }
}
