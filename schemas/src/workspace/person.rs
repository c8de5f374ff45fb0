//! Who a sender or an assignee is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Clearable, change, clearable, read_text};
use crate::reader::{Fields, Node};
use crate::time::time_zone;
use crate::{Name, limits};

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Person {
    pub id: Name,
    pub name: Option<Name>,
    pub email: Option<Name>,
    pub aliases: Vec<Name>,
    pub vip: bool,
    pub notes: Option<String>,
    pub timezone: Option<Name>,
    /// What stands for this person and nobody else in the tenant, in lower case.
    pub handles: Vec<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PersonEdit {
    pub name: Clearable<Name>,
    pub email: Clearable<Name>,
    aliases: Option<Vec<Name>>,
    vip: Option<bool>,
    notes: Clearable<String>,
    timezone: Clearable<Name>,
}

/// A person as routes, events and tools show one.
#[derive(Serialize, JsonSchema)]
pub struct PersonFields<'a> {
    id: &'a Name,
    name: &'a Name,
    email: &'a Option<Name>,
    aliases: &'a [Name],
    vip: bool,
    notes: &'a Option<String>,
    timezone: &'a Option<Name>,
}

impl Person {
    /// Someone who is known only by what they are called in a message or a task.
    pub fn unrecorded(id: &Name) -> Person {
        Person { id: id.clone(), handles: vec![super::handle(id)], ..Person::default() }
    }

    pub fn display_name(&self) -> &Name {
        self.name.as_ref().unwrap_or(&self.id)
    }

    pub fn edited(mut self, edit: PersonEdit) -> Person {
        change(&mut self.name, edit.name);
        change(&mut self.email, edit.email);
        change(&mut self.aliases, edit.aliases);
        change(&mut self.vip, edit.vip);
        change(&mut self.notes, edit.notes);
        change(&mut self.timezone, edit.timezone);
        self
    }

    pub fn fields(&self) -> PersonFields<'_> {
        let Person { id, email, aliases, vip, notes, timezone, .. } = self;
        PersonFields { id, name: self.display_name(), email, aliases, vip: *vip, notes, timezone }
    }
}

impl PersonEdit {
    pub fn read(fields: &mut Fields) -> PersonEdit {
        let read_aliases = |node: Node| match node.list(Self::read_name) {
            aliases if aliases.len() > limits::ALIASES => node.fault(format!("has more than {}", limits::ALIASES)),
            aliases => Some(aliases),
        };
        PersonEdit {
            name: clearable(fields, "name", Self::read_name),
            email: clearable(fields, "email", Self::read_name),
            aliases: clearable(fields, "aliases", read_aliases).map(Option::unwrap_or_default),
            vip: fields.flag("vip"),
            notes: clearable(fields, "notes", |node| read_text(node, limits::NOTES_BYTES)),
            timezone: clearable(fields, "timezone", |node| node.checked(|name| time_zone(name).map(drop))),
        }
    }

    pub fn read_name(node: Node) -> Option<Name> {
        read_text(node, limits::LABEL_BYTES).map(Name::from)
    }
}
