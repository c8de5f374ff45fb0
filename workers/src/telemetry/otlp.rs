//! Spans as OTLP has them.

use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
pub use opentelemetry_proto::tonic::trace::v1::Span as EndedSpan;
pub use opentelemetry_proto::tonic::trace::v1::span::SpanKind as Kind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Status, span};
use prost::Message;
use weir_schemas::Time;
use weir_schemas::log::SpanRef;

#[derive(Default)]
pub struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn add(&mut self, key: &str, value: Value) -> &mut Attributes {
        self.0.push(KeyValue {
            key: key.to_owned(),
            value: Some(AnyValue { value: Some(value) }),
            ..KeyValue::default()
        });
        self
    }

    pub fn text(&mut self, key: &str, value: impl AsRef<str>) -> &mut Attributes {
        self.add(key, Value::StringValue(value.as_ref().to_owned()))
    }

    pub fn optional(&mut self, key: &str, value: Option<impl AsRef<str>>) -> &mut Attributes {
        value.into_iter().fold(self, |attributes, value| attributes.text(key, value))
    }

    pub fn number(&mut self, key: &str, value: u64) -> &mut Attributes {
        self.add(key, Value::IntValue(value.try_into().unwrap_or(i64::MAX)))
    }

    pub fn list_of_one(&mut self, key: &str, value: &str) -> &mut Attributes {
        let values = vec![AnyValue { value: Some(Value::StringValue(value.to_owned())) }];
        self.add(key, Value::ArrayValue(ArrayValue { values }))
    }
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
    pub fn end(self) -> EndedSpan {
        let nanoseconds = |time: Time| (time.0 as u64).saturating_mul(1_000_000);
        let event = |(at, name): &(Time, &str)| span::Event {
            time_unix_nano: nanoseconds(*at),
            name: (*name).to_owned(),
            ..span::Event::default()
        };
        EndedSpan {
            trace_id: self.own.trace_id.into(),
            span_id: self.own.span_id.into(),
            parent_span_id: self.parent.map(|parent| parent.span_id.into()).unwrap_or_default(),
            name: self.name,
            kind: self.kind.into(),
            start_time_unix_nano: nanoseconds(self.times[0]),
            end_time_unix_nano: nanoseconds(self.times[1]),
            attributes: self.attributes.0,
            events: self.events.iter().map(event).collect(),
            status: self.error.map(|words| Status { message: words.to_owned(), code: StatusCode::Error.into() }),
            ..EndedSpan::default()
        }
    }
}

pub fn request(resource: &[(String, String)], namespace: &str, spans: Vec<EndedSpan>) -> Vec<u8> {
    let mut attributes = Attributes::default();
    resource.iter().fold(attributes.text("weir.namespace", namespace), |all, (key, value)| all.text(key, value));
    let (name, version) = ("weir".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource { attributes: attributes.0, ..Resource::default() }),
        scope_spans: vec![ScopeSpans { scope, spans, ..ScopeSpans::default() }],
        ..ResourceSpans::default()
    }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

/// How many spans an answer says were rejected, and why.
pub fn rejected(response: &[u8]) -> Option<(u64, String)> {
    let partial = ExportTraceServiceResponse::decode(response).ok()?.partial_success?;
    Some((partial.rejected_spans.try_into().ok()?, partial.error_message))
}
