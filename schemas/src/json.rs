//! JSON carried as text: weir parses a value only when an expression looks inside it.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::reader::Entries;
use crate::{Digest, Name, Refusal, limits};

/// Valid JSON on one line, cheap to clone.
#[derive(Clone, JsonSchema)]
#[schemars(inline, description = "")]
pub struct Raw(#[schemars(with = "serde_json::Value")] Arc<RawValue>);

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("nests deeper than {} levels", limits::NESTING_LEVELS)]
    TooDeep,
}

impl From<JsonError> for Refusal {
    fn from(error: JsonError) -> Refusal {
        let code = if matches!(error, JsonError::TooDeep) { "nesting_too_deep" } else { "invalid_json" };
        Refusal::new(400, code, format!("the body {error}"))
    }
}

impl Raw {
    /// Checks JSON from outside, and drops a byte order mark and the white space between tokens. Numbers keep
    /// every digit.
    pub fn parse(bytes: &[u8]) -> Result<Raw, JsonError> {
        let value: &RawValue = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))?;
        let text = value.get();
        let mut compact = String::new();
        let mut copied = 0;
        let depth = scan(text, |space| {
            compact.push_str(&text[copied..space]);
            copied = space + 1;
        });
        match (depth > limits::NESTING_LEVELS, copied) {
            (true, _) => Err(JsonError::TooDeep),
            (false, 0) => Ok(value.into()),
            (false, _) => Ok(Raw::trusted(compact + &text[copied..])),
        }
    }

    /// A request's body, where nothing means `{}`.
    pub fn parse_body(bytes: &[u8]) -> Result<Raw, JsonError> {
        if bytes.trim_ascii().is_empty() { Ok(Raw::empty_object()) } else { Raw::parse(bytes) }
    }

    /// Text that weir itself put together from valid JSON.
    pub fn trusted(text: String) -> Raw {
        Raw(RawValue::from_string(text).expect("weir wrote valid JSON").into())
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Raw {
        Raw(serde_json::value::to_raw_value(value).expect("weir's types serialize").into())
    }

    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a str, &'a Raw)>) -> Raw {
        let mut json = Vec::new();
        serde_json::Serializer::new(&mut json).collect_map(entries).expect("a vector takes any write");
        Raw::trusted(String::from_utf8(json).expect("JSON is UTF-8"))
    }

    pub fn null() -> Raw {
        static NULL: LazyLock<Raw> = LazyLock::new(|| Raw::of(&()));
        NULL.clone()
    }

    pub fn empty_object() -> Raw {
        static EMPTY: LazyLock<Raw> = LazyLock::new(|| Raw::trusted("{}".to_owned()));
        EMPTY.clone()
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn as_raw_value(&self) -> &RawValue {
        &self.0
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        // weir wraps values that are already at the limit, so serde's own limit of 128 is too tight.
        if self.text().len() > 4 * limits::NESTING_LEVELS && scan(self.text(), |_| ()) > 2 * limits::NESTING_LEVELS {
            return Err(JsonError::TooDeep);
        }
        let mut deserializer = serde_json::Deserializer::from_str(self.text());
        deserializer.disable_recursion_limit();
        Ok(T::deserialize(&mut deserializer)?)
    }

    /// The object with one field set, and the others exactly as they are. Anything but an object stays as it is.
    pub fn with_field(&self, key: &str, value: &Raw) -> Raw {
        let Ok(Entries(entries)) = serde_json::from_str(self.text()) else { return self.clone() };
        let mut entries: Vec<(Name, Raw)> = entries.into_iter().map(|(name, value)| (name, value.into())).collect();
        match entries.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value.clone(),
            None => entries.push((key.into(), value.clone())),
        }
        Raw::object(entries.iter().map(|(name, value)| (name.as_str(), value)))
    }

    /// The same for two documents that differ only in the order of their keys.
    pub fn content_digest(&self) -> Digest {
        let sorted = self.decode::<serde_json::Value>().map(|mut value| {
            value.sort_all_objects();
            value.to_string()
        });
        Digest::of(&[sorted.as_deref().unwrap_or(self.text()).as_bytes()])
    }
}

/// Returns how deep valid JSON nests, and reports the offset of each white space outside a string.
fn scan(text: &str, mut on_space: impl FnMut(usize)) -> usize {
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b']' | b'}' => depth -= 1,
            b' ' | b'\n' | b'\r' | b'\t' => on_space(offset),
            _ => {}
        }
    }
    deepest
}

impl From<&RawValue> for Raw {
    fn from(value: &RawValue) -> Raw {
        Raw(value.to_owned().into())
    }
}

impl PartialEq for Raw {
    fn eq(&self, other: &Raw) -> bool {
        self.text() == other.text()
    }
}

impl fmt::Debug for Raw {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.0.serialize(serializer)
        } else {
            serializer.serialize_str(self.text())
        }
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Raw, D::Error> {
        let value = match deserializer.is_human_readable() {
            true => Box::<RawValue>::deserialize(deserializer)?,
            false => RawValue::from_string(String::deserialize(deserializer)?).map_err(D::Error::custom)?,
        };
        Ok(Raw(value.into()))
    }
}

/// A value in the log: the JSON itself, or the name of the object that holds it.
#[derive(Clone, PartialEq, Debug, Deserialize, JsonSchema)]
#[schemars(
    with = "Raw",
    description = "Any JSON. In a list, a value over 64 KiB is `{\"$link\": path, \"bytes\": n}`."
)]
pub enum Json {
    Inline(Raw),
    Stored(Arc<Link>),
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Link {
    /// `<tenant>/<hash>`.
    pub name: String,
    pub bytes: usize,
}

impl Json {
    pub fn null() -> Json {
        Json::Inline(Raw::null())
    }

    /// For a value that is small by construction.
    pub fn small(value: &(impl Serialize + ?Sized)) -> Json {
        Json::Inline(Raw::of(value))
    }

    pub fn inline(&self) -> Option<&Raw> {
        match self {
            Json::Inline(raw) => Some(raw),
            Json::Stored(_) => None,
        }
    }

    pub fn size_bytes(&self) -> usize {
        match self {
            Json::Inline(raw) => raw.text().len(),
            Json::Stored(link) => link.bytes,
        }
    }
}

thread_local! {
    static LINKS_MET: RefCell<Option<Vec<Arc<Link>>>> = const { RefCell::new(None) };
}

/// The objects that a stored value names. Encoding it finds them, so no new field or variant can be overlooked.
pub fn links_in(value: &impl Serialize) -> Vec<Arc<Link>> {
    LINKS_MET.set(Some(Vec::new()));
    drop(postcard::to_io(value, std::io::sink()));
    LINKS_MET.take().unwrap_or_default()
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self, serializer.is_human_readable()) {
            (Json::Inline(raw), true) => raw.serialize(serializer),
            (Json::Stored(link), true) => {
                let mut map = serializer.serialize_map(Some(2))?;
                map.serialize_entry("$link", &format_args!("/v1/objects/{}", link.name))?;
                map.serialize_entry("bytes", &link.bytes)?;
                map.end()
            }
            (Json::Inline(raw), false) => serializer.serialize_newtype_variant("Json", 0, "Inline", raw),
            (Json::Stored(link), false) => {
                LINKS_MET.with_borrow_mut(|met| met.iter_mut().for_each(|met| met.push(link.clone())));
                serializer.serialize_newtype_variant("Json", 1, "Stored", link)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_keeps_strings_and_digits_and_drops_layout() {
        let raw =
            Raw::parse("\u{feff}{\r\n \"a b\": [1.10, 123456789012345678901234567890, \"[\\\" \\\\\"] }\n".as_bytes());
        assert_eq!(raw.unwrap().text(), r#"{"a b":[1.10,123456789012345678901234567890,"[\" \\"]}"#);
    }

    #[test]
    fn nesting_is_allowed_up_to_the_limit() {
        let nested = |levels: usize| Raw::parse(("[".repeat(levels) + &"]".repeat(levels)).as_bytes());
        assert!(nested(128).unwrap().decode::<serde_json::Value>().is_ok());
        assert!(matches!(nested(129), Err(JsonError::TooDeep)));
        assert!(matches!(nested(1_000_000), Err(JsonError::TooDeep)));
    }
}
