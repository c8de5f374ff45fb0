//! Items and people.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use weir_engine::rows::Row;
use weir_schemas::log::{Event, encode};
use weir_schemas::workspace::{Item, ItemChange, ItemKind, ItemStatus, Person, PersonFields, handle, words};
use weir_schemas::{Id, Name, Time};

use super::{Activity, Key, Side, prefix, value};
use crate::views::{Direction, List, Owner, Views};

/// A person, with what they have sent under any of their names.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Person")]
pub struct Known {
    #[serde(flatten, serialize_with = "shown")]
    #[schemars(with = "PersonFields<'static>")]
    pub person: Person,
    pub message_count: u64,
    pub last_message_at: Option<Time>,
}

impl Known {
    fn new(person: Person, sent: &[Activity]) -> Known {
        let message_count = sent.iter().map(|activity| activity.message_count).sum();
        Known { person, message_count, last_message_at: sent.iter().map(|activity| activity.last_at).max() }
    }

    /// Lower is better: a whole name, then whole words of one, then the starts of words, then any part.
    pub fn distance(&self, folded_query: &str) -> Option<u8> {
        let distance = |name: &Name| {
            let name = words::fold(name);
            let each_word = |fits: fn(&str, &str) -> bool| {
                let mut wanted = words::split(folded_query).peekable();
                wanted.peek().is_some() && wanted.all(|wanted| words::split(&name).any(|word| fits(word, wanted)))
            };
            let is_part = name.contains(folded_query);
            let fits = [name == folded_query, each_word(|a, b| a == b), each_word(|a, b| a.starts_with(b)), is_part];
            (0..).zip(fits).find_map(|(distance, fits)| fits.then_some(distance))
        };
        self.person.handles.iter().chain(&self.person.name).filter_map(distance).min()
    }
}

fn shown<S: Serializer>(person: &Person, serializer: S) -> Result<S::Ok, S::Error> {
    person.fields().serialize(serializer)
}

impl Views {
    pub fn item(&self, id: Id) -> Option<Item> {
        self.archive().get(&Row::Item(id))
    }

    /// Newest first, from those made below the position `before`.
    pub fn items(
        &self,
        kind: ItemKind,
        owner: &Owner,
        status: Option<ItemStatus>,
        before: Option<u64>,
    ) -> impl Iterator<Item = Item> + use<'_> {
        let ids: Box<dyn Iterator<Item = Id>> = if status.is_some_and(ItemStatus::is_outstanding) {
            let key = |position| Key::Outstanding(kind, owner, position);
            Box::new(self.still().range(key, before.unwrap_or(u64::MAX)).rev().map(value))
        } else {
            let (made, mut reader) = (List::OfType(owner.clone(), kind.event_type(ItemChange::Created)), self.reader());
            Box::new(self.positions(&made, Direction::NewestFirst, before).filter_map(move |position| {
                if let Event::Item { item, .. } = reader.get(position)?.event { Some(item.id) } else { None }
            }))
        };
        ids.filter_map(|id| self.item(id)).filter(move |item| status.is_none_or(|status| item.status == status))
    }

    /// The person whom an id, an address, an alias or a name stands for. If none is recorded, just that text.
    pub fn person(&self, tenant: Option<&Name>, called: &Name) -> Person {
        self.recorded_person(tenant, called).unwrap_or_else(|| Person::unrecorded(called))
    }

    fn recorded_person(&self, tenant: Option<&Name>, called: &Name) -> Option<Person> {
        let key = self.archive().get(&Row::Handle { tenant: tenant.cloned(), handle: handle(called) })?;
        self.archive().get(&Row::Person { tenant: tenant.cloned(), key })
    }

    pub fn has_vips(&self, owner: &Owner) -> bool {
        self.lists.prefix(prefix(Key::Vip(owner, "").bytes())).next().is_some()
    }

    /// `None` for someone who is not recorded and has sent nothing.
    pub fn known_person(&self, tenant: Option<&Name>, called: &Name) -> Option<Known> {
        let recorded = self.recorded_person(tenant, called);
        let handles = recorded.as_ref().map_or(std::slice::from_ref(called), |person| &person.handles);
        let sent = self.activity(Side::Sender, tenant, handles);
        Some(Known::new(recorded.or_else(|| Some(Person::unrecorded(&sent.first()?.name)))?, &sent))
    }

    /// Those who are recorded or have sent a message: the best match first, then the last heard from.
    pub fn people(&self, tenant: Option<&Name>, query: Option<&str>, vip: Option<bool>) -> Vec<Known> {
        let prefix = prefix(encode(&Row::Person { tenant: tenant.cloned(), key: Name::default() }));
        let (mut senders, mut people) = (self.senders(tenant), Vec::new());
        for person in self.rows.prefix(prefix).map(value::<Person>) {
            let sent: Vec<Activity> = person.handles.iter().filter_map(|handle| senders.remove(handle)).collect();
            people.push(Known::new(person, &sent));
        }
        people.extend(senders.into_values().map(|sent| Known::new(Person::unrecorded(&sent.name), &[sent])));
        let query = query.map(|query| words::fold(query.trim()));
        let distance = |known: &Known| query.as_ref().map_or(Some(0), |query| known.distance(query));
        people.retain(|known| vip.is_none_or(|vip| known.person.vip == vip) && distance(known).is_some());
        people.sort_by_cached_key(|known| (distance(known), Reverse(known.last_message_at), known.person.id.clone()));
        people
    }
}
