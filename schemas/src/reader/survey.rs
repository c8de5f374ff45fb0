//! A JSON Schema from a reader, so that no document is described twice.
//!
//! A survey runs the reader on a stand-in that has every key and gives an acceptable answer to any question, and notes
//! what is asked of each place. Where the answer steers the reader (a choice, a flag, a form), it runs it once for each.
//! A reader that looks at [`Node::text`] must say what it takes there, with [`Node::takes`].

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::outline::{Outline, Place};
use super::{Fields, Node};
use crate::Raw;

/// One text that each parser takes.
const SAMPLES: &[&str] = &[
    "a",
    "30s",
    "2030-01-01T09:00:00Z",
    "0 9 * * 1-5",
    "UTC",
    "run.failed",
    "${SECRET}",
    "/path",
    "1",
    "FREQ=DAILY",
    "01900000-0000-7000-8000-000000000000",
];

/// The option to take at each fork that does not take its first.
type Plan = Vec<(String, usize)>;

#[derive(Default)]
pub(super) struct Survey {
    outline: Outline,
    plan: Plan,
    untried: Vec<Plan>,
    forks: HashSet<String>,
    /// The named values that this run has been in.
    entered: HashSet<&'static str>,
}

/// The schema of what `reader` takes. Each [named](Node::named) value goes in `definitions`, and is referred to as
/// `prefix` and its name.
pub fn describe(reader: &dyn Fn(Node), prefix: &str, definitions: &mut Map<String, Value>) -> Value {
    let (survey, stand_in, mut next) = (RefCell::<Survey>::default(), Raw::of(&1), Some(Plan::new()));
    while let Some(plan) = next {
        survey.borrow_mut().plan = plan;
        survey.borrow_mut().entered.clear();
        let faults = RefCell::default();
        reader(Node { value: stand_in.as_raw_value(), path: String::new(), faults: &faults, survey: Some(&survey) });
        next = survey.borrow_mut().untried.pop();
    }
    survey.into_inner().outline.into_schema(prefix, definitions)
}

impl<'a> Node<'a> {
    pub fn is_surveyed(&self) -> bool {
        self.survey.is_some()
    }

    /// Says whether this is a survey.
    pub(super) fn note(&self, change: impl FnOnce(&mut Place)) -> bool {
        self.survey.map(|survey| change(survey.borrow_mut().outline.place(&self.path))).is_some()
    }

    /// Adds a schema to those that the value may meet. Says whether this is a survey.
    pub fn takes(&self, schema: impl FnOnce() -> Value) -> bool {
        self.note(|place| place.allow(schema()))
    }

    /// Adds keywords that the value must meet besides.
    pub fn must_meet(&self, keywords: impl FnOnce() -> Value) {
        self.note(|place| place.constraints = Some(keywords()));
    }

    /// Gives the value a definition of its own. A survey goes in once a run, which lets a value hold its own kind.
    pub fn named(&self, name: &'static str) -> Option<Node<'a>> {
        let Some(survey) = self.survey else { return Some(self.clone()) };
        self.note(|place| _ = place.names.insert(name));
        survey.borrow_mut().entered.insert(name).then(|| Node { path: name.to_owned(), ..self.clone() })
    }

    /// Which of two forms the value has. A survey takes each in turn.
    pub fn has_form(&mut self, test: impl FnOnce(&Node) -> bool) -> bool {
        self.enter_form(2).map_or_else(|| test(self), |form| form == 0)
    }

    /// In a survey, moves to a place of one form's own, and says which.
    fn enter_form(&mut self, count: usize) -> Option<usize> {
        let form = self.fork("form", count)?;
        let path = format!("{}|{form}", self.path);
        self.note(|place| drop(place.forms.insert(form, path.clone())));
        self.path = path;
        Some(form)
    }

    /// In a survey, the option that this run takes. The others are left for later runs.
    pub(super) fn fork(&self, question: &str, count: usize) -> Option<usize> {
        let Survey { plan, untried, forks, .. } = &mut *self.survey?.borrow_mut();
        let fork = format!("{} {question}", self.path);
        if forks.insert(fork.clone()) {
            untried.extend((1..count).rev().map(|option| [plan.as_slice(), &[(fork.clone(), option)]].concat()));
        }
        Some(plan.iter().find(|(planned, _)| *planned == fork).map_or(0, |(_, option)| *option))
    }

    pub(super) fn parse_sample<T>(&self, mut parse: impl FnMut(&str) -> Result<T, String>) -> Option<T> {
        let found = SAMPLES.iter().find_map(|sample| Some((*sample, parse(sample).ok()?)));
        let mut schema = json!({"type": "string"});
        if parse("").is_err() {
            schema["minLength"] = json!(1);
        }
        if let Some((example, _)) = found.as_ref().filter(|(sample, _)| *sample != SAMPLES[0]) {
            schema["examples"] = json!([example]);
        }
        self.takes(|| schema);
        found.map(|(_, parsed)| parsed)
    }
}

impl<'a> Fields<'a> {
    /// A required choice that says which other fields belong.
    pub fn tag<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let form = self.node.enter_form(choices.len());
        self.required(key)?.choice(form.map_or(choices, |form| &choices[form..=form]))
    }

    /// Two fields of which the caller takes exactly one.
    pub fn either(&mut self, keys: [&'static str; 2]) -> [Option<Node<'a>>; 2] {
        match self.node.enter_form(2) {
            Some(form) => [0, 1].map(|each| if each == form { self.required(keys[form]) } else { None }),
            None => keys.map(|key| self.optional(key)),
        }
    }
}
