//! The JSON Schemas that users give for arguments, outputs and parameters.

use serde_json::{Value, json};

use crate::names::{did_you_mean, excerpt};
use crate::reader::Node;
use crate::{Fault, Raw, limits};

#[derive(Debug)]
pub struct Schema {
    validator: jsonschema::Validator,
    source: Value,
}

impl Schema {
    pub fn read(node: Node) -> Option<Schema> {
        node.takes(|| json!({"type": ["object", "boolean"], "description": "A JSON Schema."}));
        let source: Value = node.check(node.raw().decode().map_err(|error| error.to_string()))?;
        match jsonschema::validator_for(&source) {
            Ok(validator) => Some(Schema { validator, source }),
            Err(error) => {
                let message = format!("is not a valid JSON Schema: {}", excerpt(&error.to_string()));
                node.report(format!("{}{}", node.path, error.instance_path()), message);
                None
            }
        }
    }

    /// For a schema in an IR. A few `$ref`s that each name the next twice would make checking take for ever.
    pub fn read_bounded(node: Node) -> Option<Schema> {
        let source: Value = node.check(node.raw().decode().map_err(|error| error.to_string()))?;
        let mut pending = vec![&source];
        for _ in 0..limits::SCHEMA_NODES {
            match pending.pop() {
                None => return Schema::read(node),
                Some(Value::Array(items)) => pending.extend(items),
                Some(Value::Object(entries)) => {
                    pending.extend(entries.values());
                    let references = ["$ref", "$dynamicRef", "$recursiveRef"]
                        .into_iter()
                        .filter_map(|key| entries.get(key)?.as_str());
                    for reference in references {
                        let target = reference
                            .strip_prefix('#')
                            .filter(|_| !node.text().contains(r#""$id""#))
                            .and_then(|path| source.pointer(path));
                        pending.push(target.or_else(|| {
                            node.fault("a `$ref` must be a path in this schema, such as #/$defs/name, with no `$id`")
                        })?);
                    }
                }
                Some(_) => {}
            }
        }
        node.fault(format!(
            "refers to itself, or has more than {} values with each `$ref` written out",
            limits::SCHEMA_NODES
        ))
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    /// What is wrong with `value`, with paths that start with `root`.
    pub fn faults(&self, value: &Raw, root: &str) -> Vec<Fault> {
        let value: Value = match value.decode() {
            Ok(value) => value,
            Err(error) => return vec![Fault { path: root.to_owned(), message: error.to_string() }],
        };
        let fault = |error: jsonschema::ValidationError| Fault {
            path: format!("{root}{}", error.instance_path()),
            message: excerpt(&error.to_string()),
        };
        self.validator.iter_errors(&value).take(limits::FAULTS_REPORTED).map(fault).collect()
    }

    /// The first few faults as one sentence.
    pub fn check(&self, value: &Raw, root: &str) -> Result<(), String> {
        let faults = self.faults(value, root);
        let listed: Vec<String> =
            faults.iter().take(5).map(|fault| format!("{}: {}", fault.path, fault.message)).collect();
        if listed.is_empty() { Ok(()) } else { Err(listed.join("; ")) }
    }

    /// The parameters given, with this schema's defaults for the rest.
    pub fn parameters(&self, given: Option<&Raw>) -> Result<Raw, Vec<Fault>> {
        let fault = |message: String| vec![Fault { path: "/params".to_owned(), message }];
        let mut values: Value =
            given.unwrap_or(&Raw::empty_object()).decode().map_err(|error| fault(error.to_string()))?;
        self.fill_defaults(&mut values);
        let filled = Raw::of(&values);
        if filled.text().len() > limits::INLINE_BYTES {
            return Err(fault(format!("is larger than {} KiB", limits::INLINE_BYTES >> 10)));
        }
        let mut faults = self.faults(&filled, "/params");
        // A schema seldom forbids other properties, and a misspelt one would silently get its default.
        let declared = self.source()["properties"].as_object();
        if let Some(declared) = declared.filter(|_| self.source().get("additionalProperties").is_none()) {
            let unknown = values.as_object().into_iter().flat_map(|values| values.keys());
            faults.extend(unknown.filter(|name| !declared.contains_key(*name)).map(|name| Fault {
                path: format!("/params/{name}"),
                message: format!("is not a parameter{}", did_you_mean(name, declared.keys().map(String::as_str))),
            }));
        }
        if faults.is_empty() { Ok(filled) } else { Err(faults) }
    }

    /// Adds each property's `default` where `value` lacks that property.
    pub fn fill_defaults(&self, value: &mut Value) {
        fill(&self.source, value);
    }
}

fn fill(schema: &Value, value: &mut Value) {
    let (Some(properties), Some(object)) = (schema["properties"].as_object(), value.as_object_mut()) else { return };
    for (name, property) in properties {
        if let Some(default) = property.get("default") {
            object.entry(name).or_insert_with(|| default.clone());
        }
        if let Some(inner) = object.get_mut(name) {
            fill(property, inner);
        }
    }
}
