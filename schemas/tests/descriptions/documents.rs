//! The readers and their schemas agree.

use std::fs;

use serde_json::{Value, json};
use weir_schemas::Raw;
use weir_schemas::curated::Curated;
use weir_schemas::reader::read;

use crate::{READERS, in_crate, validator};

/// Words of the faults that are about a document's shape, and not about what a text in it means.
const OF_SHAPE: &[&str] = &[
    "is required",
    "is not a known field",
    "is not one of",
    "must be a string",
    "must be a list,",
    "must be an object",
    "must be true or false",
    "must be a whole number",
    "must not be empty",
    "exactly one of",
    "needs either",
    "needs at least one step",
];

#[test]
fn the_curated_agents_and_the_examples_meet_their_schemas() {
    let mut documents: Vec<_> = Curated::ALL.iter().map(|curated| ("ir", curated.ir())).collect();
    for example in fs::read_dir(in_crate("../examples")).unwrap() {
        for (folder, name) in [("agents", "ir"), ("templates", "template"), ("tools", "tool")] {
            for file in fs::read_dir(example.as_ref().unwrap().path().join(folder)).into_iter().flatten() {
                let text = fs::read_to_string(file.unwrap().path()).unwrap();
                documents.push((name, serde_saphyr::from_str(&text).unwrap()));
            }
        }
    }
    for name in ["ir", "template", "tool"] {
        let (validator, mut of_kind) = (validator(name), documents.iter().filter(|(kind, _)| *kind == name).peekable());
        assert!(of_kind.peek().is_some());
        of_kind.for_each(|(_, document)| validator.validate(document).unwrap());
    }
}

#[test]
fn what_a_reader_refuses_for_its_shape_its_schema_refuses() {
    let full: Value = serde_saphyr::from_str(include_str!("full.yaml")).unwrap();
    let mut disagreements = Vec::new();
    for (name, _, reader) in READERS {
        let (validator, mut refusals) = (validator(name), 0);
        for document in full[name].as_array().unwrap() {
            read(&Raw::of(document), reader).unwrap();
            validator.validate(document).unwrap();
            for spoilt in spoilt(document) {
                let faults = read(&Raw::of(&spoilt), reader).err().unwrap_or_default();
                // Where an expression may stand, any text has the right shape.
                let is_text = |path: &str| spoilt.pointer(path).is_some_and(Value::is_string);
                let is_of_shape = |fault: &&weir_schemas::Fault| {
                    OF_SHAPE.iter().any(|words| fault.message.contains(words))
                        && !(fault.path.contains("/steps/") && is_text(&fault.path) && may_be_expression(&fault.path))
                };
                if let Some(fault) = faults.iter().find(is_of_shape) {
                    refusals += 1;
                    disagreements.extend(validator.is_valid(&spoilt).then(|| format!("{fault:?} in {spoilt}")));
                }
            }
        }
        assert!(refusals > 100, "{name}: {refusals}");
    }
    assert!(disagreements.is_empty(), "the schemas take:\n{}", disagreements.join("\n"));
}

fn may_be_expression(path: &str) -> bool {
    ["/max", "/max_turns", "/concurrency", "/items", "/signal"].iter().any(|key| path.ends_with(key))
}

/// Each document that differs from this one in one place: by another value, a key left out or a key added.
fn spoilt(document: &Value) -> Vec<Value> {
    let mut all = vec![json!(null), json!(true), json!(0), json!(-1.5), json!(""), json!("x"), json!([]), json!({})];
    let with = |change: &dyn Fn(&mut Value)| {
        let mut changed = document.clone();
        change(&mut changed);
        changed
    };
    for (place, item) in document.as_array().into_iter().flatten().enumerate() {
        all.extend(spoilt(item).iter().map(|other| with(&|list| list[place] = other.clone())));
    }
    for (key, value) in document.as_object().into_iter().flatten() {
        all.push(with(&|object| drop(object.as_object_mut().unwrap().remove(key))));
        all.extend(spoilt(value).iter().map(|other| with(&|object| object[key] = other.clone())));
    }
    if document.is_object() {
        let strays = ["stray", "until", "messages", "event", "image", "worker"];
        all.extend(strays.map(|stray| with(&|object| object[stray] = json!("a"))));
    }
    all
}
