//! The commit with which a restored log goes on from its backup.

use super::{Entry, Event, Head, Note, Record, encode};
use crate::{Digest, Time};

/// After a restore, positions go on from the clock: this many for each millisecond since [`POSITIONS_BEGAN`]. No log
/// keeps up that rate, so whatever followed the backup is passed over, an earlier restore of it included. The 50 bits
/// that an id has for its position last for 139 years.
const POSITIONS_PER_MS: u64 = 256;
/// The start of 2025.
const POSITIONS_BEGAN: Time = Time(1_735_689_600_000);

impl Head {
    /// Moves on to a new log id, epoch and position, and returns the frame that says so. `None` if `now` is earlier
    /// than the log allows. `log_time` is the latest in the backup, which a clock that was once fast has left ahead.
    pub fn restore(&mut self, log_id: Digest, [made_at, log_time]: [Time; 2], now: Time) -> Option<Vec<u8>> {
        let position = Some(now.ms_since(POSITIONS_BEGAN) * POSITIONS_PER_MS)
            .filter(|position| now > made_at && *position > self.position)?;
        let event = Event::LogRestored { last_position: self.position, made_at };
        // What is older than this record is in doubt, so all of the backup must be.
        let record = Record { time: now.max(log_time.plus(1)), tenant: None, agent: None, request_id: None, event };
        let body = [Entry::Note(Note::Skipped { position }), Entry::Record(record)]
            .iter()
            .flat_map(encode)
            .collect::<Vec<u8>>();
        (self.log_id, self.epoch) = (log_id, self.epoch + 1);
        let frame = self.seal(&body, 0).pop();
        self.position = position + 1;
        frame
    }
}
