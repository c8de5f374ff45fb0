//! Responses: JSON, and problems.

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::{Fault, Name, Refusal};

pub const PROBLEM_JSON: &str = "application/problem+json";

pub type Reply = Result<Response, Problem>;

pub fn json(status: u16, value: &(impl Serialize + ?Sized)) -> Reply {
    let mut body = Vec::with_capacity(1_024);
    serde_json::to_writer(&mut body, value).expect("weir's types serialize");
    Ok(typed(status, "application/json", body))
}

pub fn no_content() -> Reply {
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub fn typed(status: u16, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// A refusal as RFC 9457 has it.
pub struct Problem {
    pub refusal: Refusal,
    pub retry_after_seconds: u64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ProblemBody {
    r#type: &'static str,
    title: Option<&'static str>,
    status: u16,
    /// Stable, for programs.
    code: Name,
    /// What to do, for people.
    detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Fault>,
}

pub fn title(status: u16) -> Option<&'static str> {
    StatusCode::from_u16(status).ok()?.canonical_reason()
}

impl<T: Into<Refusal>> From<T> for Problem {
    fn from(refusal: T) -> Problem {
        Problem { refusal: refusal.into(), retry_after_seconds: 1 }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Refusal { status, code, detail, errors } = self.refusal;
        weir_workers::count_refusal(status);
        let body = ProblemBody { r#type: "about:blank", title: title(status), status, code, detail, errors };
        let mut response = typed(status, PROBLEM_JSON, serde_json::to_vec(&body).expect("weir's types serialize"));
        advise(&mut response, self.retry_after_seconds);
        response
    }
}

/// Adds the header that tells a refused client what to do next.
pub fn advise(response: &mut Response, retry_after_seconds: u64) {
    match response.status().as_u16() {
        401 => response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
        429 | 503 => response.headers_mut().insert(RETRY_AFTER, retry_after_seconds.into()),
        _ => None,
    };
}

/// For a resource of another kind than the command makes, which only an idempotency key's reuse could bring.
pub fn unexpected() -> Problem {
    Refusal::new(500, "internal", "the engine gave an answer of the wrong kind").into()
}
