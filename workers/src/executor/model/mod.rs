//! Asks the configured model for one turn of a conversation.

mod anthropic;
mod openai;
mod probe;
mod settings;
mod transcript;
pub mod turn;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::Instant;
use weir_engine::command::CallOutcome;
use weir_engine::effect::Conversation;
use weir_engine::evaluate::Loader;
use weir_schemas::log::{ModelApi, Reply, Tokens};
use weir_schemas::names::excerpt;
use weir_schemas::{Failure, Raw, limits};

pub use self::settings::{ModelSettings, ModelTable};
use self::transcript::Transcript;
use super::call::{parse_retry_after_ms, unknown};
use super::http::{Clients, describe, read_body};
use super::secrets::Secrets;

/// Anthropic's API needs a figure, and a smaller budget is worth passing on to any.
const DEFAULT_MAX_OUTPUT_TOKENS: u64 = 4_096;
const TURN_TIMEOUT: Duration = Duration::from_mins(10);
/// How long one `Retry-After` may hold back the turns of other runs.
const LONGEST_SHARED_PAUSE: Duration = Duration::from_mins(1);
/// A stream spends a few hundred bytes on each token.
const STREAM_BYTES: usize = 4 * limits::BODY_BYTES;
/// A shorter key is a word, such as `none`, for a server that checks none. Redacting it would spoil replies.
const SHORTEST_KEY_BYTES: usize = 8;
const BYTES_PER_TOKEN: usize = 4;
const ANTHROPIC_VERSION: &str = "2023-06-01";

pub struct Model {
    settings: ModelSettings,
    secrets: Secrets,
    clients: Clients,
    paused_until: Mutex<Instant>,
}

/// What a trace says of the model.
pub struct ModelIdentity {
    pub name: String,
    /// The API's maker, which is all that weir knows of the provider.
    pub provider: &'static str,
    pub host: String,
    pub port: u16,
}

/// Puts a reply together, from the events of a stream or from one whole body.
trait Assembler: Send {
    /// Returns the text that the event adds.
    fn take_event(&mut self, event: &Value) -> String;
    /// Returns the text, or `None` if the body is not a reply of this API.
    fn take_whole(&mut self, body: &Value) -> Option<String>;
    /// Whether the server has said why the reply ended.
    fn has_stopped(&self) -> bool;
    fn finish(self: Box<Self>) -> (Reply, Tokens);
}

impl Model {
    pub fn new(settings: ModelSettings) -> Model {
        let secrets = Secrets::new(
            settings
                .key
                .iter()
                .filter(|key| key.len() >= SHORTEST_KEY_BYTES)
                .map(|key| ("key".into(), key.clone()))
                .collect(),
        );
        Model { settings, secrets, clients: Clients::default(), paused_until: Mutex::new(Instant::now()) }
    }

    pub(crate) fn identity(&self) -> ModelIdentity {
        let ModelSettings { api, endpoint, name, .. } = &self.settings;
        ModelIdentity {
            name: name.clone(),
            provider: if *api == ModelApi::OpenAi { "openai" } else { "anthropic" },
            host: endpoint.host_str().unwrap_or_default().to_owned(),
            port: endpoint.port_or_known_default().unwrap_or_default(),
        }
    }

    /// The reply, as the JSON of a [`Reply`]. Neither it nor an error holds the key; what `on_text` is given may.
    pub async fn ask(
        self: &Arc<Self>,
        conversation: Conversation,
        loader: Arc<dyn Loader>,
        last_check: impl Future<Output = Result<(), CallOutcome>>,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<(Raw, Tokens), CallOutcome> {
        let paused_until = *self.paused_until.lock();
        tokio::time::sleep_until(paused_until).await;
        let patience = TURN_TIMEOUT.max(Duration::from_millis(conversation.timeout_ms.unwrap_or(0)));
        let model = self.clone();
        let body = tokio::task::spawn_blocking(move || model.body(&conversation, &*loader)).await;
        let body = body.map_err(|error| self.fault(&error.to_string())).flatten().map_err(CallOutcome::Failed)?;
        last_check.await?;
        let sent_bytes = body.len();
        let exchange = async { self.read(self.send(body).await?, on_text).await };
        let too_slow = |_| unknown("timeout", format!("the model did not finish within {patience:?}"));
        let (mut reply, mut tokens) = tokio::time::timeout(patience, exchange).await.map_err(too_slow).flatten()?;
        // A server that counts nothing must not be a way round the budget.
        if tokens.total() == 0 {
            let [input, output] =
                [sent_bytes, Raw::of(&reply).text().len()].map(|bytes| (bytes / BYTES_PER_TOKEN) as u64);
            (tokens, reply.tokens_estimated) = (Tokens { input, output }, true);
        }
        Ok((self.secrets.redact_json(Raw::of(&reply)), tokens))
    }

    fn body(&self, conversation: &Conversation, loader: &dyn Loader) -> Result<Vec<u8>, Failure> {
        let ModelSettings { api, name, max_output_tokens, options, .. } = &self.settings;
        let transcript = Transcript::load(conversation, *api, loader)?;
        let usual = max_output_tokens.unwrap_or(DEFAULT_MAX_OUTPUT_TOKENS);
        let most = conversation.tokens_left.filter(|left| *left < usual).or(*max_output_tokens);
        let mut body = options.clone();
        body.insert("model".into(), conversation.model.as_deref().unwrap_or(name).into());
        body.insert("stream".into(), true.into());
        match api {
            ModelApi::OpenAi => openai::write_request(transcript, most, &mut body),
            ModelApi::Anthropic => anthropic::write_request(transcript, most.unwrap_or(usual), &mut body),
        }
        body.retain(|field, _| !self.settings.omit.contains(field));
        Ok(Value::Object(body).to_string().into_bytes())
    }

    fn authorize(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        let ModelSettings { api, key, .. } = &self.settings;
        let request = match (api, key) {
            (ModelApi::OpenAi, Some(key)) => request.bearer_auth(key),
            (ModelApi::Anthropic, Some(key)) => request.header("x-api-key", key),
            (_, None) => request,
        };
        if *api == ModelApi::Anthropic { request.header("anthropic-version", ANTHROPIC_VERSION) } else { request }
    }

    async fn send(&self, body: Vec<u8>) -> Result<Response, CallOutcome> {
        let url = &self.settings.endpoint;
        let request = self.authorize(self.clients.get(url, true).map_err(CallOutcome::Failed)?.post(url.clone()));
        let sent = request.header(CONTENT_TYPE, "application/json").body(body).send().await;
        let mut response =
            sent.map_err(|error| self.lost(&format!("cannot be reached: {}", describe(&error.without_url()))))?;
        let status = response.status().as_u16();
        if response.status().is_success() {
            return Ok(response);
        }
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let retry_after_ms = header(RETRY_AFTER.as_str()).and_then(parse_retry_after_ms);
        let (detail, _) = read_body(&mut response, limits::INLINE_BYTES).await.unwrap_or_default();
        let explained = serde_json::from_slice(&detail).ok().as_ref().and_then(error_in);
        let detail = explained.unwrap_or_else(|| String::from_utf8_lossy(&detail).trim().to_owned());
        let error = self.fault(&format!("answered {status}: {detail}"));
        if let Some(pause) = retry_after_ms.filter(|_| status == 429).map(Duration::from_millis) {
            let mut paused_until = self.paused_until.lock();
            *paused_until = (*paused_until).max(Instant::now() + pause.min(LONGEST_SHARED_PAUSE));
        }
        Err(match status {
            408 | 409 | 429 | 500.. => CallOutcome::TurnedAway { error, retry_after_ms },
            _ => CallOutcome::Failed(error),
        })
    }

    async fn read(
        &self,
        mut response: Response,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<(Reply, Tokens), CallOutcome> {
        let mut assembler: Box<dyn Assembler> = match self.settings.api {
            ModelApi::OpenAi => Box::<openai::Completion>::default(),
            ModelApi::Anthropic => Box::<anthropic::Message>::default(),
        };
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if !content_type.is_some_and(|content_type| content_type.to_lowercase().contains("text/event-stream")) {
            let read = read_body(&mut response, limits::BODY_BYTES).await;
            let (body, is_whole) = read.map_err(|error| self.broke_off(&error.without_url()))?;
            if !is_whole {
                return Err(CallOutcome::Failed(Failure::too_large()));
            }
            let text = assembler.take_whole(&self.parse(&body)?);
            on_text(&text.ok_or_else(|| self.not_its_api(&body))?);
            return Ok(assembler.finish());
        }
        let (mut size_bytes, mut is_done) = (0, false);
        let chunks = response.bytes_stream().map(|chunk| chunk.map_err(reqwest::Error::without_url));
        let mut events = Box::pin(SseStream::from_bytes_stream(chunks.take_while(|chunk| {
            size_bytes += chunk.as_ref().map_or(0, bytes::Bytes::len);
            std::future::ready(size_bytes <= STREAM_BYTES)
        })));
        while !is_done && let Some(event) = events.next().await {
            let event = event.map_err(|error| self.broke_off(&error))?;
            let data = event.data.as_deref().unwrap_or_default().trim();
            is_done = data == "[DONE]" || event.event.as_deref() == Some("message_stop");
            if !is_done && !data.is_empty() {
                on_text(&assembler.take_event(&self.parse(data.as_bytes())?));
            }
        }
        drop(events);
        match (size_bytes > STREAM_BYTES, is_done || assembler.has_stopped()) {
            (true, _) => Err(CallOutcome::Failed(Failure::too_large())),
            (false, false) => Err(self.lost("closed its stream before the reply was whole")),
            (false, true) => Ok(assembler.finish()),
        }
    }

    /// An error may also come under the status 200, once a stream has begun.
    fn parse(&self, json: &[u8]) -> Result<Value, CallOutcome> {
        let value = serde_json::from_slice(json).map_err(|_| self.not_its_api(json))?;
        error_in(&value).map_or(Ok(value), |error| Err(self.lost(&format!("reported an error: {error}"))))
    }

    fn not_its_api(&self, body: &[u8]) -> CallOutcome {
        let shown = String::from_utf8_lossy(body);
        CallOutcome::Failed(self.fault(&format!("does not speak the configured API; check its URL. It sent: {shown}")))
    }

    fn broke_off(&self, error: &dyn std::error::Error) -> CallOutcome {
        self.lost(&format!("broke off its reply: {}", describe(error)))
    }

    fn lost(&self, what: &str) -> CallOutcome {
        CallOutcome::Unknown { error: self.fault(what), retry_after_ms: None }
    }

    fn fault(&self, what: &str) -> Failure {
        Failure::new("model_error", format!("the model server {}", excerpt(&self.secrets.redact(what))))
    }
}

fn error_in(body: &Value) -> Option<String> {
    let error = Some(&body["error"]).filter(|error| !error.is_null())?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// What a model wrote as a call's arguments. For a tool that takes none, many write nothing.
fn read_arguments(written: &str) -> Raw {
    let object = Raw::parse_body(written.as_bytes()).ok().filter(|parsed| parsed.text().starts_with('{'));
    object.unwrap_or_else(|| Raw::of(written))
}
