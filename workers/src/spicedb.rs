//! Copies agents' relations to SpiceDB, through its HTTP API.
//!
//! The log says which relations to look at, and the views say whether each is held now. So a repeat is harmless, and
//! going over old events never brings back the relation of an agent that has ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use serde_json::{Value, json};
use tokio::time::Instant;
use url::Url;
use weir_engine::command::{Input, Report};
use weir_engine::rows::Row;
use weir_schemas::Digest;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::Event;
use weir_schemas::names::excerpt;
use weir_schemas::registry::{ObjectName, Relation};

use crate::Worker;
use crate::leadership::{Door, Reply, Word};
use crate::views::{List, Owner};

/// SpiceDB takes 1,000 by default.
const UPDATES_PER_REQUEST: usize = 500;
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct SpiceDb {
    write_url: Url,
    authorization: HeaderValue,
    client: reqwest::Client,
}

impl SpiceDb {
    pub fn new(url: &str, key: &str) -> Result<SpiceDb> {
        let write_url = Url::parse(&format!("{}/v1/relationships/write", url.trim().trim_end_matches('/')));
        let write_url = write_url.ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let write_url = write_url.context("--spicedb is not the URL of an HTTP API, such as http://127.0.0.1:8443")?;
        ensure!(!key.trim().is_empty(), "--spicedb needs SpiceDB's preshared key in WEIR_SPICEDB_KEY");
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", key.trim()))
            .context("WEIR_SPICEDB_KEY holds a character that a header cannot")?;
        authorization.set_sensitive(true);
        let client = weir_launchers::client_for(&write_url).timeout(REQUEST_PATIENCE);
        Ok(SpiceDb { write_url, authorization, client: client.build()? })
    }

    /// Tries until SpiceDB answers for the updates themselves. An error is its reason for refusing them.
    async fn write(&self, updates: &[&Value]) -> Result<(), String> {
        let mut pause = FIRST_PAUSE;
        loop {
            let request = self.client.post(self.write_url.clone()).header(AUTHORIZATION, self.authorization.clone());
            let cause = match request.json(&json!({"updates": updates})).send().await {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) if response.status() == StatusCode::BAD_REQUEST => {
                    return Err(excerpt(&response.text().await.unwrap_or_default()));
                }
                Ok(response) => format!("it answered {}", response.status()),
                Err(error) => format!("{:#}", anyhow::Error::from(error.without_url())),
            };
            tracing::warn!("cannot write relations to SpiceDB, and will try again: {cause}");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

/// Relations that SpiceDB may have wrong, each with the position of the first event that it has missed.
type Owed = BTreeMap<Relation, u64>;

/// Runs for one term of the leader.
pub async fn run(worker: Arc<Worker>, door: Door, spicedb: SpiceDb) {
    let endpoint = Digest::of(&[spicedb.write_url.as_str().as_bytes()]);
    let mut recorded: u64 = worker.views().await.archive().get(&Row::Delivered(endpoint)).unwrap_or(0);
    let mut changes = worker.subscribe(List::OfType(Owner::All, EventType::RelationsChanged), Some(recorded));
    let (mut read, mut refused) = (recorded, Owed::new());
    let (mut pause, mut retry_at) = (FIRST_PAUSE, Instant::now());
    loop {
        let mut owed = Owed::new();
        tokio::select! {
            records = changes.next() => for logged in records {
                read = logged.position;
                let Event::RelationsChanged(change) = &logged.record.event else { continue };
                for holders in change.written.iter().chain(&change.removed) {
                    owed.entry(holders.relation.clone()).or_insert(refused.remove(&holders.relation).unwrap_or(read));
                }
            },
            () = tokio::time::sleep_until(retry_at), if !refused.is_empty() => {
                owed = std::mem::take(&mut refused);
                pause = LONGEST_PAUSE.min(2 * pause);
                retry_at = Instant::now() + pause;
            }
        }
        if !matches!(door.hear(&*worker, Word::Ask(None)).await, Some(Reply::Decided { .. })) {
            return;
        }
        refused.extend(copy(&worker, &spicedb, owed).await);
        if refused.is_empty() {
            pause = FIRST_PAUSE;
        }
        let through = refused.values().min().map_or(read, |first| first - 1);
        if through > recorded {
            door.ask(Some(Input::Report(Report::Delivered { endpoint, through }))).await;
            recorded = through;
        }
    }
}

/// Returns those that SpiceDB would not write, as when its schema lacks them. They must not hold up the rest.
async fn copy(worker: &Worker, spicedb: &SpiceDb, owed: Owed) -> Owed {
    let (owed, mut refused): (Vec<_>, _) = (owed.into_iter().collect(), Owed::new());
    for batch in owed.chunks(UPDATES_PER_REQUEST) {
        let views = worker.views().await;
        let updates: Vec<_> = batch
            .iter()
            .filter_map(|(relation, position)| {
                let is_held = views.is_held(None, relation);
                Some((update(relation, is_held)?, is_held, relation, *position))
            })
            .collect();
        let together: Vec<&Value> = updates.iter().map(|(update, ..)| update).collect();
        if together.len() > 1 && spicedb.write(&together).await.is_ok() {
            continue;
        }
        for (update, is_held, relation, position) in updates {
            let Err(reason) = spicedb.write(&[&update]).await else { continue };
            tracing::warn!("SpiceDB refused {update}: {reason:?}");
            // What it cannot take, it does not have.
            refused.extend(is_held.then(|| (relation.clone(), position)));
        }
    }
    refused
}

/// `None` for a relation that is not in SpiceDB's notation, which its template was warned of.
fn update(relation: &Relation, is_held: bool) -> Option<Value> {
    let (resource, subject, subject_relation) = relation.objects()?;
    let object = |(object_type, id): ObjectName| json!({"objectType": object_type, "objectId": id});
    Some(json!({
        "operation": if is_held { "OPERATION_TOUCH" } else { "OPERATION_DELETE" },
        "relationship": {
            "resource": object(resource),
            "relation": relation.relation,
            "subject": {"object": object(subject), "optionalRelation": subject_relation},
        },
    }))
}
