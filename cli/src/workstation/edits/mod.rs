//! Adds pieces to a user's file, and takes them out again.
//!
//! Adding only ever inserts text, so cutting the same ranges out gives back the very bytes that were there. Once the
//! user has changed the file those ranges mean nothing, and each piece is looked for by what it says.

mod json;
mod lines;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_schemas::Digest;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The keys that lead to a value.
type Keys = Vec<String>;

/// One file takes only JSON pieces, only TOML, or only lines.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub enum Piece {
    Key {
        at: Keys,
        value: Value,
    },
    /// Of the list `at`.
    Item {
        at: Keys,
        value: Value,
    },
    /// `text` sets the key or table `at`.
    Toml {
        at: Keys,
        text: String,
    },
    /// The first line tells whether a file has them.
    Lines(String),
}

impl Piece {
    pub fn toml(at: &[&str], value: Value) -> Piece {
        let document = at.iter().rev().fold(value, |inner, key| json!({*key: inner}));
        let text = toml::to_string(&document).expect("strings, lists and tables are all TOML");
        Piece::Toml { at: at.iter().map(ToString::to_string).collect(), text }
    }

    /// An object's smallest parts, so that it can be merged with the user's.
    pub fn leaves(object: Value) -> Vec<Piece> {
        fn gather(at: Keys, value: Value, pieces: &mut Vec<Piece>) {
            match value {
                Value::Object(fields) if !fields.is_empty() || at.is_empty() => {
                    fields.into_iter().for_each(|(key, value)| gather([&at[..], &[key]].concat(), value, pieces))
                }
                Value::Array(items) if !items.is_empty() => {
                    pieces.extend(items.into_iter().map(|value| Piece::Item { at: at.clone(), value }))
                }
                value => pieces.push(Piece::Key { at, value }),
            }
        }
        let mut pieces = Vec::new();
        gather(Keys::new(), object, &mut pieces);
        pieces
    }

    pub fn label(&self) -> String {
        match self {
            Piece::Key { at, .. } | Piece::Item { at, .. } | Piece::Toml { at, .. } => at.join("."),
            Piece::Lines(text) => text.lines().next().unwrap_or_default().to_owned(),
        }
    }

    fn is_json(&self) -> bool {
        matches!(self, Piece::Key { .. } | Piece::Item { .. })
    }
}

/// What one agent added to one file. It holds nothing of the user's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layer {
    pub agent: String,
    /// Those that the file had already may have to be added when an earlier layer goes.
    pub wanted: Vec<Piece>,
    pub inserted: Vec<Piece>,
    /// The objects and lists that were made to hold them.
    containers: Vec<Keys>,
    made_the_file: bool,
    /// Of the file with this layer, and the ranges in it that were inserted.
    digest: Digest,
    ranges: Vec<Range<usize>>,
}

#[derive(Default)]
struct Insertions {
    /// Each with its offset in the text as it was.
    texts: Vec<(usize, String)>,
    inserted: Vec<Piece>,
    containers: Vec<Keys>,
    clashes: Vec<Piece>,
}

pub struct Added {
    pub bytes: Option<Vec<u8>>,
    pub layer: Layer,
    /// Left out, because the file has something else in their place.
    pub clashes: Vec<Piece>,
}

pub fn digest(bytes: &[u8]) -> Digest {
    Digest::of(&[bytes])
}

/// The text after any byte order mark, and that mark.
fn decode(bytes: &[u8]) -> Result<(&str, &[u8])> {
    let text = str::from_utf8(bytes).ok().context("it is not UTF-8; save it with that encoding")?;
    let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    Ok((body, &bytes[..text.len() - body.len()]))
}

/// `before` is `None` where there is no such file.
pub fn add(before: Option<&[u8]>, agent: &str, mut wanted: Vec<Piece>) -> Result<Added> {
    let (text, mark) = decode(before.unwrap_or_default())?;
    let mut seen = HashSet::new();
    wanted.retain(|piece| seen.insert(piece.clone()));
    let Insertions { mut texts, inserted, containers, clashes } =
        if wanted.iter().any(Piece::is_json) { json::add(text, &wanted) } else { lines::add(text, &wanted) }?;
    texts.sort_by_key(|(offset, _)| *offset);
    let (mut bytes, mut ranges, mut copied, has_crlf) = (mark.to_vec(), Vec::new(), 0, text.contains("\r\n"));
    for (offset, addition) in texts {
        let addition = if has_crlf { addition.replace('\n', "\r\n") } else { addition };
        bytes.extend(&text.as_bytes()[copied..offset]);
        ranges.push(bytes.len()..bytes.len() + addition.len());
        bytes.extend(addition.as_bytes());
        copied = offset;
    }
    bytes.extend(&text.as_bytes()[copied..]);
    lines::check(decode(&bytes)?.0, &inserted)?;
    let (agent, made_the_file) = (agent.to_owned(), before.is_none());
    let layer = Layer { agent, wanted, inserted, containers, made_the_file, digest: digest(&bytes), ranges };
    Ok(Added { bytes: Some(bytes).filter(|bytes| !made_the_file || !bytes.is_empty()), layer, clashes })
}

impl Layer {
    /// The file without this layer, and the pieces that the user has changed or removed since.
    pub fn peel(&self, current: Option<&[u8]>) -> Result<(Option<Vec<u8>>, Vec<Piece>)> {
        let Some(current) = current.filter(|_| !self.inserted.is_empty()) else {
            return Ok((current.map(Vec::from), self.inserted.clone()));
        };
        let (bytes, missing) = match digest(current) == self.digest {
            true => (cut(current, self.ranges.clone()), Vec::new()),
            false => {
                let ((text, mark), mut missing) = (decode(current)?, self.inserted.iter().cloned().collect());
                let ranges = match self.inserted.iter().any(Piece::is_json) {
                    true => json::find(text, &self.containers, &mut missing),
                    false => lines::find(text, &mut missing),
                }?;
                let missing = self.inserted.iter().filter(|piece| missing.contains(piece)).cloned().collect();
                ([mark, &cut(text.as_bytes(), ranges)].concat(), missing)
            }
        };
        let is_spent = self.made_the_file && decode(&bytes)?.0.trim().is_empty();
        Ok(((!is_spent).then_some(bytes), missing))
    }
}

fn cut(bytes: &[u8], mut ranges: Vec<Range<usize>>) -> Vec<u8> {
    ranges.sort_by_key(|range| range.start);
    let (mut kept, mut next) = (Vec::new(), 0);
    for range in ranges {
        kept.extend(&bytes[next..range.start.max(next)]);
        next = range.end.max(next);
    }
    kept.extend(&bytes[next..]);
    kept
}
