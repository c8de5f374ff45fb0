//! Calendar entries, and when they occur.
//!
//! An entry repeats by the clock on the wall, so its times are [`Wall`] readings, and a zone makes instants of them.

mod free_slots;
pub mod ics;
mod proposal;
mod request;
mod rule;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::free_slots::{Slot, SlotSearch};
pub use self::proposal::Proposal;
pub use self::request::Range;
use self::rule::Rule;
use crate::time::{DAY_MS, time_zone};
use crate::{Name, Time, limits};

/// A clock's reading, as the milliseconds since 1970 that it would be in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
struct Wall(i64);

impl Wall {
    fn of(reading: DateTime) -> Wall {
        Wall(reading.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_millis() as i64)
    }

    fn at(time: Time, zone: &TimeZone) -> Wall {
        Wall::of(zone.to_datetime(time.timestamp()))
    }

    fn reading(self) -> DateTime {
        TimeZone::UTC.to_datetime(Time(self.0).timestamp())
    }

    /// As RFC 5545 asks, a reading that a clock change skips or repeats takes the offset from before the change.
    fn in_zone(self, zone: &TimeZone) -> Time {
        zone.to_timestamp(self.reading()).map_or(Time(self.0), Time::from)
    }

    fn plus_ms(self, duration_ms: i64) -> Wall {
        Wall(self.0.saturating_add(duration_ms))
    }

    fn day(self) -> i64 {
        Time(self.0).utc_day()
    }
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
enum Zone {
    /// That of whoever looks: a birthday begins at each viewer's midnight.
    Floating,
    Iana(Name),
    /// A file's own VTIMEZONE, as a POSIX TZ string.
    Posix(Name),
}

impl Zone {
    fn rules(&self, viewer: &TimeZone) -> TimeZone {
        let known = match self {
            Zone::Floating => None,
            Zone::Iana(name) => time_zone(name).ok(),
            Zone::Posix(rules) => TimeZone::posix(rules).ok(),
        };
        known.unwrap_or_else(|| viewer.clone())
    }
}

/// One event: a single one, or a series with the occurrences that were changed.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct CalendarEntry {
    pub id: Name,
    parts: Vec<Part>,
}

#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
struct Part {
    title: String,
    location: Option<String>,
    all_day: bool,
    busy: bool,
    zone: Zone,
    start: Wall,
    length_ms: u64,
    rule: Option<Rule>,
    /// Days, in order, on which neither `start` nor the rule counts. A rule gives at most one occurrence a day.
    skipped_days: Vec<i64>,
    /// Starts besides the rule's.
    also_at: Vec<Wall>,
}

#[derive(Clone, PartialEq, Debug, Serialize, JsonSchema)]
pub struct Occurrence {
    pub id: Name,
    pub title: String,
    pub start: Time,
    pub end: Time,
    pub all_day: bool,
    pub busy: bool,
    pub recurring: bool,
    pub location: Option<String>,
}

impl CalendarEntry {
    pub fn title(&self) -> Option<&str> {
        self.parts.first().map(|part| part.title.as_str())
    }

    /// Where the entry begins, even if that occurrence was taken out.
    pub fn first(&self, viewer: &TimeZone) -> Option<Occurrence> {
        self.parts.first().map(|part| self.occurrence(part, part.start, &part.zone.rules(viewer)))
    }

    fn occurrence(&self, part: &Part, start: Wall, zone: &TimeZone) -> Occurrence {
        let end = match part.all_day {
            true => Wall(start.0.saturating_add_unsigned(part.length_ms)).in_zone(zone),
            false => start.in_zone(zone).plus(part.length_ms),
        };
        Occurrence {
            id: self.id.clone(),
            title: part.title.clone(),
            start: start.in_zone(zone),
            end,
            all_day: part.all_day,
            busy: part.busy,
            recurring: self.parts.len() > 1 || part.rule.is_some() || !part.also_at.is_empty(),
            location: part.location.clone(),
        }
    }

    fn within<'a>(&'a self, range: &'a Range) -> impl Iterator<Item = Occurrence> + 'a {
        self.parts.iter().flat_map(move |part| {
            // No zone is a day from UTC, so these hold every start that can matter.
            let earliest = Wall(range.from.0.saturating_sub_unsigned(part.length_ms + DAY_MS));
            let latest = Wall(range.to.plus(DAY_MS).0);
            let repeats = part.rule.iter().flat_map(|rule| rule.starts_between(part.start, earliest, latest));
            let mut starts: Vec<Wall> = std::iter::once(part.start)
                .chain(repeats)
                .filter(|start| part.skipped_days.binary_search(&start.day()).is_err())
                .chain(part.also_at.iter().copied())
                .filter(|start| (earliest..=latest).contains(start))
                .collect();
            starts.sort_unstable();
            starts.dedup();
            let mut zone = None;
            starts
                .into_iter()
                .map(move |start| {
                    self.occurrence(part, start, zone.get_or_insert_with(|| part.zone.rules(&range.zone)))
                })
                .filter(|found| found.start < range.to && (found.end > range.from || found.start == range.from))
        })
    }
}

/// Every occurrence that overlaps the range, earliest first.
pub fn occurrences(entries: impl IntoIterator<Item = CalendarEntry>, range: &Range) -> Result<Vec<Occurrence>, String> {
    const MOST: usize = limits::CALENDAR_OCCURRENCES;
    let mut found = Vec::new();
    for entry in entries {
        found.extend(entry.within(range).take(MOST + 1 - found.len()));
        if found.len() > MOST {
            return Err(format!("more than {MOST} entries fall between {} and {}; ask for less", range.from, range.to));
        }
    }
    found.sort_by(|one, other| (one.start, &one.id).cmp(&(other.start, &other.id)));
    Ok(found)
}

#[cfg(test)]
mod tests;
