//! A list's events, from any position: history from the views, then live from the hub, with no gap or repeat.

use std::sync::Arc;

use crate::hub::Mailbox;
use crate::views::{Direction, List};
use crate::{Logged, Worker};

const PAGE_BYTES: usize = 256 << 10;

pub struct Subscription {
    worker: Arc<Worker>,
    list: List,
    mailbox: Arc<Mailbox>,
    /// All up to here has been handed out.
    cursor: u64,
    /// The position after which the mailbox is complete, and the frame that the views must reach for the rest.
    live_after: (u64, u64),
}

impl Subscription {
    /// A subscriber that falls more than `queue_bytes` behind holds no more memory, and slows nobody.
    pub(crate) fn new(worker: Arc<Worker>, list: List, after: Option<u64>, queue_bytes: usize) -> Subscription {
        let mailbox =
            Arc::new(Mailbox { queue: Default::default(), arrived: Default::default(), capacity_bytes: queue_bytes });
        worker.hub.register(&list, &mailbox);
        let live_after = worker.hub.go_live(&mailbox);
        Subscription { worker, list, mailbox, cursor: after.unwrap_or(live_after.0), live_after }
    }

    /// All up to here has been handed out, or was not asked for.
    pub fn position(&self) -> u64 {
        self.cursor
    }

    /// The next events, at least one. Dropping the future loses none.
    pub async fn next(&mut self) -> Vec<Arc<Logged>> {
        loop {
            let records = self.available().await;
            if !records.is_empty() {
                return records;
            }
            self.mailbox.arrived.notified().await;
        }
    }

    /// The next events; none only if it has caught up.
    pub async fn available(&mut self) -> Vec<Arc<Logged>> {
        loop {
            let (end, sequence) = self.live_after;
            let records: Vec<Arc<Logged>> = if self.cursor < end {
                self.worker.projector.reach(sequence).await;
                tokio::task::yield_now().await;
                let mut reader = self.worker.views.reader();
                let page = reader
                    .list(&self.list, Direction::OldestFirst, Some(self.cursor))
                    .take_while(|(position, _)| *position <= end);
                let mut page_bytes = 0;
                let page = page.map(|(position, record)| Logged::sized(position, record));
                let has_room = |logged: &Arc<Logged>| {
                    let before = page_bytes;
                    page_bytes += logged.memory_bytes();
                    before < PAGE_BYTES
                };
                page.take_while(has_room).collect()
            } else {
                let mut queue = self.mailbox.queue.lock();
                if !queue.is_live {
                    drop(queue);
                    self.live_after = self.worker.hub.go_live(&self.mailbox);
                    continue;
                }
                queue.size_bytes = 0;
                let mut records = std::mem::take(&mut queue.records);
                records.retain(|logged| logged.position > self.cursor);
                if records.is_empty() {
                    return records;
                }
                records
            };
            self.cursor = records.last().map_or(end, |last| last.position);
            if !records.is_empty() {
                return records;
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.worker.hub.unregister(&self.list, &self.mailbox);
    }
}
