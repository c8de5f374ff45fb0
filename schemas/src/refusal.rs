//! The three ways to say no: a fault in a document, a refused command, a failed step.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;
use crate::names::excerpt;

/// One thing wrong with a document. `path` is a JSON Pointer.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub path: String,
    pub message: String,
}

/// Why a command had no effect. `code` is stable; `detail` says what to do.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Refusal {
    pub status: u16,
    pub code: Name,
    pub detail: String,
    pub errors: Vec<Fault>,
}

impl Refusal {
    pub fn new(status: u16, code: &str, detail: impl Into<String>) -> Refusal {
        Refusal { status, code: code.into(), detail: detail.into(), errors: Vec::new() }
    }

    /// Also the answer for what belongs to another tenant.
    pub fn not_found(kind: &str, id: impl std::fmt::Display) -> Refusal {
        let detail = format!("there is no {kind} `{}`; check the id and the key's tenant", excerpt(&id.to_string()));
        Refusal::new(404, &format!("{kind}_not_found"), detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Refusal {
        Refusal::new(403, "forbidden", detail)
    }

    pub fn unavailable(detail: impl Into<String>) -> Refusal {
        Refusal::new(503, "unavailable", detail)
    }

    pub fn invalid(path: &str, message: impl Into<String>) -> Refusal {
        vec![Fault { path: path.to_owned(), message: message.into() }].into()
    }
}

impl From<Vec<Fault>> for Refusal {
    fn from(errors: Vec<Fault>) -> Refusal {
        let mut detail = match errors.first() {
            Some(first) if first.path.is_empty() => format!("the document {}", first.message),
            Some(first) => format!("{}: {}", first.path, first.message),
            None => "the document is invalid".to_owned(),
        };
        if errors.len() > 1 {
            detail += &format!(" (and {} more in `errors`)", errors.len() - 1);
        }
        Refusal { errors, ..Refusal::new(422, "validation_error", detail) }
    }
}

/// Why a step or a run failed.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub code: Name,
    pub message: String,
}

impl Failure {
    pub fn new(code: &str, message: impl Into<String>) -> Failure {
        Failure { code: code.into(), message: message.into() }
    }

    pub fn too_large() -> Failure {
        Failure::new("output_too_large", format!("the value is over {} MiB", crate::limits::BODY_BYTES >> 20))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Failure {
        Failure { code: refusal.code, message: refusal.detail }
    }
}
