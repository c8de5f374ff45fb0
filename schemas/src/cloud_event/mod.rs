//! Events as users see them: CloudEvents 1.0 JSON, the same over HTTP, SSE and NATS.

mod data;
mod types;

use serde::Serialize;

pub use self::types::EventType;
use crate::Raw;
use crate::log::Record;

/// The one-line JSON of the record at `position`. `source` is `/weir/<namespace>`.
pub fn render(source: &str, position: u64, record: &Record) -> Vec<u8> {
    let mut json = Vec::with_capacity(512);
    let mut event = ObjectWriter::open(&mut json);
    event.field("specversion", "1.0").field("id", &format_args!("{position}")).field("source", source);
    event.field("type", record.event.event_type().name()).field("time", &record.time);
    event.optional("subject", &record.agent).key("data");
    let mut data = ObjectWriter::open(event.json);
    data::write(&record.event, &mut data);
    data.optional("tenant_id", &record.tenant).optional("request_id", &record.request_id);
    data.close();
    event.close();
    json
}

pub fn raw(source: &str, position: u64, record: &Record) -> Raw {
    Raw::trusted(String::from_utf8(render(source, position, record)).expect("JSON is UTF-8"))
}

pub fn source(namespace: &str) -> String {
    format!("/weir/{namespace}")
}

/// Writes an object field by field, with no tree in between.
struct ObjectWriter<'a> {
    json: &'a mut Vec<u8>,
}

impl<'a> ObjectWriter<'a> {
    fn open(json: &'a mut Vec<u8>) -> ObjectWriter<'a> {
        json.push(b'{');
        ObjectWriter { json }
    }

    fn key(&mut self, key: &'static str) {
        self.json.extend_from_slice(if self.json.last() == Some(&b'{') { b"\"" } else { b",\"" });
        self.json.extend_from_slice(key.as_bytes());
        self.json.extend_from_slice(b"\":");
    }

    fn field(&mut self, key: &'static str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.key(key);
        serde_json::to_writer(&mut *self.json, value).expect("weir's types serialize");
        self
    }

    fn optional(&mut self, key: &'static str, value: &Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.field(key, value),
            None => self,
        }
    }

    /// `object` has at least one field.
    fn fields_of(&mut self, object: &impl Serialize) -> &mut Self {
        let object = serde_json::to_vec(object).expect("weir's types serialize");
        self.json.extend((self.json.last() != Some(&b'{')).then_some(b','));
        self.json.extend_from_slice(&object[1..object.len() - 1]);
        self
    }

    fn close(self) {
        self.json.push(b'}');
    }
}
