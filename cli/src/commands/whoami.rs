use anyhow::Result;
use serde_json::Value;

use super::arguments::Common;
use crate::client::Client;
use crate::display::{items, local_time, print_fields, text};

pub async fn run(common: Common) -> Result<()> {
    common.present(&identify(&common.connect()?).await?, print);
    Ok(())
}

pub async fn identify(client: &Client) -> Result<Value> {
    let mut identity = client.get(client.route(&["v1", "whoami"])).await?;
    anyhow::ensure!(identity["role"].is_string(), "{} does not answer as a weir server does", client.url());
    identity["url"] = client.url().into();
    Ok(identity)
}

pub fn print(identity: &Value) {
    let labels = [("server", "url"), ("role", "role"), ("tenant", "tenant_id"), ("user", "user_id")];
    let others: Vec<String> =
        items(&identity["roles"]).iter().filter(|role| **role != identity["role"]).map(text).collect();
    let more = [("may act as", others.join(", ")), ("expires", local_time(&identity["expires_at"]))];
    print_fields(labels.map(|(label, field)| (label, text(&identity[field]))).into_iter().chain(more));
}
