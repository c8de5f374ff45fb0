//! The inbox: commands published on NATS. The log records how far it has been read, with each command's effect.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Stream};
use weir_engine::command::{Caller, Command, Idempotency, InboxTicket, Input, Request};
use weir_schemas::log::{InboxCursor, Role};
use weir_schemas::names::{check_name, excerpt};
use weir_schemas::reader::{self, Node, choose};
use weir_schemas::requests::{Message, Spawn, read_input};
use weir_schemas::{Digest, Id, Name, Raw, Refusal};

use crate::Worker;
use crate::jetstream::{Account, Tail, led_info, pause_after};
use crate::leadership::{Door, Reply, Submission};

/// Past this, publishers are refused.
const UNREAD_MESSAGES: i64 = 10_000_000;
const TRIM_PAUSE: Duration = Duration::from_secs(5);

pub async fn stream(account: &Account) -> Result<Stream> {
    account
        .stream(
            "INBOX",
            "in.>",
            Config { max_messages: UNREAD_MESSAGES, discard: DiscardPolicy::New, ..Config::default() },
        )
        .await
}

pub async fn run(worker: Arc<Worker>, door: Door, mut cursor: InboxCursor) {
    while !door.internal.is_closed() {
        if let Err(error) = read(&worker, &door, &mut cursor).await {
            pause_after("the inbox", error).await;
        }
    }
}

async fn read(worker: &Worker, door: &Door, cursor: &mut InboxCursor) -> Result<()> {
    let stream = stream(&worker.public).await?;
    let stream_created_ns = stream.cached_info().created.unix_timestamp_nanos();
    if cursor.stream_created_ns != stream_created_ns {
        *cursor = InboxCursor { stream_created_ns, sequence: 0 };
    }
    let (mut tail, prefix) = (Tail::new(&worker.public, stream.clone(), cursor.sequence), worker.public.subject("in."));
    let mut trims = tokio::time::interval_at(tokio::time::Instant::now() + TRIM_PAUSE, TRIM_PAUSE);
    trims.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            (sequence, message) = tail.next() => {
                let next = InboxCursor { sequence, ..*cursor };
                let input = Input::Request(Box::new(request(worker, &prefix, &message, next).await));
                ensure!(door.internal.send(Submission { input: Some(input), reply: None }).await.is_ok(), "the term is over");
                *cursor = next;
            }
            _ = trims.tick() => trim(&stream, door, *cursor).await?,
        }
    }
}

/// Removes what has been read, once that is committed.
async fn trim(stream: &Stream, door: &Door, cursor: InboxCursor) -> Result<()> {
    let info = led_info(stream).await?;
    ensure!(info.created.unix_timestamp_nanos() == cursor.stream_created_ns, "the stream was made anew");
    if info.state.messages > 0 && info.state.first_sequence <= cursor.sequence {
        let Some(Reply::Decided { .. }) = door.ask(None).await else { bail!("the term is over") };
        stream.purge().sequence(cursor.sequence + 1).await?;
    }
    Ok(())
}

async fn request(worker: &Worker, prefix: &str, message: &async_nats::Message, cursor: InboxCursor) -> Request {
    let address = message.subject.strip_prefix(prefix).unwrap_or_default();
    let (tenant, kind) = address.split_once('.').unwrap_or((address, ""));
    let request_id = message.headers.as_ref().and_then(|headers| headers.get(NATS_MESSAGE_ID)).map(|id| id.as_str());
    let (tenant, command) = match check_name(tenant) {
        Ok(()) => (Name::from(tenant), command(worker, &tenant.into(), kind, &message.payload).await),
        Err(cause) => {
            (Name::default(), Err(Refusal::new(400, "invalid_subject", format!("the tenant in the subject {cause}"))))
        }
    };
    // The broker drops a repeat for two minutes; this covers a day.
    let idempotency = request_id.map(|id| Idempotency {
        key: Digest::of(&[b"inbox", tenant.as_bytes(), id.as_bytes()]),
        request: Digest::of(&[kind.as_bytes(), &message.payload]),
    });
    let trace = worker.caller_span(|| {
        let mut headers = message.headers.iter().flat_map(|headers| headers.iter());
        Some(headers.find(|(name, _)| name.to_string().eq_ignore_ascii_case("traceparent"))?.1.first()?.as_str())
    });
    Request {
        caller: Caller { trace, ..Caller::new(Role::Member, tenant, None) },
        command: command.unwrap_or_else(Command::Unreadable),
        idempotency,
        inbox: Some(InboxTicket {
            cursor,
            command: excerpt(kind).into(),
            request_id: request_id.map(|id| excerpt(id).into()),
        }),
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Spawn,
    Run,
    Message,
    Signal,
}

async fn command(worker: &Worker, tenant: &Name, kind: &str, payload: &[u8]) -> Result<Command, Refusal> {
    const KINDS: &[(&str, Kind)] =
        &[("spawn", Kind::Spawn), ("run", Kind::Run), ("message", Kind::Message), ("signal", Kind::Signal)];
    let kind = choose(kind, KINDS)
        .map_err(|cause| Refusal::new(400, "invalid_subject", format!("the end of the subject, {cause}")))?;
    let body = Raw::parse_body(payload)?;
    let keep = |raw| worker.objects.keep(Some(tenant), raw);
    Ok(match kind {
        Kind::Message => Command::PostMessage(Box::new(reader::read(&body, Message::read)?)),
        Kind::Spawn => {
            let (mut spawn, input) = reader::read(&body, Spawn::read)?;
            if spawn.role.is_some() {
                return Err(Refusal::invalid("/role", "needs a key that may take it, so send this spawn over HTTP"));
            }
            if let Some(input) = input {
                spawn.input = Some(keep(input).await);
            }
            Command::Spawn(Box::new(spawn))
        }
        Kind::Run => {
            let (agent, input) = reader::read(&body, |node| {
                let mut fields = node.fields()?;
                let input = read_input(&mut fields);
                Some((fields.required("agent_id")?.label()?, input))
            })?;
            Command::StartRun { agent, input: keep(input).await }
        }
        Kind::Signal => {
            let (run, name, body) = reader::read(&body, read_signal)?;
            let first = worker.first_record(run).await.filter(|first| first.record.tenant.as_ref() == Some(tenant));
            first.ok_or_else(|| Refusal::not_found("run", run))?;
            Command::Signal { run, name, body: keep(body).await }
        }
    })
}

/// The signal's body is what is left without `run_id` and `name`. A body that is no object goes in `body`, alone.
fn read_signal(node: Node) -> Option<(Id, Name, Raw)> {
    let mut fields = node.fields()?;
    let run = fields
        .required("run_id")
        .and_then(|node| node.parsed(|text| Id::parse(text).ok_or_else(|| "is not a run's id".to_owned())));
    let name = fields.required("name").and_then(|node| node.label());
    fields.ignore_rest();
    let rest: Vec<(Name, Raw)> = node
        .entries()?
        .into_iter()
        .filter(|(key, _)| key != "run_id" && key != "name")
        .map(|(key, value)| (key, value.raw()))
        .collect();
    let body = match &rest[..] {
        [(key, body)] if key == "body" => body.clone(),
        _ => Raw::object(rest.iter().map(|(key, value)| (key.as_str(), value))),
    };
    Some((run?, name?, body))
}
