//! The outside services that built-in tools and sandboxes use.

use weir_schemas::Failure;
use weir_schemas::tool::Tool;
use weir_schemas::tool::built_in::{SEND_EMAIL, WEB_SEARCH};

use super::mail::{self, Smtp};
use super::search::{self, Search};

#[derive(Default)]
pub struct Services {
    pub traces: Option<std::sync::Arc<crate::Traces>>,
    pub smtp: Option<Smtp>,
    pub search: Option<Search>,
    pub roles: crate::Roles,
}

impl Services {
    /// What every call of the tool would fail with, for want of a setting.
    pub fn lack(&self, tool: &Tool) -> Option<Failure> {
        match tool.name.as_str() {
            _ if !tool.is_built_in() => None,
            SEND_EMAIL => self.smtp.is_none().then(mail::not_configured),
            WEB_SEARCH => self.search.is_none().then(search::not_configured),
            _ => None,
        }
    }
}

/// The variable's value, else the file's. A blank one is not set.
pub fn setting(variable: &str, from_file: Option<String>) -> Option<String> {
    let given = [std::env::var(variable).ok(), from_file].into_iter().flatten();
    given.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
}

/// With one space for each run of white space and control characters.
pub fn one_line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
