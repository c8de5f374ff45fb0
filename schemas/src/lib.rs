//! What weir stores and what it exchanges: the log's types, and the readers of users' documents.

pub mod calendar;
pub mod cloud_event;
pub mod cron;
pub mod curated;
pub mod expression;
pub mod identity;
pub mod ir;
pub mod json;
pub mod json_schema;
pub mod limits;
pub mod log;
pub mod mcp;
pub mod names;
pub mod object;
pub mod reader;
pub mod refusal;
pub mod registry;
pub mod requests;
pub mod runtime;
pub mod time;
pub mod tool;
pub mod workspace;
pub mod workstation;

pub use json::{Json, Raw};
pub use names::{Digest, Id, Name};
pub use refusal::{Failure, Fault, Refusal};
pub use time::Time;
