//! Lists: a bare array, with a `Link` to the next page.

use axum::http::HeaderValue;
use axum::http::header::LINK;
use serde::Serialize;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::Record;
use weir_schemas::reader::integer_within;
use weir_schemas::{Id, Refusal, limits};
use weir_workers::views::{Direction, List};

use crate::call::{Call, invalid_parameter};
use crate::reply::{self, Reply};

/// A page ends early at this size, so that large items cannot make it huge.
const PAGE_BYTES: usize = 16 << 20;

impl Call {
    /// `items` are each with the cursor that leads past it. They are read off the async threads, and only as needed.
    pub fn page<C: ToString, T: Serialize>(&self, mut items: impl Iterator<Item = (C, T)>) -> Reply {
        let limit = self.parsed("limit", |text| integer_within(text, 1..=limits::PAGE_MOST as u64))?;
        let limit = limit.map_or(limits::PAGE_DEFAULT, |limit| limit as usize);
        let (mut body, mut last) = (vec![b'['], None);
        let has_more = tokio::task::block_in_place(|| {
            for (cursor, item) in items.by_ref().take(limit) {
                body.extend(last.replace(cursor).map(|_| b','));
                serde_json::to_writer(&mut body, &item).expect("weir's types serialize");
                if body.len() > PAGE_BYTES {
                    break;
                }
            }
            items.next().is_some()
        });
        body.push(b']');
        let mut response = reply::typed(200, "application/json", body);
        if let Some(last) = last.filter(|_| has_more) {
            let kept = url::form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes())
                .filter(|(name, _)| name != "after");
            let query = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("after", &last.to_string())
                .extend_pairs(kept)
                .finish();
            let link = HeaderValue::try_from(format!(r#"<{}?{query}>; rel="next""#, self.parts.uri.path()));
            response.headers_mut().extend(link.ok().map(|link| (LINK, link)));
        }
        Ok(response)
    }

    /// A page of a short list that is all at hand, whose cursors are its items' names.
    pub fn page_by_name<T: Serialize>(&self, items: Vec<(String, T)>) -> Reply {
        let gone = || invalid_parameter("after", "is not in the list; start again from the first page");
        let start = self
            .query("after")
            .map(|after| items.iter().position(|(name, _)| *name == after).ok_or_else(gone))
            .transpose()?;
        self.page(items.into_iter().skip(start.map_or(0, |place| place + 1)))
    }

    /// `?after=` as a position: a number, or the id of something that holds its own.
    pub fn position_cursor(&self) -> Result<Option<u64>, Refusal> {
        let wrong = || "is not a cursor from this list's `Link` header".to_owned();
        self.parsed("after", |text| text.parse().ok().or_else(|| Id::parse(text).map(Id::position)).ok_or_else(wrong))
    }

    /// Like [`Call::page_of_events`], for things that a person settles. Those still pending have an index of their own.
    pub async fn page_of_questions<T: Serialize>(
        &self,
        event_type: EventType,
        only_pending: bool,
        mut item: impl FnMut(Record) -> Option<T>,
    ) -> Reply {
        let after = self.position_cursor()?;
        if !only_pending {
            return self.page_of_events(event_type, after, item).await;
        }
        let views = self.views().await?;
        let (positions, mut reader) =
            (views.pending(&self.owner(), Some(event_type), after, limits::PAGE_MOST + 1), views.reader());
        self.page(positions.into_iter().filter_map(|position| Some((position, item(reader.get(position)?)?))))
    }

    /// A page of what events of one type have made, newest first.
    pub async fn page_of_events<T: Serialize>(
        &self,
        event_type: EventType,
        after: Option<u64>,
        mut item: impl FnMut(Record) -> Option<T>,
    ) -> Reply {
        let mut reader = self.views().await?.reader();
        let records = reader.list(&List::OfType(self.owner(), event_type), Direction::NewestFirst, after);
        self.page(records.filter_map(|(position, record)| Some((position, item(record)?))))
    }
}
