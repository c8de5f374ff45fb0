//! Reads events: by position, and through lists.

use std::ops::Range;

use fjall::Slice;
use weir_engine::rows::decode_row;
use weir_engine::state::Clock;
use weir_schemas::log::{Event, Record};
use weir_schemas::{Id, Time};

use super::{List, Views, stored};
use crate::HashMap;

/// Records share a row, since a row each would cost more than all else that projecting does.
pub(super) const CHUNK_RECORDS: u64 = 32;

/// A chunk's key or, with `alone`, the key of a record too large to share one. It is empty in its chunk.
pub(super) fn event_key(position: u64, alone: bool) -> [u8; 9] {
    let mut key = [if alone { 1 + (position % CHUNK_RECORDS) as u8 } else { 0 }; 9];
    key[..8].copy_from_slice(&(position / CHUNK_RECORDS).to_be_bytes());
    key
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    OldestFirst,
    NewestFirst,
}

/// Keeps the chunks that it has read lately, since neighbours are wanted together.
pub struct EventReader<'a> {
    pub views: &'a Views,
    chunks: HashMap<u64, (Slice, Vec<Range<usize>>)>,
}

impl<'a> EventReader<'a> {
    pub(super) fn new(views: &'a Views) -> EventReader<'a> {
        EventReader { views, chunks: HashMap::default() }
    }

    pub fn get(&mut self, position: u64) -> Option<Record> {
        const KEPT_CHUNKS: usize = 64;
        let (index, slot) = (position / CHUNK_RECORDS, (position % CHUNK_RECORDS) as usize);
        if self.chunks.get(&index).is_none_or(|(_, records)| records.len() <= slot) {
            if self.chunks.len() >= KEPT_CHUNKS {
                self.chunks.clear();
            }
            let chunk = stored(self.views.events.get(event_key(position, false)))?;
            let offset = |record: &[u8]| record.as_ptr().addr() - chunk.as_ptr().addr();
            let records =
                decode_chunk(&chunk).into_iter().map(|record| offset(record)..offset(record) + record.len()).collect();
            self.chunks.insert(index, (chunk, records));
        }
        let (chunk, records) = &self.chunks[&index];
        match &chunk[records.get(slot)?.clone()] {
            [] => stored(self.views.events.get(event_key(position, true))).map(|alone| decode_row(&alone)),
            record => Some(decode_row(record)),
        }
    }

    /// A list's records beyond `cursor`.
    pub fn list<'r>(
        &'r mut self,
        list: &List,
        direction: Direction,
        cursor: Option<u64>,
    ) -> impl Iterator<Item = (u64, Record)> + use<'a, 'r> {
        self.views.positions(list, direction, cursor).filter_map(|position| Some((position, self.get(position)?)))
    }

    /// Empty if there is no such run.
    pub fn run(&mut self, id: Id) -> Vec<(u64, Record)> {
        self.run_at(id, self.views.positions(&List::run(id), Direction::OldestFirst, None))
    }

    /// Only the run's first and last records.
    pub fn run_ends(&mut self, id: Id) -> Vec<(u64, Record)> {
        let last = self.views.positions(&List::run(id), Direction::NewestFirst, None).next();
        self.run_at(id, [id.position()].into_iter().chain(last.filter(|last| *last != id.position())))
    }

    fn run_at(&mut self, id: Id, positions: impl Iterator<Item = u64>) -> Vec<(u64, Record)> {
        let records = positions.filter_map(|position| Some((position, self.get(position)?)));
        // A list is keyed by only the position in the id, so the rest of the id is checked here.
        records.take_while(|(_, record)| matches!(record.event, Event::Run { run, .. } if run == id)).collect()
    }
}

pub(super) fn decode_chunk(chunk: &[u8]) -> Vec<&[u8]> {
    weir_schemas::log::decode(chunk).expect("chunks are written by this version of the views")
}

impl Views {
    /// The last event that the views have.
    pub fn position(&self) -> u64 {
        self.clock().position
    }

    pub fn clock(&self) -> Clock {
        self.archive().get(&weir_engine::rows::Row::Clock).unwrap_or_default()
    }

    /// The positions in `wanted` that have an event.
    fn stretches(&self, wanted: Range<u64>) -> impl DoubleEndedIterator<Item = u64> + use<> {
        let Clock { position, gaps, .. } = self.clock();
        let starts = [1].into_iter().chain(gaps.iter().map(|gap| gap.end));
        let ends = gaps.iter().map(|gap| gap.start).chain([position + 1]);
        let stretches = starts.zip(ends).map(|(start, end)| start.max(wanted.start)..end.min(wanted.end));
        stretches.collect::<Vec<_>>().into_iter().flatten()
    }

    /// A position that divides the events up to `time` from the later ones.
    pub fn position_at(&self, time: Time) -> u64 {
        let (mut reader, mut earlier, mut later) = (self.reader(), 0, self.position() + 1);
        while later - earlier > 1 {
            let middle = earlier.midpoint(later);
            let next = reader.list(&List::LOG, Direction::OldestFirst, Some(middle - 1)).next();
            *if next.is_some_and(|(_, record)| record.time <= time) { &mut earlier } else { &mut later } = middle;
        }
        earlier
    }

    pub fn positions(&self, list: &List, direction: Direction, cursor: Option<u64>) -> Box<dyn Iterator<Item = u64>> {
        let row = |row: fjall::Guard| decode_positions(&stored(row.value()));
        let (after, before) = (cursor.unwrap_or(0), cursor.unwrap_or(u64::MAX));
        match (direction, *list == List::LOG) {
            (Direction::OldestFirst, true) => Box::new(self.stretches(after.saturating_add(1)..u64::MAX)),
            (Direction::NewestFirst, true) => Box::new(self.stretches(0..before).rev()),
            (Direction::OldestFirst, false) => Box::new(
                self.lists
                    .range(list.key(after)..=list.key(u64::MAX))
                    .flat_map(row)
                    .filter(move |position| *position > after),
            ),
            (Direction::NewestFirst, false) => {
                // Rows are keyed by their last position, so the one that holds the cursor sorts after it.
                let straddling = cursor.and_then(|_| self.lists.range(list.key(before)..=list.key(u64::MAX)).next());
                let rows = straddling.into_iter().chain(self.lists.range(list.key(0)..list.key(before)).rev());
                Box::new(
                    rows.flat_map(move |found| row(found).into_iter().rev()).filter(move |position| *position < before),
                )
            }
        }
    }
}

/// Positions are stored as differences, most of which take one byte.
pub(super) fn encode_positions(positions: &[u64]) -> Vec<u8> {
    let differences =
        positions.iter().scan(0, |previous, position| Some(position - std::mem::replace(previous, *position)));
    weir_schemas::log::encode(&differences.collect::<Vec<u64>>())
}

pub(super) fn decode_positions(row: &[u8]) -> Vec<u64> {
    running_sums(decode_row(row))
}

pub(super) fn running_sums(mut numbers: Vec<u64>) -> Vec<u64> {
    (1..numbers.len()).for_each(|index| numbers[index] = numbers[index].wrapping_add(numbers[index - 1]));
    numbers
}
