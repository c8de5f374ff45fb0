//! Views and an object store, in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use weir_engine::evaluate::Loader;
use weir_engine::rows::{Archive, Bytes, Row, RowChange, Table};
use weir_schemas::json::Link;
use weir_schemas::log::{Event, Record, decode, encode};
use weir_schemas::object::{Object, Piece};
use weir_schemas::{Failure, Id, Raw};

#[derive(Default)]
pub struct Disk {
    pub rows: Mutex<BTreeMap<Vec<u8>, Bytes>>,
    pub runs: Mutex<HashMap<Id, Vec<(u64, Record)>>>,
    objects: Mutex<HashMap<String, Vec<u8>>>,
}

impl Disk {
    pub fn project(&self, last_position: u64, records: &[&Record], changes: Vec<RowChange>) {
        for (position, record) in (last_position + 1 - records.len() as u64..).zip(records) {
            if let Event::Run { run, .. } = record.event {
                self.runs.lock().unwrap().entry(run).or_default().push((position, (*record).clone()));
            }
        }
        let mut rows = self.rows.lock().unwrap();
        for (row, value) in changes {
            match value {
                Some(value) => rows.insert(encode(&row), value),
                None => rows.remove(&encode(&row)),
            };
        }
    }

    pub fn store(&self, objects: Vec<Object>) {
        self.objects.lock().unwrap().extend(objects.into_iter().map(|object| (object.name, object.bytes)));
    }

    fn text(&self, link: &Link) -> String {
        let pieces: Vec<Piece> = decode(&self.objects.lock().unwrap()[&link.name]).unwrap();
        let text = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Object(inner) => self.text(&inner),
        };
        pieces.into_iter().map(text).collect()
    }
}

impl Archive for Disk {
    fn read(&self, row: &Row, with: &mut dyn FnMut(&[u8])) {
        self.rows.lock().unwrap().get(&encode(row)).into_iter().for_each(|value| with(value));
    }

    fn scan(&self, table: Table, with: &mut dyn FnMut(&[u8])) {
        self.rows.lock().unwrap().range(vec![table as u8]..vec![table as u8 + 1]).for_each(|(_, value)| with(value));
    }

    fn run_records(&self, run: Id, with: &mut dyn FnMut(u64, &Record)) {
        self.runs.lock().unwrap()[&run].iter().for_each(|(position, record)| with(*position, record));
    }
}

impl Loader for Disk {
    fn raw(&self, link: &Link) -> Result<Raw, Failure> {
        Ok(Raw::trusted(self.text(link)))
    }
}
