//! Jinja expressions and templates over JSON: weir's one language.

mod environment;
mod needs;
mod to_json;

use minijinja::ErrorKind;
pub use minijinja::Value;
use serde_json::json;

pub use self::environment::URL_RESERVED;
use self::environment::{count_operators, without_constant_products};
pub use self::needs::Needs;
use crate::names::excerpt;
use crate::reader::Node;
use crate::{Failure, Name, Raw, limits};

/// How much work an evaluation may do.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Budget {
    /// Little enough to do on the sequencer.
    Small,
    Full,
}

#[derive(Clone, PartialEq, Debug)]
pub enum Halt {
    /// Needs [`Budget::Full`].
    OverBudget,
    Failed(Failure),
}

impl Halt {
    pub fn at(path: &str, cause: impl std::fmt::Display) -> Halt {
        Halt::Failed(Failure::new("expression_error", format!("{path}: {cause}")))
    }

    /// The failure, for a caller that had the full budget.
    pub fn into_failure(self) -> Failure {
        match self {
            Halt::Failed(failure) => failure,
            Halt::OverBudget => Failure::new("expression_error", "the expression does too much work"),
        }
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Halt {
        Halt::Failed(failure)
    }
}

/// The variables that an evaluation sees, and its budget.
pub struct Context {
    pub variables: Value,
    pub budget: Budget,
}

/// A piece of Jinja and its place in a document. It is compiled at each use, which costs about a microsecond and
/// keeps an idle agent small.
#[derive(Debug)]
struct Source {
    text: Box<str>,
    path: Box<str>,
}

impl Source {
    fn run<T>(&self, budget: Budget, work: impl FnOnce(&str) -> Result<T, minijinja::Error>) -> Result<T, Halt> {
        on_ample_stack(&self.text, work).map_err(|error| match (error.kind(), budget) {
            (ErrorKind::OutOfFuel, Budget::Small) => Halt::OverBudget,
            (ErrorKind::OutOfFuel, Budget::Full) => self.fault("it needs too much time or memory"),
            _ => self.fault(describe(&error)),
        })
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Halt {
        Halt::at(&self.path, format_args!("{cause}, in `{}`", excerpt(&self.text)))
    }
}

/// With the first two, and without `namespace`, how deep a value can nest follows from the length of the source.
fn check_source(text: &str, is_expression: bool) -> Result<(), String> {
    let ends_recursive = |before: &str| before.trim_end_matches(['-', '+']).trim_end().ends_with("recursive");
    if text.len() > limits::JINJA_BYTES {
        Err(format!(
            "holds Jinja and is longer than {} KiB; put the long text in a `set` step",
            limits::JINJA_BYTES >> 10
        ))
    } else if text.match_indices("%}").any(|(at, _)| ends_recursive(&text[..at])) {
        Err("a loop cannot be `recursive`".to_owned())
    } else if text.len() > limits::JINJA_OPERATORS && count_operators(text, is_expression) > limits::JINJA_OPERATORS {
        Err(format!("has more than {} operators; work out a part in a `set` step", limits::JINJA_OPERATORS))
    } else {
        Ok(())
    }
}

/// Jinja compiles, compares and drops by recursion, to a depth that the source's length bounds. Only the part of the
/// stack that is touched costs memory.
fn on_ample_stack<T>(text: &str, work: impl FnOnce(&str) -> T) -> T {
    const STACK_PER_SOURCE_BYTE: usize = 4 << 10;
    let needed_bytes = (text.len() + 64) * STACK_PER_SOURCE_BYTE;
    stacker::maybe_grow(needed_bytes, needed_bytes, || work(text))
}

fn describe(error: &minijinja::Error) -> String {
    match error.detail() {
        Some(detail) => format!("{}: {}", error.kind(), excerpt(detail)),
        None => error.kind().to_string(),
    }
}

#[derive(Debug)]
pub struct Expression(Source);

impl Expression {
    /// A bare expression. Braces around it and a plain `true` or `false` are accepted, as people write both.
    pub fn read(node: &Node, needs: &mut Needs) -> Option<Expression> {
        node.takes(|| json!({"type": "boolean"}));
        let text = if matches!(node.text(), "true" | "false") { node.text().to_owned() } else { node.string()? };
        node.check(Expression::compile(between_braces(text.trim()).unwrap_or(&text), &node.path, needs))
    }

    fn compile(text: &str, path: &str, needs: &mut Needs) -> Result<Expression, String> {
        check_source(text, true)?;
        let compile = |text: &str| {
            Ok(environment::plain(Budget::Small)
                .compile_expression(&without_constant_products(text, true))?
                .undeclared_variables(true))
        };
        needs.add(text, path, on_ample_stack(text, compile).map_err(|error| describe(&error))?);
        Ok(Expression(Source { text: text.trim().into(), path: path.into() }))
    }

    pub fn evaluate(&self, context: &Context) -> Result<Value, Halt> {
        let evaluate = |text: &str| {
            environment::plain(context.budget)
                .compile_expression(&without_constant_products(text, true))?
                .eval(&context.variables)
        };
        let value = self.0.run(context.budget, evaluate)?;
        if value.is_undefined() { Err(self.0.fault("undefined value")) } else { Ok(value) }
    }

    pub fn holds(&self, context: &Context) -> Result<bool, Halt> {
        Ok(self.evaluate(context)?.is_true())
    }

    /// The value as a string, or as JSON text if it is anything else.
    pub fn text(&self, context: &Context) -> Result<String, Halt> {
        let value = self.evaluate(context)?;
        let mut json = Vec::new();
        self.write(&value, context.budget, 0, &mut json)?;
        Ok(value.as_str().map_or_else(|| into_text(json), str::to_owned))
    }

    pub fn source(&self) -> &str {
        &self.0.text
    }

    fn write(&self, value: &Value, budget: Budget, depth: usize, json: &mut Vec<u8>) -> Result<(), Halt> {
        let most_bytes = if budget == Budget::Small { limits::INLINE_BYTES } else { limits::BODY_BYTES };
        to_json::write(value, depth, most_bytes, json).map_err(|error| match (error, budget) {
            (to_json::Unfit::TooLarge, Budget::Small) => Halt::OverBudget,
            (to_json::Unfit::TooLarge, Budget::Full) => Failure::too_large().into(),
            (to_json::Unfit::NotJson(cause), _) => self.0.fault(cause),
        })
    }
}

fn into_text(json: Vec<u8>) -> String {
    String::from_utf8(json).expect("JSON is UTF-8")
}

fn between_braces(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?;
    let inner = inner.strip_prefix(['-', '+']).unwrap_or(inner);
    Some(inner.strip_suffix(['-', '+']).unwrap_or(inner))
}

/// Text with Jinja in it.
#[derive(Debug)]
pub struct Text(Source);

/// Where rendered text will stand, which decides how values are escaped.
#[derive(Clone, Copy)]
pub enum Escaping {
    None,
    UrlPath,
    UrlQuery,
}

impl Text {
    pub fn compile(text: &str, path: &str, needs: &mut Needs) -> Result<Text, String> {
        check_source(text, false)?;
        let compile = |text: &str| {
            Ok(environment::plain(Budget::Small)
                .template_from_str(&without_constant_products(text, false))?
                .undeclared_variables(true))
        };
        needs.add(text, path, on_ample_stack(text, compile).map_err(|error| describe(&error))?);
        Ok(Text(Source { text: text.into(), path: path.into() }))
    }

    pub fn render(&self, context: &Context, escaping: Escaping) -> Result<String, Halt> {
        let environment = environment::escaping(context.budget, escaping);
        self.0.run(context.budget, |text| {
            environment.render_str(&without_constant_products(text, false), &context.variables)
        })
    }
}

/// JSON whose strings may hold Jinja. What it renders is data, and is never evaluated again.
#[derive(Debug)]
pub enum Template {
    Literal(Raw),
    /// A string that is one `{{ … }}`, and so keeps its value's type.
    Single(Expression),
    Text(Text),
    List(Vec<Template>),
    Map(Vec<(Name, Template)>),
}

impl Template {
    pub fn read(node: &Node, needs: &mut Needs) -> Option<Template> {
        Template::read_with(node, needs, &mut |text| text)
    }

    /// `rewrite` sees each string before it is compiled.
    pub fn read_with(node: &Node, needs: &mut Needs, rewrite: &mut dyn FnMut(String) -> String) -> Option<Template> {
        let literal = |template: &Template| matches!(template, Template::Literal(_));
        let template = match node.text().as_bytes()[0] {
            b'"' => node.check(Template::from_text(&rewrite(node.string()?), &node.path, needs))?,
            b'[' => Some(node.list(|item| Template::read_with(&item, needs, rewrite)))
                .filter(|items| !items.iter().all(literal))
                .map(Template::List),
            b'{' => {
                let read_entry = |(key, value): (Name, Node)| Some((key, Template::read_with(&value, needs, rewrite)?));
                let entries: Vec<_> = node.entries()?.into_iter().filter_map(read_entry).collect();
                (!entries.iter().all(|(_, value)| literal(value))).then_some(Template::Map(entries))
            }
            _ => None,
        };
        Some(template.unwrap_or_else(|| {
            needs.literal_bytes += node.text().len();
            Template::Literal(node.raw())
        }))
    }

    /// `None` if the text holds no Jinja.
    fn from_text(text: &str, path: &str, needs: &mut Needs) -> Result<Option<Template>, String> {
        if !text.contains("{{") && !text.contains("{%") {
            return Ok(None);
        }
        // A YAML block ends in a newline that its writer does not mean.
        let single = between_braces(text.trim_end_matches(['\n', '\r']));
        Ok(Some(match single.and_then(|inner| Expression::compile(inner, path, needs).ok()) {
            Some(expression) => Template::Single(expression),
            None => Template::Text(Text::compile(text, path, needs)?),
        }))
    }

    pub fn render(&self, context: &Context) -> Result<Raw, Halt> {
        if let Template::Literal(raw) = self {
            return Ok(raw.clone());
        }
        let mut json = Vec::new();
        self.write(context, 0, &mut json)?;
        Ok(Raw::trusted(into_text(json)))
    }

    /// Renders to a string: null is empty, and other values are their JSON text.
    pub fn render_text(&self, context: &Context) -> Result<String, Halt> {
        Ok(plain_text(&self.render(context)?))
    }

    fn write(&self, context: &Context, depth: usize, json: &mut Vec<u8>) -> Result<(), Halt> {
        match self {
            Template::Literal(raw) => json.extend(raw.text().as_bytes()),
            Template::Single(expression) => {
                expression.write(&expression.evaluate(context)?, context.budget, depth, json)?
            }
            Template::Text(text) => to_json::write_string(&text.render(context, Escaping::None)?, json),
            Template::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    json.push(if index == 0 { b'[' } else { b',' });
                    item.write(context, depth + 1, json)?;
                }
                json.push(b']');
            }
            Template::Map(entries) => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    json.push(if index == 0 { b'{' } else { b',' });
                    to_json::write_string(key, json);
                    json.push(b':');
                    value.write(context, depth + 1, json)?;
                }
                json.push(b'}');
            }
        }
        if json.len() > limits::BODY_BYTES { Err(Failure::too_large().into()) } else { Ok(()) }
    }
}

pub fn plain_text(value: &Raw) -> String {
    value.decode::<Option<String>>().map_or_else(|_| value.text().to_owned(), Option::unwrap_or_default)
}

/// A field that must render to a `T`. A literal is checked when the document is read.
#[derive(Debug)]
pub struct Setting<T> {
    template: Template,
    path: Box<str>,
    parse: fn(&str) -> Result<T, String>,
}

impl<T> Setting<T> {
    pub fn read(node: &Node, needs: &mut Needs, parse: fn(&str) -> Result<T, String>) -> Option<Setting<T>> {
        let setting = Setting { template: Template::read(node, needs)?, path: node.path.as_str().into(), parse };
        if node.takes(|| json!({"type": "string"})) {
            let number =
                if parse("a").is_ok() { json!({"type": "number"}) } else { json!({"type": "integer", "minimum": 1}) };
            if parse("1").is_ok() {
                node.takes(|| number);
            }
        } else if node.text().starts_with(['[', '{', 't', 'f']) {
            // Its JSON text would pass for a name.
            node.string()?;
        } else if let Template::Literal(raw) = &setting.template {
            node.check(parse(&plain_text(raw)))?;
        }
        Some(setting)
    }

    pub fn literal(&self) -> Option<T> {
        let Template::Literal(raw) = &self.template else { return None };
        (self.parse)(&plain_text(raw)).ok()
    }

    pub fn get(&self, context: &Context) -> Result<T, Halt> {
        (self.parse)(&self.template.render_text(context)?).map_err(|cause| Halt::at(&self.path, cause))
    }
}

#[cfg(test)]
mod tests;
