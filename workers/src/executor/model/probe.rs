//! Whether the model can be asked at all, found out without spending a token.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use weir_schemas::log::ModelApi;

use super::Model;

impl Model {
    /// Its name, and whether its server lists it. Fails if that cannot be reached, or refuses the key.
    pub async fn probe(&self) -> Result<(&str, bool)> {
        let settings = &self.settings;
        let mut url = settings.endpoint.join(if settings.api == ModelApi::OpenAi { "../models" } else { "models" })?;
        url.set_query(settings.endpoint.query());
        let origin = url.origin().ascii_serialization();
        let client = self.clients.get(&url, true).map_err(|failure| anyhow!(failure.message))?;
        let sent = self.authorize(client.get(url)).send().await;
        let response = sent.map_err(|error| anyhow!("cannot reach {origin}: {}", anyhow!(error).root_cause()))?;
        let status = response.status();
        ensure!(!matches!(status.as_u16(), 401 | 403), "{origin} refuses the key ({status})");
        ensure!(!status.is_server_error(), "{origin} answered {status}");
        let listing: Value = response.json().await.unwrap_or_default();
        let is_listed =
            listing["data"].as_array().is_some_and(|all| all.iter().any(|model| model["id"] == *settings.name));
        Ok((&settings.name, is_listed))
    }
}
