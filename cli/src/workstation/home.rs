//! A workstation as a sandbox user's own settings, which leaves the project's files as they are and in force.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use weir_schemas::workstation::{Platform, SANDBOX_HOME};

use super::assembly::{CLAUDE_INSTRUCTIONS, CLAUDE_SETTINGS, INSTRUCTIONS};
use super::scripts::BREAKS;
use super::servers::escape_for_shell;
use super::{Assembly, File};

impl Assembly {
    pub fn files_for_home(&self, platform: Platform) -> Result<Vec<File>> {
        let mut files = self.files_over(tempfile::tempdir()?.path())?;
        // It only imports AGENTS.md, and Claude Code asks before it imports from outside the project.
        files.retain(|file| file.path != Path::new(CLAUDE_INSTRUCTIONS));
        for file in &mut files {
            if platform == Platform::Codex && file.path == Path::new(INSTRUCTIONS) {
                file.path = PathBuf::from(".codex/AGENTS.md");
            } else if platform == Platform::ClaudeCode && file.path == Path::new(INSTRUCTIONS) {
                file.path = PathBuf::from(".claude/CLAUDE.md");
            } else if file.path == Path::new(CLAUDE_SETTINGS) {
                let mut settings = serde_json::from_slice(&file.bytes)?;
                self.move_paths(&mut settings);
                file.bytes = format!("{settings:#}\n").into_bytes();
            }
        }
        Ok(files)
    }

    fn move_paths(&self, settings: &mut Value) {
        match settings {
            // A permission's rule has a syntax of its own for paths.
            Value::Object(fields) => {
                fields.iter_mut().filter(|(key, _)| *key != "permissions").for_each(|(_, value)| self.move_paths(value))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.move_paths(item)),
            Value::String(text) => {
                for folder in self.folders.iter().map(|folder| folder.to_string_lossy()) {
                    *text = at_home(&at_home(text, &folder), &escape_for_shell(&folder));
                }
            }
            _ => {}
        }
    }
}

/// Makes each path that leads from the project into `folder` lead there from the home. That is spelt out, since a hook
/// with `args` has no shell to fill in `$HOME`.
fn at_home(text: &str, folder: &str) -> String {
    let mut moved = text.to_owned();
    for (start, _) in text.rmatch_indices(folder) {
        let (before, after) = (text[..start].trim_end_matches("./"), &text[start + folder.len()..]);
        if !(after.is_empty() || after.starts_with('/') || after.starts_with(BREAKS)) {
            continue;
        }
        let root = before.trim_end_matches(['"', '/']);
        if let Some(name) = ["$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}"].iter().find(|name| root.ends_with(*name)) {
            moved.replace_range(root.len() - name.len()..root.len(), SANDBOX_HOME);
        } else if before.is_empty() || before.ends_with(BREAKS) {
            moved.replace_range(before.len()..start, &format!("{SANDBOX_HOME}/"));
        }
    }
    moved
}
