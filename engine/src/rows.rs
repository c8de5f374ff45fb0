//! What the engine keeps outside its memory: its checkpoint, and facts about things that are over.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_schemas::log::{Member, Record, decode, encode};
use weir_schemas::registry::Relation;
use weir_schemas::workspace::ItemKind;
use weir_schemas::{Digest, Id, Name};

use crate::HashMap;

/// A row's key. Its first encoded byte is its [`Row::table`].
#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize)]
pub enum Row {
    // The checkpoint: read once, by `State::restore`.
    Clock,
    Template(Name),
    Tools(Name),
    Key(Id),
    LiveAgent(Name),
    LiveRun(Id),
    Spent(Id),
    Firing(u64),
    Applied(Member),
    PendingReminder(Id),
    // Looked up while deciding.
    EndedAgent(Name),
    AgentKey {
        tenant: Name,
        key: Name,
    },
    Definition(Digest),
    TemplateRevision(Name, u32),
    Approval(Id),
    Draft(Id),
    Receipt(Digest),
    Message {
        tenant: Name,
        id: Name,
    },
    Dedupe(Digest),
    Memory {
        agent: Name,
        key: Name,
    },
    MemoryVersion {
        agent: Name,
        key: Name,
    },
    CalendarEntry {
        tenant: Name,
        id: Name,
    },
    Item(Id),
    ItemKey {
        tenant: Option<Name>,
        kind: ItemKind,
        key: Name,
    },
    /// When a reminder about this item was last set.
    Reminded(Id),
    Person {
        tenant: Option<Name>,
        key: Name,
    },
    /// The key of the person whom it stands for.
    Handle {
        tenant: Option<Name>,
        handle: Name,
    },
    McpServer {
        home: Name,
        name: Name,
    },
    Consent(Id),
    /// By the consent's question.
    LatestConsent(Digest),
    AgentConsent(Name),
    Relations(Name),
    /// How many agents hold a relation: of one tenant, or of all.
    Holders {
        tenant: Option<Name>,
        relation: Digest,
    },
    Delivered(Digest),
    Credential(Name),
    SigningKeys,
}

/// The tables that are read whole.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Table {
    Clock,
    Templates,
    Tools,
    Keys,
    LiveAgents,
    LiveRuns,
    Spent,
    Firings,
    Applied,
    PendingReminders,
}

impl Row {
    pub fn holders(tenant: Option<&Name>, relation: &Relation) -> Row {
        Row::Holders { tenant: tenant.cloned(), relation: Digest::of(&relation.parts().map(str::as_bytes)) }
    }

    /// `None` for a row that is not part of the checkpoint.
    pub fn table(&self) -> Option<Table> {
        Some(match self {
            Row::Clock => Table::Clock,
            Row::Template(_) => Table::Templates,
            Row::Tools(_) => Table::Tools,
            Row::Key(_) => Table::Keys,
            Row::LiveAgent(_) => Table::LiveAgents,
            Row::LiveRun(_) => Table::LiveRuns,
            Row::Spent(_) => Table::Spent,
            Row::Firing(_) => Table::Firings,
            Row::Applied(_) => Table::Applied,
            Row::PendingReminder(_) => Table::PendingReminders,
            _ => return None,
        })
    }
}

pub type Bytes = Arc<[u8]>;

/// A row's new value, or `None` to delete it.
pub type RowChange = (Row, Option<Bytes>);

/// The projected rows and events. An implementation that cannot read must stop the worker, not answer "absent".
pub trait Archive: Send + Sync {
    fn read(&self, row: &Row, with: &mut dyn FnMut(&[u8]));
    fn scan(&self, table: Table, with: &mut dyn FnMut(&[u8]));
    /// With their positions, oldest first.
    fn run_records(&self, run: Id, with: &mut dyn FnMut(u64, &Record));
}

impl dyn Archive + '_ {
    pub fn get<T: DeserializeOwned>(&self, row: &Row) -> Option<T> {
        let mut value = None;
        self.read(row, &mut |bytes| value = Some(decode_row(bytes)));
        value
    }

    pub fn each<T: DeserializeOwned>(&self, table: Table, mut with: impl FnMut(T)) {
        self.scan(table, &mut |bytes| with(decode_row(bytes)));
    }
}

pub fn decode_row<T: DeserializeOwned>(bytes: &[u8]) -> T {
    decode(bytes).expect("rows are written by this version of the views")
}

/// Writes on their way to the archive. Look-ups see them until the archive has them.
#[derive(Default)]
pub struct Overlay {
    unsent: Vec<RowChange>,
    /// Each with the frame that it follows from, once that is known.
    unprojected: HashMap<Row, (u64, Option<Bytes>)>,
    forgotten_through: u64,
}

impl Overlay {
    pub fn put(&mut self, row: Row, value: &(impl Serialize + ?Sized)) {
        self.change(row, Some(encode(value).into()));
    }

    pub fn delete(&mut self, row: Row) {
        self.change(row, None);
    }

    fn change(&mut self, row: Row, value: Option<Bytes>) {
        if row.table().is_none() {
            self.unprojected.insert(row.clone(), (u64::MAX, value.clone()));
        }
        self.unsent.push((row, value));
    }

    pub fn get<T: DeserializeOwned>(&self, archive: &dyn Archive, row: &Row) -> Option<T> {
        match self.unprojected.get(row) {
            Some((_, value)) => value.as_deref().map(decode_row),
            None => archive.get(row),
        }
    }

    pub fn contains(&self, archive: &dyn Archive, row: &Row) -> bool {
        let mut is_archived = false;
        match self.unprojected.get(row) {
            Some((_, value)) => return value.is_some(),
            None => archive.read(row, &mut |_| is_archived = true),
        }
        is_archived
    }

    /// `sequence` is the last frame of the commit that these changes follow from.
    pub(crate) fn take_batch(&mut self, sequence: u64) -> Vec<RowChange> {
        for (row, _) in self.unsent.iter().filter(|(row, _)| row.table().is_none()) {
            self.unprojected.entry(row.clone()).and_modify(|(carrier, _)| *carrier = sequence);
        }
        std::mem::take(&mut self.unsent)
    }

    /// Whether the archive has yet to catch up with anything.
    pub fn is_waiting(&self) -> bool {
        !self.unprojected.is_empty()
    }

    /// The archive now has every frame up to this one.
    pub fn forget_through(&mut self, sequence: u64) {
        if std::mem::replace(&mut self.forgotten_through, sequence) == sequence {
            return;
        }
        self.unprojected.retain(|_, (carrier, _)| *carrier > sequence);
        self.unprojected.shrink_to(2 * self.unprojected.len().max(512));
    }
}
