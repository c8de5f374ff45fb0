//! Logging in at an OpenID Connect provider, by the device flow of RFC 8628. The server is the provider's client, so
//! the client secret stays here, and the command line never holds a token of the provider's.

mod rules;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::{Method, RequestBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::{Url, form_urlencoded};
use weir_schemas::names::excerpt;
use weir_schemas::time::parse_duration_ms;
use weir_schemas::tool::secret_name;
use weir_schemas::{Refusal, limits};
use weir_workers::{ClientCache, Roles, is_loopback};

pub use self::rules::Person;
use self::rules::Rule;

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const PATIENCE: Duration = Duration::from_secs(20);

/// The `[login]` table of the configuration file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoginTable {
    issuer: String,
    client_id: String,
    client_secret: Option<String>,
    scopes: Option<Vec<String>>,
    user_claim: Option<String>,
    lifetime: Option<String>,
    rules: Vec<Rule>,
}

pub struct Provider {
    table: LoginTable,
    pub(crate) lifetime_ms: u64,
    clients: ClientCache,
    discovered: OnceCell<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    device_authorization_endpoint: Option<String>,
    token_endpoint: String,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    device_code: String,
    user_code: String,
    // Google has its own name for it.
    #[serde(alias = "verification_url")]
    verification_uri: String,
    verification_uri_complete: Option<String>,
    expires_in: u64,
    interval: Option<u64>,
}

pub enum Progress {
    Pending,
    SlowDown,
    Done(Person),
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(502, "provider_failed", format!("the identity provider {cause}"))
}

/// TLS is all that vouches for the provider's answers.
fn trusted_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)))
}

impl LoginTable {
    /// The provider is not asked anything until somebody logs in.
    pub fn settle(mut self, roles: &Roles) -> Result<Provider> {
        trusted_url(&self.issuer).context("`issuer` must be an https:// address")?;
        if let Some(name) = self.client_secret.as_deref().and_then(secret_name) {
            let value =
                std::env::var(name).ok().with_context(|| format!("`client_secret` names {name}, which is not set"))?;
            self.client_secret = Some(value.trim().to_owned());
        }
        ensure!(!self.rules.is_empty(), "there are no `rules`, so nobody could log in");
        for (number, rule) in (1..).zip(&self.rules) {
            rule.check(roles).with_context(|| format!("rule {number}"))?;
        }
        let lifetime_ms = parse_duration_ms(self.lifetime.as_deref().unwrap_or("12h"));
        let lifetime_ms = lifetime_ms.map_err(|cause| anyhow!("`lifetime`: {cause}"))?;
        Ok(Provider { table: self, lifetime_ms, clients: ClientCache::default(), discovered: OnceCell::new() })
    }
}

impl Provider {
    fn request(&self, method: Method, address: &str) -> Result<RequestBuilder, Refusal> {
        let url = trusted_url(address).ok_or_else(|| failed("names an endpoint that is not https://"))?;
        Ok(self.clients.get(&url, |builder| builder.timeout(PATIENCE)).map_err(failed)?.request(method, url))
    }

    async fn discover(&self) -> Result<&Metadata, Refusal> {
        let issuer = self.table.issuer.trim_end_matches('/');
        let discovering = || async {
            let request = self.request(Method::GET, &format!("{issuer}/.well-known/openid-configuration"))?;
            let metadata: Metadata = parse(read(request).await?)?;
            match metadata.issuer.trim_end_matches('/') == issuer {
                true => Ok(metadata),
                false => Err(failed(format_args!("calls itself {}; set `issuer` to that", excerpt(&metadata.issuer)))),
            }
        };
        self.discovered.get_or_try_init(discovering).await
    }

    async fn post(&self, endpoint: &str, fields: &[(&str, &str)]) -> Result<Value, Refusal> {
        let (metadata, LoginTable { client_id, client_secret, .. }) = (self.discover().await?, &self.table);
        let mut request = self.request(Method::POST, endpoint)?;
        let mut fields = [fields, &[("client_id", client_id)]].concat();
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        match client_secret {
            Some(secret)
                if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) =>
            {
                let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(client_id), Some(encode(secret)));
            }
            Some(secret) => fields.push(("client_secret", secret)),
            None => {}
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        read(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await
    }

    pub(crate) async fn invite(&self) -> Result<Invitation, Refusal> {
        let endpoint = self.discover().await?.device_authorization_endpoint.as_ref();
        let scope = self.table.scopes.as_ref().map_or("openid email profile".to_owned(), |scopes| scopes.join(" "));
        parse(self.post(endpoint.ok_or_else(|| failed("has no device flow"))?, &[("scope", &scope)]).await?)
    }

    pub(crate) async fn poll(&self, device_code: &str) -> Result<Progress, Refusal> {
        let metadata = self.discover().await?;
        let answer =
            self.post(&metadata.token_endpoint, &[("grant_type", DEVICE_GRANT), ("device_code", device_code)]).await?;
        match answer["error"].as_str() {
            Some("authorization_pending") => return Ok(Progress::Pending),
            Some("slow_down") => return Ok(Progress::SlowDown),
            Some("access_denied") => {
                return Err(Refusal::new(403, "login_refused", "the login was denied at the provider"));
            }
            Some("expired_token" | "invalid_grant") => {
                return Err(Refusal::new(400, "login_expired", "the code has expired or been used; log in again"));
            }
            _ => {}
        }
        #[derive(Deserialize)]
        struct Tokens {
            id_token: String,
        }
        let claims = self.claims_of(&parse::<Tokens>(answer)?.id_token, &metadata.issuer)?;
        rules::identify(&self.table.rules, self.table.user_claim.as_deref().unwrap_or("email"), &claims)
            .map(Progress::Done)
    }

    /// It came straight from the token endpoint, so TLS stands in for its signature (OpenID Connect Core, 3.1.3.7).
    fn claims_of(&self, id_token: &str, issuer: &str) -> Result<Value, Refusal> {
        let payload = id_token.split('.').nth(1).and_then(|payload| URL_SAFE_NO_PAD.decode(payload).ok());
        let claims: Value = payload.and_then(|payload| serde_json::from_slice(&payload).ok()).unwrap_or_default();
        let is_own = |audience: &Value| *audience == *self.table.client_id;
        let checks = [
            ("iss", claims["iss"] == issuer),
            ("aud", is_own(&claims["aud"]) || claims["aud"].as_array().is_some_and(|all| all.iter().any(is_own))),
            ("azp", claims["azp"].is_null() || is_own(&claims["azp"])),
            ("exp", claims["exp"].as_f64().is_some_and(|seconds| seconds * 1e3 > weir_workers::now().0 as f64)),
        ];
        match checks.into_iter().find(|(_, holds)| !holds) {
            Some((claim, _)) => Err(failed(format_args!("gave an ID token whose `{claim}` is wrong"))),
            None => Ok(claims),
        }
    }
}

/// OAuth's errors are JSON too, whatever their status.
async fn read(request: RequestBuilder) -> Result<Value, Refusal> {
    let lost = |error: reqwest::Error| failed(format_args!("cannot be reached: {}", anyhow!(error).root_cause()));
    let (mut response, mut body) =
        (request.header("accept", "application/json").send().await.map_err(lost)?, Vec::new());
    while body.len() <= limits::CHAT_BYTES
        && let Some(chunk) = response.chunk().await.map_err(lost)?
    {
        body.extend_from_slice(&chunk);
    }
    serde_json::from_slice(&body).map_err(|_| failed(format_args!("answered {}, and not with JSON", response.status())))
}

fn parse<T: serde::de::DeserializeOwned>(answer: Value) -> Result<T, Refusal> {
    if let Some(error) = answer["error"].as_str() {
        return Err(failed(format_args!(
            "refused: {error:.100} {:.300}",
            answer["error_description"].as_str().unwrap_or_default()
        )));
    }
    serde_json::from_value(answer).map_err(|error| failed(format_args!("gave an answer that weir cannot use: {error}")))
}
