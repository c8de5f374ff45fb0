//! Reads a definition, in either of its two forms.

use super::{Compute, Platform, Workspace};
use crate::names::check_type_name;
use crate::reader::{Fields, Node, check_label};
use crate::{Fault, Name, limits};

/// The two forms' names for the same three tables: who it is, what it is given, and where it runs.
const HARNESS_FORM: [&str; 3] = ["harness", "shared", "env"];
const WORKER_FORM: [&str; 3] = ["worker", "workstation", "compute"];

#[derive(Debug)]
pub struct Definition {
    pub name: Name,
    pub description: Option<String>,
    pub platform: Platform,
    /// A Markdown file beside the definition.
    pub instructions: Option<Named>,
    pub skills: Vec<Named>,
    pub mcps: Vec<Named>,
    /// These three are for Claude Code.
    pub settings: Vec<Named>,
    pub hooks: Vec<Named>,
    pub agents: Vec<Named>,
    /// Whether its credentials are the variables that its MCP servers name, and not a list of its own.
    pub infers_credentials: bool,
    pub compute: Compute,
    /// In the order of `Platform::ALL`.
    models: [Option<Name>; 3],
}

/// Something in the catalogue, and the place in the definition that names it.
#[derive(Debug)]
pub struct Named {
    pub name: Name,
    pub pointer: String,
}

impl Definition {
    /// Whether a document with these keys is meant to be a definition, however faulty.
    pub fn is_meant_by(has_key: impl Fn(&str) -> bool) -> bool {
        HARNESS_FORM.iter().chain(&WORKER_FORM).any(|key| has_key(key))
    }

    pub fn read(node: &Node) -> Option<Definition> {
        if node.text().len() > limits::DEFINITION_BYTES {
            return node.fault(format!("is larger than {} KiB", limits::DEFINITION_BYTES >> 10));
        }
        let mut node = node.named("Definition")?;
        let is_worker = node.has_form(|root| {
            root.has("worker") || (!root.has("harness") && WORKER_FORM.into_iter().any(|key| root.has(key)))
        });
        let ([head, given, place], other_form) =
            if is_worker { (WORKER_FORM, HARNESS_FORM) } else { (HARNESS_FORM, WORKER_FORM) };

        let mut root = node.fields()?;
        let mut refuse = |key, message: String| {
            node.has(key).then(|| root.present(key)?.fault::<()>(message));
        };
        refuse("iam", "is no part of a definition: who you are comes from `weir login`, and a role from `--as`".into());
        for (foreign, own) in other_form.into_iter().zip([head, given, place]) {
            refuse(foreign, format!("belongs to the other form of definition; with [{head}], write [{own}]"));
        }
        for (platform, _) in Platform::ALL.iter().filter(|_| is_worker) {
            refuse(platform, format!("with [worker], write [workstation.{platform}]"));
        }

        let mut head = root.required(head).and_then(|node| Some(node.fields()?.empty_is_absent()));
        let mut given = root.nested(given).map(Fields::empty_is_absent);
        let compute = root.nested(place).map(|fields| Compute::read(fields.empty_is_absent(), is_worker));
        let mut platforms = [0, 1, 2].map(|index| match is_worker {
            true => given.as_mut()?.nested(Platform::ALL[index].0),
            false => root.nested(Platform::ALL[index].0).map(Fields::empty_is_absent),
        });

        let platform = field(&mut head, "platform").and_then(|node| node.choice(Platform::ALL));
        let platform = platform.unwrap_or(Platform::ClaudeCode);
        let [instructions, model] =
            ["instructions", "model"].map(|key| field(if is_worker { &mut given } else { &mut head }, key));
        let mut models = platforms.each_mut().map(|table| field(table, "model")?.label());
        let model = model.and_then(|node| node.label());
        models[platform as usize] = models[platform as usize].take().or(model);
        let claude_code = &mut platforms[Platform::ClaudeCode as usize];
        Some(Definition {
            description: field(&mut head, "description").and_then(|node| node.string()),
            instructions: instructions.and_then(|node| named(node, check_relative_path)),
            skills: names(&mut given, "skills", check_relative_path),
            mcps: names(&mut given, "mcps", check_label),
            settings: names(claude_code, "settings", check_relative_path),
            hooks: names(claude_code, "hooks", check_relative_path),
            agents: names(claude_code, "agents", check_relative_path),
            infers_credentials: is_worker,
            compute: compute.unwrap_or_default(),
            name: head.as_mut()?.required("name")?.checked(check_type_name)?,
            platform,
            models,
        })
    }

    /// Whether it can be spawned in the workspace that is `asked` for, or else in its own. This is no part of reading
    /// it, since asking for one can mend the fault.
    pub fn check_workspace(&self, asked: Option<Workspace>) -> Result<(), Fault> {
        let Compute { workspace, names_workspace, sandbox_keys, image, .. } = &self.compute;
        let (key, message) = match (asked.or(names_workspace.then_some(*workspace)), sandbox_keys.last()) {
            (Some(Workspace::Sandbox), _) if image.is_none() => ("image", "a sandbox needs an `image`"),
            (None, Some(key)) => (
                *key,
                "is only for a sandbox, and the default workspace is bare; name it, as in `workspace = \"sandbox\"`",
            ),
            _ => return Ok(()),
        };
        let [.., place] = if self.infers_credentials { WORKER_FORM } else { HARNESS_FORM };
        Err(Fault { path: format!("/{place}/{key}"), message: message.to_owned() })
    }

    /// One platform's model means nothing to another, so the general `model` counts only on the definition's own.
    pub fn model(&self, platform: Platform) -> Option<&Name> {
        self.models[platform as usize].as_ref()
    }
}

fn field<'a>(table: &mut Option<Fields<'a>>, key: &'static str) -> Option<Node<'a>> {
    table.as_mut()?.optional(key)
}

fn named(node: Node, check: fn(&str) -> Result<(), String>) -> Option<Named> {
    Some(Named { name: node.checked(check)?, pointer: node.path })
}

fn names(table: &mut Option<Fields>, key: &'static str, check: fn(&str) -> Result<(), String>) -> Vec<Named> {
    field(table, key).map(|list| list.list(|item| named(item, check))).unwrap_or_default()
}

/// It is joined to a folder of the catalogue, and to one of the project.
fn check_relative_path(text: &str) -> Result<(), String> {
    check_label(text)?;
    let is_unfit = |part: &str| matches!(part, "" | "." | "..") || part.contains(char::is_control);
    match text.contains('\\') || text.strip_prefix("./").unwrap_or(text).split('/').any(is_unfit) {
        true => Err("must be a name inside the catalogue, with no `..`, no `\\`, and no `/` at either end".to_owned()),
        false => Ok(()),
    }
}
