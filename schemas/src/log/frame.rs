//! Frames: the JetStream messages of the log, and the chain that binds them.

use serde::{Deserialize, Serialize};

use super::{DecodeError, Entry, Note, encode_into};
use crate::{Digest, Id};

pub const FORMAT_VERSION: u16 = 2;

/// Half of NATS's default `max_payload`.
pub const FRAME_BODY_BYTES: usize = 512 << 10;

/// A frame is this header, then a body of encoded entries.
///
/// A commit is normally one frame. A larger one is cut into several, and counts only once its last is in the log; a
/// takeover discards what the former leader left unfinished. So a decision is never half recorded.
#[derive(Debug, Serialize, Deserialize)]
struct Header {
    version: u16,
    log_id: Digest,
    epoch: u64,
    first_position: u64,
    previous: Digest,
    continues: bool,
}

impl Header {
    fn read(frame: &[u8]) -> Result<(Header, &[u8]), Corruption> {
        match postcard::take_from_bytes::<u16>(frame)?.0 {
            FORMAT_VERSION => Ok(postcard::take_from_bytes(frame)?),
            version => Err(Corruption::Version(version)),
        }
    }
}

/// A restored log's frames have another id than those of its backup.
pub fn log_id_of(frame: &[u8]) -> Result<Digest, Corruption> {
    Ok(Header::read(frame)?.0.log_id)
}

/// The end of the log's last frame, which the next must match.
#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub log_id: Digest,
    pub epoch: u64,
    /// The last event's position. The first event is at 1.
    pub position: u64,
    pub hash: Digest,
    /// The last frame's sequence in the stream.
    pub sequence: u64,
}

impl Head {
    /// Cuts a commit of `events` events into frames, and moves past them.
    pub fn seal(&mut self, body: &[u8], events: u64) -> Vec<Vec<u8>> {
        let count = body.len().div_ceil(FRAME_BODY_BYTES);
        let (Head { log_id, epoch, .. }, first_position) = (*self, self.position + 1);
        self.position += events;
        let seal_part = |(index, part): (usize, &[u8])| {
            let (previous, continues) = (self.hash, index + 1 < count);
            let mut frame = Vec::with_capacity(part.len() + 64);
            encode_into(
                &Header { version: FORMAT_VERSION, log_id, epoch, first_position, previous, continues },
                &mut frame,
            );
            frame.extend_from_slice(part);
            self.hash = Digest::of(&[&frame]);
            self.sequence += 1;
            frame
        };
        body.chunks(FRAME_BODY_BYTES).enumerate().map(seal_part).collect()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Corruption {
    #[error("it has format {0}, and this weir reads format {FORMAT_VERSION}; run the version that wrote it")]
    Version(u16),
    #[error("it cannot be decoded: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("it belongs to another log")]
    OtherLog,
    #[error("it does not follow from the frame before: one of them is altered, or one between is missing")]
    BrokenChain,
    #[error("it was written in epoch {0}, after a later one had begun")]
    OldEpoch(u64),
    #[error("it starts at position {found}, not {expected}")]
    Gap { expected: u64, found: u64 },
}

/// Checks frames in order, and yields each commit's entries with their encoded sizes.
#[derive(Default)]
pub struct ChainReader {
    pub head: Head,
    unfinished: Vec<u8>,
}

impl ChainReader {
    pub fn after(head: Head) -> ChainReader {
        ChainReader { head, unfinished: Vec::new() }
    }

    /// `None` while the commit goes on in the next frame.
    pub fn read(&mut self, sequence: u64, frame: &[u8]) -> Result<Option<Vec<(Entry, usize)>>, Corruption> {
        let (header, part) = Header::read(frame)?;
        let expected = self.head.position + 1;
        let is_restore = || matches!(postcard::from_bytes(part), Ok(Entry::Note(Note::Skipped { .. })));
        if self.head.sequence > 0 && header.log_id != self.head.log_id && !is_restore() {
            return Err(Corruption::OtherLog);
        } else if header.previous != self.head.hash {
            return Err(Corruption::BrokenChain);
        } else if header.epoch < self.head.epoch {
            return Err(Corruption::OldEpoch(header.epoch));
        } else if header.first_position != expected {
            return Err(Corruption::Gap { expected, found: header.first_position });
        } else if header.epoch > self.head.epoch {
            self.unfinished.clear();
        }
        self.head =
            Head { log_id: header.log_id, epoch: header.epoch, hash: Digest::of(&[frame]), sequence, ..self.head };
        self.unfinished.extend_from_slice(part);
        if header.continues {
            return Ok(None);
        }
        let body = std::mem::take(&mut self.unfinished);
        let (mut entries, mut rest) = (Vec::new(), &body[..]);
        while !rest.is_empty() {
            let (entry, after) = postcard::take_from_bytes::<Entry>(rest)?;
            self.head.position = match entry {
                Entry::Record(_) => self.head.position + 1,
                Entry::Note(Note::Skipped { position }) if (self.head.position..Id::POSITIONS).contains(&position) => {
                    position
                }
                Entry::Note(Note::Skipped { position }) => return Err(Corruption::Gap { expected, found: position }),
                Entry::Note(_) => self.head.position,
            };
            entries.push((entry, rest.len() - after.len()));
            rest = after;
        }
        Ok(Some(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Time;
    use crate::log::{Event, Record, encode};

    fn commit(head: &mut Head, events: usize) -> Vec<Vec<u8>> {
        let event = Event::AgentRevoked { reason: "x".repeat(1_000), ended: None };
        let entry = Entry::Record(Record { time: Time(1), tenant: None, agent: None, request_id: None, event });
        head.seal(&encode(&entry).repeat(events), events as u64)
    }

    fn read_all(frames: &[Vec<u8>]) -> Result<(usize, Head), Corruption> {
        let (mut reader, mut events) = (ChainReader::default(), 0);
        for (frame, sequence) in frames.iter().zip(1..) {
            events += reader.read(sequence, frame)?.map_or(0, |entries| entries.len());
        }
        Ok((events, reader.head))
    }

    #[test]
    fn a_commit_of_many_frames_counts_whole_or_not_at_all() {
        let mut head = Head { epoch: 1, ..Head::default() };
        let frames = [commit(&mut head, 1), commit(&mut head, 1_200)].concat();
        assert_eq!((frames.len(), read_all(&frames)), (4, Ok((1_201, head))));

        let (_, cut) = read_all(&frames[..3]).unwrap();
        let mut successor = Head { epoch: 2, ..cut };
        let taken_over = [&frames[..3], &commit(&mut successor, 2)].concat();
        assert_eq!(read_all(&taken_over), Ok((3, successor)));
    }

    #[test]
    fn a_restored_log_goes_on_under_a_new_id_past_all_that_followed_its_backup() {
        let (mut backup, made_at) = (Head { epoch: 1, ..Head::default() }, Time(1_800_000_000_000));
        let frames = commit(&mut backup, 3);
        let (mut first, mut second) = (backup, backup);
        let restored = vec![first.restore(Digest([1; 16]), [made_at; 2], made_at.plus(1)).unwrap()];
        let log = [frames, restored, commit(&mut first, 100)].concat();
        assert_eq!(read_all(&log), Ok((105, first)));
        second.restore(Digest([2; 16]), [made_at; 2], made_at.plus(2)).unwrap();
        assert!(second.position > first.position && first.log_id != backup.log_id);
        assert_eq!(backup.restore(Digest([3; 16]), [made_at; 2], Time(made_at.0 - 1)), None);
    }

    #[test]
    fn a_missing_altered_or_stale_frame_is_caught() {
        let mut head = Head { epoch: 2, ..Head::default() };
        let mut frames = [commit(&mut head, 1), commit(&mut head, 1), commit(&mut head, 1)].concat();
        assert_eq!(read_all(&[frames[0].clone(), frames[2].clone()]), Err(Corruption::BrokenChain));
        let with = |mut head: Head| read_all(&[frames.clone(), commit(&mut head, 1)].concat());
        assert_eq!(with(Head { epoch: 1, ..head }), Err(Corruption::OldEpoch(1)));
        assert_eq!(with(Head { position: 9, ..head }), Err(Corruption::Gap { expected: 4, found: 10 }));
        assert_eq!(with(Head { log_id: Digest([1; 16]), ..head }), Err(Corruption::OtherLog));
        *frames[1].iter_mut().rfind(|byte| **byte == b'x').unwrap() = b'y';
        assert_eq!(read_all(&frames), Err(Corruption::BrokenChain));
    }
}
