//! A template's revisions, and what changed between two.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use similar::TextDiff;
use weir_schemas::reader::integer_within;
use weir_schemas::{Name, Refusal};

use super::templates::{self, REVISIONS};
use crate::call::{Call, invalid_parameter};
use crate::reply::{self, Reply};
use crate::route::{Route, get, shape_of};

/// Past this the diff is still right, only not the shortest.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(1);

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/templates/{type}/revisions", list, "List a template's revisions").lists::<Revision>(),
        get("/v1/templates/{type}/diff", diff, "Compare two revisions")
            .number("from", REVISIONS)
            .required()
            .number("to", REVISIONS)
            .required()
            .answers_with(200, "text/x-diff", shape_of::<String>()),
    ]
}

#[derive(Serialize, JsonSchema)]
pub struct Revision {
    revision: u32,
    version: Option<Name>,
}

async fn list(call: Call) -> Reply {
    let revisions = templates::find(call.views().await?, &call.param(0))?.revisions.into_iter().rev();
    let named = revisions.map(|(revision, it)| (revision.to_string(), Revision { revision, version: it.version }));
    call.page_by_name(named.collect())
}

/// A unified diff of the two documents, indented and with their keys in order.
async fn diff(call: Call) -> Reply {
    let views = call.views().await?;
    let registered = templates::find(views, &call.param(0))?;
    let text = |name: &str| {
        let revision = call.parsed(name, |text| integer_within(text, REVISIONS))?;
        let revision = revision.ok_or_else(|| invalid_parameter(name, "is required"))? as u32;
        let document = templates::document(views, &registered, Some(revision));
        let unknown = || Refusal::not_found("revision", format_args!("{}@{revision}", registered.agent_type));
        let mut document: serde_json::Value = document.ok_or_else(unknown)?.decode()?;
        document.sort_all_objects();
        Ok::<_, Refusal>(format!("{document:#}\n"))
    };
    let unified = tokio::task::block_in_place(|| {
        let (from, to) = (text("from")?, text("to")?);
        let difference = TextDiff::configure().timeout(DIFF_TIME_LIMIT).diff_lines(&from, &to);
        Ok::<_, Refusal>(difference.unified_diff().to_string())
    })?;
    Ok(reply::typed(200, "text/x-diff; charset=utf-8", unified))
}
