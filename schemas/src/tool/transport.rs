//! How a tool is reached.

use std::collections::BTreeSet;

use super::{McpTool, expand_secrets};
use crate::Name;
use crate::expression::{Expression, Needs, Template, Text};
use crate::reader::{Fields, Node};

#[derive(Debug)]
pub enum Transport {
    Mcp(Box<McpTool>),
    Nats,
    /// weir carries it out itself. No registered tool has this.
    BuiltIn,
    /// weir's own call format, POSTed.
    Http(Box<Endpoint>),
    Rest(Box<Endpoint>, Box<Rest>),
}

/// Where a request goes. Its templates see `args`, and each `${NAME}` as `secrets.NAME`.
#[derive(Debug)]
pub struct Endpoint {
    /// Scheme, host and port. It may hold `${NAME}` but no Jinja, so arguments cannot move the call.
    pub origin: String,
    pub path: Text,
    pub query: Option<Text>,
    pub headers: Vec<(Name, Template)>,
    pub secrets: BTreeSet<Name>,
    pub reads_args: bool,
    literal_credentials: Vec<Name>,
}

#[derive(Debug)]
pub struct Rest {
    pub method: &'static str,
    pub query: Option<Template>,
    pub body: Option<Template>,
    pub output: Option<Template>,
    pub fail_when: Option<Expression>,
}

const REQUEST_VARIABLES: &[&str] = &["args", "secrets", "call_id"];
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

impl Transport {
    pub(super) fn read(mut fields: Fields) -> Option<Transport> {
        type Reader = fn(&mut Fields) -> Option<Transport>;
        const KINDS: &[(&str, Reader)] = &[
            ("http", |fields| Some(Transport::Http(read_endpoint(fields, RequestReader::default())?))),
            ("nats", |_| Some(Transport::Nats)),
            ("rest", read_rest),
            ("mcp", |fields| Some(Transport::Mcp(Box::new(McpTool::read(fields)?)))),
        ];
        // Only weir itself writes the last.
        let offered = &KINDS[..KINDS.len() - usize::from(fields.node.is_surveyed())];
        match fields.tag("kind", offered) {
            Some(read_kind) => read_kind(&mut fields),
            None => {
                fields.ignore_rest();
                None
            }
        }
    }

    pub(super) fn literal_credentials(&self) -> &[Name] {
        match self {
            Transport::Nats | Transport::BuiltIn => &[],
            // Its server is warned of instead.
            Transport::Mcp(_) => &[],
            Transport::Http(endpoint) | Transport::Rest(endpoint, _) => &endpoint.literal_credentials,
        }
    }
}

#[derive(Default)]
struct RequestReader {
    needs: Needs,
    secrets: BTreeSet<Name>,
}

impl RequestReader {
    fn template(&mut self, node: &Node) -> Option<Template> {
        Template::read_with(node, &mut self.needs, &mut |text| as_variables(&text, &mut self.secrets))
    }

    fn text(&mut self, node: &Node, text: &str) -> Option<Text> {
        node.check(Text::compile(&as_variables(text, &mut self.secrets), &node.path, &mut self.needs))
    }
}

fn as_variables(text: &str, secrets: &mut BTreeSet<Name>) -> String {
    expand_secrets(text, |name| {
        secrets.insert(name.into());
        format!("{{{{ secrets.{name} }}}}")
    })
}

fn read_rest(fields: &mut Fields) -> Option<Transport> {
    let mut request = RequestReader::default();
    let query = fields.optional("query").and_then(|node| request.template(&node));
    let body = fields.optional("body").and_then(|node| request.template(&node));
    let method = fields.choice("method", &METHODS.map(|method| (method, method)));
    let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" });
    let mut needs = Needs::default();
    let output = fields.optional("output").and_then(|node| Template::read(&node, &mut needs));
    let fail_when = fields.optional("fail_when").and_then(|node| Expression::read(&node, &mut needs));
    needs.check(&fields.node, &["args", "response"]);
    Some(Transport::Rest(read_endpoint(fields, request)?, Box::new(Rest { method, query, body, output, fail_when })))
}

fn read_endpoint(fields: &mut Fields, mut request: RequestReader) -> Option<Box<Endpoint>> {
    let (mut headers, mut literal_credentials) = (Vec::new(), Vec::new());
    for (name, node) in fields.entries("headers") {
        node.check(check_header_name(&name));
        let Some(value) = request.template(&node) else { continue };
        if matches!(value, Template::Literal(_)) && looks_secret(&name) {
            literal_credentials.push(name.clone());
        }
        headers.push((name, value));
    }
    let node = fields.required("url")?;
    let url = node.string()?;
    let (origin, rest) = node.check(split_origin(url.trim()))?;
    as_variables(origin, &mut request.secrets);
    let (path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query)));
    let (path, query) = (request.text(&node, path)?, query.and_then(|query| request.text(&node, query)));
    request.needs.check(&node, REQUEST_VARIABLES);
    let (reads_args, secrets) = (request.needs.reads("args"), request.secrets);
    Some(Box::new(Endpoint {
        origin: origin.to_owned(),
        path,
        query,
        headers,
        secrets,
        reads_args,
        literal_credentials,
    }))
}

pub(super) fn looks_secret(name: &str) -> bool {
    let lower = name.to_lowercase();
    ["auth", "key", "token", "secret", "password"].iter().any(|word| lower.contains(word))
}

pub(super) fn split_origin(url: &str) -> Result<(&str, &str), String> {
    let host_start = url.find("://").filter(|at| !url[..*at].contains(['/', '?'])).map_or(0, |at| at + 3);
    let (origin, rest) = url.split_at(url[host_start..].find(['/', '?']).map_or(url.len(), |at| host_start + at));
    if origin.contains("{{") || origin.contains("{%") {
        return Err("the host must be fixed: put {{ … }} after the `/` that starts the path".to_owned());
    }
    let is_web = |url: url::Url| matches!(url.scheme(), "http" | "https");
    // 1 passes for a host and for a port.
    match origin.starts_with("${") || url::Url::parse(&expand_secrets(origin, |_| "1".to_owned())).is_ok_and(is_web) {
        true => Ok((origin, rest)),
        false => Err("must be an http:// or https:// URL, or start with ${ENV_VAR}".to_owned()),
    }
}

pub fn check_header_name(name: &str) -> Result<(), String> {
    let is_token = |letter: char| letter.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(letter);
    if !name.is_empty() && name.chars().all(is_token) {
        Ok(())
    } else {
        Err(format!("{name:?} is not a header's name"))
    }
}
