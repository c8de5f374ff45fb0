//! A hook's `hook.json`. It is checked closely, since a guard that the platform passes over fails in silence.

use serde_json::Value;

use super::scripts::{Scripts, misspelt};
use super::servers::is_keyword;
use crate::documents::{Document, Faults};

/// Claude Code gains more, so one that is like none of these is only warned of.
const EVENTS: &str = "ConfigChange CwdChanged Elicitation ElicitationResult FileChanged InstructionsLoaded \
                      MessageDisplay Notification PermissionDenied PermissionRequest PostCompact PostToolBatch \
                      PostToolUse PostToolUseFailure PreCompact PreToolUse SessionEnd SessionStart Setup Stop \
                      StopFailure SubagentStart SubagentStop TaskCompleted TaskCreated TeammateIdle \
                      UserPromptExpansion UserPromptSubmit WorktreeCreate WorktreeRemove";

/// The file holds the events, with or without `"hooks"` around them.
pub fn read_events(file: &Document, scripts: &Scripts, warnings: &mut Vec<String>) -> Result<Value, Faults> {
    let (events, root) = file.value.get("hooks").map_or((&file.value, ""), |events| (events, "/hooks"));
    let fault = |pointer: &str, message: &str| Faults::from(file.fault(pointer, message));
    let mut events = events.clone();
    for (event, groups) in events.as_object_mut().ok_or_else(|| fault(root, "must be an object of events"))? {
        let at_event = format!("{root}/{event}");
        if !EVENTS.split(' ').any(|known| known == event) {
            if let Some(near) = misspelt(event, EVENTS.split(' ')) {
                return Err(fault(&at_event, &format!("is not an event; did you mean `{near}`?")));
            }
            warnings.push(file.fault(&at_event, &format!("`{event}` is no event that weir knows")).brief());
        }
        let misshapen = || fault(&at_event, "must be a list of {matcher, hooks: […]}");
        for (place, group) in groups.as_array_mut().ok_or_else(misshapen)?.iter_mut().enumerate() {
            let hooks = group.get_mut("hooks").and_then(Value::as_array_mut).ok_or_else(misshapen)?;
            for (index, hook) in hooks.iter_mut().enumerate() {
                let pointer = |key: &str| format!("{root}/{event}/{place}/hooks/{index}/{key}");
                if !is_keyword(&hook["type"]) {
                    return Err(fault(&pointer("type"), "must be a type of hook in lower case, such as command"));
                }
                if hook["type"] == "command" && !hook["command"].is_string() {
                    return Err(fault(&pointer("command"), "must be a string"));
                }
                // With `args`, no shell reads the command.
                let anchor = if hook["args"].is_null() { Scripts::anchor_line } else { Scripts::anchor_word };
                let arguments = (0..hook["args"].as_array().map_or(0, Vec::len)).map(|index| format!("args/{index}"));
                for key in arguments.chain(["command".to_owned()]) {
                    if let Some(Value::String(text)) = hook.pointer_mut(&format!("/{key}")) {
                        *text = anchor(scripts, text).map_err(|cause| fault(&pointer(&key), &cause))?;
                    }
                }
            }
        }
    }
    Ok(events)
}
