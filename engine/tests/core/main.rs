//! The core on its own: no broker, no disk, and a clock that the test moves.

mod authority;
mod calls;
mod delegation;
mod disk;
mod flow;
mod models;
mod recorded_log;
mod recovery;
mod reminders;
mod replay;
mod restores;
mod schedules;
mod triggers;
mod world;
