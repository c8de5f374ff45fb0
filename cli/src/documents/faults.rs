//! What is wrong with users' files, and how that is shown.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use serde_json::json;
use weir_schemas::limits::FAULTS_REPORTED;

use super::tree::Flaw;
use crate::display::{count, one_line};
use crate::output::{self, BAD, PLAIN, Text};

/// A minified file gets its line and column, but no excerpt.
const MAX_EXCERPT_BYTES: usize = 4_000;

#[derive(Serialize)]
pub struct Fault {
    file: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
    /// A JSON Pointer into the document, for the faults that the server found.
    path: Option<String>,
    message: String,
    /// The line, and the part of it to mark.
    #[serde(skip)]
    excerpt: Option<(String, Range<usize>)>,
}

impl Fault {
    pub fn general(message: impl ToString) -> Self {
        Self { file: None, line: None, column: None, path: None, message: message.to_string(), excerpt: None }
    }

    pub fn of_file(file: &Path, message: impl ToString) -> Self {
        Self { file: Some(file.display().to_string()), ..Self::general(message) }
    }

    pub(super) fn in_text(file: &Path, text: &str, flaw: Flaw) -> Self {
        // A fault at the very end belongs to the last line that has something on it.
        let start = text.floor_char_boundary(flaw.span.start.min(text.trim_end().len()));
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |newline| start + newline);
        let end = text.floor_char_boundary(flaw.span.end.clamp(start, line_end));
        let line = &text[line_start..line_end];
        Self {
            line: Some(text[..start].matches('\n').count() + 1),
            column: Some(text[line_start..start].chars().count() + 1),
            excerpt: (line.len() <= MAX_EXCERPT_BYTES).then(|| (line.to_owned(), start - line_start..end - line_start)),
            ..Self::of_file(file, flaw.message)
        }
    }

    pub(super) fn at_pointer(self, pointer: &str) -> Self {
        Self { path: Some(pointer.to_owned()), ..self }
    }

    /// On one line, for a warning.
    pub fn brief(&self) -> String {
        let place = self.file.iter().cloned().chain(self.line.map(|line| line.to_string()));
        one_line(&format!("{} {}", place.map(|part| part + ":").collect::<String>(), self.message))
    }

    fn render(&self) -> Text {
        let title = match self.path.as_deref() {
            None | Some("") => one_line(&self.message),
            Some(path) => one_line(&format!("{path}: {}", self.message)),
        };
        let (title, file) = (Level::ERROR.primary_title(title), self.file.as_deref().map(one_line));
        let report = match (file, self.line.zip(self.column), &self.excerpt) {
            (Some(file), Some((line, _)), Some((source, marked))) => {
                let snippet = Snippet::source(source).path(file).line_start(line);
                title.element(snippet.annotation(AnnotationKind::Primary.span(marked.clone())))
            }
            (Some(file), Some((line, column)), None) => {
                title.element(Origin::path(file).line(line).char_column(column))
            }
            (file, ..) => title.elements(file.map(Origin::path)),
        };
        let rendered = Renderer::plain().render(&[report]) + "\n";
        let (title, rest) = rendered.split_at(rendered.find('\n').unwrap_or_default());
        Text::styled(BAD.bold(), title).and(PLAIN, rest)
    }
}

#[derive(Default, Serialize)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub(super) fn in_text(file: &Path, text: &str, flaws: Vec<Flaw>) -> Self {
        flaws.into_iter().take(FAULTS_REPORTED).map(|flaw| Fault::in_text(file, text, flaw)).collect()
    }

    pub fn push(&mut self, fault: Fault) {
        self.0.push(fault);
    }

    pub fn extend(&mut self, more: Faults) {
        self.0.extend(more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Shows them all in the order of the files, and returns the error that ends the command.
    pub fn report(mut self, as_json: bool) -> anyhow::Error {
        self.0.sort_by(|one, other| (&one.file, one.line, one.column).cmp(&(&other.file, other.line, other.column)));
        self.0.iter().for_each(|fault| output::say(fault.render()));
        if as_json {
            output::print_json(&json!({"faults": self}));
        }
        anyhow::anyhow!("{} found; nothing was changed", count(self.0.len(), "fault"))
    }
}

impl From<Fault> for Faults {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

impl FromIterator<Fault> for Faults {
    fn from_iter<I: IntoIterator<Item = Fault>>(faults: I) -> Self {
        Self(faults.into_iter().collect())
    }
}
