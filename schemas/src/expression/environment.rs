//! How Jinja is set up: strict, metered, and printing values as JSON spells them.

use std::borrow::Cow;
use std::sync::LazyLock;

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Budget, Escaping, to_json};
use crate::time::{parse_signed_duration_ms, time_zone};
use crate::{Time, limits};

/// One fuel pays for an instruction or 64 bytes, so these bound memory too: to 320 KiB and 256 MiB.
const SMALL_FUEL: u64 = 5_000;
const FULL_FUEL: u64 = 4 << 20;
const BYTES_PER_FUEL: usize = 64;

/// A 1 that Jinja does not know for a constant.
const ONE: &str = "_one";

pub const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn plain(budget: Budget) -> &'static Environment<'static> {
    escaping(budget, Escaping::None)
}

pub fn escaping(budget: Budget, escaping: Escaping) -> &'static Environment<'static> {
    type Shared = LazyLock<Environment<'static>>;
    static SMALL: Shared = LazyLock::new(|| build(SMALL_FUEL, Escaping::None));
    static FULL: Shared = LazyLock::new(|| build(FULL_FUEL, Escaping::None));
    static URL_PATH: Shared = LazyLock::new(|| build(FULL_FUEL, Escaping::UrlPath));
    static URL_QUERY: Shared = LazyLock::new(|| build(FULL_FUEL, Escaping::UrlQuery));
    match (escaping, budget) {
        (Escaping::None, Budget::Small) => &SMALL,
        (Escaping::None, Budget::Full) => &FULL,
        (Escaping::UrlPath, _) => &URL_PATH,
        (Escaping::UrlQuery, _) => &URL_QUERY,
    }
}

fn build(fuel: u64, escaping: Escaping) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(fuel));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().expect("default delimiters"));
    let most_bytes = (fuel as usize * BYTES_PER_FUEL).min(limits::BODY_BYTES);
    environment.set_formatter(move |output, _: &mut State, value| print(output, value, escaping, most_bytes));
    // It would print every variable, and a tool's templates see its secrets.
    environment.remove_global("debug");
    // With it, a loop can build a value that holds itself or nests without bound, and overflow the stack.
    environment.remove_global("namespace");
    environment.add_global(ONE, 1);
    environment.add_filter("date_add", date_add);
    environment.add_filter("date_format", date_format);
    environment.add_filter("epoch_seconds", |time: &str| Ok::<_, Error>(parse_time(time)?.0.div_euclid(1_000)));
    if !matches!(escaping, Escaping::None) {
        // Printing escapes already; a second time would change the value.
        environment.add_filter("urlencode", |value: Value| value);
    }
    environment
}

/// Jinja works out constants while it compiles, with no fuel, and a repeated list is a constant of almost any length. So
/// each product gets a factor that is none.
pub fn without_constant_products(text: &str, is_expression: bool) -> Cow<'_, str> {
    if !text.contains('*') || !text.contains(['[', '(']) {
        return Cow::Borrowed(text);
    }
    let (mut rewritten, mut copied, mut begins_argument) = (String::new(), 0, false);
    for (token, span) in tokenize(text, is_expression, SyntaxConfig::default()).map_while(Result::ok) {
        if matches!(token, Token::Mul) && !begins_argument {
            rewritten.extend([&text[copied..span.end_offset as usize], ONE, " *"]);
            copied = span.end_offset as usize;
        }
        begins_argument = matches!(token, Token::ParenOpen | Token::Comma);
    }
    Cow::Owned(rewritten + &text[copied..])
}

/// Jinja looks for a constant at each link of a chain of these, which takes time as the square of its length.
pub fn count_operators(text: &str, is_expression: bool) -> usize {
    use Token::*;
    let tokens = tokenize(text, is_expression, SyntaxConfig::default()).map_while(Result::ok).map(|(token, _)| token);
    tokens
        .filter(|it| matches!(it, Plus | Minus | Mul | Div | FloorDiv | Pow | Mod | Tilde | Ident("and" | "or")))
        .count()
}

fn print(output: &mut Output, value: &Value, escaping: Escaping, most_bytes: usize) -> Result<(), Error> {
    let text = match value.kind() {
        ValueKind::None | ValueKind::Undefined => Cow::Borrowed(""),
        ValueKind::String => Cow::Borrowed(value.as_str().unwrap_or_default()),
        _ => {
            let mut json = Vec::new();
            to_json::write(value, 0, most_bytes, &mut json).map_err(|unfit| match unfit {
                to_json::Unfit::TooLarge => ErrorKind::OutOfFuel.into(),
                to_json::Unfit::NotJson(cause) => invalid(cause),
            })?;
            Cow::Owned(super::into_text(json))
        }
    };
    match escaping {
        _ if value.is_safe() => Ok(output.write_str(&text)?),
        Escaping::None => Ok(output.write_str(&text)?),
        Escaping::UrlPath if matches!(&*text, "" | "." | "..") => {
            Err(invalid(format!("{text:?} in a URL's path would name another resource")))
        }
        Escaping::UrlPath | Escaping::UrlQuery => Ok(write!(output, "{}", utf8_percent_encode(&text, URL_RESERVED))?),
    }
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

fn parse_time(text: &str) -> Result<Time, Error> {
    Time::parse(text).map_err(invalid)
}

fn date_add(time: &str, duration: &str) -> Result<String, Error> {
    Ok(Time(parse_time(time)?.0 + parse_signed_duration_ms(duration).map_err(invalid)?).to_string())
}

fn date_format(time: &str, format: &str, zone: Option<&str>) -> Result<String, Error> {
    let zoned = parse_time(time)?.timestamp().to_zoned_datetime(time_zone(zone.unwrap_or("UTC")).map_err(invalid)?);
    jiff::fmt::strtime::format(format, &zoned).map_err(invalid)
}
