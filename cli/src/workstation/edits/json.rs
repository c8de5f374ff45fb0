//! JSON, in the layout and with the comments that it has.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value, json};

use super::{Insertions, Keys, Piece};
use crate::documents::{self, Content, Node};

fn parse(text: &str) -> Result<(Node, Value)> {
    documents::parse_json_object(text).map_err(|flaws| {
        let line = text[..text.floor_char_boundary(flaws[0].span.start)].matches('\n').count() + 1;
        anyhow!("line {line}: {}", flaws[0].message)
    })
}

/// The place of each of an object's entries or a list's items.
fn members(node: &Node) -> Vec<Range<usize>> {
    match &node.content {
        Content::Table(entries) => entries.iter().map(|entry| entry.key_span.start..entry.value.span.end).collect(),
        Content::List(items) => items.iter().map(|item| item.span.clone()).collect(),
        _ => Vec::new(),
    }
}

pub fn add(text: &str, wanted: &[Piece]) -> Result<Insertions> {
    let ((tree, mut merged), mut insertions) = (parse(text)?, Insertions::default());
    let mut lists: HashMap<&Keys, HashSet<Value>> = HashMap::new();
    for piece in wanted {
        let made = &mut insertions.containers;
        let is_new = match piece {
            Piece::Key { at, value } => at.split_last().and_then(|(key, parents)| {
                let fields = reach(&mut merged, parents, json!({}), made)?.as_object_mut()?;
                match (fields.get(key), value) {
                    (None, _) => Some(fields.insert(key.clone(), value.clone()).is_none()),
                    (Some(Value::Array(_)), Value::Array(_)) => Some(false),
                    (Some(Value::Object(_)), Value::Object(none)) if none.is_empty() => Some(false),
                    (Some(found), _) => (found == value).then_some(false),
                }
            }),
            Piece::Item { at, value } => reach(&mut merged, at, json!([]), made).and_then(|list| {
                let items = list.as_array_mut()?;
                let is_new = lists.entry(at).or_insert_with(|| items.iter().cloned().collect()).insert(value.clone());
                items.extend(is_new.then(|| value.clone()));
                Some(is_new)
            }),
            _ => continue,
        };
        match is_new {
            Some(true) => insertions.inserted.push(piece.clone()),
            Some(false) => {}
            None => insertions.clashes.push(piece.clone()),
        }
    }
    let step = text.lines().map(indentation).find(|indent| !indent.is_empty()).unwrap_or("  ");
    let mut layout = Layout { text, step, texts: Vec::new() };
    match tree.content {
        Content::Table(_) => layout.extend(&tree, &merged),
        _ if insertions.inserted.is_empty() => {}
        _ => {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            layout.texts.push((text.len(), format!("{gap}{}\n", layout.render(&merged, Some("")))));
            insertions.containers.push(Keys::new());
        }
    }
    Ok(Insertions { texts: layout.texts, ..insertions })
}

/// The value `at`, which is made as `empty` if it is missing. `None` if something else is in the way.
fn reach<'a>(root: &'a mut Value, at: &[String], empty: Value, made: &mut Vec<Keys>) -> Option<&'a mut Value> {
    at.iter().enumerate().try_fold(root, |parent, (depth, key)| {
        Some(parent.as_object_mut()?.entry(key).or_insert_with(|| {
            made.push(at[..=depth].to_vec());
            if depth + 1 == at.len() { empty.clone() } else { json!({}) }
        }))
    })
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

struct Layout<'a> {
    text: &'a str,
    /// One level of indentation.
    step: &'a str,
    texts: Vec<(usize, String)>,
}

impl Layout<'_> {
    /// Writes what `merged` has beyond `node` after the last member, in the manner of that one.
    fn extend(&mut self, node: &Node, merged: &Value) {
        let additions: Vec<(String, &Value)> = match (&node.content, merged) {
            (Content::Table(entries), Value::Object(fields)) => {
                entries.iter().for_each(|entry| self.extend(&entry.value, &merged[&entry.key]));
                fields.iter().skip(entries.len()).map(|(key, value)| (format!("{}: ", json!(key)), value)).collect()
            }
            (Content::List(items), Value::Array(all)) => {
                all.iter().skip(items.len()).map(|value| (String::new(), value)).collect()
            }
            _ => return,
        };
        if additions.is_empty() {
            return;
        }
        let text = self.text;
        let line_before = |offset: usize| text[..offset].rsplit('\n').next().unwrap_or_default();
        let write = |indent: Option<&str>| -> String {
            let lead = indent.map_or(" ".to_owned(), |indent| format!("\n{indent}"));
            additions.iter().map(|(key, value)| format!(",{lead}{key}{}", self.render(value, indent))).collect()
        };
        let insertion = match members(node).pop() {
            Some(last) => (last.end, write(Some(line_before(last.start)).filter(|lead| lead.trim().is_empty()))),
            None => {
                let outer = indentation(line_before(node.span.start));
                let close = if text[node.span.clone()].contains('\n') { String::new() } else { format!("\n{outer}") };
                (node.span.start + 1, write(Some(&format!("{outer}{}", self.step)))[1..].to_owned() + &close)
            }
        };
        self.texts.push(insertion);
    }

    /// On one line if there is no `indent`.
    fn render(&self, value: &Value, indent: Option<&str>) -> String {
        let Some(indent) = indent else { return value.to_string() };
        let mut writer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(self.step.as_bytes()));
        value.serialize(&mut writer).expect("a value can be written to memory");
        String::from_utf8_lossy(&writer.into_inner()).replace('\n', &format!("\n{indent}"))
    }
}

/// Takes what it finds out of `sought`. The ranges also cover the `containers` that are left empty.
pub fn find(text: &str, containers: &[Keys], sought: &mut HashSet<Piece>) -> Result<Vec<Range<usize>>> {
    let (tree, value) = parse(text)?;
    let mut search = Search { text, containers: containers.iter().collect(), sought, ranges: Vec::new() };
    if search.is_ours(&tree, &value, Keys::new()) {
        search.ranges.push(tree.span);
    }
    Ok(search.ranges)
}

struct Search<'a> {
    text: &'a str,
    containers: HashSet<&'a Keys>,
    sought: &'a mut HashSet<Piece>,
    ranges: Vec<Range<usize>>,
}

impl Search<'_> {
    /// Whether the whole value is to go. If it is not, the members that are have been noted.
    fn is_ours(&mut self, node: &Node, value: &Value, at: Keys) -> bool {
        if self.sought.remove(&Piece::Key { at: at.clone(), value: value.clone() }) {
            return true;
        }
        let going: Vec<bool> = match (&node.content, value) {
            (Content::Table(entries), _) => {
                let below = |key: &String| at.iter().chain([key]).cloned().collect();
                entries.iter().map(|entry| self.is_ours(&entry.value, &value[&entry.key], below(&entry.key))).collect()
            }
            (_, Value::Array(items)) => {
                let piece = |value: &Value| Piece::Item { at: at.clone(), value: value.clone() };
                items.iter().map(|item| self.sought.remove(&piece(item))).collect()
            }
            _ => return false,
        };
        let (text, members, inside) = (self.text, members(node), node.span.start + 1..node.span.end - 1);
        let starts = [inside.start].into_iter().chain(members.iter().map(|member| member.end));
        let ends = members.iter().map(|member| member.start).chain([inside.end]);
        let gaps: Vec<&str> = starts.zip(ends).map(|(start, end)| &text[start..end]).collect();
        if going.iter().all(|goes| *goes) && !gaps.iter().any(|gap| gap.contains('/')) {
            self.ranges.extend((!members.is_empty()).then_some(inside));
            return self.containers.contains(&at);
        }
        for ((member, gap), _) in members.iter().zip(gaps).zip(&going).filter(|(_, goes)| **goes) {
            // The line break that ends a comment has to stay.
            let space = if gap.contains("//") { 0 } else { gap.len() - gap.trim_end().len() };
            self.ranges.push(member.start - space..member.end);
            self.ranges.extend(comma_after(text, member.end));
        }
        let last_kept = going.iter().rposition(|goes| !goes).map(|index| &members[index]);
        if members.last().is_some_and(|last| comma_after(text, last.end).is_none()) {
            self.ranges.extend(last_kept.and_then(|member| comma_after(text, member.end)));
        }
        false
    }
}

fn comma_after(text: &str, offset: usize) -> Option<Range<usize>> {
    let mut rest = text[offset..].trim_start();
    while let Some(comment) = rest.strip_prefix('/') {
        rest = comment[1..].split_once(if comment.starts_with('*') { "*/" } else { "\n" })?.1.trim_start();
    }
    let start = text.len() - rest.len();
    rest.starts_with(',').then_some(start..start + 1)
}
