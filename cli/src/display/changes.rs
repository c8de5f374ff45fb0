//! What an apply changes, as a diff.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{one_line, text};
use crate::output::{self, BAD, FAINT, GOOD, PENDING, PLAIN, Text};

const CONTEXT_LINES: usize = 2;
/// Past this the diff is still right, only not the shortest.
pub const DIFF_TIME_LIMIT: Duration = Duration::from_secs(1);

pub fn print_changes(changes: &[Value]) {
    for change in changes {
        let action = text(&change["action"]);
        let (sign, style) = match action.as_str() {
            "create" => ('+', GOOD),
            "update" => ('~', PENDING),
            "delete" => ('-', BAD),
            _ => continue,
        };
        let title = format!("{sign} {action} {} {}", text(&change["kind"]), text(&change["name"]));
        output::print(Text::styled(style.bold(), one_line(&title)));
        if action == "update" {
            print_difference(&change["before"], &change["after"]);
        }
    }
}

fn print_difference(before: &Value, after: &Value) {
    let (before, after) = (format!("{before:#}\n"), format!("{after:#}\n"));
    let difference = TextDiff::configure().timeout(DIFF_TIME_LIMIT).diff_lines(&before, &after);
    for (index, group) in difference.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            output::print(Text::styled(FAINT, "    …"));
        }
        for line in group.iter().flat_map(|operation| difference.iter_changes(operation)) {
            let style = match line.tag() {
                ChangeTag::Insert => GOOD,
                ChangeTag::Delete => BAD,
                ChangeTag::Equal => PLAIN,
            };
            output::print(Text::styled(style, format!("  {} {}", line.tag(), line.value().trim_end())));
        }
    }
}
