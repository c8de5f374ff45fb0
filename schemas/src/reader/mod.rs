//! Reads a JSON document and reports all its faults at once, each at its place.

mod outline;
mod survey;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::ops::RangeInclusive;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use serde_json::value::RawValue;

use self::survey::Survey;
pub use self::survey::describe;
use crate::names::{NAME_PATTERN, check_name, did_you_mean, excerpt};
use crate::{Fault, Name, Raw, limits};

/// Runs `reader` over a document. Any fault makes the whole read fail, so readers carry on past one.
pub fn read<T>(document: &Raw, reader: impl FnOnce(Node) -> Option<T>) -> Result<T, Vec<Fault>> {
    let faults = RefCell::new(Vec::new());
    let value = reader(Node { value: document.as_raw_value(), path: String::new(), faults: &faults, survey: None });
    let faults = faults.into_inner();
    value.filter(|_| faults.is_empty()).ok_or(faults)
}

/// A value, and where it is.
#[derive(Clone)]
pub struct Node<'a> {
    value: &'a RawValue,
    pub path: String,
    faults: &'a RefCell<Vec<Fault>>,
    /// Present if there is no document, and the reader is being [described](describe).
    survey: Option<&'a RefCell<Survey>>,
}

impl<'a> Node<'a> {
    pub fn fault<T>(&self, message: impl Into<String>) -> Option<T> {
        self.note(|place| place.has_fault = true);
        self.report(self.path.clone(), message);
        None
    }

    pub fn report(&self, path: String, message: impl Into<String>) {
        let mut faults = self.faults.borrow_mut();
        if faults.len() < limits::FAULTS_REPORTED {
            faults.push(Fault { path, message: message.into() });
        }
    }

    /// Whether further faults would go unreported, so that costly hints can be left out.
    pub fn is_saturated(&self) -> bool {
        self.faults.borrow().len() >= limits::FAULTS_REPORTED
    }

    /// Whether the whole document has had no fault so far.
    pub fn is_faultless(&self) -> bool {
        self.faults.borrow().is_empty()
    }

    pub fn check<T>(&self, result: Result<T, String>) -> Option<T> {
        result.map_or_else(|message| self.fault(message), Some)
    }

    pub fn text(&self) -> &'a str {
        self.value.get()
    }

    pub fn raw(&self) -> Raw {
        self.value.into()
    }

    /// The value itself, if it is small enough to be a template, an IR or a tool.
    pub fn document(&self) -> Option<Raw> {
        match self.text().len() > limits::DOCUMENT_BYTES {
            true => self.fault(format!("is larger than {} MiB", limits::DOCUMENT_BYTES >> 20)),
            false => Some(self.raw()),
        }
    }

    fn expect<T: Deserialize<'a>>(&self, what: &str) -> Option<T> {
        let wrong = || self.fault(format!("must be {what}, not {}", excerpt(self.text())));
        serde_json::from_str(self.text()).ok().or_else(wrong)
    }

    pub fn is_null(&self) -> bool {
        !self.note(|place| place.takes_null = true) && self.text() == "null"
    }

    /// Whether it is `null` or `""`.
    pub fn is_blank(&self) -> bool {
        self.is_null() || (!self.note(|place| place.takes_empty_text = true) && self.text() == r#""""#)
    }

    /// Whether it is an object with this key.
    pub fn has(&self, key: &str) -> bool {
        serde_json::from_str(self.text()).is_ok_and(|Entries(entries)| entries.iter().any(|(name, _)| name == key))
    }

    pub fn string(&self) -> Option<String> {
        if self.takes(|| json!({"type": "string"})) { Some("a".to_owned()) } else { self.expect("a string") }
    }

    pub fn boolean(&self) -> Option<bool> {
        self.takes(|| json!({"type": "boolean"}));
        self.fork("flag", 2).map(|option| option == 1).or_else(|| self.expect("true or false"))
    }

    pub fn integer(&self, range: RangeInclusive<u64>) -> Option<u64> {
        match self.takes(|| json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})) {
            true => Some(*range.end()),
            false => self.check(integer_within(self.text(), range)),
        }
    }

    pub fn parsed<T>(&self, mut parse: impl FnMut(&str) -> Result<T, String>) -> Option<T> {
        if self.is_surveyed() { self.parse_sample(parse) } else { self.check(parse(&self.string()?)) }
    }

    pub fn checked(&self, check: fn(&str) -> Result<(), String>) -> Option<Name> {
        self.parsed(|text| check(text).map(|()| text.into()))
    }

    pub fn name(&self) -> Option<Name> {
        self.takes(|| json!({"type": "string", "pattern": NAME_PATTERN, "maxLength": limits::NAME_BYTES}));
        self.checked(check_name)
    }

    /// Any text that is short and not empty.
    pub fn label(&self) -> Option<Name> {
        self.takes(|| json!({"type": "string", "maxLength": limits::LABEL_BYTES}));
        self.checked(check_label)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.takes(|| json!({"type": "string", "enum": choices.iter().map(|(name, _)| name).collect::<Vec<_>>()}));
        let surveyed = self.fork("choice", choices.len()).map(|option| choices[option].1);
        surveyed.or_else(|| self.parsed(|given| choose(given, choices)))
    }

    pub fn items(&self) -> Option<Vec<Node<'a>>> {
        let is_surveyed = self.note(|place| place.items = Some(self.child("0", self.value).path));
        let items: Vec<&RawValue> = if is_surveyed { vec![self.value] } else { self.expect("a list")? };
        Some(items.into_iter().enumerate().map(|(index, value)| self.child(&index.to_string(), value)).collect())
    }

    pub fn list<T>(&self, read_item: impl FnMut(Node<'a>) -> Option<T>) -> Vec<T> {
        self.items().into_iter().flatten().filter_map(read_item).collect()
    }

    /// A list's items, or else the value itself.
    pub fn one_or_many(mut self) -> Vec<Node<'a>> {
        if self.has_form(|node| !node.text().starts_with('[')) { vec![self] } else { self.items().unwrap_or_default() }
    }

    pub fn entries(&self) -> Option<Vec<(Name, Node<'a>)>> {
        let is_surveyed = self.note(|place| place.values = Some(self.child("a", self.value).path));
        let entries = if is_surveyed { vec![("a".into(), self.value)] } else { self.unique_entries()? };
        Some(entries.into_iter().map(|(key, value)| (key.clone(), self.child(&key, value))).collect())
    }

    pub fn fields(&self) -> Option<Fields<'a>> {
        let is_surveyed = self.note(|place| _ = place.keys.get_or_insert_default());
        let entries = if is_surveyed { Vec::new() } else { self.unique_entries()? };
        Some(Fields { entries, node: self.clone(), known: Vec::new(), empty_is_absent: false })
    }

    fn unique_entries(&self) -> Option<Vec<(Name, &'a RawValue)>> {
        let Entries(entries) = self.expect("an object")?;
        if entries.len() > 1 {
            let mut seen = HashSet::with_capacity(entries.len());
            for (key, value) in entries.iter().filter(|(key, _)| !seen.insert(key)) {
                self.child(key, value).fault::<()>("appears twice");
            }
        }
        Some(entries)
    }

    fn child(&self, key: &str, value: &'a RawValue) -> Node<'a> {
        let key = if key.contains(['~', '/']) { &key.replace('~', "~0").replace('/', "~1") } else { key };
        Node { value, path: [&self.path, "/", key].concat(), ..*self }
    }
}

pub fn integer_within(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    let wrong = || format!("must be a whole number from {} to {}, not {}", range.start(), range.end(), excerpt(text));
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong)
}

pub fn choose<T: Copy>(given: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(given));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        format!("{:?} is not one of {}{}", excerpt(given), names.join(", "), did_you_mean(given, names.iter().copied()))
    })
}

pub fn check_label(text: &str) -> Result<(), String> {
    match text.len() {
        0 => Err("must not be empty".to_owned()),
        1..=limits::LABEL_BYTES => Ok(()),
        _ => Err(format!("is longer than {} bytes", limits::LABEL_BYTES)),
    }
}

/// An object with fixed keys. When it is dropped, each key that nobody asked for is a fault.
pub struct Fields<'a> {
    pub node: Node<'a>,
    entries: Vec<(Name, &'a RawValue)>,
    known: Vec<&'static str>,
    empty_is_absent: bool,
}

impl<'a> Fields<'a> {
    /// For documents whose writers, such as Terraform providers, send `""` for what is not set.
    pub fn empty_is_absent(mut self) -> Fields<'a> {
        self.empty_is_absent = true;
        self
    }

    /// Which of several keys with one meaning is given, or else the first. Giving two is a fault.
    pub fn spelling(&mut self, keys: &[&'static str]) -> &'static str {
        let given: Vec<_> =
            keys.iter().copied().filter(|key| self.entries.iter().any(|(name, _)| name == key)).collect();
        for extra in given.iter().skip(1).filter_map(|key| self.present(key)) {
            extra.fault::<()>(format!("means the same as `{}`; give one of them", given[0]));
        }
        given.first().copied().unwrap_or(keys[0])
    }

    /// The field, even if it is `null`.
    pub fn present(&mut self, key: &'static str) -> Option<Node<'a>> {
        self.known.push(key);
        let found = || self.entries.iter().find(|(name, _)| name == key).map(|(_, value)| self.node.child(key, value));
        self.surveyed(key, false).or_else(found)
    }

    pub fn optional(&mut self, key: &'static str) -> Option<Node<'a>> {
        self.present(key).filter(|node| !if self.empty_is_absent { node.is_blank() } else { node.is_null() })
    }

    pub fn required(&mut self, key: &'static str) -> Option<Node<'a>> {
        let found = self.surveyed(key, true).or_else(|| self.optional(key));
        found.or_else(|| self.node.child(key, self.node.value).fault("is required"))
    }

    /// A survey's stand-in has every key.
    fn surveyed(&self, key: &'static str, is_required: bool) -> Option<Node<'a>> {
        let field = self.node.is_surveyed().then(|| self.node.child(key, self.node.value))?;
        self.node.note(|place| place.ask(key, &field.path, is_required));
        if is_required && self.empty_is_absent {
            field.must_meet(|| json!({"minLength": 1}));
        }
        Some(field)
    }

    pub fn string(&mut self, key: &'static str) -> Option<String> {
        self.optional(key)?.string()
    }

    pub fn label(&mut self, key: &'static str) -> Option<Name> {
        self.optional(key)?.label()
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        self.optional(key)?.boolean()
    }

    pub fn integer(&mut self, key: &'static str, range: RangeInclusive<u64>) -> Option<u64> {
        self.optional(key)?.integer(range)
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.optional(key)?.choice(choices)
    }

    pub fn list<T>(&mut self, key: &'static str, read_item: impl FnMut(Node<'a>) -> Option<T>) -> Vec<T> {
        self.optional(key).map_or_else(Vec::new, |node| node.list(read_item))
    }

    pub fn labels(&mut self, key: &'static str) -> Vec<Name> {
        self.list(key, |item| item.label())
    }

    pub fn entries(&mut self, key: &'static str) -> Vec<(Name, Node<'a>)> {
        self.optional(key).and_then(|node| node.entries()).unwrap_or_default()
    }

    pub fn nested(&mut self, key: &'static str) -> Option<Fields<'a>> {
        let mut fields = self.optional(key)?.fields()?;
        fields.empty_is_absent = self.empty_is_absent;
        Some(fields)
    }

    /// For when the field that says which others belong is itself wrong.
    pub fn ignore_rest(&mut self) {
        self.entries.clear();
    }
}

impl Drop for Fields<'_> {
    fn drop(&mut self) {
        let unknown = self.entries.iter().filter(|(key, _)| !self.known.contains(&key.as_str()));
        for (key, value) in unknown.take_while(|_| !self.node.is_saturated()) {
            let mut hint = did_you_mean(key, self.known.iter().copied());
            if hint.is_empty() && !self.known.is_empty() {
                hint = format!("; the fields here are {}", self.known.join(", "));
            }
            self.node.child(key, value).fault::<()>(format!("is not a known field{hint}"));
        }
    }
}

/// An object's entries in order, repeats included, with the values left unparsed.
pub(crate) struct Entries<'a>(pub Vec<(Name, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
