//! Templates, tools and keys.

use std::sync::Arc;

use weir_schemas::log::{ApiKey, ChangeAction, Event, Resource};
use weir_schemas::registry::{Registration, TemplateStatus};
use weir_schemas::tool::Tool;
use weir_schemas::{Id, Name, Refusal};

use super::Leader;
use crate::command::{Answer, NewKey};
use crate::state::Registered;

impl Leader {
    /// The type as it would be with this registration. The same content makes no new revision.
    pub(super) fn after_registering(&self, registration: &Registration) -> Registered {
        let template = &registration.template;
        let mut registered = self
            .state
            .live
            .templates
            .get(&template.agent_type)
            .cloned()
            .unwrap_or_else(|| Registered::new(&template.agent_type));
        let current = if registered.exists() { registered.status } else { TemplateStatus::Active };
        registered.status = registration.status.unwrap_or(current);
        if registered.revisions.last().is_none_or(|(_, latest)| latest.content != template.content) {
            registered.last_revision += 1;
            registered.revisions.push((registered.last_revision, template.clone()));
        }
        registered
    }

    pub(super) fn register_template(&mut self, registration: Box<Registration>) -> Resource {
        let Registered { agent_type, status, last_revision: revision, .. } = self.after_registering(&registration);
        match self.state.live.template(&agent_type) {
            Some(known) if known.last_revision == revision => drop(self.set_template_status(agent_type, status)),
            _ => self.emit(None, None, Event::TemplateRegistered { revision, status, registration }),
        }
        Resource::Template { revision }
    }

    fn registered(&self, agent_type: &str) -> Result<&Registered, Refusal> {
        self.state.live.template(agent_type).ok_or_else(|| Refusal::not_found("template", agent_type))
    }

    pub(super) fn set_template_status(&mut self, agent_type: Name, status: TemplateStatus) -> Answer {
        if self.registered(&agent_type)?.status != status {
            self.emit(None, None, Event::TemplateStatusChanged { agent_type, status });
        }
        Ok(Resource::Nothing)
    }

    pub(super) fn delete_template(&mut self, agent_type: Name) -> Answer {
        if self.registered(&agent_type)?.status != TemplateStatus::Disabled {
            return Err(Refusal::new(
                409,
                "template_not_disabled",
                format!("set the status of `{agent_type}` to disabled first"),
            ));
        }
        self.emit(None, None, Event::TemplateDeleted { agent_type });
        Ok(Resource::Nothing)
    }

    pub(super) fn own_tool(&self, home: &Name, name: &str) -> Option<&Arc<Tool>> {
        self.state.live.tools.get(name)?.iter().find(|tool| tool.home == *home)
    }

    pub(super) fn tool_change(&self, tool: &Arc<Tool>) -> ChangeAction {
        change_from(self.own_tool(&tool.home, &tool.name), tool)
    }

    pub(super) fn register_tool(&mut self, tool: Arc<Tool>) -> Resource {
        if self.tool_change(&tool) != ChangeAction::Unchanged {
            self.emit(Some(tool.home.clone()), None, Event::ToolRegistered(tool));
        }
        Resource::Nothing
    }

    pub(super) fn delete_tool(&mut self, home: &Name, name: Name) -> Answer {
        self.own_tool(home, &name).ok_or_else(|| Refusal::not_found("tool", &name))?;
        self.emit(Some(home.clone()), None, Event::ToolDeleted { name, home: home.clone() });
        Ok(Resource::Nothing)
    }

    /// Each login makes one, so it also clears away those that have expired.
    pub(super) fn create_key(&mut self, NewKey { role, tenant, user, roles, lifetime_ms }: NewKey) -> Resource {
        let (id, created_at) = (self.next_id(), self.now);
        let expires_at = lifetime_ms.map(|lifetime_ms| created_at.plus(lifetime_ms));
        let key = ApiKey { id, role, tenant_id: tenant, user_id: user, created_at, roles, expires_at };
        let expired = self.state.live.keys.iter().filter(|(_, end)| end.is_some_and(|end| end <= created_at));
        let expired: Vec<Id> = expired.map(|(id, _)| *id).collect();
        self.emit(None, None, Event::KeyCreated(Box::new(key)));
        for id in expired {
            self.emit(None, None, Event::KeyDeleted { id });
        }
        Resource::Key(id)
    }

    pub(super) fn delete_key(&mut self, id: Id) -> Answer {
        self.state.live.keys.get(&id).ok_or_else(|| Refusal::not_found("key", id))?;
        self.emit(None, None, Event::KeyDeleted { id });
        Ok(Resource::Nothing)
    }
}

pub(super) fn change_from<T: PartialEq>(before: Option<&T>, after: &T) -> ChangeAction {
    match before {
        None => ChangeAction::Create,
        Some(before) if before == after => ChangeAction::Unchanged,
        Some(_) => ChangeAction::Update,
    }
}
