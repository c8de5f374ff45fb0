//! The routes as an OpenAPI 3.1 document.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};
use weir_schemas::limits;
use weir_schemas::names::NAME_PATTERN;

use crate::reply::{PROBLEM_JSON, ProblemBody};
use crate::route::{Content, JSON, Parameter, Route, SCHEMAS, Values, shape_of};

/// Stands for a rendered event in the description of an answer.
pub struct CloudEvent;

impl JsonSchema for CloudEvent {
    fn schema_name() -> Cow<'static, str> {
        "Event".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = include_str!("../../schemas/json/event.schema.json");
        let mut schema: Schema = serde_json::from_str(text).expect("a test wrote this schema");
        schema.remove("$schema");
        schema
    }
}

pub fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut generator = settings.with(|settings| settings.definitions_path = SCHEMAS.into()).into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[&route.path][route.method] = operation(route, &mut generator);
    }
    let problem = Content { media_type: PROBLEM_JSON, shape: shape_of::<ProblemBody>() };
    json!({
        "openapi": "3.1.0",
        "info": {"title": "weir", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "parameters": {
                "tenant": {
                    "name": "X-Tenant-Id",
                    "in": "header",
                    "description": "The tenant that an admin key acts in.",
                    "schema": {"type": "string", "pattern": NAME_PATTERN, "maxLength": limits::NAME_BYTES},
                },
                "idempotency": {
                    "name": "Idempotency-Key",
                    "in": "header",
                    "description": "For 24 hours, a repeat with this key gets what the first request made.",
                    "schema": {"type": "string"},
                },
                "trace": {
                    "name": "traceparent",
                    "in": "header",
                    "description": "A W3C trace context. Each run that this request starts is its child.",
                    "schema": {"type": "string"},
                },
            },
            "responses": {"problem": refusal(&problem, &mut generator)},
            "schemas": generator.definitions(),
        },
    })
}

fn operation(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let words: Vec<&str> = (route.path.split(|letter: char| !letter.is_alphanumeric()))
        .filter(|word| !matches!(*word, "" | "v1"))
        .collect();
    let in_path = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path =
        in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let headers = [
        route.needs_key.then_some("tenant"),
        (route.is_command && route.method == "post").then_some("idempotency"),
        route.is_command.then_some("trace"),
    ];
    let headers = headers.into_iter().flatten().map(|name| json!({"$ref": format!("#/components/parameters/{name}")}));
    let mut operation = json!({
        "operationId": format!("{}_{}", route.method, words.join("_")),
        "summary": route.summary,
        "tags": words.first().as_slice(),
        "parameters": in_path.chain(route.parameters.iter().map(parameter)).chain(headers).collect::<Value>(),
        "responses": responses(route, generator),
    });
    if !route.needs_key {
        operation["security"] = json!([]);
    }
    if let Some(Content { media_type, shape }) = &route.body {
        let schema = shape(generator);
        // No body at all is read as `{}`.
        let is_optional =
            *media_type == JSON && ["required", "anyOf", "$ref"].iter().all(|keyword| schema.get(keyword).is_none());
        operation["requestBody"] = json!({"required": !is_optional, "content": {*media_type: {"schema": schema}}});
    }
    operation
}

fn parameter(Parameter { name, place, values, is_required }: &Parameter) -> Value {
    let schema = match values {
        Values::Text(meaning) => json!({"type": "string", "description": meaning}),
        Values::Choice(names) => json!({"type": "string", "enum": names}),
        Values::Number(range) => json!({"type": "integer", "minimum": range.start(), "maximum": range.end()}),
    };
    let mut described = json!({"name": name, "in": place, "required": is_required, "schema": schema});
    if *place == "query" {
        described["allowEmptyValue"] = json!(!is_required);
    }
    described
}

fn responses(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let mut responses = json!({});
    for (status, content) in &route.answers {
        let response = &mut responses[status.to_string()];
        response["description"] = json!(crate::reply::title(*status));
        if let Some(Content { media_type, shape }) = content {
            response["content"][*media_type]["schema"] = shape(generator);
        }
        for (name, meaning) in &route.headers {
            response["headers"][*name] = json!({"description": meaning, "schema": {"type": "string"}});
        }
    }
    let refused = route.refusal.as_ref().map(|content| refusal(content, generator));
    let refused = refused.unwrap_or_else(|| json!({"$ref": "#/components/responses/problem"}));
    (responses["4XX"], responses["5XX"]) = (refused.clone(), refused);
    responses
}

fn refusal(Content { media_type, shape }: &Content, generator: &mut SchemaGenerator) -> Value {
    json!({"description": "Refused", "content": {*media_type: {"schema": shape(generator)}}})
}
