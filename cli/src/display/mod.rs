//! The API's JSON as people read it.

mod changes;
mod event;
mod table;
mod timeline;
mod waiting;

use anstyle::Style;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub use self::changes::{DIFF_TIME_LIMIT, print_changes};
pub use self::event::print_event;
pub use self::table::Table;
pub use self::timeline::print_timeline;
pub use self::waiting::describe_wait;
use crate::output::{self, BAD, FAINT, GOOD, PENDING, PLAIN, Text};

/// A string as itself, null as nothing, and all else as JSON.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Keeps users' text from passing for further rows or fields.
pub fn one_line(text: &str) -> String {
    output::escape(text).replace('\n', "\\n").replace('\t', "\\t")
}

pub fn shorten(text: &str, most_characters: usize) -> String {
    match text.char_indices().nth(most_characters) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub fn local_time(value: &Value) -> String {
    format_local(value, "%F %T")
}

fn format_local(value: &Value, format: &str) -> String {
    time(value).map(|time| time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()).unwrap_or_default()
}

pub fn duration(duration: SignedDuration) -> String {
    let (milliseconds, seconds) = (duration.as_millis().max(0), duration.as_secs());
    match seconds {
        ..1 => format!("{milliseconds}ms"),
        1..60 => format!("{}.{}s", seconds, milliseconds % 1000 / 100),
        60..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        3_600..86_400 => format!("{}h{:02}m", seconds / 3_600, seconds % 3_600 / 60),
        _ => format!("{}d{:02}h", seconds / 86_400, seconds % 86_400 / 3_600),
    }
}

/// How long a run took, or has taken so far.
pub fn run_duration(run: &Value) -> String {
    let end = time(&run["ended_at"]).unwrap_or_else(Timestamp::now);
    time(&run["created_at"]).map(|start| duration(end.duration_since(start))).unwrap_or_default()
}

pub fn failure(error: &Value) -> String {
    if error.is_object() { format!("{} [{}]", text(&error["message"]), text(&error["code"])) } else { text(error) }
}

pub fn status_style(status: &str) -> Style {
    match status {
        "completed" | "active" | "approved" => GOOD,
        "failed" | "revoked" | "denied" | "rejected" | "disabled" => BAD,
        "waiting" | "queued" | "pending" | "paused" | "awaiting_consent" | "requested" | "deprecated" => PENDING,
        "skipped" | "cancelled" | "expired" => FAINT,
        _ => PLAIN,
    }
}

pub fn describe_trigger(trigger: &Value) -> String {
    let kind = text(&trigger["kind"]);
    match kind.as_str() {
        "schedule" if trigger["next"].is_string() => {
            format!("cron {} (next {})", text(&trigger["cron"]), local_time(&trigger["next"]))
        }
        "schedule" => format!("cron {}", text(&trigger["cron"])),
        "inbound_webhook" => format!("webhook {}", text(&trigger["url"])).trim_end().to_owned(),
        "event" => format!("event {}", text(&trigger["type"])),
        _ => kind,
    }
}

/// Prints labelled values, one to a line, leaving out the empty ones.
pub fn print_fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) {
    for (label, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        let style = if label == "status" { status_style(&value) } else { PLAIN };
        output::print(Text::styled(FAINT, format!("{label:<12}")).and(style, one_line(&value)));
    }
}
