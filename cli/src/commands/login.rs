use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use termion::input::TermRead;

use super::arguments::Common;
use super::whoami;
use crate::client::{Client, Login, Problem, Target, variable};
use crate::display::text;
use crate::output;

/// RFC 8628's default between polls, which is also what `slow_down` adds.
const POLL_SECONDS: u64 = 5;

#[derive(Args)]
pub struct Options {
    /// The server's address [default: WEIR_URL, else that of the last login, else the local server]
    url: Option<String>,

    /// Log in with this key; `-` reads it from stdin [default: WEIR_API_KEY for its own server, else the server's identity provider]
    #[arg(long, value_name = "KEY")]
    key: Option<String>,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { url, key, common }: Options) -> Result<()> {
    let last_url = || Login::read().ok()??.url;
    let url = url.or_else(|| variable("WEIR_URL").or_else(last_url).filter(|_| !common.target.names_data()));
    let address = match &url {
        Some(url) => url.clone(),
        None => common.target.local()?.url,
    };
    // It belongs to WEIR_URL's server, or without that to the local one.
    let inherited = variable("WEIR_API_KEY").filter(|_| variable("WEIR_URL") == url);
    let api_key = match key.or(inherited) {
        Some(key) if key == "-" => read_key()?,
        Some(key) => key.trim().to_owned(),
        None => match at_provider(&Client::new(&address, "", None)?).await? {
            Some(key) => key,
            None => read_key()?,
        },
    };
    let identity = whoami::identify(&Client::new(&address, &api_key, None)?).await?;
    ensure!(identity["role"] != "agent", "that is an agent's credential; log in with a key");
    let data = url.is_none().then(|| common.target.directory()).transpose()?;
    let path = Login { url, data, api_key }.write()?;
    common.present(&identity, whoami::print);
    output::say(format!("Logged in. The key is kept in {}.", path.display()));
    Ok(())
}

fn read_key() -> Result<String> {
    let key = match io::stdin().is_terminal() {
        true => {
            output::say("Paste the key, which is not shown, and press Enter:");
            io::stdin().read_passwd(&mut io::stderr())?
        }
        false => TermRead::read_line(&mut io::stdin())?,
    };
    let key = key.unwrap_or_default().trim_start_matches('\u{feff}').trim().to_owned();
    ensure!(!key.is_empty(), "no key was given; pass one with --key, or on stdin");
    Ok(key)
}

/// `None` if the server has no provider.
async fn at_provider(client: &Client) -> Result<Option<String>> {
    let invitation = match client.post(client.route(&["oauth", "device"]), &json!({})).await {
        Err(error) if error.downcast_ref().is_some_and(Problem::is_not_found) => return Ok(None),
        outcome => outcome?,
    };
    let page = invitation["verification_uri_complete"]
        .as_str()
        .map_or_else(|| text(&invitation["verification_uri"]), str::to_owned);
    output::say(format!("Open {page} and confirm the code {}.", text(&invitation["user_code"])));
    let (began, lifetime) =
        (Instant::now(), Duration::from_secs(invitation["expires_in"].as_u64().unwrap_or_default()));
    let mut pause_seconds = invitation["interval"].as_u64().unwrap_or(POLL_SECONDS).max(1);
    while began.elapsed() < lifetime {
        tokio::time::sleep(Duration::from_secs(pause_seconds).min(lifetime)).await;
        let asking = json!({"device_code": invitation["device_code"]});
        let answer: Value = client.post(client.route(&["oauth", "device", "token"]), &asking).await?;
        match answer["status"].as_str() {
            Some("slow_down") => pause_seconds = pause_seconds.saturating_add(POLL_SECONDS),
            Some(_) => {}
            None => return Ok(Some(answer["key"].as_str().context("the server gave no key")?.to_owned())),
        }
    }
    bail!("the code was not confirmed in time; run `weir login` again")
}

pub async fn log_out(common: Common) -> Result<()> {
    let login = Login::read().ok().flatten();
    Login::remove()?;
    let was_logged_in = login.is_some();
    if let Some(login) = login
        && let Err(error) = end_key(login).await
        && !error.downcast_ref().is_some_and(Problem::is_final)
    {
        output::warn(format!("the server was not told, so the key holds there until it expires: {error:#}"));
    }
    common.present(&json!({"was_logged_in": was_logged_in}), |_| output::say("Logged out."));
    Ok(())
}

/// Only a key that a login made. One that was pasted in may be in use elsewhere.
async fn end_key(Login { url, data, api_key }: Login) -> Result<()> {
    let url = url.map_or_else(|| Target::with_data(data).local().map(|local| local.url), Ok)?;
    let client = Client::new(&url, &api_key, None)?;
    let identity = whoami::identify(&client).await?;
    match identity["expires_at"].is_string() {
        true => client.delete(client.route(&["v1", "keys", &text(&identity["key_id"])])).await,
        false => Ok(()),
    }
}
