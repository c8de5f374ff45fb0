//! All that weir writes to a terminal: data on stdout, talk on stderr.
//!
//! Text can only leave as a [`Text`], which escapes control characters as it is built.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write as _};
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use serde_json::Value;

use crate::logging;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const PENDING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// The first failed write to stdout. A command still finishes its work after one, so `weir apply | head` applies.
static STDOUT_FAULT: OnceLock<io::Error> = OnceLock::new();

/// Text that is safe to show: its only control sequences are weir's own colours.
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn styled(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Self {
        let _ = write!(self.0, "{style}{}{style:#}", escape(text.as_ref()));
        self
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::styled(PLAIN, text)
    }
}

/// Whether a terminal would act on the character, or reorder the text around it, rather than show it.
fn is_unsafe(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// The escapes are JSON's, so serialised JSON keeps its meaning.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes a line of data to stdout.
pub fn print(text: impl Into<Text>) {
    if !is_closed()
        && let Err(error) = anstream::stdout().write_all((text.into().0 + "\n").as_bytes())
    {
        let _ = STDOUT_FAULT.set(error);
    }
}

pub fn print_json(value: &Value) {
    print(format!("{value:#}"));
}

/// Writes a line of talk to stderr.
pub fn say(text: impl Into<Text>) {
    if logging::is_json() {
        return tracing::info!("{}", anstream::adapter::strip_str(&text.into().0));
    }
    let _ = anstream::stderr().write_all((text.into().0 + "\n").as_bytes());
}

pub fn warn(text: impl AsRef<str>) {
    if logging::is_json() {
        return tracing::warn!("{}", text.as_ref());
    }
    say(Text::styled(PENDING.bold(), "warning: ").and(PLAIN, text));
}

pub fn report(error: &anyhow::Error) {
    if logging::is_json() {
        return tracing::error!("{error:#}");
    }
    say(Text::styled(BAD.bold(), "error: ").and(PLAIN, format!("{error:#}")));
}

/// Whether there is no point in producing more data.
pub fn is_closed() -> bool {
    STDOUT_FAULT.get().is_some()
}

/// Fails if data was lost. A reader that left early has lost nothing that it wanted.
pub fn finish() -> Result<()> {
    match STDOUT_FAULT.get() {
        Some(error) if error.kind() != ErrorKind::BrokenPipe => bail!("cannot write the output: {error}"),
        _ => Ok(()),
    }
}
