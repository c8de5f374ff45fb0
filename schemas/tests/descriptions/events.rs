//! The events' JSON Schema, from what the real renderer makes of every variant of a record.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use weir_schemas::cloud_event::{self, EventType};
use weir_schemas::log::Record;
use weir_schemas::{Id, Time};

use crate::sampler::{TEXTS, samples};

pub fn schema() -> Value {
    let render = |record: &Record| cloud_event::raw(TEXTS[0], TEXTS[0].parse().unwrap(), record).decode().unwrap();
    let events: Vec<Value> = samples(|record: &Record| record.event.event_type()).iter().map(render).collect();
    let data_of = |name: &str| {
        let data: Vec<&Value> =
            events.iter().filter(|event| event["type"] == name).map(|event| &event["data"]).collect();
        assert!(!data.is_empty(), "no made-up record is a {name}");
        common_to(&data)
    };
    let mut shapes: Vec<_> = EventType::ALL.iter().map(|(name, _)| (*name, data_of(name))).collect();

    // What the data of any event may have is said once, with the envelope.
    let mut shared: Map<String, Value> = shapes[0].1["properties"].as_object().unwrap().clone();
    shared.retain(|key, schema| shapes.iter().all(|(_, shape)| shape["properties"][key] == *schema));
    let mut groups: Vec<(Vec<&str>, &Value)> = Vec::new();
    for (name, shape) in &mut shapes {
        shape["properties"].as_object_mut().unwrap().retain(|key, _| !shared.contains_key(key));
        match groups.iter_mut().find(|(_, known)| *known == shape) {
            Some((names, _)) => names.push(name),
            None => groups.push((vec![name], shape)),
        }
    }
    let mut schema = common_to(&events.iter().collect::<Vec<_>>());
    schema["properties"]["type"] = json!({"type": "string"});
    schema["properties"]["data"] = json!({"type": "object", "properties": shared});
    schema["oneOf"] =
        groups.iter().map(|(names, data)| json!({"properties": {"type": {"enum": names}, "data": data}})).collect();
    schema
}

/// The narrowest schema that all these meet, where made-up text stands for any text.
fn common_to(values: &[&Value]) -> Value {
    let is_any_json = |value: &&Value| value.as_u64() == TEXTS[0].parse().ok() || value.get("$link").is_some();
    let given: Vec<&Value> = values.iter().copied().filter(|value| !value.is_null()).collect();
    let all = |is_kind: fn(&Value) -> bool| given.iter().all(|value| is_kind(value));
    let schema = if given.is_empty() || given.iter().any(is_any_json) {
        return json!({});
    } else if all(Value::is_boolean) {
        json!({"type": "boolean"})
    } else if all(Value::is_number) {
        json!({"type": "integer"})
    } else if all(Value::is_string) {
        strings(given.iter().filter_map(|value| value.as_str()).collect())
    } else if all(Value::is_array) {
        let items: Vec<&Value> = given.iter().filter_map(|value| value.as_array()).flatten().collect();
        json!({"type": "array", "items": common_to(&items)})
    } else if all(Value::is_object) {
        objects(&given)
    } else {
        return json!({});
    };
    if given.len() < values.len() { json!({"anyOf": [schema, {"type": "null"}]}) } else { schema }
}

fn strings(texts: BTreeSet<&str>) -> Value {
    if texts.iter().any(|text| text.parse::<u64>().is_ok() || TEXTS.iter().any(|made_up| text.contains(made_up))) {
        json!({"type": "string"})
    } else if texts.iter().all(|text| Time::parse(text).is_ok()) {
        json!({"type": "string", "format": "date-time"})
    } else if texts.iter().all(|text| Id::parse(text).is_some()) {
        json!({"type": "string", "format": "uuid"})
    } else {
        json!({"enum": texts})
    }
}

fn objects(objects: &[&Value]) -> Value {
    let keys: BTreeSet<&str> =
        objects.iter().flat_map(|it| it.as_object().unwrap().keys()).map(String::as_str).collect();
    let under = |key: &str| objects.iter().filter_map(|object| object.get(key)).collect::<Vec<_>>();
    let properties: Value = keys.iter().map(|key| (*key, common_to(&under(key)))).collect();
    let required: Vec<_> = keys.iter().filter(|key| under(key).len() == objects.len()).collect();
    json!({"type": "object", "properties": properties, "required": required})
}
