use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};
use weir_engine::command::Command;
use weir_schemas::log::{Event, Resource};
use weir_schemas::requests::Message;
use weir_schemas::workspace::Today;
use weir_schemas::{Name, time};
use weir_workers::now;
use weir_workers::views::Query;

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{JSON, Route, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/messages", list, "List or search messages")
            .query("q", "Words to search for.")
            .query("thread_id", "Only this thread's.")
            .query("sender", "Only this person's.")
            .query("since", "A time or a date.")
            .query("until", "A time or a date.")
            .query("timezone", "The IANA time zone that days are counted in.")
            .paged()
            .answers_with(200, JSON, Box::new(messages_or_links)),
        post("/v1/messages", add, "Post a message").reads(Message::read).answers::<Message>(201),
        post("/v1/messages/verify", verify, "Check a message's signature")
            .keeps_no_receipt()
            .reads(Message::read_signed)
            .answers::<Verdict>(200),
    ]
}

fn messages_or_links(generator: &mut SchemaGenerator) -> Value {
    let link = json!({"type": "object", "required": ["$link"], "description": "For a message over 64 KiB."});
    json!({"type": "array", "items": {"anyOf": [generator.subschema_for::<Message>(), link]}})
}

async fn add(call: Call) -> Reply {
    let command = Command::PostMessage(Box::new(call.read(Message::read)?));
    let Resource::Message { position } = call.submit(command).await? else { return Err(reply::unexpected()) };
    let stored = call.worker().views().await.reader().get(position);
    let Some(Event::MessageReceived { message, .. }) = stored.map(|record| record.event) else {
        return Err(reply::unexpected());
    };
    reply::json(201, &call.worker().load(&message).await?)
}

async fn list(call: Call) -> Reply {
    let (views, today) = (call.views().await?, Today::new(now(), call.parsed("timezone", time::time_zone)?));
    let query = Query {
        text: call.parsed("q", Query::parse_text)?,
        thread: call.query("thread_id").map(Name::from),
        senders: call.query("sender").map(|sender| views.person(Some(&call.caller.tenant), &sender.into()).handles),
        since: call.parsed("since", |text| today.parse_moment(text))?,
        until: call.parsed("until", |text| today.parse_moment(text))?,
        skips_agents: false,
        before: call.position_cursor()?,
    };
    let mut reader = views.reader();
    call.page(views.search(&call.owner(), &query).filter_map(|position| {
        let Event::MessageReceived { message, .. } = reader.get(position)?.event else { return None };
        Some((position, message))
    }))
}

#[derive(Serialize, JsonSchema)]
struct Verdict {
    verified: bool,
    identity_fingerprint: Option<String>,
}

/// Says whether an agent that the caller can see signed this message.
async fn verify(call: Call) -> Reply {
    let message = call.read(Message::read_signed)?;
    let agent = call.views().await?.agent(&message.sender).filter(|agent| call.caller.sees(agent.tenant.as_ref()));
    let signer = agent.map(|agent| call.worker().identities().of(&agent.id)).filter(|key| key.has_signed(&message));
    let fingerprint = signer.map(|signer| signer.fingerprint());
    reply::json(200, &Verdict { verified: fingerprint.is_some(), identity_fingerprint: fingerprint })
}
