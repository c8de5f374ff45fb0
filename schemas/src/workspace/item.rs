//! Tasks, reminders and promises. Each is a title that someone has to act on by some time, so they share one type.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Clearable, Person, Today, change, clearable, handle, read_text};
use crate::cloud_event::EventType;
use crate::reader::{Fields, Node};
use crate::{Id, Name, Time, limits};

/// When a reminder that names only a day fires.
const REMINDER_HOUR: i8 = 9;
const TITLE_KEYS: &[&str] = &["title", "text"];
const DUE_KEYS: &[&str] = &["due_at", "due", "due_date"];

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub enum ItemKind {
    Task,
    Reminder,
    Promise,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    Open,
    /// A reminder that has yet to fire.
    Pending,
    Fired,
    Done,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub enum ItemChange {
    Created,
    Updated,
    Completed,
    Fired,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub enum Due {
    At(Time),
    /// That day, wherever the reader is.
    On(Date),
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: Id,
    pub kind: ItemKind,
    pub tenant: Option<Name>,
    pub status: ItemStatus,
    pub title: String,
    pub notes: Option<String>,
    /// The assignee, or whoever promised.
    pub person: Option<Name>,
    pub due: Option<Due>,
    pub thread_id: Option<Name>,
    pub message_id: Option<Name>,
    pub dedupe_key: Option<Name>,
    /// The tasks and promises that a reminder is for.
    pub about: Vec<Id>,
    pub created_by: Name,
    pub created_at: Time,
    pub updated_at: Time,
    /// How many runs triggered one another to make it.
    pub hops: u8,
}

#[derive(Serialize, JsonSchema)]
pub struct ItemFields<'a> {
    id: Id,
    title: &'a str,
    notes: &'a Option<String>,
    /// Of a task or a reminder.
    #[serde(skip_serializing_if = "Option::is_none")]
    assignee: Option<&'a Option<Name>>,
    /// Who made a promise.
    #[serde(skip_serializing_if = "Option::is_none")]
    person: Option<&'a Option<Name>>,
    status: ItemStatus,
    /// A time, or a date.
    due_at: Option<String>,
    thread_id: &'a Option<Name>,
    message_id: &'a Option<Name>,
    dedupe_key: &'a Option<Name>,
    created_by: &'a Name,
    created_at: Time,
    updated_at: Time,
    /// The tasks and promises that a reminder is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    about: Option<&'a [Id]>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Item")]
pub struct ItemView<'a> {
    #[serde(flatten)]
    fields: ItemFields<'a>,
    tenant_id: &'a Option<Name>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ItemEdit {
    pub status: Option<ItemStatus>,
    pub title: Option<String>,
    pub notes: Clearable<String>,
    pub person: Clearable<Name>,
    pub due: Clearable<Due>,
    pub thread_id: Clearable<Name>,
    pub message_id: Clearable<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewItem {
    pub kind: ItemKind,
    pub fields: ItemEdit,
    pub dedupe_key: Option<Name>,
    pub about: Vec<Id>,
}

impl ItemKind {
    pub fn name(self) -> &'static str {
        ["task", "reminder", "promise"][self as usize]
    }

    pub fn person_field(self) -> &'static str {
        if self == ItemKind::Promise { "person" } else { "assignee" }
    }

    /// The first is the one that an item starts in.
    pub fn statuses(self) -> &'static [(&'static str, ItemStatus)] {
        use ItemStatus::*;
        match self {
            ItemKind::Reminder => &[("pending", Pending), ("fired", Fired), ("done", Done), ("cancelled", Cancelled)],
            _ => &[("open", Open), ("done", Done), ("cancelled", Cancelled)],
        }
    }

    pub fn event_type(self, change: ItemChange) -> EventType {
        use EventType::*;
        let [created, updated, completed] = match self {
            ItemKind::Task => [TaskCreated, TaskUpdated, TaskCompleted],
            ItemKind::Reminder => [ReminderCreated, ReminderUpdated, ReminderCompleted],
            ItemKind::Promise => [PromiseCreated, PromiseUpdated, PromiseCompleted],
        };
        match change {
            ItemChange::Created => created,
            ItemChange::Updated => updated,
            ItemChange::Completed => completed,
            ItemChange::Fired => ReminderFired,
        }
    }
}

impl ItemStatus {
    pub fn is_outstanding(self) -> bool {
        matches!(self, ItemStatus::Open | ItemStatus::Pending)
    }
}

impl Due {
    /// A day stands for its `hour`.
    pub fn time(self, today: &Today, hour: i8) -> Time {
        match self {
            Due::At(time) => time,
            Due::On(date) => today.at(date, hour),
        }
    }
}

impl Item {
    pub fn new(new: NewItem, id: Id, tenant: Option<Name>, created_by: Name, now: Time) -> Item {
        let NewItem { kind, fields, dedupe_key, about } = new;
        let (title, notes, person, due, thread_id, message_id, hops) = Default::default();
        let (status, created_at, updated_at) = (kind.statuses()[0].1, now, now);
        let blank = Item {
            id,
            kind,
            tenant,
            status,
            title,
            notes,
            person,
            due,
            thread_id,
            message_id,
            dedupe_key,
            about,
            created_by,
            created_at,
            updated_at,
            hops,
        };
        blank.edited(fields, now)
    }

    /// A reminder always has a time, and a new time sets one that has fired to fire again.
    pub fn edited(mut self, edit: ItemEdit, now: Time) -> Item {
        let is_snoozed = self.status == ItemStatus::Fired && edit.due.is_some_and(|due| due != self.due);
        change(&mut self.status, edit.status.or(is_snoozed.then_some(ItemStatus::Pending)));
        change(&mut self.title, edit.title);
        change(&mut self.notes, edit.notes);
        change(&mut self.person, edit.person);
        change(&mut self.due, edit.due);
        change(&mut self.thread_id, edit.thread_id);
        change(&mut self.message_id, edit.message_id);
        if self.kind == ItemKind::Reminder {
            self.due.get_or_insert(Due::At(now));
        }
        self
    }

    pub fn is_for(&self, person: &Person) -> bool {
        self.person.as_ref().is_some_and(|called| person.handles.contains(&handle(called)))
    }

    /// `thread` is a [`handle`]. Without one, any thread will do.
    pub fn is_in(&self, thread: Option<&Name>) -> bool {
        thread.is_none() || self.thread_id.as_deref().map(handle).as_ref() == thread
    }

    pub fn fires_at(&self) -> Option<Time> {
        match (self.status, self.due) {
            (ItemStatus::Pending, Some(Due::At(time))) => Some(time),
            _ => None,
        }
    }

    /// As routes, events and tools show it.
    pub fn fields(&self) -> ItemFields<'_> {
        let is_promise = self.kind == ItemKind::Promise;
        ItemFields {
            id: self.id,
            title: &self.title,
            notes: &self.notes,
            assignee: (!is_promise).then_some(&self.person),
            person: is_promise.then_some(&self.person),
            status: self.status,
            due_at: self.due.map(|due| match due {
                Due::At(time) => time.to_string(),
                Due::On(date) => date.to_string(),
            }),
            thread_id: &self.thread_id,
            message_id: &self.message_id,
            dedupe_key: &self.dedupe_key,
            created_by: &self.created_by,
            created_at: self.created_at,
            updated_at: self.updated_at,
            about: (self.kind == ItemKind::Reminder).then_some(&self.about),
        }
    }

    pub fn view(&self) -> Value {
        json!(ItemView { fields: self.fields(), tenant_id: &self.tenant })
    }
}

impl ItemEdit {
    pub fn read(kind: ItemKind, fields: &mut Fields, now: Time) -> ItemEdit {
        let title_key = fields.spelling(TITLE_KEYS);
        ItemEdit::read_details(kind, fields.optional(title_key), fields, now)
    }

    fn read_details(kind: ItemKind, title: Option<Node>, fields: &mut Fields, now: Time) -> ItemEdit {
        let (today, due_key) = (Today::read(fields, now), fields.spelling(DUE_KEYS));
        let settable: Vec<_> = kind.statuses().iter().copied().filter(|(_, it)| *it != ItemStatus::Fired).collect();
        let timed = |due: Due| if kind == ItemKind::Reminder { Due::At(due.time(&today, REMINDER_HOUR)) } else { due };
        ItemEdit {
            status: fields.choice("status", &settable),
            title: title.and_then(|node| read_text(node, limits::TITLE_BYTES)),
            notes: clearable(fields, "notes", |node| read_text(node, limits::NOTES_BYTES)),
            person: clearable(fields, kind.person_field(), |node| node.label()),
            due: clearable(fields, due_key, |node| node.parsed(|text| today.parse_due(text)).map(timed)),
            thread_id: clearable(fields, "thread_id", |node| node.label()),
            message_id: clearable(fields, "message_id", |node| node.label()),
        }
    }
}

impl NewItem {
    pub fn read(kind: ItemKind, fields: &mut Fields, now: Time) -> NewItem {
        let title_key = fields.spelling(TITLE_KEYS);
        let title = fields.required(title_key);
        let details = ItemEdit::read_details(kind, title, fields, now);
        let about = if kind == ItemKind::Reminder { fields.optional("about").and_then(read_ids) } else { None };
        NewItem { kind, fields: details, dedupe_key: fields.label("dedupe_key"), about: about.unwrap_or_default() }
    }
}

/// One id, or a list of them.
fn read_ids(node: Node) -> Option<Vec<Id>> {
    let nodes = node.clone().one_or_many();
    if nodes.len() > limits::PAGE_MOST {
        return node.fault(format!("has more than {} ids", limits::PAGE_MOST));
    }
    let parse = |text: &str| Id::parse(text).ok_or_else(|| "is not the id of a task or a promise".to_owned());
    Some(nodes.iter().filter_map(|node| node.parsed(parse)).collect())
}
