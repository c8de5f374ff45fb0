//! `web_search`, on SearXNG's JSON API or Brave's.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::ACCEPT;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use weir_engine::command::CallOutcome;
use weir_engine::effect::ToolCall;
use weir_schemas::names::excerpt;
use weir_schemas::reader::choose;
use weir_schemas::tool::read_arguments;
use weir_schemas::{Failure, Raw};

use super::call::{self, Attempt};
use super::secrets::Secrets;
use super::services::{one_line, setting};
use super::{Shared, http};

const BRAVE_URL: &str = "https://api.search.brave.com/res/v1/web";
/// Brave refuses a longer query.
const QUERY_WORDS: usize = 50;
const QUERY_CHARACTERS: usize = 400;
const DEFAULT_COUNT: u64 = 5;
/// The ranges that both providers document, with Brave's word for each.
const TIME_RANGES: [(&str, &str); 3] = [("day", "pd"), ("month", "pm"), ("year", "py")];

/// The `[search]` table of the configuration file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchTable {
    provider: Option<String>,
    url: Option<String>,
    key: Option<String>,
}

pub struct Search {
    url: Url,
    provider: Provider,
}

enum Provider {
    Searxng,
    Brave { key: String },
}

impl SearchTable {
    /// Each `WEIR_SEARCH_*` variable wins over its key.
    pub fn settle(self) -> Result<Option<Search>> {
        let (url, key) = (setting("WEIR_SEARCH_URL", self.url), setting("WEIR_SEARCH_KEY", self.key));
        let is_brave = match setting("WEIR_SEARCH_PROVIDER", self.provider) {
            Some(name) => choose(&name, &[("searxng", false), ("brave", true)])
                .map_err(|cause| anyhow!("the search provider {cause}"))?,
            None if url.is_none() && key.is_none() => return Ok(None),
            None => key.is_some(),
        };
        let (provider, url) = if is_brave {
            let key = key.context("Brave needs WEIR_SEARCH_KEY, or `key` under [search]")?;
            ensure!(key.bytes().all(|byte| byte.is_ascii_graphic()), "the search key must be ASCII, with no spaces");
            (Provider::Brave { key }, url.unwrap_or_else(|| BRAVE_URL.to_owned()))
        } else {
            (Provider::Searxng, url.context("SearXNG needs WEIR_SEARCH_URL, or `url` under [search]")?)
        };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.context("the search URL must start with http:// or https://")?;
        url.set_path(&format!("{}/search", url.path().trim_end_matches('/').trim_end_matches("/search")));
        Ok(Some(Search { url, provider }))
    }
}

pub fn not_configured() -> Failure {
    let remedy = "set WEIR_SEARCH_URL to a SearXNG server, or WEIR_SEARCH_KEY to a Brave Search key, for `weir serve`";
    Failure::new("search_not_configured", format!("no search provider is configured: {remedy}"))
}

struct Query {
    words: String,
    count: u64,
    time_range: Option<(&'static str, &'static str)>,
}

pub async fn send(shared: &Shared, call: &ToolCall, args: Raw) -> Attempt {
    let search = shared.worker.services.search.as_ref().ok_or_else(|| CallOutcome::Failed(not_configured()))?;
    let query = read_query(&args).map_err(CallOutcome::Failed)?;
    let (client, secrets) = (shared.clients.get(&search.url, true).map_err(CallOutcome::Failed)?, search.secrets());
    let request = search.request(client, &query).header(ACCEPT, "application/json").build();
    let unbuilt = |error: reqwest::Error| Failure::new("tool_error", error.without_url().to_string());
    let request = request.map_err(unbuilt).map_err(CallOutcome::Failed)?;
    let (_, body) = http::exchange(shared, call, client, request, &secrets).await.map_err(|outcome| match outcome {
        CallOutcome::Failed(failure) if matches!(search.provider, Provider::Searxng) => {
            let hint = "check the search URL, and that `json` is among `search.formats` in SearXNG's settings.yml";
            CallOutcome::Failed(Failure { message: format!("{} ({hint})", failure.message), ..failure })
        }
        other => other,
    })?;
    let reply = secrets.redact_json(call::parse_reply(call, &body)?).decode().unwrap_or_default();
    Ok(Raw::of(&json!({"query": query.words, "results": search.results(&reply, query.count)?})))
}

fn read_query(args: &Raw) -> Result<Query, Failure> {
    let shorten = |text: &str| {
        let words = one_line(text).split(' ').take(QUERY_WORDS).collect::<Vec<_>>().join(" ");
        if words.is_empty() {
            Err("must not be blank".to_owned())
        } else {
            Ok(words.chars().take(QUERY_CHARACTERS).collect())
        }
    };
    read_arguments(args, |fields| {
        let count = fields.integer("count", 1..=20).unwrap_or(DEFAULT_COUNT);
        let time_range = fields.choice("time_range", &TIME_RANGES.map(|range| (range.0, range)));
        Some(Query { words: fields.required("query")?.parsed(shorten)?, count, time_range })
    })
}

impl Search {
    fn secrets(&self) -> Secrets {
        let secret = match &self.provider {
            Provider::Brave { key } => Some(key.as_str()),
            Provider::Searxng => self.url.password(),
        };
        Secrets::new(secret.map(|secret| ("key".into(), secret.to_owned())).into_iter().collect())
    }

    fn request(&self, client: &Client, query: &Query) -> RequestBuilder {
        let request = client.get(self.url.clone());
        match &self.provider {
            Provider::Searxng => {
                // SearXNG takes a word that starts so for an order: to use an engine, a language or a timeout, or to redirect.
                let plain = |word: &str| {
                    if word.starts_with(['!', ':', '<', '?']) { format!("\"{word}\"") } else { word.to_owned() }
                };
                let words = query.words.split(' ').map(plain).collect::<Vec<_>>().join(" ");
                let request = request.query(&[("q", words.as_str()), ("format", "json")]);
                request.query(query.time_range.map(|(range, _)| ("time_range", range)).as_slice())
            }
            Provider::Brave { key } => request
                .header("x-subscription-token", key)
                .query(&[("q", query.words.as_str()), ("count", &query.count.to_string())])
                .query(&[("result_filter", "web"), ("text_decorations", "false")])
                .query(query.time_range.map(|(_, range)| ("freshness", range)).as_slice()),
        }
    }

    fn results(&self, reply: &Value, count: u64) -> Result<Vec<Value>, CallOutcome> {
        let (found, snippet, published, is_html) = match self.provider {
            Provider::Searxng => (&reply["results"], "content", "publishedDate", false),
            Provider::Brave { .. } => (&reply["web"]["results"], "description", "page_age", true),
        };
        let found = match found.as_array() {
            Some(found) => found.as_slice(),
            // Brave leaves `web` out when it finds nothing.
            None if reply["type"] == "search" => &[],
            None => {
                let message = "the search provider's reply holds no list of results; check the search URL and provider";
                return Err(CallOutcome::Failed(Failure::new("invalid_output", message)));
            }
        };
        let unresponsive = &reply["unresponsive_engines"];
        if found.is_empty() && !unresponsive[0].is_null() {
            let engines = excerpt(&unresponsive.to_string());
            return Err(call::unknown(
                "tool_error",
                format!("SearXNG found nothing, and some engines failed: {engines}"),
            ));
        }
        let text = |value: &Value| {
            let text = value.as_str().unwrap_or_default();
            one_line(&if is_html { html_escape::decode_html_entities(text) } else { text.into() })
        };
        let mut seen = HashSet::new();
        let citable = found.iter().filter_map(|result| {
            let url =
                Url::parse(result["url"].as_str()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
            seen.insert(url.clone()).then(|| (String::from(url), result))
        });
        let shape = |(number, (url, result)): (u64, (String, &Value))| {
            let title = Some(text(&result["title"])).filter(|title| !title.is_empty()).unwrap_or_else(|| url.clone());
            let (snippet, published) = (text(&result[snippet]), result[published].as_str());
            json!({"number": number, "title": title, "url": url, "snippet": snippet, "published": published})
        };
        Ok((1..=count).zip(citable).map(shape).collect())
    }
}
