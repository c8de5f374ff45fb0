//! The log's format. These types are postcard-encoded, which carries no names: a released variant or field is never
//! changed or reordered, and new variants go last.

mod agent;
mod event;
mod frame;
mod grants;
mod model;
mod provenance;
mod restore;
mod run;

use serde::{Deserialize, Serialize};

pub use self::agent::*;
pub use self::event::*;
pub use self::frame::*;
pub use self::grants::*;
pub use self::model::*;
pub use self::provenance::*;
pub use self::run::*;

pub fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    encode_into(value, &mut bytes);
    bytes
}

pub fn encode_into(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("stored types have a known length and a vector takes any write");
}

pub type DecodeError = postcard::Error;

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, DecodeError> {
    postcard::from_bytes(bytes)
}
