//! How long a leader may take it that it still leads.
//!
//! The lease runs from the start of a request that found the log ending in the leader's own frame. A successor waits
//! that long after its first frame before it commits anything else, so the two never both vouch.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LEASE: Duration = Duration::from_millis(500);
/// With a margin for clocks that run at different rates.
pub const SUCCESSOR_WAIT: Duration = Duration::from_millis(550);

#[derive(Default)]
pub struct Lease(Mutex<Held>);

#[derive(Default)]
struct Held {
    until: Option<Instant>,
    has_resigned: bool,
}

impl Lease {
    pub fn renew(&self, asked_at: Instant) {
        self.0.lock().until = Some(asked_at + LEASE);
    }

    pub fn give_up(&self) {
        self.0.lock().until = None;
    }

    /// It vouches for nothing more, so its successor need not wait.
    pub fn resign(&self) {
        self.0.lock().has_resigned = true;
    }

    pub fn holds(&self, now: Instant) -> bool {
        let held = self.0.lock();
        !held.has_resigned && held.until.is_some_and(|until| now < until)
    }

    /// After a resignation too, since the successor waits for the calls that were under way.
    pub fn covers_calls(&self, now: Instant) -> bool {
        self.0.lock().until.is_some_and(|until| now < until)
    }
}
