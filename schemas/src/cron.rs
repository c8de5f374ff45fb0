//! Cron expressions as crontab reads them, in a time zone.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;

use crate::Time;
use crate::names::excerpt;
use crate::reader::Fields;

#[derive(Debug)]
pub struct Cron {
    pattern: croner::Cron,
    zone: TimeZone,
}

impl Cron {
    /// Reads the fields `cron` and `timezone`.
    pub fn read(fields: &mut Fields) -> Option<Cron> {
        let pattern = fields.required("cron").and_then(|node| node.parsed(parse_pattern));
        let zone = fields.optional("timezone").map_or(Some(TimeZone::UTC), |node| node.parsed(crate::time::time_zone));
        Some(Cron { pattern: pattern?, zone: zone? })
    }

    /// The first slot later than `time`.
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let whole_second = Time(time.0 - time.0.rem_euclid(1_000));
        let start = whole_second.timestamp().to_zoned_datetime(self.zone.clone());
        self.pattern.find_next_occurrence(&start, false).ok().map(|slot| slot.timestamp().into())
    }

    /// Equal for two schedules that fire at the same times for the same reason.
    pub fn identity(&self) -> String {
        format!("{} {}", self.pattern.as_str(), self.zone.iana_name().unwrap_or("UTC"))
    }
}

fn parse_pattern(text: &str) -> Result<croner::Cron, String> {
    let wrong = |cause: &dyn std::fmt::Display| format!("{:?} is not a cron expression: {cause}", excerpt(text));
    let fields: Vec<&str> = text.split_whitespace().collect();
    // crontab asks for both day fields when either starts with `*`, as in `*/2`.
    let both_days = matches!(fields[..], [.., day, _, weekday] if day.starts_with('*') || weekday.starts_with('*'));
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .dom_and_dow(both_days)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let pattern = parser.parse(&fields.join(" ")).map_err(|error| wrong(&error))?;
    // croner gives up only at its last year. Dates and weekdays repeat within 28 years, so the search starts near it.
    let year = croner::YEAR_UPPER_LIMIT as i16 - 30;
    match pattern.find_next_occurrence(&jiff::civil::date(year, 1, 1).at(0, 0, 0, 0), true) {
        Ok(_) => Ok(pattern),
        Err(_) => Err(wrong(&"it names a date that never comes")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(pattern: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
        let cron = Cron { pattern: parse_pattern(pattern).unwrap(), zone: crate::time::time_zone(zone).unwrap() };
        let first = cron.next_after(Time::parse(after).unwrap());
        std::iter::successors(first, |slot| cron.next_after(*slot)).take(count).map(|slot| slot.to_string()).collect()
    }

    #[test]
    fn weekdays_are_counted_in_the_zone_and_from_sunday() {
        // 2027-01-08 is a Friday.
        let want = ["2027-01-07T23:00:00Z", "2027-01-10T23:00:00Z"];
        assert_eq!(slots("0 7 * * 1-5", "Asia/Taipei", "2027-01-07T00:00:00Z", 2), want);
        for sunday in ["0 16 * * 0", "0 16 * * 7", " 0  16 * * sun\r\n"] {
            assert_eq!(slots(sunday, "UTC", "2027-01-04T00:00:00.500Z", 1), ["2027-01-10T16:00:00Z"]);
        }
    }

    #[test]
    fn a_day_field_that_starts_with_a_star_must_match_along_with_the_other() {
        let odd_mondays = ["2027-01-11T00:00:00Z", "2027-01-25T00:00:00Z"];
        assert_eq!(slots("0 0 */2 * 1", "UTC", "2027-01-02T00:00:00Z", 2), odd_mondays);
    }

    #[test]
    fn clock_changes_move_fixed_times_and_leave_intervals_alone() {
        let zone = "America/New_York";
        assert_eq!(slots("30 2,14 * * *", zone, "2027-03-14T05:00:00Z", 1), ["2027-03-14T07:00:00Z"]);
        assert_eq!(slots("30 1,13 * * *", zone, "2027-11-07T05:45:00Z", 1), ["2027-11-07T18:30:00Z"]);
        let hourly = ["2027-11-07T05:00:00Z", "2027-11-07T06:00:00Z", "2027-11-07T07:00:00Z"];
        assert_eq!(slots("@hourly", zone, "2027-11-07T04:30:00Z", 3), hourly);
    }

    #[test]
    fn the_rarest_dates_are_valid() {
        for weekday in 0..7 {
            assert!(parse_pattern(&format!("0 0 * 2 {weekday}#5")).is_ok(), "{weekday}");
        }
    }

    #[test]
    fn what_never_fires_is_invalid() {
        for pattern in ["0 0 30 2 *", "61 * * * *", "* * * *", "* * * * * * 2030", "@reboot", ""] {
            assert!(parse_pattern(pattern).is_err(), "{pattern}");
        }
    }
}
