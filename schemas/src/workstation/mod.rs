//! Workstations: a coding agent's setup, as a TOML definition describes it.
//!
//! A definition is never registered. It travels with its spawn, so any member may spawn one, and none can replace a
//! template or clash with another project's definition of the same name.

mod compute;
mod definition;
mod sandbox;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::compute::{Compute, Egress, Requirement, check_variable};
pub use self::definition::{Definition, Named};
pub use self::sandbox::{SANDBOX_HOME, SANDBOX_PROJECT, SandboxOptions, TerminalSize};
use crate::reader::{Node, read};
use crate::registry::Template;
use crate::runtime::LAUNCH_STEP;
use crate::{Fault, Name, Raw, ir, limits};

/// What the command line sends to a workstation's run once the files are in place.
pub const ASSEMBLED_SIGNAL: &str = "assembled";
/// Long enough to check out a very large repository.
const ASSEMBLY_TIMEOUT: &str = "30m";

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Platform {
    ClaudeCode,
    Codex,
    Cursor,
}

impl Platform {
    pub const ALL: &[(&str, Platform)] =
        &[("claude-code", Self::ClaudeCode), ("codex", Self::Codex), ("cursor", Self::Cursor)];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude",
            Self::Codex => "codex",
            Self::Cursor => "cursor-agent",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workspace {
    #[default]
    Bare,
    Worktree,
    Sandbox,
}

impl Workspace {
    pub const ALL: &[(&str, Workspace)] =
        &[("bare", Self::Bare), ("worktree", Self::Worktree), ("sandbox", Self::Sandbox)];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

/// One spawn of a definition.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Workstation {
    pub name: Name,
    /// The definition, as JSON.
    pub document: Raw,
    /// These two may override the definition's.
    pub workspace: Workspace,
    pub platform: Platform,
    /// On the machine that spawned it. The server only records this, unless an admin has it mounted in a sandbox.
    pub path: String,
    /// Present if the workspace is a sandbox.
    pub sandbox: Option<SandboxOptions>,
}

impl Workstation {
    /// The type in its identity and its tokens. Anybody can choose its name, so that must not pass for a type.
    pub const AGENT_TYPE: &str = "workstation";

    pub fn read(node: Node) -> Option<Workstation> {
        let mut fields = node.fields()?.empty_is_absent();
        let (workspace, platform) =
            (fields.choice("workspace", Workspace::ALL), fields.choice("platform", Platform::ALL));
        let path = fields.required("path").and_then(|node| node.parsed(parse_path));
        let options = fields.nested("sandbox").map(SandboxOptions::read);
        let document = fields.required("definition")?;
        let definition = Definition::read(&document)?;
        if let Err(Fault { path, message }) = definition.check_workspace(workspace) {
            document.report(format!("{}{path}", document.path), message);
        }
        let workspace = workspace.unwrap_or(definition.compute.workspace);
        let sandbox = match (workspace, options) {
            (Workspace::Sandbox, options) => Some(document.check(options.unwrap_or_default().complete(&definition))?),
            (_, Some(_)) => return node.fault("has a `sandbox`, which is only for that workspace"),
            (_, None) => None,
        };
        let platform = platform.unwrap_or(definition.platform);
        Some(Workstation { name: definition.name, document: document.raw(), workspace, platform, path: path?, sandbox })
    }

    pub fn definition(&self) -> Result<Definition, Vec<Fault>> {
        Definition::of(&self.document)
    }

    /// Its template, and the program that the template names.
    pub fn template(&self) -> (Template, ir::Definition) {
        let steps = match self.sandbox {
            Some(_) => json!([{"id": LAUNCH_STEP, "type": "launch"}]),
            None => {
                json!([{"id": "assemble", "type": "wait", "signal": ASSEMBLED_SIGNAL, "timeout": ASSEMBLY_TIMEOUT}])
            }
        };
        let program = ir::Definition::new(Raw::of(&json!({"name": self.name, "steps": steps})));
        let template = Template {
            agent_type: self.name.clone(),
            content: self.document.content_digest(),
            version: None,
            requires_tenant: false,
            long_lived: self.sandbox.is_none(),
            definition: program.digest,
            delegation: None,
            scopes: Vec::new(),
            relations: Vec::new(),
        };
        (template, program)
    }
}

impl Definition {
    pub fn of(document: &Raw) -> Result<Definition, Vec<Fault>> {
        read(document, |node| Definition::read(&node))
    }
}

fn parse_path(text: &str) -> Result<String, String> {
    match text.starts_with('/') && text.len() <= limits::PATH_BYTES && !text.contains('\0') {
        true => Ok(text.to_owned()),
        false => Err(format!("must be an absolute path of at most {} bytes", limits::PATH_BYTES)),
    }
}
