//! The `tool` command: a NATS tool worker that does as little as a tool can.

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::{Client, ConnectOptions, ServerAddr};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use percent_encoding::percent_decode_str;
use tokio::signal::unix::{SignalKind, signal};

/// What every step returns, on either engine: 100 bytes of JSON.
pub const OUTPUT: &str =
    "\"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\"";
const _: () = assert!(OUTPUT.len() == 100);

#[derive(clap::Args)]
pub struct Options {
    /// Such as nats://user:password@127.0.0.1:4222
    nats_url: String,
    /// Such as weir.default.tools.work
    subject: String,
    /// How long to take over each call
    #[arg(long, default_value = "0")]
    delay_ms: u64,
}

/// async-nats does not send the credentials of a URL by itself.
pub async fn connect(url: &str) -> Result<Client> {
    let address: ServerAddr = url.parse()?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let options = match (address.username(), address.password()) {
        (Some(user), Some(password)) => ConnectOptions::with_user_and_password(decode(user), decode(password)),
        _ => ConnectOptions::new(),
    };
    Ok(options.connect(&address).await?)
}

/// Prints a line once it is subscribed, and the count of calls served on each SIGUSR1.
pub async fn serve(Options { nats_url, subject, delay_ms }: Options) -> Result<()> {
    let mut asked = signal(SignalKind::user_defined1())?;
    let client = connect(&nats_url).await?;
    let mut calls = client.queue_subscribe(subject.clone(), "workers".into()).await?;
    client.flush().await?;
    println!("serving {subject}");
    let mut served = 0_u64;
    loop {
        tokio::select! {
            biased;
            call = calls.next() => if let Some(reply) = call.context("the subscription ended")?.reply {
                served += 1;
                let output = Bytes::from_static(OUTPUT.as_bytes());
                if delay_ms == 0 {
                    client.publish(reply, output).await?;
                } else {
                    let (client, delay) = (client.clone(), tokio::time::sleep(Duration::from_millis(delay_ms)));
                    tokio::spawn(delay.then(async move |()| client.publish(reply, output).await));
                }
            },
            _ = asked.recv() => println!("{served}"),
        }
    }
}
