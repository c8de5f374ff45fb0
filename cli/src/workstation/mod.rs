//! Assembles a workstation in a project, and takes it out again.
//!
//! A definition and its `catalogue` give an `assembly`, which knows of no project. A `plan` fits that to one by only
//! ever adding to what is there (`edits`). The `project` carries the plan out, and its `ledger` remembers how to undo it.

pub mod archive;
mod assembly;
mod catalogue;
mod edits;
mod files;
mod home;
mod hooks;
mod ledger;
mod moves;
pub mod needs;
mod plan;
mod project;
mod scripts;
mod servers;
mod worktree;

pub use self::assembly::Assembly;
pub use self::catalogue::{Catalogue, Loaded};
pub use self::files::{File, create_all};
pub use self::ledger::Ledger;
pub use self::plan::Plan;
pub use self::project::Project;
pub use self::worktree::Worktree;
