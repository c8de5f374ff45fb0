//! A tool call as an HTTP request: in weir's own format, or shaped for any REST API.

use std::error::Error;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, Request, Response};
use serde_json::json;
use url::Url;
use weir_engine::command::CallOutcome;
use weir_engine::effect::ToolCall;
use weir_engine::evaluate::parse;
use weir_launchers::ClientCache;
use weir_schemas::expression::{Budget, Context, Escaping, Halt, Value, plain_text};
use weir_schemas::names::excerpt;
use weir_schemas::tool::{Endpoint, Rest, Transport, expand_secrets};
use weir_schemas::{Failure, Raw, limits};

use super::Shared;
use super::call::{self, Attempt};
use super::secrets::Secrets;

#[derive(Default)]
pub struct Clients {
    pooled: ClientCache,
    /// For writes. A server may close a kept connection just as it is used, which would leave the outcome unknown.
    unpooled: ClientCache,
}

impl Clients {
    pub fn get(&self, url: &Url, is_repeatable: bool) -> Result<&Client, Failure> {
        let (cache, most_idle) =
            if is_repeatable { (&self.pooled, limits::CALLS_IN_FLIGHT_PER_TOOL) } else { (&self.unpooled, 0) };
        let client = cache.get(url, |builder| builder.retry(reqwest::retry::never()).pool_max_idle_per_host(most_idle));
        client.map_err(|error| Failure::new("tool_error", format!("cannot set up HTTP: {}", describe(error))))
    }
}

pub async fn send(shared: &Shared, call: &ToolCall, args: Raw, endpoint: &Endpoint, rest: Option<&Rest>) -> Attempt {
    let secrets = Secrets::read(&endpoint.secrets).map_err(CallOutcome::Failed)?;
    let failed =
        |failure: Failure| CallOutcome::Failed(Failure { message: secrets.redact(&failure.message), ..failure });
    let mut request =
        build_request(call, &args, endpoint, rest, &secrets).map_err(|halt| failed(halt.into_failure()))?;
    let client = shared.clients.get(request.url(), call.intent.repeatable).map_err(failed)?;
    if let Some(traceparent) = call::traceparent(shared, call).and_then(|text| HeaderValue::try_from(text).ok()) {
        request.headers_mut().entry("traceparent").or_insert(traceparent);
    }
    let (mut response, body) = exchange(shared, call, client, request, &secrets).await?;
    if rest.is_none() {
        return call::parse_reply(call, &body).map(|output| secrets.redact_json(output));
    }
    let (tool, status, headers) =
        (call.tool.clone(), response.status().as_u16(), std::mem::take(response.headers_mut()));
    let shape = move || {
        let Ok(Transport::Rest(_, rest)) = tool.compiled().map(|compiled| &compiled.transport) else {
            unreachable!("it was a moment ago")
        };
        let shaped = shape_output(rest, &args, status, &headers, &body, &secrets).map_err(Halt::into_failure);
        shaped.map_err(|failure| CallOutcome::Failed(Failure { message: secrets.redact(&failure.message), ..failure }))
    };
    shared.off_thread(shape).await
}

/// Sends the request, and gives a 2xx response with its body.
pub async fn exchange(
    shared: &Shared,
    call: &ToolCall,
    client: &Client,
    request: Request,
    secrets: &Secrets,
) -> Result<(Response, Vec<u8>), CallOutcome> {
    call::may_start(shared, call).await?;

    let broken = |error: reqwest::Error| {
        let was_sent = !error.is_connect();
        let error = Failure::new(
            "tool_error",
            secrets.redact(&format!("cannot reach `{}`: {}", call.tool.name, describe(&error.without_url()))),
        );
        if was_sent {
            CallOutcome::Unknown { error, retry_after_ms: None }
        } else {
            CallOutcome::TurnedAway { error, retry_after_ms: None }
        }
    };
    let mut response = client.execute(request).await.map_err(broken)?;
    if !response.status().is_success() {
        let retry_after_ms =
            response.headers().get(RETRY_AFTER).and_then(|value| call::parse_retry_after_ms(value.to_str().ok()?));
        let (body, _) = read_body(&mut response, limits::INLINE_BYTES).await.unwrap_or_default();
        return Err(call::outcome_of_status(
            call,
            response.status().as_u16(),
            &secrets.redact(&String::from_utf8_lossy(&body)),
            retry_after_ms,
        ));
    }
    let (body, is_whole) = read_body(&mut response, limits::BODY_BYTES).await.map_err(broken)?;
    if !is_whole {
        return Err(CallOutcome::Failed(Failure::too_large()));
    }
    Ok((response, body))
}

pub fn describe(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// Stops once it has more than `most_bytes`, and says whether it reached the end.
pub async fn read_body(response: &mut Response, most_bytes: usize) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > most_bytes {
            return Ok((body, false));
        }
    }
    Ok((body, true))
}

fn invalid(message: impl Into<String>) -> Halt {
    Failure::new("invalid_arguments", message).into()
}

fn build_request(
    call: &ToolCall,
    args: &Raw,
    endpoint: &Endpoint,
    rest: Option<&Rest>,
    secrets: &Secrets,
) -> Result<Request, Halt> {
    let call_id = call.call_id().to_string();
    // Safe, so that a secret in a URL stands as its owner wrote it.
    let named = secrets.values.iter().map(|(name, value)| (name.as_str(), Value::from_safe_string(value.clone())));
    let parsed_args = if endpoint.reads_args { parse(args)? } else { Value::UNDEFINED };
    let variables = Value::from_pairs([
        ("args", parsed_args),
        ("secrets", Value::from_pairs(named)),
        ("call_id", call_id.as_str().into()),
    ]);
    let context = Context { variables, budget: Budget::Full };

    let mut url = build_url(endpoint, &context, secrets)?;
    if let Some(query) = rest.and_then(|rest| rest.query.as_ref()) {
        // Not `+` for a space, which only forms are sure to read so.
        let added = form(&query.render(&context)?)?.replace('+', "%20");
        let parts: Vec<&str> =
            url.query().into_iter().chain([added.as_str()]).filter(|part| !part.is_empty()).collect();
        url.set_query(Some(parts.join("&")).filter(|query| !query.is_empty()).as_deref());
    }
    let mut request =
        Request::new(Method::from_bytes(rest.map_or("POST", |rest| rest.method).as_bytes()).unwrap_or_default(), url);
    let headers = request.headers_mut();
    headers.insert("idempotency-key", HeaderValue::from_str(&call_id).map_err(|error| invalid(error.to_string()))?);
    for (name, template) in &endpoint.headers {
        let value = template.render(&context)?;
        if value != Raw::null() {
            let value = HeaderValue::from_bytes(plain_text(&value).as_bytes());
            let value = value
                .map_err(|_| invalid(format!("the header `{name}` would hold a line break or a control character")))?;
            headers.insert(HeaderName::from_bytes(name.as_bytes()).map_err(|error| invalid(error.to_string()))?, value);
        }
    }
    let body = match rest {
        None => Some(call::envelope(call, args)),
        Some(rest) => rest.body.as_ref().map(|body| encode_body(&body.render(&context)?, headers)).transpose()?,
    };
    if body.is_some() {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    }
    *request.body_mut() = body.map(Into::into);
    Ok(request)
}

fn build_url(endpoint: &Endpoint, context: &Context, secrets: &Secrets) -> Result<Url, Halt> {
    let base = expand_secrets(&endpoint.origin, |name| secrets.values.get(name).cloned().unwrap_or_default());
    let path = endpoint.path.render(context, Escaping::UrlPath)?;
    let is_dots = |segment: &str| matches!(segment.to_lowercase().replace("%2e", ".").as_str(), "." | "..");
    if path.split(['/', '\\']).any(is_dots) {
        return Err(invalid("the URL's path would hold `.` or `..`, and so name another resource"));
    }
    let unusable = || {
        Halt::from(Failure::new(
            "secret_missing",
            format!("`{}` does not give an http:// or https:// URL", endpoint.origin),
        ))
    };
    let fixed = Url::parse(&base).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(unusable)?;
    let mut url = if path.is_empty() {
        fixed
    } else {
        Url::parse(&[base.trim_end_matches('/'), &path].concat()).map_err(|_| unusable())?
    };
    if let Some(query) = &endpoint.query {
        url.set_query(Some(&query.render(context, Escaping::UrlQuery)?));
    }
    Ok(url)
}

/// An object as `name=value` pairs. A null is left out, and a list repeats its name.
fn form(object: &Raw) -> Result<String, Halt> {
    let entries =
        object.decode::<serde_json::Map<_, _>>().map_err(|_| invalid("a query or a form must be an object"))?;
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    for (name, value) in &entries {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        form.extend_pairs(
            values.iter().filter(|value| !value.is_null()).map(|value| (name, plain_text(&Raw::of(value)))),
        );
    }
    Ok(form.finish())
}

/// JSON, unless the tool's `Content-Type` says otherwise.
fn encode_body(body: &Raw, headers: &HeaderMap) -> Result<Vec<u8>, Halt> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("json").to_lowercase();
    Ok(match content_type {
        _ if content_type.contains("json") => body.text().to_owned(),
        _ if content_type.contains("x-www-form-urlencoded") => form(body)?,
        _ => plain_text(body),
    }
    .into_bytes())
}

fn shape_output(
    rest: &Rest,
    args: &Raw,
    status: u16,
    headers: &HeaderMap,
    body: &[u8],
    secrets: &Secrets,
) -> Result<Raw, Halt> {
    let body = if body.is_empty() {
        Raw::null()
    } else {
        Raw::parse(body).unwrap_or_else(|_| Raw::of(&String::from_utf8_lossy(body)))
    };
    if rest.output.is_none() && rest.fail_when.is_none() {
        return Ok(secrets.redact_json(body));
    }
    let joined = |name| {
        headers
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let headers = Value::from_pairs(headers.keys().map(|name| (name.as_str(), joined(name))));
    let response = Value::from_pairs([("status", Value::from(status)), ("headers", headers), ("body", parse(&body)?)]);
    let context = Context {
        variables: Value::from_pairs([("args", parse(args)?), ("response", response)]),
        budget: Budget::Full,
    };
    if rest.fail_when.as_ref().map_or(Ok(false), |condition| condition.holds(&context))? {
        let shown = json!({"status": status, "body": secrets.redact_json(body)}).to_string();
        return Err(Failure::new("tool_error", format!("`fail_when` holds for {}", excerpt(&shown))).into());
    }
    Ok(secrets.redact_json(rest.output.as_ref().map_or(Ok(body), |output| output.render(&context))?))
}
