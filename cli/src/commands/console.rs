use anyhow::Result;
use serde_json::json;

use super::arguments::Common;
use crate::display::text;
use crate::output;

pub async fn run(common: Common) -> Result<()> {
    let client = common.connect()?;
    let link = client.post(client.route(&["v1", "sign-in-links"]), &json!({})).await?;
    let url = format!("{}{}", client.url(), text(&link["path"]));
    common.present(&json!({"url": url, "expires_at": link["expires_at"]}), |_| output::print(&url));
    Ok(())
}
