//! Registry templates: what a type of agent is, and what it may delegate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ir::{Catalog, Definition, Delegation, Program};
use crate::names::{check_scope, check_type_name};
use crate::reader::{Fields, Node};
use crate::runtime::{LAUNCH_STEP, Runtime};
use crate::{Digest, Name, Raw, limits};

const TENANT_TOKEN: &str = "{{tenant_id}}";
const AGENT_TOKEN: &str = "{{agent_id}}";

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateStatus {
    Active,
    Deprecated,
    Disabled,
}

impl TemplateStatus {
    pub const ALL: &[(&str, TemplateStatus)] =
        &[("active", Self::Active), ("deprecated", Self::Deprecated), ("disabled", Self::Disabled)];
}

/// What a spawn needs of one revision.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Template {
    pub agent_type: Name,
    /// Of the document without its `status`, which changes with no new revision.
    pub content: Digest,
    pub version: Option<Name>,
    pub requires_tenant: bool,
    pub long_lived: bool,
    pub definition: Digest,
    pub delegation: Option<Delegation>,
    pub scopes: Vec<Name>,
    pub relations: Vec<Relation>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Relation {
    pub resource: String,
    pub relation: String,
    pub subject: String,
}

/// An object's type and id.
pub type ObjectName<'a> = (&'a str, &'a str);

impl Relation {
    pub fn read(node: &Node, read_part: impl Fn(Node) -> Option<String>) -> Option<Relation> {
        let mut fields = node.fields()?.empty_is_absent();
        let [resource, relation, subject] =
            ["resource", "relation", "subject"].map(|key| read_part(fields.required(key)?));
        Some(Relation { resource: resource?, relation: relation?, subject: subject? })
    }

    /// The resource, the subject, and the subject's own relation or "", if they are in SpiceDB's notation.
    pub fn objects(&self) -> Option<(ObjectName<'_>, ObjectName<'_>, &str)> {
        let (subject, subject_relation) = self.subject.split_once('#').unwrap_or((&self.subject, ""));
        Some((self.resource.split_once(':')?, subject.split_once(':')?, subject_relation))
    }

    pub fn parts(&self) -> [&str; 3] {
        [&self.resource, &self.relation, &self.subject]
    }

    fn needs_tenant(&self) -> bool {
        self.parts().iter().any(|part| part.contains(TENANT_TOKEN))
    }

    /// `None` if it names the tenant and the agent has none.
    pub fn expand(&self, tenant: Option<&Name>, agent: &str) -> Option<Relation> {
        let tenant_id = tenant.map(Name::as_str).or((!self.needs_tenant()).then_some(""))?;
        let [resource, relation, subject] =
            self.parts().map(|part| part.replace(TENANT_TOKEN, tenant_id).replace(AGENT_TOKEN, agent));
        Some(Relation { resource, relation, subject })
    }
}

/// A template as it was posted, read and checked.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub template: Template,
    pub status: Option<TemplateStatus>,
    pub document: Raw,
    pub definition: Definition,
}

impl Registration {
    pub fn read(node: &Node, catalog: &dyn Catalog) -> Option<Registration> {
        let node = &node.named("Template")?;
        node.must_meet(has_one_body);
        let document = node.document()?;
        let mut fields = node.fields()?.empty_is_absent();
        let agent_type = fields.required("agentType").and_then(|node| node.checked(check_type_name));
        let display_name = fields.nested("meta").and_then(|mut meta| {
            meta.string("description");
            meta.label("displayName")
        });
        let runtime = fields.nested("runtimeSpec").map(Runtime::read).unwrap_or_default();
        let ir = fields.optional("ir");
        if [runtime.image.is_some(), runtime.command.is_some(), ir.is_some()].map(u8::from).iter().sum::<u8>() != 1 {
            let message = "a template needs exactly one of `runtimeSpec.image`, `runtimeSpec.command` and `ir`";
            node.report(format!("{}/runtimeSpec", node.path), message);
        }
        let (definition, ir_delegation) = match ir.and_then(|ir| Program::read(&ir, catalog)) {
            Some((definition, program)) => (definition, program.delegation),
            None => (launch_definition(display_name.or(agent_type.clone())), None),
        };
        let relations = fields.nested("authzTemplate").and_then(read_relations);
        let status = fields.choice("status", TemplateStatus::ALL);
        let mut content: Value = node.check(document.decode().map_err(|error| error.to_string()))?;
        content.as_object_mut().and_then(|content| content.remove("status"));
        let template = Template {
            content: Raw::of(&content).content_digest(),
            version: fields.label("version"),
            requires_tenant: fields.flag("requiresTenant").unwrap_or(false),
            long_lived: runtime.long_lived,
            definition: definition.digest,
            delegation: fields.nested("delegation").map(Delegation::read).or(ir_delegation),
            scopes: fields.list("oauthScopes", |item| item.checked(check_scope)),
            relations: relations.unwrap_or_default(),
            agent_type: agent_type?,
        };
        Some(Registration { template, status, document, definition })
    }

    pub fn warnings(&self) -> Vec<String> {
        let unpaired = !self.template.requires_tenant && self.template.relations.iter().any(Relation::needs_tenant);
        let warning = "a relation names {{tenant_id}} but `requiresTenant` is not true, so an agent spawned with no \
                       tenant goes without it";
        let foreign = self.template.relations.iter().find(|relation| relation.objects().is_none()).map(|relation| {
            format!(
                "{:?} is not copied to SpiceDB, where a resource and a subject are each `type:id`",
                relation.parts()
            )
        });
        let of_runtime = Runtime::of(&self.document).unwrap_or_default().warnings();
        unpaired.then(|| warning.to_owned()).into_iter().chain(foreign).chain(of_runtime).collect()
    }
}

fn has_one_body() -> Value {
    let has = |key: &str, schema: Value| json!({"type": "object", "required": [key], "properties": {key: schema}});
    json!({"oneOf": [
        has("runtimeSpec", has("image", json!({"type": "string", "minLength": 1}))),
        has("runtimeSpec", has("command", json!({"type": "array", "minItems": 1}))),
        has("ir", json!({"type": "object"})),
    ]})
}

fn launch_definition(name: Option<Name>) -> Definition {
    Definition::new(Raw::of(&json!({"name": name, "steps": [{"id": LAUNCH_STEP, "type": "launch"}]})))
}

fn read_relations(mut authz: Fields) -> Option<Vec<Relation>> {
    let list = authz.optional("spiceDbRelations")?;
    let relations = list.list(|node| Relation::read(&node, |part| part.parsed(parse_relation_part)));
    match relations.len() > limits::RELATIONS_PER_TEMPLATE {
        true => list.fault(format!("has more than {} relations", limits::RELATIONS_PER_TEMPLATE)),
        false => Some(relations),
    }
}

fn parse_relation_part(text: &str) -> Result<String, String> {
    if text.len() > limits::RELATION_PART_BYTES {
        Err(format!("is longer than {} bytes", limits::RELATION_PART_BYTES))
    } else if text.replace(TENANT_TOKEN, "").replace(AGENT_TOKEN, "").contains("{{") {
        Err(format!("the only tokens are {TENANT_TOKEN} and {AGENT_TOKEN}"))
    } else {
        Ok(text.to_owned())
    }
}
