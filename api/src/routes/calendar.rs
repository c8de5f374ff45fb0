use weir_engine::command::{Command, Idempotency};
use weir_schemas::calendar::{CalendarEntry, Occurrence, Range, ics};
use weir_schemas::log::{Resource, Role, Tally};
use weir_schemas::time::{DAY_MS, time_zone};
use weir_schemas::workspace::Today;
use weir_schemas::{Digest, Refusal, Time};
use weir_workers::now;

use crate::call::{Call, invalid_parameter};
use crate::reply::{self, Reply};
use crate::route::{Route, delete, get, post, shape_of};

/// How far ahead a list with no range looks.
const UPCOMING_MS: u64 = 366 * DAY_MS;
const ZONE: &str = "The IANA time zone that days are counted in.";

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/calendar/events", list, "List what occurs in a range of time")
            .query("from", "A time or a date; by default, now.")
            .query("to", "A time or a date.")
            .query("timezone", ZONE)
            .lists::<Occurrence>(),
        post("/v1/calendar/events", create, "Add an entry to the calendar")
            .query("timezone", ZONE)
            .reads(|node| CalendarEntry::read(node, now()))
            .answers::<Occurrence>(201),
        delete("/v1/calendar/events/{id}", remove, "Delete an entry, with all its occurrences").answers_nothing(),
        post("/v1/calendar/import", import, "Import an iCalendar file")
            .takes("text/calendar", shape_of::<String>())
            .answers::<Tally>(200),
    ]
}

fn viewers_day(call: &Call) -> Result<Today, Refusal> {
    Ok(Today::new(now(), call.parsed("timezone", time_zone)?))
}

async fn list(call: Call) -> Reply {
    let today = viewers_day(&call)?;
    let [from, to] = ["from", "to"].map(|name| call.parsed(name, |text| today.parse_moment(text)));
    let (from, to) = match (from?, to?) {
        (Some(from), to) => (from, to),
        (None, to) => (today.now, to.or(Some(today.now.plus(UPCOMING_MS)))),
    };
    let range = Range::new(from, to, today.zone).map_err(|cause| invalid_parameter("to", cause))?;
    let after = call.parsed("after", |cursor| {
        let parsed = cursor.split_once('_').and_then(|(start, id)| Some((Time(start.parse().ok()?), id.into())));
        parsed.ok_or_else(|| "is not a cursor from this list's `Link` header".to_owned())
    })?;
    let views = call.views().await?;
    let found = tokio::task::block_in_place(|| views.calendar(&call.caller.tenant, &range))?;
    let later =
        found.into_iter().filter(|found| after.as_ref().is_none_or(|after| (found.start, found.id.clone()) > *after));
    call.page(later.map(|found| (format!("{}_{}", found.start.0, found.id), found)))
}

async fn create(call: Call) -> Reply {
    call.caller.require(Role::Member)?;
    let Today { now, zone, .. } = viewers_day(&call)?;
    // Even a short rule can take long to check.
    let entry = tokio::task::block_in_place(|| call.read(|node| CalendarEntry::read(node, now)))?;
    let command = Command::AddCalendarEntry(Box::new(entry));
    let Resource::CalendarEntry(id) = call.submit(command).await? else { return Err(reply::unexpected()) };
    let entry = call.worker().views().await.calendar_entry(&call.caller.tenant, &id);
    reply::json(201, &entry.ok_or_else(|| Refusal::not_found("calendar_event", id))?.first(&zone))
}

async fn remove(call: Call) -> Reply {
    call.submit(Command::DeleteCalendarEntry(call.param(0))).await?;
    reply::no_content()
}

/// The whole file is checked first, and then goes in by portions, so that other commands get their turn. A second
/// import finishes one that was cut off. With an idempotency key, each portion has a receipt of its own.
async fn import(call: Call) -> Reply {
    call.caller.require(Role::Member)?;
    let mut portions = tokio::task::block_in_place(|| ics::read(call.bytes()).map(ics::Import::portions))?;
    // A file with no entries uses its key too.
    portions.resize_with(portions.len().max(1), Default::default);
    let (mut tally, mut idempotency) = (Tally::default(), call.idempotency());
    for portion in portions {
        let next = idempotency.as_ref().map(|it| Idempotency { key: Digest::of(&[&it.key.0]), request: it.request });
        let imported =
            call.submit_as(Command::ImportCalendar(portion), std::mem::replace(&mut idempotency, next)).await?;
        let Resource::Imported(Tally { created, updated, unchanged, deleted }) = imported else {
            return Err(reply::unexpected());
        };
        tally.created += created;
        tally.updated += updated;
        tally.unchanged += unchanged;
        tally.deleted += deleted;
    }
    reply::json(200, &tally)
}
