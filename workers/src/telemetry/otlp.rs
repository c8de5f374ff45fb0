//! OTLP's trace messages as protobuf. The field numbers are those of `opentelemetry.proto.trace.v1`.

use weir_schemas::Time;
use weir_schemas::log::{SpanRef, decode, encode_into};

#[derive(Default)]
struct Message(Vec<u8>);

/// postcard writes a `u64` as protobuf's varint.
impl Message {
    fn tag(mut self, field: u64, wire_type: u64) -> Message {
        encode_into(&(field << 3 | wire_type), &mut self.0);
        self
    }

    fn number(self, field: u64, value: u64) -> Message {
        let mut message = self.tag(field, 0);
        encode_into(&value, &mut message.0);
        message
    }

    fn time(self, field: u64, time: Time) -> Message {
        self.tag(field, 1).then(&(time.0 as u64).saturating_mul(1_000_000).to_le_bytes())
    }

    fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Message {
        let mut message = self.tag(field, 2);
        encode_into(&bytes.as_ref().len(), &mut message.0);
        message.then(bytes.as_ref())
    }

    fn then(mut self, encoded: &[u8]) -> Message {
        self.0.extend_from_slice(encoded);
        self
    }

    fn attributes(self, field: u64, attributes: &Attributes) -> Message {
        attributes.0.iter().fold(self, |message, attribute| message.bytes(field, &attribute.0))
    }
}

fn message() -> Message {
    Message::default()
}

#[derive(Default)]
pub struct Attributes(Vec<Message>);

impl Attributes {
    fn add(&mut self, key: &str, value: Message) -> &mut Attributes {
        self.0.push(message().bytes(1, key).bytes(2, value.0));
        self
    }

    pub fn text(&mut self, key: &str, value: impl AsRef<str>) -> &mut Attributes {
        self.add(key, message().bytes(1, value.as_ref()))
    }

    pub fn optional(&mut self, key: &str, value: Option<impl AsRef<str>>) -> &mut Attributes {
        value.into_iter().fold(self, |attributes, value| attributes.text(key, value))
    }

    pub fn number(&mut self, key: &str, value: u64) -> &mut Attributes {
        self.add(key, message().number(3, value.min(i64::MAX as u64)))
    }

    pub fn list_of_one(&mut self, key: &str, value: &str) -> &mut Attributes {
        self.add(key, message().bytes(5, message().bytes(1, message().bytes(1, value).0).0))
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Internal = 1,
    Client = 3,
}

pub struct Span<'a> {
    pub own: SpanRef,
    pub parent: Option<SpanRef>,
    pub name: String,
    pub kind: Kind,
    pub times: [Time; 2],
    pub attributes: Attributes,
    pub events: &'a [(Time, &'static str)],
    pub error: Option<&'a str>,
}

impl Span<'_> {
    /// Adds it to the `spans` of a `ScopeSpans`.
    pub fn write(&self, spans: &mut Vec<u8>) {
        const ERROR: u64 = 2;
        let mut span = message().bytes(1, self.own.trace_id).bytes(2, self.own.span_id);
        span = self.parent.iter().fold(span, |span, parent| span.bytes(4, parent.span_id));
        span = span.bytes(5, &self.name).number(6, self.kind as u64).time(7, self.times[0]).time(8, self.times[1]);
        span = span.attributes(9, &self.attributes);
        span =
            self.events.iter().fold(span, |span, (at, name)| span.bytes(11, message().time(1, *at).bytes(2, name).0));
        span = self.error.iter().fold(span, |span, words| span.bytes(15, message().bytes(2, words).number(3, ERROR).0));
        spans.extend(message().bytes(2, span.0).0);
    }
}

/// An `ExportTraceServiceRequest`.
pub fn request(resource: &[(String, String)], namespace: &str, spans: &[u8]) -> Vec<u8> {
    let mut attributes = Attributes::default();
    resource.iter().fold(attributes.text("weir.namespace", namespace), |all, (key, value)| all.text(key, value));
    let scope = message().bytes(1, "weir").bytes(2, env!("CARGO_PKG_VERSION"));
    let (resource, scope_spans) = (message().attributes(1, &attributes), message().bytes(1, scope.0).then(spans));
    message().bytes(1, message().bytes(1, resource.0).bytes(2, scope_spans.0).0).0
}

/// The spans that an `ExportTraceServiceResponse` says were rejected, and why. Fields come in the order of their
/// numbers, and one that is empty is left out.
pub fn rejected(response: &[u8]) -> Option<(u64, &str)> {
    let partial_success: &[u8] = decode(response.strip_prefix(&message().tag(1, 2).0[..])?).ok()?;
    let (count, rest) = postcard::take_from_bytes(partial_success.strip_prefix(&message().tag(1, 0).0[..])?).ok()?;
    let reason = rest.strip_prefix(&message().tag(2, 2).0[..]).and_then(|reason| decode(reason).ok());
    (count > 0).then_some((count, reason.unwrap_or_default()))
}
