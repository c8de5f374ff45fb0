//! A hook's `hook.json`. It is checked closely, since a guard that the platform passes over fails in silence.

use std::path::Path;

use serde_json::Value;

use super::File;
use super::servers::{escape_for_shell, is_keyword};
use crate::documents::{Document, Faults};

/// The file holds the events, with or without `"hooks"` around them. Its `scripts` are to go in `folder`.
pub fn read_events(file: &Document, folder: &Path, scripts: &[File]) -> Result<Value, Faults> {
    let (events, root) = file.value.get("hooks").map_or((&file.value, ""), |events| (events, "/hooks"));
    let fault = |pointer: &str, message| Faults::from(file.fault(pointer, message));
    let mut events = events.clone();
    for (event, groups) in events.as_object_mut().ok_or_else(|| fault(root, "must be an object of events"))? {
        let misshapen = || fault(&format!("{root}/{event}"), "must be a list of {matcher, hooks: […]}");
        for (place, group) in groups.as_array_mut().ok_or_else(misshapen)?.iter_mut().enumerate() {
            let hooks = group.get_mut("hooks").and_then(Value::as_array_mut).ok_or_else(misshapen)?;
            for (index, hook) in hooks.iter_mut().enumerate() {
                let pointer = |key| format!("{root}/{event}/{place}/hooks/{index}/{key}");
                if !is_keyword(&hook["type"]) {
                    return Err(fault(&pointer("type"), "must be a type of hook in lower case, such as command"));
                }
                match hook["command"].as_str() {
                    None if hook["type"] == "command" => return Err(fault(&pointer("command"), "must be a string")),
                    // With `args`, no shell reads the command.
                    Some(command) if hook["args"].is_null() => {
                        hook["command"] = anchor(command, folder, scripts).into()
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(events)
}

/// A hook runs in whichever folder the agent is in, so `./guard.sh` becomes the whole path of that script.
fn anchor(command: &str, folder: &Path, scripts: &[File]) -> String {
    let anchored = command.split(' ').map(|word| {
        let script = scripts.iter().find(|script| word.contains(['.', '/']) && script.path == folder.join(word));
        script.map_or(word.to_owned(), |script| {
            format!("\"$CLAUDE_PROJECT_DIR/{}\"", escape_for_shell(&script.path.to_string_lossy()))
        })
    });
    anchored.collect::<Vec<_>>().join(" ")
}
