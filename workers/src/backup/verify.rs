//! Checks the chain of frames, the objects that it names, and this worker's views.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use weir_schemas::Refusal;
use weir_schemas::log::Entry;

use super::MOST_FAULTS;
use super::walk::{Unanswered, Walk};
use crate::Worker;
use crate::views::Audit;

/// They would share a folder.
static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);

#[derive(Default, Serialize, JsonSchema)]
pub struct Findings {
    frames: u64,
    events: u64,
    objects: u64,
    faults: Vec<Fault>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LogFault")]
struct Fault {
    part: &'static str,
    message: String,
}

impl Findings {
    fn add(&mut self, part: &'static str, message: String) {
        if self.faults.iter().filter(|fault| fault.part == part).count() < MOST_FAULTS {
            self.faults.push(Fault { part, message });
        }
    }
}

impl Worker {
    /// Covers every commit that was acknowledged before the call. Work goes on meanwhile.
    pub async fn verify(&self) -> Result<Findings, Refusal> {
        let busy = |_| Refusal::new(409, "verify_running", "this worker is already being verified; wait for that");
        let _turn = ONE_AT_A_TIME.try_acquire().map_err(busy)?;
        self.catch_up().await?;
        let failed =
            |error: anyhow::Error| Refusal::new(500, "internal", format!("cannot compare the views: {error:#}"));
        let views = self.views().await;
        let (mut audit, mut findings) = (block_in_place(|| Audit::begin(views)).map_err(failed)?, Findings::default());
        match self.check_log(&mut audit, &mut findings).await {
            Err(error) if error.is::<Unanswered>() => return Err(Refusal::unavailable(error.to_string())),
            Err(error) if error.is::<fjall::Error>() => return Err(failed(error)),
            Err(error) => findings.add("log", format!("{error:#}")),
            Ok(()) => {
                let differences = block_in_place(|| audit.differences()).map_err(|error| failed(error.into()))?;
                differences.into_iter().for_each(|found| findings.add("views", found));
            }
        }
        Ok(findings)
    }

    async fn check_log(&self, audit: &mut Audit, findings: &mut Findings) -> Result<()> {
        let mut walk = Walk::new(self, audit.end).await?;
        while let Some((_, entries)) = walk.next_frame().await? {
            findings.frames += 1;
            while let Some(object) = walk.next_object().await? {
                findings.objects += 1;
                object.err().into_iter().for_each(|fault| findings.add("object", fault));
            }
            let Some(entries) = entries else { continue };
            findings.events += entries.iter().filter(|(entry, _)| matches!(entry, Entry::Record(_))).count() as u64;
            if audit.take(walk.chain.head, entries) {
                block_in_place(|| audit.write())?;
            }
        }
        Ok(())
    }
}
