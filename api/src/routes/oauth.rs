//! Token exchange (RFC 8693), introspection (RFC 7662) and the signing keys. The first two speak OAuth: forms in,
//! and errors as RFC 6749 has them.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, PRAGMA};
use axum::response::Response;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use weir_engine::command::Command;
use weir_schemas::names::excerpt;
use weir_schemas::reader::{Node, check_label, integer_within};
use weir_schemas::{Refusal, limits};
use weir_workers::Credential;

use crate::call::{AgentCall, Call};
use crate::reply::{self, Problem, Reply};
use crate::route::{Route, get, post};
use crate::tokens::{Authority, Issuer, KeySet};
use crate::{Api, auth};

const FORM: &str = "application/x-www-form-urlencoded";
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";

pub fn routes() -> Vec<Route> {
    vec![
        post("/oauth/token", token, "Exchange a credential or a token for a token")
            .keeps_no_receipt()
            .takes(FORM, Box::new(|_| exchange_form()))
            .answers::<Issued>(200)
            .refuses_with::<OauthError>(),
        post("/oauth/introspect", introspect, "Say whether a token is still good")
            .keeps_no_receipt()
            .takes(FORM, Box::new(|_| introspection_form()))
            .answers::<Introspection>(200)
            .refuses_with::<OauthError>(),
        get("/.well-known/jwks.json", jwks, "List the keys that sign tokens").open().answers::<KeySet>(200),
        post("/v1/signing-keys/rotate", rotate_key, "Sign with a new key").reads(read_rotation).answers::<KeySet>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Token")]
struct Issued {
    access_token: String,
    issued_token_type: String,
    token_type: &'static str,
    expires_in: u64,
    scope: String,
}

/// An active token's claims are beside `active`.
#[derive(Serialize, JsonSchema)]
struct Introspection {
    active: bool,
    #[serde(flatten)]
    claims: Value,
}

#[derive(Serialize, JsonSchema)]
struct OauthError {
    error: String,
    error_description: String,
}

fn exchange_form() -> Value {
    let (text, token_type) = (json!({"type": "string"}), json!({"enum": [ACCESS_TOKEN, JWT]}));
    let properties = json!({
        "grant_type": {"enum": [EXCHANGE]},
        "subject_token": text,
        "subject_token_type": token_type,
        "actor_token": text,
        "actor_token_type": token_type,
        "requested_token_type": token_type,
        "scope": text,
        "audience": {"type": "array", "items": text},
        "resource": {"type": "array", "items": text},
        "expires_in": {"type": "integer", "minimum": 1, "maximum": limits::TOKEN_SECONDS},
    });
    json!({"type": "object", "properties": properties, "required": ["grant_type", "subject_token", "subject_token_type"]})
}

fn introspection_form() -> Value {
    json!({"type": "object", "properties": {"token": {"type": "string"}}, "required": ["token"]})
}

async fn jwks(State(api): State<Arc<Api>>) -> Reply {
    reply::json(200, &Issuer::new(&api.worker).await?.jwks())
}

fn read_rotation(node: Node) -> Option<bool> {
    Some(node.fields()?.flag("revoke_previous").unwrap_or(false))
}

async fn rotate_key(call: Call) -> Reply {
    let revokes = call.read(read_rotation)?;
    call.submit(Command::RotateSigningKey { keeps_previous: !revokes }).await?;
    jwks(State(call.api)).await
}

async fn token(call: Result<AgentCall, Problem>) -> Response {
    respond(async { exchange(&call.map_err(|problem| problem.refusal)?.0).await }.await)
}

async fn introspect(call: Result<Call, Problem>) -> Response {
    respond(async { describe(&call.map_err(|problem| problem.refusal)?).await }.await)
}

async fn exchange(call: &Call) -> Result<Issued, Refusal> {
    call.caller.require_actor()?;
    let form = Form::read(call)?;
    if form.required("grant_type")? != EXCHANGE {
        return Err(Refusal::new(400, "unsupported_grant_type", format!("the only grant_type is {EXCHANGE}")));
    }
    let issued_type = form.token_type("requested_token_type")?.unwrap_or(ACCESS_TOKEN);
    let issuer = Issuer::new(call.worker()).await?;
    let subject = presented(call, &issuer, &form, "subject_token").await?;
    let mut authority = subject.ok_or_else(|| invalid_request("subject_token is required"))?;
    if let Some(actor) = presented(call, &issuer, &form, "actor_token").await? {
        authority = delegate(authority, actor)?;
    }
    if call.caller.agent.as_ref().is_some_and(|own| *own != authority.chain[0].id) {
        return Err(invalid_request("an agent gets tokens only for itself; send its credential as the actor_token"));
    }
    narrow_scopes(&mut authority, &form)?;
    narrow_audiences(&mut authority, form.audiences()?)?;
    let lifetime = form.optional("expires_in")?.map(|text| integer_within(text, 1..=limits::TOKEN_SECONDS));
    let lifetime_seconds = lifetime.transpose().map_err(|cause| invalid_request(format!("expires_in {cause}")))?;
    let latest = issuer.now_seconds + lifetime_seconds.unwrap_or(limits::TOKEN_SECONDS);
    authority.expires_at_seconds = authority.expires_at_seconds.min(latest);
    Ok(Issued {
        access_token: issuer.issue(&authority),
        issued_token_type: issued_type.to_owned(),
        token_type: "Bearer",
        expires_in: authority.expires_at_seconds - issuer.now_seconds,
        scope: authority.scopes.join(" "),
    })
}

/// The authority of the credential or token in the parameter `name`.
async fn presented(
    call: &Call,
    issuer: &Issuer<'_>,
    form: &Form<'_>,
    name: &str,
) -> Result<Option<Authority>, Refusal> {
    let token = match (form.optional(name)?, form.token_type(&format!("{name}_type"))?) {
        (Some(token), Some(_)) => token.trim(),
        (None, None) => return Ok(None),
        _ => return Err(invalid_request(format!("send {name} and {name}_type together"))),
    };
    let authority = match Credential::claimed_by(token) {
        Some(_) => match auth::credential_holder(call.worker(), token).await {
            Ok(agent) => issuer.authority_of(agent),
            Err(refusal) if refusal.status == 401 => Err(refusal.detail),
            Err(unavailable) => return Err(unavailable),
        },
        None => issuer.read(token).map(|(_, authority)| authority),
    };
    let authority = authority.and_then(|authority| match call.caller.sees(authority.chain[0].tenant.as_ref()) {
        true => Ok(Some(authority)),
        false => Err("it is not of this tenant".to_owned()),
    });
    authority.map_err(|cause| invalid_request(format!("the {name} is refused: {cause}")))
}

/// What a child may do on the strength of its parent's token: no more than either allows.
fn delegate(subject: Authority, mut actor: Authority) -> Result<Authority, Refusal> {
    if actor.chain[0].parent.as_ref() != Some(&subject.chain[0].id) {
        return Err(invalid_request(
            "the actor_token must be that of a child of the agent that holds the subject_token",
        ));
    }
    actor.scopes.retain(|scope| subject.scopes.contains(scope));
    actor.expires_at_seconds = actor.expires_at_seconds.min(subject.expires_at_seconds);
    narrow_audiences(&mut actor, subject.audiences)?;
    Ok(actor)
}

fn narrow_scopes(authority: &mut Authority, form: &Form) -> Result<(), Refusal> {
    let Some(asked) = form.optional("scope")? else { return Ok(()) };
    if let Some(beyond) = asked.split_whitespace().find(|asked| !authority.scopes.iter().any(|held| held == asked)) {
        let detail =
            format!("the scope `{}` is beyond what agent `{}` may have here", excerpt(beyond), authority.chain[0].id);
        return Err(Refusal::new(400, "invalid_scope", detail));
    }
    authority.scopes.retain(|held| asked.split_whitespace().any(|asked| asked == held));
    Ok(())
}

fn narrow_audiences(authority: &mut Authority, asked: Vec<String>) -> Result<(), Refusal> {
    let is_beyond = |audience: &&String| !authority.audiences.is_empty() && !authority.audiences.contains(audience);
    if let Some(beyond) = asked.iter().find(is_beyond) {
        return Err(invalid_target(format!("the token that was sent is not for `{}`", excerpt(beyond))));
    } else if !asked.is_empty() {
        authority.audiences = asked;
    }
    Ok(())
}

/// A global agent's token is of no tenant, so any key may ask about it.
async fn describe(call: &Call) -> Result<Introspection, Refusal> {
    let read = Issuer::new(call.worker()).await?.read(Form::read(call)?.required("token")?.trim());
    let is_seen =
        |authority: &Authority| authority.chain[0].tenant.as_ref().is_none_or(|own| call.caller.sees(Some(own)));
    let Some((mut claims, authority)) = read.ok().filter(|(_, authority)| is_seen(authority)) else {
        return Ok(Introspection { active: false, claims: json!({}) });
    };
    claims["token_type"] = "Bearer".into();
    claims["scope"] = authority.scopes.join(" ").into();
    Ok(Introspection { active: true, claims })
}

/// Without the parameters that have no value, which OAuth takes as absent.
struct Form<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl Form<'_> {
    fn read(call: &Call) -> Result<Form<'_>, Refusal> {
        let content_type = call.parts.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if !content_type.is_some_and(|content_type| content_type.to_lowercase().starts_with(FORM)) {
            return Err(invalid_request(format!("send the parameters as {FORM}")));
        } else if call.bytes().len() > limits::INLINE_BYTES {
            return Err(invalid_request(format!("the form is larger than {} KiB", limits::INLINE_BYTES >> 10)));
        }
        Ok(Form(url::form_urlencoded::parse(call.bytes()).filter(|(_, value)| !value.is_empty()).collect()))
    }

    fn all(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| &**value).collect()
    }

    fn optional(&self, name: &str) -> Result<Option<&str>, Refusal> {
        match self.all(name)[..] {
            [] => Ok(None),
            [value] => Ok(Some(value)),
            _ => Err(invalid_request(format!("{name} appears twice"))),
        }
    }

    fn required(&self, name: &str) -> Result<&str, Refusal> {
        self.optional(name)?.ok_or_else(|| invalid_request(format!("{name} is required")))
    }

    fn token_type(&self, name: &str) -> Result<Option<&str>, Refusal> {
        match self.optional(name)? {
            known @ (None | Some(ACCESS_TOKEN | JWT)) => Ok(known),
            Some(_) => Err(invalid_request(format!("{name} must be {ACCESS_TOKEN} or {JWT}"))),
        }
    }

    fn audiences(&self) -> Result<Vec<String>, Refusal> {
        let (audiences, resources) = (self.all("audience"), self.all("resource"));
        if !resources.iter().all(|resource| url::Url::parse(resource).is_ok_and(|url| url.fragment().is_none())) {
            return Err(invalid_target("a resource must be an absolute URI with no fragment"));
        }
        let targets = [audiences, resources].concat();
        if targets.len() > limits::AUDIENCES_PER_TOKEN {
            return Err(invalid_target(format!("a token is for at most {} targets", limits::AUDIENCES_PER_TOKEN)));
        }
        let checked = targets.into_iter().map(|target| check_label(target).map(|()| target.to_owned()));
        checked.collect::<Result<_, _>>().map_err(|cause| invalid_target(format!("a target {cause}")))
    }
}

fn invalid_request(detail: impl Into<String>) -> Refusal {
    Refusal::new(400, "invalid_request", detail)
}

fn invalid_target(detail: impl Into<String>) -> Refusal {
    Refusal::new(400, "invalid_target", detail)
}

fn respond(outcome: Result<impl Serialize, Refusal>) -> Response {
    let (status, body) = outcome.map_or_else(error, |body| (200, json!(body)));
    let mut response = reply::typed(status, "application/json", body.to_string());
    reply::advise(&mut response, 1);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(PRAGMA, HeaderValue::from_static("no-cache"));
    response
}

fn error(Refusal { status, code, detail, .. }: Refusal) -> (u16, Value) {
    let (status, error) = match (status, code.as_str()) {
        (400, own @ ("invalid_scope" | "invalid_target" | "unsupported_grant_type")) => (400, own),
        (401, _) => (401, "invalid_client"),
        (403, _) => (400, "unauthorized_client"),
        (500.., _) => (status, "temporarily_unavailable"),
        _ => (400, "invalid_request"),
    };
    // RFC 6749 allows printable ASCII here, but for the quote and the backslash.
    let description = detail.replace('"', "'").replace(|letter| !matches!(letter, ' '..='[' | ']'..='~'), "?");
    (status, json!(OauthError { error: error.to_owned(), error_description: description }))
}
