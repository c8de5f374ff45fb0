//! The tools that a document may name.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use weir_engine::command::AgentSource;
use weir_schemas::curated::Curated;
use weir_schemas::ir::{Catalog, Definition, Program};
use weir_schemas::names::check_type_name;
use weir_schemas::reader::Node;
use weir_schemas::tool::Tool;
use weir_schemas::{Fault, Name, Raw};
use weir_workers::Worker;
use weir_workers::views::Views;

/// An agent as users write one.
pub enum Written {
    Ir(Definition, Box<Program>),
    Template { agent_type: Name, params: Option<Raw> },
}

impl Written {
    pub fn read(mut node: Node, catalog: &dyn Catalog) -> Option<Written> {
        if node.has_form(|node| !node.has("template") || node.has("steps")) {
            return Program::read(&node, catalog).map(|(definition, program)| Written::Ir(definition, program.into()));
        }
        let mut fields = node.fields()?;
        let params = fields.optional("params").and_then(|params| params.document());
        Some(Written::Template { agent_type: fields.required("template")?.checked(check_type_name)?, params })
    }
}

pub struct Tools<'a> {
    views: &'a Views,
    /// `None` for a template, which any tenant may spawn.
    tenant: Option<&'a Name>,
    /// Those that the same request registers.
    pending: &'a [Arc<Tool>],
    looked_up: RefCell<HashMap<Name, bool>>,
    names: OnceCell<Vec<Name>>,
}

impl<'a> Tools<'a> {
    pub fn new(views: &'a Views, tenant: Option<&'a Name>, pending: &'a [Arc<Tool>]) -> Tools<'a> {
        Tools { views, tenant, pending, looked_up: RefCell::default(), names: OnceCell::new() }
    }

    fn usable(&self, registered: Vec<Arc<Tool>>) -> impl Iterator<Item = Arc<Tool>> {
        registered
            .into_iter()
            .chain(self.pending.iter().cloned())
            .filter(|tool| self.tenant.is_none() || tool.serves(self.tenant))
    }

    pub fn install(&self, curated: &Curated, params: Option<&Raw>, worker: &Worker) -> Result<AgentSource, Vec<Fault>> {
        let (definition, program) = curated.install(params, self)?;
        worker.programs.remember(definition.digest, &definition.source, program);
        Ok(AgentSource::Curated { id: curated.id.into(), definition })
    }

    /// A registered type, or one of `pending_types`, comes before a curated agent.
    pub fn read_agent(&self, node: &Node, worker: &Worker, pending_types: &[Name]) -> Option<AgentSource> {
        let (definition, program) = match Written::read(node.clone(), self)? {
            Written::Ir(definition, program) => (definition, *program),
            Written::Template { agent_type, params } => {
                let is_registered = pending_types.contains(&agent_type) || self.views.template(&agent_type).is_some();
                let Some(curated) = Curated::find(&agent_type).ok().filter(|_| !is_registered) else {
                    return Some(AgentSource::Template { agent_type, params });
                };
                let report = |fault: Fault| node.report(format!("{}{}", node.path, fault.path), fault.message);
                return self
                    .install(curated, params.as_ref(), worker)
                    .map_err(|faults| faults.into_iter().for_each(report))
                    .ok();
            }
        };
        // A faulty document compiles to less than it says, and must not be remembered.
        if node.is_faultless() {
            worker.programs.remember(definition.digest, &definition.source, program);
        }
        Some(AgentSource::Ir(definition))
    }
}

impl Catalog for Tools<'_> {
    fn has_tool(&self, name: &str) -> bool {
        let look_up =
            || Tool::built_in(name).is_some() || self.usable(self.views.namesakes(name)).any(|tool| tool.name == name);
        *self.looked_up.borrow_mut().entry(name.into()).or_insert_with(look_up)
    }

    fn tool_names(&self) -> Vec<Name> {
        let all = || self.usable(self.views.tools().concat()).chain(Tool::built_ins().cloned());
        self.names.get_or_init(|| all().map(|tool| tool.name.clone()).collect()).clone()
    }
}
