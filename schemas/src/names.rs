//! Identifiers, and the rules that keep them safe in subjects, paths and keys.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Time, limits};

/// A short string that needs no allocation.
pub type Name = compact_str::CompactString;

pub const DEFAULT_TENANT: &str = "default";

/// Stands for "no tenant" or "no agent" where a name must appear. No real name starts with `_`.
pub const NOBODY: &str = "_";

/// What [`check_name`] takes, but for the length.
pub const NAME_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9_-]*$";

pub fn check_name(name: &str) -> Result<(), String> {
    check(name, "-_", limits::NAME_BYTES)
}

pub fn check_type_name(name: &str) -> Result<(), String> {
    check(name, "-_.", limits::TYPE_NAME_BYTES)
}

/// An agent's key, which is often a file's name.
pub fn check_key(name: &str) -> Result<(), String> {
    check(name, "-_.", 2 * limits::NAME_BYTES)
}

/// As RFC 6749 has it. A token lists its scopes with spaces between, so one with a space would pass for two.
pub fn check_scope(scope: &str) -> Result<(), String> {
    crate::reader::check_label(scope)?;
    match scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
        true => Ok(()),
        false => Err("must be one scope: printable ASCII with no space, quote or backslash".to_owned()),
    }
}

fn check(name: &str, punctuation: &str, most_bytes: usize) -> Result<(), String> {
    if name.len() > most_bytes {
        return Err(format!("is longer than {most_bytes} characters"));
    }
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if starts_well && name.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter)) {
        return Ok(());
    }
    Err(format!("{name:?} must start with a letter or digit, and hold only letters, digits and any of {punctuation:?}"))
}

/// The id of a run, an approval, a draft or a key: a UUIDv7 that holds the position of the event that made it, so
/// ids sort as the log does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "", extend("format" = "uuid"))]
pub struct Id(#[schemars(with = "String")] uuid::Uuid);

const SALT_BITS: u32 = 24;
const LOW_POSITION_BITS: u32 = 62 - SALT_BITS;

impl Id {
    /// How many it has room for.
    pub const POSITIONS: u64 = 1 << (LOW_POSITION_BITS + 12);

    pub fn new(time: Time, position: u64, salt: u64) -> Id {
        let position = u128::from(position);
        let high = (time.0 as u128) << 80 | 0x7 << 76 | (position >> LOW_POSITION_BITS & 0xfff) << 64;
        let low = 0b10 << 62 | (position & ((1 << LOW_POSITION_BITS) - 1)) << SALT_BITS;
        Id(uuid::Uuid::from_u128(high | low | u128::from(salt) & ((1 << SALT_BITS) - 1)))
    }

    pub fn position(self) -> u64 {
        let bits = self.0.as_u128();
        ((bits >> 64 & 0xfff) << LOW_POSITION_BITS | bits >> SALT_BITS & ((1 << LOW_POSITION_BITS) - 1)) as u64
    }

    pub fn time(self) -> Time {
        Time((self.0.as_u128() >> 80) as i64)
    }

    pub fn parse(text: &str) -> Option<Id> {
        text.parse().ok().map(Id)
    }

    pub fn as_bytes(&self) -> &[u8; 16] {
        self.0.as_bytes()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// 128 bits of a BLAKE3 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Default, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// Parts are length-prefixed, so no two lists share a digest by moving bytes between parts.
    pub fn of(parts: &[&[u8]]) -> Digest {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        let mut digest = Digest::default();
        digest.0.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
        digest
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// The words "; did you mean …?" if one of `known` is close to `given`, else nothing.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if given.len() > 2 * limits::NAME_BYTES {
        return String::new();
    }
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let given = plain(given);
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&given, &plain(name)), name))
        .filter(|(distance, _)| *distance <= given.len().div_ceil(3))
        .min()
        .map_or_else(String::new, |(_, name)| format!("; did you mean `{name}`?"))
}

/// Cuts users' text to a length that suits an error message.
pub fn excerpt(text: &str) -> String {
    const MOST_BYTES: usize = 300;
    match text.len() > MOST_BYTES {
        true => format!("{}…", &text[..text.floor_char_boundary(MOST_BYTES)]),
        false => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_uuid_v7_that_keeps_its_position_and_order() {
        let time = Time(1_800_000_000_000);
        let positions = [1, 2, (1 << LOW_POSITION_BITS) - 1, 1 << LOW_POSITION_BITS, 1 << 49];
        let ids = positions.map(|position| Id::new(time, position, !position));
        assert_eq!(ids.map(Id::position), positions);
        assert!(ids.is_sorted());
        assert_eq!(ids[0].0.get_version_num(), 7);
    }

    #[test]
    fn a_name_cannot_reach_into_a_subject() {
        for name in ["", "a.b", "a b", "*", ">", "_", "-a", "é"] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
        assert_eq!(check_type_name("report.v2"), Ok(()));
    }
}
