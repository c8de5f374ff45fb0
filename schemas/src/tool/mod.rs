//! Tools: what an agent can call, and how the call is made.

pub mod built_in;
mod mcp;
mod secrets;
mod transport;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use self::mcp::{McpAddress, McpConnection, McpOrigin, McpTool};
pub use self::secrets::{expand_secrets, secret_name, spellings};
pub use self::transport::{Endpoint, Rest, Transport, check_header_name};
use crate::json_schema::Schema;
use crate::names::NOBODY;
use crate::reader::{Fields, Node, read};
use crate::{Failure, Name, Raw};

const ALL_TENANTS: &str = "*";

/// A registered tool. Its name is unique within the tenant that it was created in, its `home`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tool {
    pub name: Name,
    pub home: Name,
    pub tenants: Vec<Name>,
    pub writes: bool,
    pub idempotent: bool,
    pub capability: Name,
    pub document: Raw,
    #[serde(skip)]
    compiled: OnceLock<Result<Compiled, Failure>>,
}

#[derive(Debug)]
pub struct Compiled {
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
    pub transport: Transport,
}

impl PartialEq for Tool {
    fn eq(&self, other: &Tool) -> bool {
        self.home == other.home && self.document.content_digest() == other.document.content_digest()
    }
}

impl Tool {
    pub fn read(node: &Node, home: &Name) -> Option<Tool> {
        let tool = Tool::read_stored(node, home)?;
        if tool.mcp_origin().is_some() {
            let path = format!("{}/transport/kind", node.path);
            node.report(path, "cannot be `mcp`: register the server at /v1/mcp-servers, and its tools follow");
        }
        Some(tool)
    }

    /// Also takes the documents that weir writes itself.
    pub(crate) fn read_stored(node: &Node, home: &Name) -> Option<Tool> {
        let document = node.document()?;
        let mut fields = node.named("Tool")?.fields()?;
        let name = fields.required("name").and_then(|node| node.name());
        fields.string("description");
        let tenants = fields.optional("tenants").map_or_else(|| vec![home.clone()], |node| Tool::read_tenants(&node));
        let writes = fields.choice("effect", &[("read", false), ("write", true)]).unwrap_or(true);
        let idempotent = fields.flag("idempotent").unwrap_or(false);
        let capability = fields.optional("capability").and_then(|node| node.name()).or(name.clone());
        let input_schema = fields.optional("input_schema").and_then(Schema::read);
        let output_schema = fields.optional("output_schema").and_then(Schema::read);
        let transport = fields.required("transport")?;
        let transport = if home == NOBODY { Transport::BuiltIn } else { Transport::read(transport.fields()?)? };
        let compiled = Ok(Compiled { input_schema, output_schema, transport }).into();
        Some(Tool {
            name: name?,
            home: home.clone(),
            tenants,
            writes,
            idempotent,
            capability: capability?,
            document,
            compiled,
        })
    }

    pub(crate) fn read_tenants(node: &Node) -> Vec<Name> {
        node.list(|mut item| match item.has_form(|item| item.text() == r#""*""#) {
            true => item.choice(&[(ALL_TENANTS, ALL_TENANTS)]).map(Name::from),
            false => item.name(),
        })
    }

    pub fn compiled(&self) -> Result<&Compiled, Failure> {
        let compile = || {
            let tool =
                read(&self.document, |node| Tool::read_stored(&node, &self.home)).map_err(crate::Refusal::from)?;
            tool.compiled.into_inner().expect("reading compiles")
        };
        self.compiled.get_or_init(compile).as_ref().map_err(Failure::clone)
    }

    /// What its calls wait under. A namesake of another tenant's is another tool, and must not hold it up.
    pub fn queue(&self) -> Name {
        [&self.home, "/", &self.name].into_iter().collect()
    }

    pub fn serves(&self, tenant: Option<&Name>) -> bool {
        self.tenants.iter().any(|served| served == ALL_TENANTS || Some(served) == tenant)
    }

    /// Whether a call may be sent again when nobody knows if the first arrived.
    pub fn is_repeatable(&self) -> bool {
        !self.writes || self.idempotent
    }

    pub fn check_arguments(&self, args: &Raw) -> Result<(), Failure> {
        let checked = self.compiled()?.input_schema.as_ref().map_or(Ok(()), |schema| schema.check(args, "args"));
        checked.map_err(|cause| Failure::new("invalid_arguments", format!("`{}` does not accept {cause}", self.name)))
    }

    pub fn check_output(&self, output: &Raw) -> Result<(), Failure> {
        let checked = self.compiled()?.output_schema.as_ref().map_or(Ok(()), |schema| schema.check(output, "output"));
        checked.map_err(|cause| {
            Failure::new("invalid_output", format!("`{}` answered outside its schema: {cause}", self.name))
        })
    }

    pub fn warnings(&self) -> Vec<String> {
        let literal = self.compiled().map_or(&[][..], |compiled| compiled.transport.literal_credentials());
        let warn = |header| {
            format!(
                "the `{header}` header is stored as written; write a secret as ${{ENV_VAR}} to keep it out of the log"
            )
        };
        literal.iter().map(warn).collect()
    }
}

/// Of the tools called `name`, the one that a tenant gets: its own, else one shared with it, else the built-in one.
pub fn choose<'a>(name: &str, namesakes: &'a [Arc<Tool>], tenant: Option<&Name>) -> Option<&'a Arc<Tool>> {
    namesakes
        .iter()
        .filter(|tool| tool.serves(tenant))
        .min_by_key(|tool| (Some(&tool.home) != tenant, tool.serves(None)))
        .or_else(|| Tool::built_in(name))
}

/// Reads a built-in tool's arguments, where `""` is what a template gives for text that is not set.
pub fn read_arguments<T>(args: &Raw, reader: impl FnOnce(&mut Fields) -> Option<T>) -> Result<T, Failure> {
    read(args, |node| reader(&mut node.fields()?.empty_is_absent())).map_err(|faults| {
        let listed: Vec<String> = faults.iter().map(|fault| format!("args{}: {}", fault.path, fault.message)).collect();
        Failure::new("invalid_arguments", listed.join("; "))
    })
}
