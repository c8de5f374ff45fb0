//! How an MCP server is reached. Each of its tools carries this, so a call needs nothing but the tool.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::transport::{looks_secret, split_origin};
use super::{Tool, check_header_name, expand_secrets, secret_name};
use crate::Name;
use crate::reader::{Fields, Node};

#[derive(Debug)]
pub struct McpTool {
    pub server: Name,
    /// The server's own name for it.
    pub tool: String,
    pub connection: McpConnection,
}

/// Every text in it may hold `${NAME}`.
#[derive(Debug)]
pub struct McpConnection {
    pub address: McpAddress,
    pub secrets: BTreeSet<Name>,
}

#[derive(Debug)]
pub enum McpAddress {
    Stdio { command: String, args: Vec<String>, env: Vec<(Name, String)>, cwd: Option<String> },
    Http { url: String, headers: Vec<(Name, String)> },
}

/// Which server a tool came from, and what that calls it.
#[derive(Deserialize)]
pub struct McpOrigin {
    pub server: Name,
    pub tool: String,
}

impl Tool {
    /// Read from the document, since compiling a server's worth of schemas would hold up the sequencer.
    pub fn mcp_origin(&self) -> Option<McpOrigin> {
        #[derive(Deserialize)]
        struct Document {
            transport: McpOrigin,
        }
        Some(self.document.decode::<Document>().ok()?.transport)
    }
}

impl McpTool {
    pub(super) fn read(fields: &mut Fields) -> Option<McpTool> {
        Some(McpTool {
            server: fields.required("server")?.name()?,
            tool: fields.required("tool")?.string()?,
            connection: McpConnection::read(&fields.required("connection")?)?,
        })
    }
}

impl McpConnection {
    pub fn read(node: &Node) -> Option<McpConnection> {
        let (mut fields, mut secrets) = (node.fields()?, BTreeSet::new());
        let mut text = |node: Node| {
            let text = node.string()?;
            expand_secrets(&text, |name| {
                secrets.insert(name.into());
                String::new()
            });
            Some(text)
        };
        let Some(is_stdio) = fields.tag("kind", &[("stdio", true), ("http", false)]) else {
            fields.ignore_rest();
            return None;
        };
        let check_key = if is_stdio { check_variable_name } else { check_header_name };
        let pairs = fields.entries(if is_stdio { "env" } else { "headers" }).into_iter();
        let pairs =
            pairs.filter_map(|(name, node)| node.check(check_key(&name)).and(Some(name).zip(text(node)))).collect();
        let address = if is_stdio {
            let (args, cwd) = (fields.list("args", &mut text), fields.optional("cwd").and_then(&mut text));
            let command = fields.required("command")?;
            command.label()?;
            McpAddress::Stdio { command: text(command)?, args, env: pairs, cwd }
        } else {
            let node = fields.required("url")?;
            let url = text(node.clone())?.trim().to_owned();
            node.check(split_origin(&url))?;
            McpAddress::Http { url, headers: pairs }
        };
        Some(McpConnection { address, secrets })
    }

    /// The variables or headers that seem to hold a secret as it is.
    pub fn literal_credentials(&self) -> impl Iterator<Item = &Name> {
        let (McpAddress::Stdio { env: pairs, .. } | McpAddress::Http { headers: pairs, .. }) = &self.address;
        pairs.iter().filter(|(name, value)| looks_secret(name) && !value.contains("${")).map(|(name, _)| name)
    }
}

fn check_variable_name(name: &str) -> Result<(), String> {
    secret_name(&format!("${{{name}}}")).map(drop).ok_or_else(|| format!("{name:?} is not a variable's name"))
}
