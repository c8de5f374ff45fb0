//! What a spawn says about its sandbox besides the definition, and the command that follows from both.

use serde::{Deserialize, Serialize};

use super::{Definition, Platform, check_variable};
use crate::reader::Fields;
use crate::{Name, limits};

/// The workstation is assembled here, where each platform reads a user's own settings, so the project is left as it is.
pub const SANDBOX_HOME: &str = "/workspace";
pub const SANDBOX_PROJECT: &str = "/workspace/project";

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct SandboxOptions {
    /// The definition's, and those that its MCP servers name.
    pub secrets: Vec<Name>,
    pub terminal: Option<TerminalSize>,
    /// Whether its host is to wait for an archive of its files.
    pub awaits_upload: bool,
    /// Asks to mount the workstation's path, if the host has a folder with this inode there.
    pub mount_inode: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

impl TerminalSize {
    pub const USUAL: TerminalSize = TerminalSize { rows: 24, columns: 80 };

    fn read(mut fields: Fields) -> Option<TerminalSize> {
        let [rows, columns] = ["rows", "columns"].map(|key| fields.required(key)?.integer(1..=u16::MAX.into()));
        Some(TerminalSize { rows: rows? as u16, columns: columns? as u16 })
    }
}

impl SandboxOptions {
    pub(super) fn read(mut fields: Fields) -> SandboxOptions {
        SandboxOptions {
            secrets: fields.list("secrets", |name| name.checked(check_variable)),
            terminal: fields.nested("terminal").and_then(TerminalSize::read),
            awaits_upload: fields.flag("upload").unwrap_or(false),
            mount_inode: fields.integer("mountInode", 0..=u64::MAX),
        }
    }

    /// Adds the definition's secrets. The error is a fault of the definition.
    pub(super) fn complete(mut self, definition: &Definition) -> Result<SandboxOptions, String> {
        self.secrets.extend(definition.compute.secrets.iter().cloned());
        self.secrets.sort();
        self.secrets.dedup();
        match self.secrets.len() > limits::SECRETS_PER_SANDBOX {
            true => Err(format!("has more than {} secrets", limits::SECRETS_PER_SANDBOX)),
            false => Ok(self),
        }
    }
}

impl Definition {
    /// Empty if the agent would have neither a task nor a terminal to be given one on.
    pub fn sandbox_command(&self, platform: Platform, task: Option<&str>, has_terminal: bool) -> Vec<String> {
        if let Some(command) = &self.compute.command {
            return command.clone();
        }
        let task = task.filter(|task| !task.trim().is_empty());
        if task.is_none() && !has_terminal {
            return Vec::new();
        }
        let mut command = vec![platform.program().to_owned()];
        let unattended: &[&str] =
            if platform == Platform::Codex { &["exec", "--skip-git-repo-check"] } else { &["-p"] };
        command.extend(unattended.iter().filter(|_| !has_terminal).map(|word| word.to_string()));
        // What a platform does not look for in a user's home.
        match platform {
            Platform::ClaudeCode if !self.mcps.is_empty() => {
                command.push(format!("--mcp-config={SANDBOX_HOME}/.mcp.json"))
            }
            Platform::Cursor => {
                command.push(format!("--workspace={SANDBOX_HOME}"));
                command.extend(self.model(platform).map(|model| format!("--model={model}")));
            }
            _ => {}
        }
        command.extend(task.into_iter().flat_map(|task| ["--", task]).map(str::to_owned));
        command
    }
}
