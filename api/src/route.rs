//! A route with its description. The router and `/openapi.json` are both made from these, so neither has one alone.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::handler::Handler;
use axum::routing::{self, MethodRouter};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;
use weir_schemas::limits;
use weir_schemas::reader::{Node, describe};

use crate::Api;

pub const JSON: &str = "application/json";
pub const SCHEMAS: &str = "#/components/schemas/";

/// Gives a JSON Schema when the description is first asked for.
pub type Shape = Box<dyn Fn(&mut SchemaGenerator) -> Value>;

/// What a `T` serializes to.
pub fn shape_of<T: JsonSchema>() -> Shape {
    Box::new(|generator| generator.subschema_for::<T>().to_value())
}

pub struct Route {
    pub method: &'static str,
    pub path: String,
    pub summary: &'static str,
    pub handler: MethodRouter<Arc<Api>>,
    pub needs_key: bool,
    pub parameters: Vec<Parameter>,
    pub body: Option<Content>,
    pub answers: Vec<(u16, Option<Content>)>,
    /// Of its answers, each with its meaning.
    pub headers: Vec<(&'static str, &'static str)>,
    /// Whether its work is a command, which heeds `traceparent` and, in a POST, `Idempotency-Key`.
    pub is_command: bool,
    /// In place of a problem.
    pub refusal: Option<Content>,
}

pub struct Parameter {
    pub name: &'static str,
    /// `query` or `header`.
    pub place: &'static str,
    pub values: Values,
    pub is_required: bool,
}

pub enum Values {
    /// What the text means.
    Text(&'static str),
    Choice(Vec<&'static str>),
    Number(RangeInclusive<u64>),
}

pub struct Content {
    pub media_type: &'static str,
    pub shape: Shape,
}

macro_rules! methods {
    ($($method:ident)*) => {$(
        pub fn $method<T: 'static>(
            path: impl Into<String>,
            handler: impl Handler<T, Arc<Api>>,
            summary: &'static str,
        ) -> Route {
            Route::new(stringify!($method), path.into(), routing::$method(handler), summary)
        }
    )*};
}

methods!(get post put patch delete);

impl Route {
    fn new(method: &'static str, path: String, handler: MethodRouter<Arc<Api>>, summary: &'static str) -> Route {
        let (parameters, body, answers, headers, refusal) = Default::default();
        let is_command = method != "get";
        Route {
            method,
            path,
            summary,
            handler,
            needs_key: true,
            parameters,
            body,
            answers,
            headers,
            is_command,
            refusal,
        }
    }

    /// For a handler that takes no [`Call`](crate::call::Call).
    pub fn open(self) -> Route {
        Route { needs_key: false, ..self }
    }

    /// For a POST that does not give the log a command in its caller's name.
    pub fn keeps_no_receipt(self) -> Route {
        Route { is_command: false, ..self }
    }

    /// It replaces an earlier one of that name.
    fn parameter(mut self, place: &'static str, name: &'static str, values: Values) -> Route {
        self.parameters.retain(|earlier| earlier.name != name);
        self.parameters.push(Parameter { name, place, values, is_required: false });
        self
    }

    pub fn header(self, name: &'static str, meaning: &'static str) -> Route {
        self.parameter("header", name, Values::Text(meaning))
    }

    pub fn query(self, name: &'static str, meaning: &'static str) -> Route {
        self.parameter("query", name, Values::Text(meaning))
    }

    pub fn choice<T>(self, name: &'static str, choices: &[(&'static str, T)]) -> Route {
        self.parameter("query", name, Values::Choice(choices.iter().map(|(name, _)| *name).collect()))
    }

    pub fn number(self, name: &'static str, range: RangeInclusive<u64>) -> Route {
        self.parameter("query", name, Values::Number(range))
    }

    /// Of the parameter before it.
    pub fn required(mut self) -> Route {
        self.parameters.last_mut().expect("it follows a parameter").is_required = true;
        self
    }

    pub fn waits(self) -> Route {
        self.query("wait", "How long the answer may be held back, such as `30s`.")
    }

    /// `reader` is the one that the handler reads the body with.
    pub fn reads<T>(self, reader: impl Fn(Node) -> Option<T> + 'static) -> Route {
        self.takes(
            JSON,
            Box::new(move |generator| describe(&|node| drop(reader(node)), SCHEMAS, generator.definitions_mut())),
        )
    }

    pub fn takes(self, media_type: &'static str, shape: Shape) -> Route {
        Route { body: Some(Content { media_type, shape }), ..self }
    }

    pub fn answers<T: JsonSchema>(self, status: u16) -> Route {
        self.answers_with(status, JSON, shape_of::<T>())
    }

    pub fn answers_with(mut self, status: u16, media_type: &'static str, shape: Shape) -> Route {
        self.answers.push((status, Some(Content { media_type, shape })));
        self
    }

    pub fn answers_header(mut self, name: &'static str, meaning: &'static str) -> Route {
        self.headers.push((name, meaning));
        self
    }

    pub fn answers_nothing(mut self) -> Route {
        self.answers.push((204, None));
        self
    }

    pub fn lists<T: JsonSchema>(self) -> Route {
        self.paged().answers::<Vec<T>>(200)
    }

    pub fn paged(self) -> Route {
        let paged = self.answers_header("Link", r#"`<…>; rel="next"`, unless this page is the last."#);
        let paged = paged.number("limit", 1..=limits::PAGE_MOST as u64);
        paged.query("after", "Where the page starts, as the `Link` header of the one before has it.")
    }

    pub fn refuses_with<T: JsonSchema>(self) -> Route {
        Route { refusal: Some(Content { media_type: JSON, shape: shape_of::<T>() }), ..self }
    }
}
