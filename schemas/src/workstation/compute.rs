//! A definition's `[env]` or `[compute]`: where it runs, and what it needs there.

use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Workspace;
use crate::Name;
use crate::reader::{Fields, Node, check_label};
use crate::runtime::{check_image, read_text};
use crate::time::parse_duration_ms;

#[derive(Debug, Default)]
pub struct Compute {
    pub workspace: Workspace,
    pub(super) names_workspace: bool,
    /// Those that are given of the keys that only a sandbox heeds.
    pub sandbox_keys: Vec<&'static str>,
    pub runtimes: Vec<Requirement>,
    pub tools: Vec<Requirement>,
    pub required_vars: Vec<Name>,
    /// This and the rest are for a sandbox.
    pub image: Option<Name>,
    pub host: Option<Name>,
    pub egress: Vec<Egress>,
    pub timeout_ms: Option<u64>,
    pub secrets: Vec<Name>,
    /// Replaces the platform's own program.
    pub command: Option<Vec<String>>,
}

/// A program that should be installed.
#[derive(PartialEq, Debug)]
pub struct Requirement {
    pub name: Name,
    /// The first numbers of its version.
    pub version: Option<Name>,
}

/// A place that a sandbox may reach.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Egress {
    /// In lower case. It may start with `*.`, and an IPv6 address has no brackets.
    pub host: Name,
    pub port: Option<u16>,
}

impl Compute {
    pub(super) fn read<'a>(mut fields: Fields<'a>, infers_credentials: bool) -> Compute {
        let named = fields.optional("workspace");
        let workspace = named.as_ref().map_or(Some(Workspace::Bare), |node| node.choice(Workspace::ALL));
        let mut sandbox_keys = Vec::new();
        let mut for_sandbox = |fields: &mut Fields<'a>, key| fields.optional(key).inspect(|_| sandbox_keys.push(key));
        let secrets = fields.optional("secrets").and_then(|node| match workspace {
            _ if infers_credentials => {
                node.fault("is not declared with [worker]: the credentials are the ${VARIABLES} of its MCP servers")
            }
            Some(Workspace::Bare | Workspace::Worktree) => {
                node.fault("is only for `workspace = \"sandbox\"`; list what the shell must have in `required_vars`")
            }
            _ => Some(node.fields()?.list("keys", |key| key.checked(check_variable))),
        });
        let command = for_sandbox(&mut fields, "command").and_then(|argv| match argv.text() {
            "[]" => argv.fault("must name a program"),
            _ => {
                argv.must_meet(|| json!({"minItems": 1}));
                Some(argv.list(read_text))
            }
        });
        let timeout_ms = for_sandbox(&mut fields, "timeout").and_then(|node| match node.parsed(parse_duration_ms)? {
            0 => node.fault("must be longer than 0"),
            duration_ms => Some(duration_ms),
        });
        Compute {
            workspace: workspace.unwrap_or_default(),
            runtimes: fields.entries("runtimes").into_iter().filter_map(read_runtime).collect(),
            tools: fields.list("tools", |tool| tool.parsed(Requirement::parse)),
            required_vars: fields.list("required_vars", |name| name.checked(check_variable)),
            image: for_sandbox(&mut fields, "image").and_then(|node| node.checked(check_image)),
            host: for_sandbox(&mut fields, "host").and_then(|node| node.name()),
            egress: for_sandbox(&mut fields, "egress")
                .map(|node| node.list(|rule| rule.parsed(Egress::parse)))
                .unwrap_or_default(),
            secrets: secrets.unwrap_or_default(),
            timeout_ms,
            command,
            names_workspace: named.is_some(),
            sandbox_keys,
        }
    }
}

fn read_runtime((name, version): (Name, Node)) -> Option<Requirement> {
    version.takes(|| json!({"type": ["string", "integer"]}));
    let text = match version.text().parse::<f64>() {
        Ok(_) if version.text().contains('.') => return version.fault("must be in quotes, or 1.20 would read as 1.2"),
        Ok(_) => version.text().to_owned(),
        Err(_) => version.string()?,
    };
    version.check(Requirement::new(&name, Some(&text)))
}

impl Requirement {
    /// `name` or `name@version`.
    fn parse(text: &str) -> Result<Requirement, String> {
        match text.rsplit_once('@').filter(|(name, _)| !name.is_empty()) {
            Some((name, version)) => Requirement::new(name, Some(version)),
            None => Requirement::new(text, None),
        }
    }

    /// The name is looked for on PATH and may be run, so it must not be a path.
    fn new(name: &str, version: Option<&str>) -> Result<Requirement, String> {
        check_label(name)?;
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.+".contains(letter);
        if !name.starts_with(|first: char| first.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err("must be a program's name, such as jq or aws-cli@2".to_owned());
        }
        let version = version.filter(|version| !matches!(*version, "*" | "latest" | "stable" | "lts"));
        let version = version.map(|version| version.trim_start_matches('v').trim_end_matches(".x"));
        match version.is_none_or(|version| version.split('.').all(|number| number.parse::<u32>().is_ok())) {
            true => Ok(Requirement { name: name.into(), version: version.map(Name::from) }),
            false => Err("a version is its first numbers, such as \"22\" or \"1.22\", or \"*\" for any".to_owned()),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(formatter, "@{version}"))
    }
}

impl Egress {
    pub fn parse(text: &str) -> Result<Egress, String> {
        check_label(text)?;
        let wrong = || "must be a host with an optional port, such as api.example.com:443 or *.example.com".to_owned();
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(wrong)?)),
            None => (text, None),
        };
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<Ipv6Addr>().map_err(|_| wrong())?.to_string(),
            None if host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label) => host.to_ascii_lowercase(),
            None => return Err(wrong()),
        };
        Ok(Egress { host: host.into(), port })
    }
}

impl fmt::Display for Egress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]", self.host)?,
            false => formatter.write_str(&self.host)?,
        }
        self.port.iter().try_for_each(|port| write!(formatter, ":{port}"))
    }
}

/// The message leaves the text out, since a likely mistake is `NAME=value`.
pub fn check_variable(name: &str) -> Result<(), String> {
    check_label(name)?;
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_plain && !name.starts_with(|first: char| first.is_ascii_digit()) {
        true => Ok(()),
        false => Err("must be only a variable's name, such as API_KEY".to_owned()),
    }
}
