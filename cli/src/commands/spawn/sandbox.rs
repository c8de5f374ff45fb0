//! `weir spawn` of a workstation in a sandbox.

use anyhow::{Result, bail};

use super::workstation::Request;

pub async fn run(request: Request<'_>) -> Result<()> {
    bail!("this weir runs no sandboxes; spawn `{}` with --bare or --worktree", request.loaded.definition.name)
}
