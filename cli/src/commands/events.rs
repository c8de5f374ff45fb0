use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use serde_json::Value;

use super::arguments::{Common, identifier};
use crate::client::{Client, EventStream, Problem, Route};
use crate::display::{print_event, text};
use crate::output;

const RECONNECT_DELAY: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Options {
    /// Only this agent's events
    #[arg(value_parser = identifier)]
    agent: Option<String>,

    /// Only this run's events
    #[arg(long, value_parser = identifier, conflicts_with = "agent")]
    run: Option<String>,

    /// Only events of this type, such as run.failed
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,

    /// Start after the event with this id; with --follow, `latest` leaves out the past
    #[arg(long, value_name = "ID")]
    after: Option<String>,

    /// Keep printing new events; with --json, one object to a line
    #[arg(long, short)]
    follow: bool,

    #[command(flatten)]
    common: Common,
}

impl Options {
    fn route(&self, client: &Client) -> Route {
        let route = match (&self.agent, &self.run) {
            (Some(agent), _) => client.route(&["v1", "agents", agent, "events"]),
            (None, Some(run)) => client.route(&["v1", "runs", run, "events"]),
            (None, None) => client.route(&["v1", "events"]),
        };
        route.with_optional("type", self.event_type.as_deref()).with_optional("after", self.after.as_deref())
    }
}

pub async fn run(options: Options) -> Result<()> {
    if !options.follow && options.after.as_deref() == Some("latest") {
        clap::Error::raw(ErrorKind::MissingRequiredArgument, "`--after latest` needs --follow\n").exit();
    }
    if options.follow { follow(options).await } else { list(options).await }
}

/// Prints as it reads, the JSON array too: a log may be far larger than memory.
async fn list(options: Options) -> Result<()> {
    let client = options.common.connect()?;
    let mut is_first = true;
    let print = |event: Value| {
        match options.common.json {
            true => output::print(format!("{}{event}", if is_first { '[' } else { ',' })),
            false => print_event(&event),
        }
        is_first = false;
        if output::is_closed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    client.for_each(options.route(&client), None, print).await?;
    if options.common.json {
        output::print(if is_first { "[]" } else { "]" });
    }
    Ok(())
}

async fn follow(mut options: Options) -> Result<()> {
    let (client, mut stream) = open(&options).await?;
    options.after = stream.after.take().or(options.after);
    loop {
        while let Some(event) = stream.next().await? {
            match options.common.json {
                _ if !client.is_in_tenant(&event) => {}
                true => output::print(event.to_string()),
                false => print_event(&event),
            }
            if output::is_closed() {
                return Ok(());
            }
            options.after = Some(text(&event["id"]));
        }
        output::say("The connection was lost; trying to resume.");
        stream = loop {
            tokio::time::sleep(RECONNECT_DELAY).await;
            match open(&options).await {
                Ok((_, stream)) => break stream,
                Err(error) if error.downcast_ref().is_some_and(Problem::is_final) => return Err(error),
                Err(_) => {}
            }
        };
        output::say("Resumed.");
    }
}

/// Looks for the server anew each time, because a restarted one may be on another port.
async fn open(options: &Options) -> Result<(Client, EventStream)> {
    let client = options.common.connect()?;
    let stream = EventStream::open(&client, options.route(&client)).await?;
    Ok((client, stream))
}
