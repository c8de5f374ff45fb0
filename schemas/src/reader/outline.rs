//! What a survey has found, and the JSON Schema that says the same.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

/// By path. The whole document's is empty, and a named value's is its name.
#[derive(Default)]
pub(super) struct Outline(BTreeMap<String, Place>);

/// Each kind of value that it has is an alternative.
#[derive(Default)]
pub(super) struct Place {
    schemas: Vec<Value>,
    pub names: BTreeSet<&'static str>,
    /// The paths of a list's items, of a map's values, and of each form.
    pub items: Option<String>,
    pub values: Option<String>,
    pub forms: BTreeMap<usize, String>,
    /// Those that all its forms have.
    pub keys: Option<Vec<Key>>,
    pub takes_null: bool,
    pub takes_empty_text: bool,
    pub has_fault: bool,
    pub constraints: Option<Value>,
}

pub(super) struct Key {
    name: &'static str,
    path: String,
    is_required: bool,
}

impl Place {
    /// Two questions about one string or number both hold of it.
    pub fn allow(&mut self, schema: Value) {
        match (self.schemas.iter_mut().find(|known| known["type"] == schema["type"]), schema) {
            (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            (_, schema) => self.schemas.push(schema),
        }
    }

    /// A key is required if it always is.
    pub fn ask(&mut self, name: &'static str, path: &str, is_required: bool) {
        let keys = self.keys.get_or_insert_default();
        match keys.iter_mut().find(|key| key.name == name) {
            Some(key) => key.is_required &= is_required,
            None => keys.push(Key { name, path: path.to_owned(), is_required }),
        }
    }
}

impl Outline {
    pub fn place(&mut self, path: &str) -> &mut Place {
        self.0.entry(path.to_owned()).or_default()
    }

    pub fn into_schema(self, prefix: &str, definitions: &mut Map<String, Value>) -> Value {
        for name in self.0.values().flat_map(|place| &place.names) {
            definitions.insert((*name).to_owned(), self.schema(name, &[], prefix));
        }
        self.schema("", &[], prefix)
    }

    /// `shared` are the keys that a form has from the value that it is a form of.
    fn schema(&self, path: &str, shared: &[&Key], prefix: &str) -> Value {
        let Some(place) = self.0.get(path) else { return json!({}) };
        let inner = |path: &String| self.schema(path, &[], prefix);
        let keys: Vec<&Key> = shared.iter().copied().chain(place.keys.iter().flatten()).collect();
        let mut options = place.schemas.clone();
        options.extend(place.names.iter().map(|name| json!({"$ref": format!("{prefix}{name}")})));
        options.extend(place.items.iter().map(|items| json!({"type": "array", "items": inner(items)})));
        options.extend(place.values.iter().map(|each| json!({"type": "object", "additionalProperties": inner(each)})));
        options.extend(place.forms.values().map(|form| self.schema(form, &keys, prefix)));
        if place.keys.is_some() && place.forms.is_empty() {
            options.push(self.object(&keys, prefix));
        }
        if options.is_empty() {
            // The reader either takes the value as it comes, or knows the key only to say why it does not belong.
            return if place.has_fault { json!(false) } else { json!({}) };
        }
        let mut schema = any_of(options);
        if let (Some(schema), Some(Value::Object(constraints))) = (schema.as_object_mut(), &place.constraints) {
            schema.extend(constraints.clone());
        }
        let blanks = [(place.takes_null, json!({"type": "null"})), (place.takes_empty_text, json!({"const": ""}))];
        any_of([schema].into_iter().chain(blanks.into_iter().filter(|blank| blank.0).map(|blank| blank.1)).collect())
    }

    fn object(&self, keys: &[&Key], prefix: &str) -> Value {
        let property = |key: &&Key| match self.schema(&key.path, &[], prefix) {
            any if key.is_required && any == json!({}) => (key.name, json!({"not": {"type": "null"}})),
            schema => (key.name, schema),
        };
        let mut object = json!({"type": "object", "properties": keys.iter().map(property).collect::<Value>()});
        let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
        if !required.is_empty() {
            object["required"] = json!(required);
        }
        object["additionalProperties"] = json!(false);
        object
    }
}

/// In its shortest spelling.
fn any_of(options: Vec<Value>) -> Value {
    let spread = |option: Value| match option["anyOf"].as_array() {
        Some(inner) if option.as_object().is_some_and(|keywords| keywords.len() == 1) => inner.clone(),
        _ => vec![option],
    };
    let mut options: Vec<Value> = options.into_iter().flat_map(spread).collect();
    match &mut options[..] {
        [only] => only.take(),
        [typed, null] if null["type"] == "null" && typed["type"].is_string() && typed["enum"].is_null() => {
            typed["type"] = json!([typed["type"], "null"]);
            typed.take()
        }
        _ => json!({"anyOf": options}),
    }
}
