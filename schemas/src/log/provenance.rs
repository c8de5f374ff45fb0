//! What a run takes over from whatever caused it.

use serde::{Deserialize, Serialize};

use crate::{Digest, Id, Time};

#[derive(Clone, Copy, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// When the first of the chain of causes came about. Work that was owed before a restore may have been done since
    /// the backup.
    pub since: Time,
    pub trace: Option<SpanRef>,
}

/// A span of a distributed trace, as W3C's `traceparent` names it.
#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub struct SpanRef {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    /// The caller's choice. A trace that began in weir has none.
    pub sampled: Option<bool>,
}

impl SpanRef {
    /// The span of a run's step, or with no `step` of the run. `cause` is the span that the run began under. The ids
    /// follow from the log, so every worker finds the same at any time.
    pub fn of(run: Id, step: Option<&str>, cause: Option<SpanRef>) -> SpanRef {
        let Digest(hash) = Digest::of(&[b"span", run.as_bytes(), step.unwrap_or_default().as_bytes()]);
        SpanRef {
            trace_id: cause.map_or_else(|| Digest::of(&[b"trace", run.as_bytes()]).0, |cause| cause.trace_id),
            span_id: std::array::from_fn(|index| hash[index]),
            sampled: cause.and_then(|cause| cause.sampled),
        }
    }

    /// `None` if it is malformed, which the standard says to treat as absent.
    pub fn parse(traceparent: &str) -> Option<SpanRef> {
        fn field<const BYTES: usize>(text: Option<&str>) -> Option<[u8; BYTES]> {
            let (text, mut bytes) = (text.filter(|text| !text.contains(char::is_uppercase))?, [0; BYTES]);
            hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
        }
        let mut fields = traceparent.trim().split('-');
        let ([version], trace_id, span_id, [flags]) =
            (field(fields.next())?, field(fields.next())?, field(fields.next())?, field(fields.next())?);
        // Later versions may add fields.
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        let sampled = Some(flags & 1 == 1);
        (is_known && trace_id != [0; 16] && span_id != [0; 8]).then_some(SpanRef { trace_id, span_id, sampled })
    }

    pub fn traceparent(&self, is_sampled: bool) -> String {
        format!("00-{}-{}-0{}", hex::encode(self.trace_id), hex::encode(self.span_id), u8::from(is_sampled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traceparent_is_read_as_the_standard_says() {
        let (trace, span) = ("0123456789abcdef0123456789abcdef", "00000000000000a1");
        let good = format!("00-{trace}-{span}-01");
        assert_eq!(SpanRef::parse(&good).unwrap().traceparent(true), good);
        assert_eq!(SpanRef::parse(&format!("07-{trace}-{span}-02-more")).unwrap().sampled, Some(false));
        let bad = [
            String::new(),
            good.to_uppercase(),
            format!("{good}-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{trace}-{}-01", "0".repeat(16)),
            format!("00-{trace}0-{span}-01"),
        ];
        bad.iter().for_each(|text| assert_eq!(SpanRef::parse(text), None, "{text}"));
    }
}
