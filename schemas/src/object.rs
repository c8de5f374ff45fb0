//! Large values. An object is a list of pieces, so a value can be built around another without fetching it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::json::Link;
use crate::names::NOBODY;
use crate::{Json, Name, Raw, limits};

#[derive(Debug, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    /// The whole of another object.
    Object(Arc<Link>),
}

/// An encoded list of pieces, named by its content.
#[derive(Debug)]
pub struct Object {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// The names of the objects that this one is built around. `None` if the bytes are not those that it is named by.
pub fn inner_objects(name: &str, bytes: &[u8]) -> Option<Vec<String>> {
    name.strip_suffix(blake3::hash(bytes).to_hex().as_str())?;
    let name_of = |piece| if let Piece::Object(link) = piece { Some(link.name.clone()) } else { None };
    Some(crate::log::decode::<Vec<Piece>>(bytes).ok()?.into_iter().filter_map(name_of).collect())
}

/// Turns values into [`Json`], and adds the large ones to `unwritten`. Those must reach the object store before
/// any frame names them.
pub struct Keeper<'a> {
    pub tenant: Option<&'a Name>,
    pub unwritten: &'a mut Vec<Object>,
}

impl Keeper<'_> {
    pub fn keep(&mut self, raw: Raw) -> Json {
        if raw.text().len() > limits::INLINE_BYTES { self.store(&raw) } else { Json::Inline(raw) }
    }

    /// Stores a value whatever its size.
    pub fn store(&mut self, raw: &Raw) -> Json {
        self.store_pieces(&[Piece::Text(raw.text().to_owned())], raw.text().len())
    }

    pub fn list<'v>(&mut self, items: impl IntoIterator<Item = &'v Json>) -> Json {
        self.join(['[', ']'], items.into_iter().map(|item| (None, item)))
    }

    pub fn map<'v>(&mut self, entries: impl IntoIterator<Item = (&'v str, &'v Json)>) -> Json {
        self.join(['{', '}'], entries.into_iter().map(|(key, value)| (Some(key), value)))
    }

    fn join<'v>(&mut self, [open, close]: [char; 2], parts: impl Iterator<Item = (Option<&'v str>, &'v Json)>) -> Json {
        let (mut pieces, mut text, mut size_bytes) = (Vec::new(), String::from(open), 0);
        for (index, (key, value)) in parts.enumerate() {
            if index > 0 {
                text.push(',');
            }
            if let Some(key) = key {
                text.push_str(Raw::of(key).text());
                text.push(':');
            }
            match value {
                Json::Inline(raw) => text.push_str(raw.text()),
                Json::Stored(link) => {
                    size_bytes += text.len() + link.bytes;
                    pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Object(link.clone())]);
                }
            }
        }
        text.push(close);
        size_bytes += text.len();
        if pieces.is_empty() && size_bytes <= limits::INLINE_BYTES {
            return Json::Inline(Raw::trusted(text));
        }
        pieces.push(Piece::Text(text));
        self.store_pieces(&pieces, size_bytes)
    }

    fn store_pieces(&mut self, pieces: &[Piece], size_bytes: usize) -> Json {
        let bytes = crate::log::encode(pieces);
        let name = format!("{}/{}", self.tenant.map_or(NOBODY, Name::as_str), blake3::hash(&bytes).to_hex());
        self.unwritten.push(Object { name: name.clone(), bytes });
        Json::Stored(Arc::new(Link { name, bytes: size_bytes }))
    }
}
