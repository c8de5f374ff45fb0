//! Instants and durations, in milliseconds.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::names::excerpt;

pub const SECOND_MS: u64 = 1_000;
pub const MINUTE_MS: u64 = 60 * SECOND_MS;
pub const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
const LONGEST_MS: u64 = 100 * 365 * DAY_MS;

/// Milliseconds since 1970: a number in the log, RFC 3339 in JSON.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Default, Deserialize, JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub struct Time(#[schemars(with = "String")] pub i64);

impl Time {
    pub fn plus(self, duration_ms: u64) -> Time {
        Time(self.0.saturating_add_unsigned(duration_ms))
    }

    pub fn ms_since(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0).max(0) as u64
    }

    pub fn utc_day(self) -> i64 {
        self.0.div_euclid(DAY_MS as i64)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    pub fn parse(text: &str) -> Result<Time, String> {
        let wrong = |_| format!("{:?} is not a time with an offset, such as 2027-03-01T09:00:00Z", excerpt(text));
        text.parse::<Timestamp>().map(Time::from).map_err(wrong)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time(timestamp.as_millisecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.0 % 1_000 {
            0 => write!(formatter, "{}", self.timestamp()),
            _ => write!(formatter, "{:.3}", self.timestamp()),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_newtype_struct("Time", &self.0),
        }
    }
}

/// Reads `250ms`, `1h30m` or `-7d`. A day is 24 hours.
pub fn parse_signed_duration_ms(text: &str) -> Result<i64, String> {
    let wrong = || format!("{:?} is not a duration such as 250ms, 30s, 4h or 7d", excerpt(text));
    let span: jiff::Span = text.trim().to_lowercase().parse().map_err(|_| wrong())?;
    let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| wrong())?;
    match duration.as_millis().unsigned_abs() > LONGEST_MS.into() {
        true => Err(format!("{text:?} is longer than 100 years")),
        false => Ok(duration.as_millis() as i64),
    }
}

pub fn parse_duration_ms(text: &str) -> Result<u64, String> {
    parse_signed_duration_ms(text)?.try_into().map_err(|_| format!("{text:?} is negative"))
}

/// The bundled database, so that every worker agrees whatever its machine has installed.
static ZONES: std::sync::LazyLock<jiff::tz::TimeZoneDatabase> =
    std::sync::LazyLock::new(jiff::tz::TimeZoneDatabase::bundled);

pub fn known_time_zone(name: &str) -> Option<jiff::tz::TimeZone> {
    ZONES.get(name).ok()
}

pub fn time_zone(name: &str) -> Result<jiff::tz::TimeZone, String> {
    known_time_zone(name).ok_or_else(|| {
        let known: Vec<String> = ZONES.available().map(|zone| zone.to_string()).collect();
        let hint = crate::names::did_you_mean(name, known.iter().map(String::as_str));
        format!("{:?} is not an IANA time zone such as Europe/London{hint}", excerpt(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, want) in [("250ms", 250), ("30s", 30_000), ("1h30m", 5_400_000), ("7d", 7 * DAY_MS), (" 2S ", 2_000)]
        {
            assert_eq!(parse_duration_ms(text), Ok(want), "{text}");
        }
        for text in ["", "30", "-1s", "1mo", "soon", "999999d"] {
            assert!(parse_duration_ms(text).is_err(), "{text}");
        }
    }
}
