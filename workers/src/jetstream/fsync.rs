//! Whether the brokers fsync before they acknowledge. An ordinary account is not told, so this asks for their
//! JetStream reports: over NATS, which works if the account imports that service, and at their monitoring addresses.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::Value;

use super::{Access, Account};

const REPORT_SUBJECT: &str = "$SYS.REQ.SERVER.PING.JSZ";
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, PartialEq)]
pub enum Fsync {
    /// Every broker that answered has `sync_interval: always`.
    Always,
    /// The brokers that have not.
    Lacking(Vec<String>),
    Unseen,
}

/// Fails if the broker cannot be reached or is too old, or if there are `monitor_urls` and none of them answers.
pub async fn probe_fsync(private: &Access, monitor_urls: &[String]) -> Result<Fsync> {
    let account = Account::connect(private, "").await?;
    let (mut reports, monitored) = tokio::try_join!(over_nats(&account), over_http(monitor_urls))?;
    reports.extend(monitored);
    // A broker without JetStream stores nothing.
    reports.retain(|(_, report)| report["config"]["store_dir"].is_string());
    let lacking = reports.iter().filter(|(_, report)| report["config"]["sync_always"] != true);
    let mut lacking: Vec<String> = lacking.map(|(name, _)| name.clone()).collect();
    lacking.sort();
    Ok(match (reports.is_empty(), lacking.is_empty()) {
        (true, _) => Fsync::Unseen,
        (false, true) => Fsync::Always,
        (false, false) => Fsync::Lacking(lacking),
    })
}

async fn over_nats(Account { client, .. }: &Account) -> Result<Vec<(String, Value)>> {
    let inbox = client.new_inbox();
    let mut replies = client.subscribe(inbox.clone()).await?;
    client.publish_with_reply(REPORT_SUBJECT, inbox, Default::default()).await?;
    let (mut reports, mut brokers) = (Vec::new(), 1);
    while reports.len() < brokers {
        // A broker that is down does not keep weir from starting.
        let patience = if reports.is_empty() { PATIENCE } else { PATIENCE / 3 };
        let Ok(Some(reply)) = tokio::time::timeout(patience, replies.next()).await else { break };
        // "No responders" has no body.
        let Ok(reply) = serde_json::from_slice::<Value>(&reply.payload) else { break };
        brokers = brokers.max(reply["data"]["meta_cluster"]["cluster_size"].as_u64().unwrap_or(1) as usize);
        reports.push((reply["server"]["name"].as_str().unwrap_or_default().to_owned(), reply["data"].clone()));
    }
    Ok(reports)
}

async fn over_http(urls: &[String]) -> Result<Vec<(String, Value)>> {
    let (mut reports, mut faults) = (Vec::new(), Vec::new());
    for answer in join_all(urls.iter().map(|url| report_at(url))).await {
        match answer {
            Ok(report) => reports.push(report),
            Err(error) => faults.push(format!("{error:#}")),
        }
    }
    ensure!(urls.is_empty() || !reports.is_empty(), "{}", faults.join("; "));
    faults.iter().for_each(|fault| tracing::warn!("{fault}"));
    Ok(reports)
}

async fn report_at(text: &str) -> Result<(String, Value)> {
    let url = url::Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("a broker's monitoring address must be like http://host:8222")?;
    let name = url.origin().ascii_serialization();
    let fetch = async {
        let client = weir_launchers::client_for(&url).no_proxy().timeout(PATIENCE);
        let response = client.build()?.get(url.join("jsz")?).send().await.map_err(reqwest::Error::without_url)?;
        let report: Value = response.json().await.unwrap_or_default();
        ensure!(report["server_id"].is_string(), "it is not the monitoring port of a nats-server");
        Ok(report)
    };
    let report = fetch.await.with_context(|| format!("cannot ask {name} whether it fsyncs"))?;
    Ok((name, report))
}
