//! Markdown and TOML, which take whole lines at one end.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::{Insertions, Piece};

/// The file's values, if any piece is TOML.
fn parse<'a>(text: &str, mut pieces: impl Iterator<Item = &'a Piece>) -> Result<Value> {
    let is_toml = pieces.any(|piece| matches!(piece, Piece::Toml { .. }));
    Ok(Value::Table(if is_toml { text.parse()? } else { Table::new() }))
}

/// Whether the file has the piece as it is, or `None` if its place is free.
fn has_toml(file: &Value, at: &[String], text: &str) -> Option<bool> {
    let look_up = |root: &Value| at.iter().try_fold(root, |table, key| table.get(key)).cloned();
    let own = text.parse().ok().and_then(|own| look_up(&Value::Table(own)));
    look_up(file).map(|found| Some(found) == own)
}

/// Where these whole lines are, with either kind of line ending.
fn locate(text: &str, lines: &str) -> Option<Range<usize>> {
    let lines = lines.trim_end_matches('\n');
    [lines.to_owned(), lines.replace('\n', "\r\n")].iter().find_map(|lines| {
        let mut starts = text.match_indices(lines.as_str()).map(|(start, _)| start);
        starts.find_map(|start| {
            let rest = text[start + lines.len()..].split_inclusive('\n').next().unwrap_or_default();
            let is_whole = (start == 0 || text[..start].ends_with('\n')) && rest.trim().is_empty();
            is_whole.then_some(start..start + lines.len() + rest.len())
        })
    })
}

pub fn add(text: &str, wanted: &[Piece]) -> Result<Insertions> {
    let (file, mut insertions) = (parse(text, wanted.iter())?, Insertions::default());
    let (mut head, mut tail) = (String::new(), Vec::new());
    for piece in wanted {
        let (lines, is_same) = match piece {
            Piece::Toml { at, text: lines } => (lines, has_toml(&file, at, lines)),
            Piece::Lines(lines) => (lines, locate(text, &piece.label()).map(|_| locate(text, lines).is_some())),
            _ => continue,
        };
        match is_same {
            Some(true) => continue,
            Some(false) => {
                insertions.clashes.push(piece.clone());
                continue;
            }
            // After a table's header, a key would belong to that table.
            None if matches!(piece, Piece::Toml { at, .. } if at.len() == 1) => head += lines,
            None => tail.push(lines.as_str()),
        }
        insertions.inserted.push(piece.clone());
    }
    let gap = match text {
        _ if tail.is_empty() || (text.is_empty() && head.is_empty()) => "",
        _ if text.is_empty() || text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    insertions.texts = vec![(0, head), (text.len(), gap.to_owned() + &tail.join("\n"))];
    Ok(insertions)
}

/// A table that the file wrote inline cannot be added to from below.
pub fn check(text: &str, inserted: &[Piece]) -> Result<()> {
    parse(text, inserted.iter()).map(drop).context("its servers must each have a [mcp_servers.NAME] header")
}

/// Takes what it finds out of `sought`.
pub fn find(text: &str, sought: &mut HashSet<Piece>) -> Result<Vec<Range<usize>>> {
    let (file, mut ranges) = (parse(text, sought.iter())?, Vec::new());
    sought.retain(|piece| {
        let found = match piece {
            // A key that the user put below the table is part of it, and so makes it theirs.
            Piece::Toml { at, text: lines } if has_toml(&file, at, lines) == Some(true) => locate(text, lines),
            Piece::Lines(lines) => locate(text, lines),
            _ => None,
        };
        let Some(range) = found else { return true };
        let blank_line = ["\n\r\n", "\n\n"].iter().find(|gap| text[..range.start].ends_with(*gap));
        ranges.push(range.start - blank_line.map_or(0, |gap| gap.len() - 1)..range.end);
        false
    });
    Ok(ranges)
}
