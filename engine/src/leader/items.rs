//! Tasks, reminders and promises: making them, changing them, and firing a reminder when it is due.

use weir_schemas::log::{Event, Resource};
use weir_schemas::requests::Message;
use weir_schemas::time::{MINUTE_MS, time_zone};
use weir_schemas::tool::read_arguments;
use weir_schemas::workspace::{Due, Item, ItemChange, ItemEdit, ItemKind, ItemStatus, NewItem, Today, phrases};
use weir_schemas::{Failure, Id, Name, Raw, Refusal, limits};

use super::{Leader, Timer};
use crate::command::{Answer, Caller};
use crate::rows::Row;

impl Leader {
    pub(super) fn create_item_for(&mut self, caller: &Caller, mut new: NewItem) -> Answer {
        if new.kind == ItemKind::Promise {
            new.fields.person = Some(new.fields.person.flatten().or(caller.user.clone()));
        }
        let (item, created) = self.create_item(Some(&caller.tenant), None, caller.signature(), new)?;
        Ok(Resource::Item { id: item.id, created })
    }

    /// `create_task` and `create_reminder`.
    pub(super) fn create_item_by_tool(&mut self, kind: ItemKind, run: Id, args: &Raw) -> Result<Raw, Failure> {
        let new = read_arguments(args, |fields| Some(NewItem::read(kind, fields, self.now)))?;
        let run = self.state.live.run(run).ok_or_else(|| Refusal::not_found("run", run))?;
        let (tenant, agent) = (run.tenant.clone(), run.agent.clone());
        let (item, created) = self.create_item(tenant.as_ref(), Some(agent.clone()), agent, new)?;
        let mut output = item.view();
        output["created"] = created.into();
        Ok(Raw::of(&output))
    }

    /// Also says whether it is new, and not one that has the same key.
    fn create_item(
        &mut self,
        tenant: Option<&Name>,
        agent: Option<Name>,
        by: Name,
        new: NewItem,
    ) -> Result<(Item, bool), Refusal> {
        let key = new.dedupe_key.clone().map(|key| Row::ItemKey { tenant: tenant.cloned(), kind: new.kind, key });
        if let Some(known) = key.and_then(|key| self.item(self.look_up(key)?)) {
            return Ok((known, false));
        }
        let is_foreign = |id: &&Id| self.item(**id).is_none_or(|item| item.tenant.as_ref() != tenant);
        if let Some(id) = new.about.iter().find(is_foreign) {
            return Err(Refusal::invalid("/about", format!("there is no task or promise `{id}`")));
        }
        let item = Item { hops: self.cause.hops, ..Item::new(new, self.next_id(), tenant.cloned(), by, self.now) };
        self.record_item(agent, ItemChange::Created, item.clone())?;
        Ok((item, true))
    }

    pub(super) fn change_item(&mut self, caller: &Caller, kind: ItemKind, id: Id, edit: ItemEdit) -> Answer {
        let found = self.item(id).filter(|item| item.kind == kind && caller.sees(item.tenant.as_ref()));
        let before = found.ok_or_else(|| Refusal::not_found(kind.name(), id))?;
        let after = before.clone().edited(edit, self.now);
        if after != before {
            let completes = after.status == ItemStatus::Done && before.status != ItemStatus::Done;
            let change = if completes { ItemChange::Completed } else { ItemChange::Updated };
            self.record_item(None, change, Item { hops: 0, ..after })?;
        }
        Ok(Resource::Item { id, created: false })
    }

    /// The event that fires a reminder also takes it out of the pending ones, so it fires once.
    pub(super) fn reminder_is_due(&mut self, id: Id) {
        let Some(item) = self.item(id) else { return };
        // Runs that set one another off by reminders are a chain like any other, unless they take their time.
        let is_prompt = item.fires_at().is_some_and(|at| at.ms_since(item.created_at) < MINUTE_MS);
        self.cause.provenance.since = item.fires_at().unwrap_or(self.now);
        self.cause.hops = if is_prompt { item.hops } else { 0 };
        drop(self.record_item(None, ItemChange::Fired, Item { status: ItemStatus::Fired, ..item }));
    }

    /// `lower` is the message's text in lower case.
    pub(super) fn record_promises(&mut self, tenant: Option<&Name>, message: &Message, lower: &str) {
        for sentence in phrases::promises(&message.text, lower) {
            let zone = self.person(tenant, &message.sender).and_then(|person| time_zone(&person.timezone?).ok());
            let written = Today::new(message.sent_at.unwrap_or(self.now), zone);
            let fields = ItemEdit {
                title: Some(sentence.to_owned()),
                person: Some(Some(message.sender.clone())),
                due: Some(phrases::day_named(sentence, &written).map(Due::On)),
                thread_id: Some(Some(message.thread_id.clone())),
                message_id: Some(message.id.clone()),
                ..ItemEdit::default()
            };
            let new = NewItem { kind: ItemKind::Promise, fields, dedupe_key: None, about: Vec::new() };
            drop(self.create_item(tenant, None, message.sender.clone(), new));
        }
    }

    fn item(&self, id: Id) -> Option<Item> {
        self.look_up(Row::Item(id))
    }

    /// Keeps a reminder's timer in line with it. Only one more pending reminder can be refused.
    fn record_item(&mut self, agent: Option<Name>, change: ItemChange, item: Item) -> Result<(), Refusal> {
        let pending = &self.state.live.reminders;
        if let Some(at) = pending.get(&item.id) {
            self.timers.remove(&(*at, Timer::Reminder(item.id)));
        } else if item.fires_at().is_some() && pending.len() >= limits::PENDING_REMINDERS {
            let detail = format!("{} reminders are pending; cancel some first", pending.len());
            return Err(Refusal::new(429, "too_many_reminders", detail));
        }
        self.timers.extend(item.fires_at().map(|at| (at, Timer::Reminder(item.id))));
        let item = Box::new(Item { updated_at: self.now, ..item });
        self.emit(item.tenant.clone(), agent, Event::Item { change, item });
        Ok(())
    }
}
