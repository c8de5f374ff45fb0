//! A refusal from the server.

use std::fmt;
use std::time::Duration;

use reqwest::{Response, StatusCode, header};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
pub struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    code: String,
    pub detail: String,
    #[serde(default)]
    errors: Vec<FieldFault>,
}

#[derive(Debug, Deserialize)]
pub struct FieldFault {
    /// A JSON Pointer into the request's body.
    pub path: String,
    pub message: String,
}

impl Problem {
    pub(super) async fn read(response: Response) -> Self {
        let (status, origin) = (response.status(), response.url().origin().ascii_serialization());
        let retry_after = response.headers().get(header::RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        let problem = response.json().await.unwrap_or_else(|_| Self {
            detail: format!("{origin} answered {status}, and not as a weir server does; check WEIR_URL"),
            ..Self::default()
        });
        Self { status, retry_after, ..problem }
    }

    /// The faults of a refused document. Any other error stays one.
    pub fn faults(error: anyhow::Error) -> anyhow::Result<Vec<FieldFault>> {
        let problem: Self = error.downcast()?;
        if problem.errors.is_empty() { Err(problem.into()) } else { Ok(problem.errors) }
    }

    /// Whether asking again would get the same answer.
    pub fn is_final(&self) -> bool {
        self.status.is_client_error() && self.status != StatusCode::TOO_MANY_REQUESTS
    }

    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && !self.code.is_empty()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.detail)?;
        if !self.code.is_empty() {
            write!(formatter, " [{}]", self.code)?;
        }
        self.errors.iter().try_for_each(|fault| write!(formatter, "\n  {}: {}", fault.path, fault.message))
    }
}

impl std::error::Error for Problem {}
