//! `weir apply`: brings many templates, tools and agents in line at once, or none of them.

use std::collections::BTreeSet;

use weir_schemas::log::{Change, ChangeAction, Member, Note, Resource, Role, SetName};
use weir_schemas::registry::TemplateStatus;
use weir_schemas::{Fault, Refusal};

use super::Leader;
use super::catalog::change_from;
use crate::command::{Answer, Batch, Caller, Document};

impl Leader {
    pub(super) fn apply_batch(&mut self, caller: &Caller, Batch { documents, set, prune, dry }: Batch) -> Answer {
        let set = set.map(|name| SetName { tenant: caller.tenant.clone(), name });
        let mut changes = self.plan(caller, &documents)?;
        let listed: BTreeSet<&Member> = changes.iter().map(|change| &change.member).collect();
        let owned = self.state.live.applied.iter().filter(|(_, owner)| prune && Some(*owner) == set.as_ref());
        let stale: Vec<Member> =
            owned.map(|(member, _)| member).filter(|member| !listed.contains(member)).cloned().collect();
        let mut doomed = Vec::new();
        for member in &stale {
            if self.may_prune(caller, member)? {
                doomed.push(member.clone());
            }
        }
        if !dry {
            self.write_documents(caller, documents)?;
            doomed.iter().try_for_each(|member| self.prune(caller, member.clone()).map(drop))?;
            // An apply without a set leaves each thing in the set that has it.
            let claimed = changes.iter().filter(|_| set.is_some()).map(|change| (change.member.clone(), set.clone()));
            for (member, set) in claimed.chain(stale.into_iter().map(|member| (member, None))) {
                if self.state.live.applied.get(&member) != set.as_ref() {
                    self.note(Note::Applied { member, set });
                }
            }
        }
        changes.extend(doomed.into_iter().map(|member| Change { member, action: ChangeAction::Delete }));
        Ok(Resource::Changes(changes))
    }

    /// What each document would change. Whatever would be refused is refused here, before anything is written.
    fn plan(&self, caller: &Caller, documents: &[Document]) -> Result<Vec<Change>, Refusal> {
        let mut pending = Vec::new();
        for document in documents {
            if let Document::Template(registration) = document {
                pending.push((self.after_registering(registration), self.compile(&registration.definition)?));
            }
        }
        let (mut changes, mut faults, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (index, document) in documents.iter().enumerate() {
            let at = |path: &str, message| Fault { path: format!("/documents/{index}/document{path}"), message };
            let (member, action) = match document {
                Document::Template(registration) => {
                    caller.require(Role::Admin)?;
                    let after = self.after_registering(registration);
                    let action = change_from(self.state.live.template(&after.agent_type), &after);
                    (Member::Template { agent_type: after.agent_type }, action)
                }
                Document::Tool(tool) => {
                    caller.require(Role::Admin)?;
                    (Member::Tool { home: tool.home.clone(), name: tool.name.clone() }, self.tool_change(tool))
                }
                Document::Agent { key, source } => {
                    self.check_secrets(caller, source)?;
                    let action = match (self.prepare(source, &pending), self.editable(caller, key)?) {
                        (Ok(_), None) => ChangeAction::Create,
                        (Ok(prepared), Some(current)) if prepared.matches(&current.setup) => ChangeAction::Unchanged,
                        (Ok(_), Some(_)) => ChangeAction::Update,
                        (Err(refusal), _) => {
                            faults.extend(refusal.errors.is_empty().then(|| at("/template", refusal.detail)));
                            faults.extend(refusal.errors.into_iter().map(|fault| at(&fault.path, fault.message)));
                            continue;
                        }
                    };
                    (Member::Agent { tenant: caller.tenant.clone(), key: key.clone() }, action)
                }
            };
            faults.extend(
                (!seen.insert(member.clone())).then(|| at("", "has the same name as an earlier document".to_owned())),
            );
            changes.push(Change { member, action });
        }
        if faults.is_empty() { Ok(changes) } else { Err(faults.into()) }
    }

    fn write_documents(&mut self, caller: &Caller, mut documents: Vec<Document>) -> Result<(), Refusal> {
        documents.sort_by_key(|document| matches!(document, Document::Agent { .. }));
        for document in documents {
            match document {
                Document::Template(registration) => self.register_template(registration),
                Document::Tool(tool) => self.register_tool(tool),
                Document::Agent { key, source } => self.put_agent(caller, Some(key), &source)?,
            };
        }
        Ok(())
    }

    /// Whether the thing is still there. It is an error if the caller may not remove it.
    fn may_prune(&self, caller: &Caller, member: &Member) -> Result<bool, Refusal> {
        let is_there = match member {
            Member::Agent { key, .. } => return Ok(self.editable(caller, key)?.is_some()),
            Member::Template { agent_type } => self.state.live.template(agent_type).is_some(),
            Member::Tool { home, name } => self.own_tool(home, name).is_some(),
        };
        caller.require(Role::Admin).map(|()| is_there)
    }

    fn prune(&mut self, caller: &Caller, member: Member) -> Answer {
        match member {
            Member::Agent { key, .. } => self.revoke(caller, &key),
            Member::Tool { home, name } => self.delete_tool(&home, name),
            Member::Template { agent_type } => {
                self.set_template_status(agent_type.clone(), TemplateStatus::Disabled)?;
                self.delete_template(agent_type)
            }
        }
    }
}
