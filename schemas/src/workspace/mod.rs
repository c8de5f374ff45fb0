//! A tenant's tasks, reminders, promises and people, and the rules for reading its messages.

mod item;
mod moment;
mod person;
pub mod phrases;
pub mod words;

pub use self::item::{Due, Item, ItemChange, ItemEdit, ItemKind, ItemStatus, ItemView, NewItem};
pub use self::moment::Today;
pub use self::person::{Person, PersonEdit, PersonFields};
use crate::Name;
use crate::reader::{Fields, Node};

/// Threads, senders and people are the same in any letter case.
pub fn handle(name: &str) -> Name {
    name.trim().to_lowercase().into()
}

/// A field that a change may leave out (`None`) or clear (`Some(None)`).
pub type Clearable<T> = Option<Option<T>>;

fn clearable<T>(fields: &mut Fields, key: &'static str, read: impl FnOnce(Node) -> Option<T>) -> Clearable<T> {
    fields.present(key).map(|node| if node.is_blank() { None } else { read(node) })
}

fn change<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

fn read_text(node: Node, most_bytes: usize) -> Option<String> {
    node.parsed(|text| match text.trim() {
        text if text.len() > most_bytes => Err(format!("is longer than {most_bytes} bytes")),
        "" => Err("must not be blank".to_owned()),
        text => Ok(text.to_owned()),
    })
}
