//! The ready-made agents. Each is an ordinary IR in `curated/`; installing one writes its parameters into a copy.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::ir::{Catalog, Definition, Program};
use crate::json_schema::Schema;
use crate::names::{did_you_mean, excerpt};
use crate::reader::read;
use crate::time::time_zone;
use crate::{Fault, Raw, Refusal};

pub struct Curated {
    pub id: &'static str,
    pub category: &'static str,
    file: &'static str,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CuratedAgent")]
pub struct Summary {
    id: &'static str,
    title: String,
    description: String,
    category: &'static str,
    /// The JSON Schema of the parameters that installing it takes.
    params: Value,
}

macro_rules! curated {
    ($($id:literal: $category:literal,)*) => {
        &[$(Curated { id: $id, category: $category, file: include_str!(concat!("../curated/", $id, ".yaml")) }),*]
    };
}

/// Parameters that stand for a field of the IR, which no expression can reach: each with that field, and the kind of
/// trigger that has it. A curated agent has one trigger.
const FIELDS: [(&str, &str, Option<&str>); 5] = [
    ("name", "/name", None),
    ("persona", "/persona", None),
    ("filter", "/triggers/0/filter", Some("message_arrival")),
    ("cron", "/triggers/0/cron", Some("schedule")),
    ("timezone", "/triggers/0/timezone", Some("schedule")),
];

impl Curated {
    pub const ALL: &[Curated] = curated! {
        "daily-thread-summary": "threads",
        "nudge-non-repliers": "follow-up",
        "vip-watcher": "inbox",
        "meeting-scheduler": "calendar",
        "morning-brief": "briefing",
        "promise-keeper": "follow-up",
        "web-researcher": "research",
        "email-drafter": "inbox",
        "calendar-concierge": "calendar",
        "people-recap": "briefing",
    };

    pub fn find(id: &str) -> Result<&'static Curated, Refusal> {
        Curated::ALL.iter().find(|curated| curated.id == id).ok_or_else(|| {
            let hint = did_you_mean(id, Curated::ALL.iter().map(|curated| curated.id));
            let detail = format!("`{}` is not in GET /v1/agent-templates{hint}", excerpt(id));
            Refusal::new(404, "template_not_found", detail)
        })
    }

    pub fn ir(&self) -> Value {
        serde_saphyr::from_str(self.file).expect("a test reads every curated file")
    }

    /// What the catalogue shows.
    pub fn summary(&self) -> Summary {
        let ir = self.ir();
        let [title, description] = ["name", "description"].map(|key| ir[key].as_str().unwrap_or_default().to_owned());
        Summary { id: self.id, title, description, category: self.category, params: params_schema(&ir) }
    }

    /// An IR that needs no parameters: those given are its fields, and the defaults of its own `params`. It is read as
    /// any IR is. Faults have paths under `/params`.
    pub fn install(&self, given: Option<&Raw>, catalog: &dyn Catalog) -> Result<(Definition, Program), Vec<Fault>> {
        let mut ir = self.ir();
        let schema = read(&Raw::of(&params_schema(&ir)), Schema::read)?;
        let mut values: Value = schema.parameters(given)?.decode().unwrap_or_default();
        if let Some(Err(message)) = values["timezone"].as_str().map(time_zone) {
            return Err(vec![Fault { path: "/params/timezone".to_owned(), message }]);
        }
        for (name, pointer) in fields_of(&ir) {
            *ir.pointer_mut(pointer).expect("a curated file spells out these fields") = values[name].clone();
        }
        for (name, property) in ir["params"]["properties"].as_object_mut().into_iter().flatten() {
            property["default"] = values[name].take();
        }
        read(&Raw::of(&ir), |node| Program::read(&node, catalog))
            .map_err(|faults| faults.into_iter().map(blame).collect())
    }
}

fn fields_of(ir: &Value) -> Vec<(&'static str, &'static str)> {
    let present = FIELDS.iter().filter(|(.., kind)| kind.is_none_or(|kind| ir["triggers"][0]["kind"] == kind));
    present.map(|(name, pointer, _)| (*name, *pointer)).collect()
}

fn params_schema(ir: &Value) -> Value {
    let mut properties = serde_json::Map::new();
    for (name, pointer) in fields_of(ir) {
        let default = ir.pointer(pointer);
        let kind = if default.is_some_and(Value::is_object) { "object" } else { "string" };
        let description = format!("The IR's {pointer}.");
        properties.insert(name.to_owned(), json!({"type": kind, "default": default, "description": description}));
    }
    properties.extend(ir["params"]["properties"].as_object().cloned().unwrap_or_default());
    json!({"type": "object", "properties": properties})
}

/// Moves a fault of the IR to the parameter that caused it.
fn blame(fault: Fault) -> Fault {
    let moved = FIELDS
        .iter()
        .find_map(|(name, pointer, _)| Some(format!("/params/{name}{}", fault.path.strip_prefix(pointer)?)));
    Fault { path: moved.unwrap_or(fault.path), ..fault }
}
