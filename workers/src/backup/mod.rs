//! Checking the log, copying it to a file, and bringing it back. All three stream: none holds more than a commit or
//! an object at a time.

mod file;
mod restore;
mod verify;
mod walk;

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::mpsc;
use weir_schemas::Refusal;

use self::file::{Part, Writer};
pub use self::file::{Summary, check_file};
pub use self::restore::restore;
pub use self::verify::Findings;
use self::walk::Walk;
use crate::{Worker, now};

const PIECE_BYTES: usize = 256 << 10;
/// Faults beyond these would say nothing new.
const MOST_FAULTS: usize = 100;

impl Worker {
    /// A backup of every commit that was acknowledged before the call, in pieces, made as fast as they are taken.
    pub async fn backup(self: &Arc<Self>) -> Result<mpsc::Receiver<Bytes>, Refusal> {
        self.catch_up().await?;
        let (worker, (pieces, receiver)) = (self.clone(), mpsc::channel(2));
        tokio::spawn(async move {
            let mut writer = Writer::new();
            // The answer has begun, so only the file itself can say what went wrong.
            let last = write(&worker, &mut writer, &pieces).await;
            writer.add(&last.unwrap_or_else(|error| Part::Abandoned(format!("{error:#}"))));
            drop(pieces.send(writer.bytes.into()).await);
        });
        Ok(receiver)
    }
}

async fn write(worker: &Worker, writer: &mut Writer, pieces: &mpsc::Sender<Bytes>) -> Result<Part> {
    let end = worker.views().await.head()?;
    writer.add(&Part::Begin { namespace: worker.namespace.clone(), secret: worker.secret, made_at: now() });
    let (mut walk, mut lacks) = (Walk::new(worker, end).await?, Vec::new());
    loop {
        match walk.next_object().await? {
            Some(Ok((name, bytes))) => writer.add(&Part::Object { name, bytes }),
            // The rest is still worth having.
            Some(Err(fault)) => lacks.extend((lacks.len() < MOST_FAULTS).then_some(fault)),
            None => match walk.next_frame().await? {
                Some((frame, _)) => writer.add(&Part::Frame(frame)),
                None => return Ok(Part::End { lacks }),
            },
        }
        if writer.bytes.len() >= PIECE_BYTES {
            pieces.send(std::mem::take(&mut writer.bytes).into()).await?;
        }
    }
}
