//! What waits for a person: approvals, unknown outcomes, drafts and consents. Like the live index it is read from
//! memory, since on disk it lies among the tombstones of all that has been decided.

use std::collections::BTreeMap;

use fjall::{Keyspace, OwnedWriteBatch};
use serde::{Deserialize, Serialize};
use weir_engine::rows::decode_row;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{ConsentStatus, DraftStatus, Event, RunEvent, StepEvent, encode};
use weir_schemas::{Id, Name};

use super::census::Census;
use super::{Owner, Views, stored};
use crate::Logged;

/// Sorts after every engine row.
const KEY_MARK: u8 = 0xfd;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Subject {
    /// A run's step, which waits for an approval or a resolution.
    Step(Id, Name),
    Draft(Id),
    Consent(Id),
}

/// The event that asked. A draft that comes back after a failed send goes by the event that made it.
#[derive(Serialize, Deserialize)]
struct Question {
    position: u64,
    event_type: EventType,
    tenant: Option<Name>,
}

#[derive(Default)]
pub(super) struct Pending {
    positions: BTreeMap<Subject, u64>,
    questions: BTreeMap<u64, Question>,
    counts: Census,
}

impl Pending {
    pub(super) fn read(rows: &Keyspace) -> Pending {
        let mut pending = Pending::default();
        for row in rows.prefix([KEY_MARK]) {
            let (subject, question) = decode_row(&stored(row.value()));
            pending.insert(subject, question);
        }
        pending
    }

    fn insert(&mut self, subject: Subject, question: Question) {
        self.remove(&subject);
        self.counts.add(question.tenant.as_ref(), ());
        self.positions.insert(subject, question.position);
        self.questions.insert(question.position, question);
    }

    fn remove(&mut self, subject: &Subject) -> bool {
        let question = self.positions.remove(subject).and_then(|position| self.questions.remove(&position));
        question.inspect(|question| self.counts.remove(question.tenant.as_ref(), ())).is_some()
    }

    /// The subject that the event speaks of, and whether it waits from now on.
    fn news(&self, event: &Event) -> Option<(Subject, bool)> {
        match event {
            Event::Run { run, change: RunEvent::Step { step, change } } => {
                let waits = matches!(change, StepEvent::ApprovalRequested(_) | StepEvent::Unresolved { .. });
                (waits || !self.positions.is_empty()).then(|| (Subject::Step(*run, step.clone()), waits))
            }
            Event::DraftCreated(draft) | Event::DraftSettled(draft) => {
                Some((Subject::Draft(draft.id), draft.status == DraftStatus::Pending))
            }
            Event::ConsentChanged(consent) => {
                Some((Subject::Consent(consent.id), consent.status == ConsentStatus::Pending))
            }
            _ => None,
        }
    }

    fn steps_of(&self, run: Id) -> Vec<Subject> {
        let from_first = self.positions.range(Subject::Step(run, Name::default())..).map(|(subject, _)| subject);
        from_first.take_while(|subject| matches!(subject, Subject::Step(own, _) if *own == run)).cloned().collect()
    }
}

impl Views {
    pub(super) fn write_pending(&self, batch: &mut OwnedWriteBatch, records: &[&Logged]) {
        let (mut pending, mut rows) = (self.pending.write(), BTreeMap::new());
        for Logged { position, record, .. } in records.iter().copied() {
            let settled = match (pending.news(&record.event), &record.event) {
                (Some((subject, true)), _) => {
                    let (position, event_type) = match subject {
                        Subject::Draft(id) => (id.position(), EventType::DraftCreated),
                        _ => (*position, record.event.event_type()),
                    };
                    let question = Question { position, event_type, tenant: record.tenant.clone() };
                    rows.insert(subject.clone(), Some(encode(&(&subject, &question))));
                    pending.insert(subject, question);
                    continue;
                }
                (Some((subject, false)), _) if pending.positions.contains_key(&subject) => vec![subject],
                (_, Event::Run { run, change }) if change.ending().is_some() => pending.steps_of(*run),
                _ => continue,
            };
            rows.extend(settled.into_iter().filter(|subject| pending.remove(subject)).map(|subject| (subject, None)));
        }
        for (subject, row) in rows {
            let key = encode(&(KEY_MARK, subject));
            match row {
                Some(row) => batch.insert(&self.rows, key, row),
                None => batch.remove(&self.rows, key),
            }
        }
    }

    /// The positions of the events that asked, of one type or of any, newest first.
    pub fn pending(&self, owner: &Owner, wanted: Option<EventType>, before: Option<u64>, most: usize) -> Vec<u64> {
        let questions = &self.pending.read().questions;
        let older = questions.range(..before.unwrap_or(u64::MAX)).rev().map(|(_, question)| question);
        older
            .filter(|question| wanted.is_none_or(|wanted| wanted == question.event_type))
            .filter(|question| *owner == Owner::All || *owner == Owner::tenant(question.tenant.as_ref()))
            .map(|question| question.position)
            .take(most)
            .collect()
    }

    pub fn count_pending(&self, owner: &Owner) -> usize {
        self.pending.read().counts.count(owner, ())
    }
}
