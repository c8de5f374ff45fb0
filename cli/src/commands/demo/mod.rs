//! A real server in a temporary directory, and a story told on it.

mod story;
mod word_counter;

use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use self::story::Story;
use crate::client::Client;
use crate::output::{self, FAINT, PLAIN, STRONG, Text};
use crate::serve;

const USUAL_ADDRESS: &str = "127.0.0.1:8080";
const ANY_FREE_ADDRESS: &str = "127.0.0.1:0";

#[derive(Args)]
pub struct Options {
    /// End after the story, rather than keep serving
    #[arg(long)]
    exit: bool,
}

pub async fn run(options: Options) -> Result<()> {
    crate::logging::log_to_stderr("warn");
    // Listening from the start means that an early Ctrl-C still removes the directory.
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut stop_requested = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };

    let directory = tempfile::Builder::new().prefix("weir-demo-").tempdir()?;
    let server = tokio::select! {
        server = start_server(directory.path()) => server?,
        () = stop_requested() => bail!("interrupted"),
    };
    let outcome = tokio::select! {
        outcome = perform(&server, options.exit) => outcome,
        () = stop_requested() => Err(anyhow!("interrupted")),
    };
    if outcome.is_ok() && !options.exit {
        return server.run_until_signal().await;
    }
    outcome.and(server.stop().await)
}

async fn start_server(directory: &Path) -> Result<serve::Server> {
    let start_on = |address: &str| {
        serve::start(serve::Options {
            data: Some(directory.into()),
            listen: Some(address.into()),
            ..Default::default()
        })
    };
    if TcpListener::bind(USUAL_ADDRESS).is_ok() {
        match start_on(USUAL_ADDRESS).await {
            // Another program took the port in between.
            Err(_) if TcpListener::bind(USUAL_ADDRESS).is_err() => {}
            outcome => return outcome,
        }
    }
    start_on(ANY_FREE_ADDRESS).await
}

async fn perform(server: &serve::Server, exit: bool) -> Result<()> {
    let connection = &server.connection;
    let client = Client::new(&connection.url, &connection.api_key, None)?;
    let nats = connect_to_nats(connection.nats_url.as_deref().context("the demo needs the managed broker")?).await?;
    word_counter::serve(&nats).await?;
    output::print(format!(
        "weir is up at {}, on a NATS broker of its own, with its data in a temporary folder.",
        connection.url
    ));
    let run = Story { client, nats }.tell().await?;
    if exit { Ok(()) } else { print_invitation(server, &run) }
}

async fn connect_to_nats(address: &str) -> Result<async_nats::Client> {
    let url = url::Url::parse(address)?;
    let (user, password) = (url.username().to_owned(), url.password().unwrap_or_default().to_owned());
    Ok(async_nats::ConnectOptions::with_user_and_password(user, password).connect(address).await?)
}

fn print_invitation(server: &serve::Server, run: &str) -> Result<()> {
    let connection = &server.connection;
    // After `cargo run` there is no `weir` on PATH.
    let binary = std::env::current_exe()?;
    let folder = binary.parent().unwrap_or(&binary).to_string_lossy().replace('\'', r"'\''");
    let message = r#"{"thread_id": "ops", "sender": "pager", "text": "Search is down too"}"#;
    // The user's own key may open other servers too, so it stays off the screen.
    let is_users_own = std::env::var("WEIR_ADMIN_KEY").is_ok_and(|key| key.trim() == connection.api_key);
    let key = if is_users_own { "\"$WEIR_ADMIN_KEY\"" } else { &connection.api_key };
    let commands = [
        format!("export PATH='{folder}':\"$PATH\" WEIR_URL={} WEIR_API_KEY={key}", connection.url),
        "weir status".to_owned(),
        "weir spawn greeter --task you".to_owned(),
        format!(
            r#"curl -sS "$WEIR_URL/v1/messages" -H "Authorization: Bearer $WEIR_API_KEY" -H 'Content-Type: application/json' -d '{message}'"#
        ),
        "weir runs on-call".to_owned(),
        format!("weir trace {run}"),
        format!("weir replay {run}"),
        "weir events --follow --after latest".to_owned(),
    ];
    output::print(Text::styled(STRONG, "\nYour turn. In another terminal:\n"));
    commands.iter().for_each(|command| output::print(Text::styled(PLAIN, format!("    {command}"))));
    output::print("");
    server.print_sign_in_link();
    output::print(Text::styled(FAINT, "\nCtrl-C here stops the server and deletes its data."));
    Ok(())
}
