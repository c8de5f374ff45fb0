//! Writes the JSON Schemas in `json/`, and checks that they are fresh and true.
//!
//! To write them anew: `WEIR_RECORD=1 cargo test --workspace --test descriptions fresh`.

mod documents;
mod events;
mod sampler;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use weir_schemas::ir::{EveryTool, Program};
use weir_schemas::reader::{Node, describe};
use weir_schemas::registry::Registration;
use weir_schemas::tool::Tool;
use weir_schemas::workstation::Definition;

type Reader = fn(Node) -> Option<()>;

const READERS: [(&str, &str, Reader); 4] = [
    ("ir", "A weir agent", |node| Program::read(&node, &EveryTool).map(drop)),
    ("template", "A weir template", |node| Registration::read(&node, &EveryTool).map(drop)),
    ("tool", "A weir tool", |node| Tool::read(&node, &"acme".into()).map(drop)),
    ("workstation", "A weir workstation definition", |node| Definition::read(&node).map(drop)),
];

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn file_of(name: &str) -> PathBuf {
    in_crate(&format!("json/{name}.schema.json"))
}

fn validator(name: &str) -> jsonschema::Validator {
    let schema: Value = serde_json::from_str(&fs::read_to_string(file_of(name)).unwrap()).unwrap();
    jsonschema::options().should_validate_formats(true).build(&schema).unwrap()
}

#[test]
fn the_schemas_are_fresh() {
    let of_reader = |(name, title, reader): (&'static str, &'static str, Reader)| {
        let mut definitions = Map::new();
        let mut schema = describe(&|node| _ = reader(node), "#/$defs/", &mut definitions);
        schema["$defs"] = definitions.into();
        (name, title, schema)
    };
    for (name, title, schema) in READERS.map(of_reader).into_iter().chain([("event", "A weir event", events::schema())])
    {
        let mut whole = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title});
        whole.as_object_mut().unwrap().extend(schema.as_object().unwrap().clone());
        let text = format!("{whole:#}\n");
        if std::env::var_os("WEIR_RECORD").is_some() {
            fs::write(file_of(name), &text).unwrap();
        }
        let remedy = "run `WEIR_RECORD=1 cargo test --workspace --test descriptions fresh`";
        assert!(fs::read_to_string(file_of(name)).unwrap() == text, "{name}.schema.json is stale: {remedy}");
    }
}

#[test]
fn recorded_events_meet_their_schema_and_spoilt_ones_do_not() {
    let (validator, recorded) = (validator("event"), in_crate("../engine/tests/fixtures/format-2.jsonl"));
    let recorded = fs::read_to_string(recorded).unwrap();
    assert!(recorded.lines().count() > 100);
    for line in recorded.lines() {
        let mut event: Value = serde_json::from_str(line).unwrap();
        assert!(validator.is_valid(&event), "{event}");
        if event["data"].as_object_mut().unwrap().remove("run_id").is_some() {
            assert!(!validator.is_valid(&event), "{event}");
        }
    }
}
