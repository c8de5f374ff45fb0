//! An MCP server's entry, as each platform writes it. A variable stays a reference: its value is never read here.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use weir_schemas::Name;
use weir_schemas::workstation::check_variable;

use crate::display::items;

/// Every process has these, or is given them by the platform. None is a credential.
const AMBIENT_VARIABLES: &[&str] = &["HOME", "PATH", "PWD", "USER", "TMPDIR", "CLAUDE_PROJECT_DIR"];

enum Part<'a> {
    Text(&'a str),
    /// Its name and its default.
    Variable(&'a str, Option<&'a str>),
}

/// Splits text at each `${NAME}`, `${NAME:-default}` and `${env:NAME}`.
fn parts(text: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    for stretch in text.split_inclusive('}') {
        let variable =
            stretch.strip_suffix('}').and_then(|open| open.rsplit_once("${")).and_then(|(before, inside)| {
                let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, rest)| (name, Some(rest)));
                let name = name.strip_prefix("env:").unwrap_or(name);
                check_variable(name).ok().map(|()| (before, Part::Variable(name, default)))
            });
        match variable {
            Some(("", variable)) => parts.push(variable),
            Some((before, variable)) => parts.extend([Part::Text(before), variable]),
            None => parts.push(Part::Text(stretch)),
        }
    }
    parts
}

fn is_literal(text: &str) -> bool {
    parts(text).iter().all(|part| matches!(part, Part::Text(_)))
}

/// A copy with each part of each string as `write` gives it.
fn rewrite(value: &Value, write: &mut impl FnMut(Part) -> String) -> Value {
    match value {
        Value::String(text) => parts(text).into_iter().map(write).collect::<String>().into(),
        Value::Array(items) => items.iter().map(|item| rewrite(item, write)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), rewrite(value, write))).collect(),
        other => other.clone(),
    }
}

/// Platforms keep adding types of server and hook, so only the spelling is checked.
pub fn is_keyword(value: &Value) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || b"-_".contains(&byte);
    value.as_str().is_some_and(|word| !word.is_empty() && word.bytes().all(is_plain))
}

/// The fault's place within the entry, and what is wrong there.
pub fn check(server: &Value) -> Result<(), (&'static str, &'static str)> {
    let is_texts = |key| match &server[key] {
        Value::Array(items) => key == "args" && items.iter().all(Value::is_string),
        Value::Object(fields) => key != "args" && fields.values().all(Value::is_string),
        other => other.is_null(),
    };
    match () {
        _ if server["command"].is_string() == server["url"].is_string() => {
            Err(("", "a server needs either a `command` or a `url`, as a string"))
        }
        _ if !server["type"].is_null() && !is_keyword(&server["type"]) => {
            Err(("/type", "must be a transport in lower case, such as stdio or http"))
        }
        _ if !is_texts("args") => Err(("/args", "must be a list of strings")),
        _ if !is_texts("env") => Err(("/env", "must be an object of strings")),
        _ if !is_texts("headers") => Err(("/headers", "must be an object of strings")),
        _ => Ok(()),
    }
}

pub fn required_variables(server: &Value) -> BTreeSet<Name> {
    let mut names = BTreeSet::new();
    rewrite(server, &mut |part| {
        if let Part::Variable(name, None) = part
            && !AMBIENT_VARIABLES.contains(&name)
        {
            names.insert(name.into());
        }
        String::new()
    });
    names
}

pub fn for_claude_code(server: &Value) -> Value {
    let mut server = rewrite(server, &mut |part| match part {
        Part::Text(text) => text.to_owned(),
        Part::Variable(name, None) => format!("${{{name}}}"),
        Part::Variable(name, Some(default)) => format!("${{{name}:-{default}}}"),
    });
    // Claude Code takes an entry with no type for a command.
    if server["url"].is_string() && server["type"].is_null() {
        server["type"] = json!("http");
    }
    server
}

pub fn for_cursor(server: &Value, warn: &mut impl FnMut(String)) -> Value {
    rewrite(server, &mut |part| match part {
        Part::Text(text) => text.to_owned(),
        Part::Variable(name @ ("workspaceFolder" | "userHome"), _) => format!("${{{name}}}"),
        Part::Variable(name, default) => {
            default.inspect(|_| warn(format!("needs {name} to be set: Cursor has no defaults for variables")));
            format!("${{env:{name}}}")
        }
    })
}

/// Codex fills in no variables. It can only pass one on by its own name, or send one as a whole header or token.
pub fn for_codex(server: &Value) -> Result<Value, String> {
    let mut table = if server["url"].is_string() { codex_address(server) } else { codex_command(server) }?;
    table.retain(|_, value| *value != json!([]) && *value != json!({}));
    Ok(table.into())
}

fn texts(table: &Value) -> impl Iterator<Item = (&str, &str)> {
    table.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

fn codex_address(server: &Value) -> Result<Map<String, Value>, String> {
    if server["type"] == "sse" {
        return Err("Codex does not speak the `sse` transport".to_owned());
    }
    if !server["url"].as_str().is_some_and(is_literal) {
        return Err("Codex cannot take a variable in a `url`".to_owned());
    }
    let mut table = Map::from_iter([("url".to_owned(), server["url"].clone())]);
    for (header, value) in texts(&server["headers"]) {
        let (key, value) = match parts(value)[..] {
            _ if is_literal(value) => ("http_headers", value),
            [Part::Variable(name, _)] => ("env_http_headers", name),
            [Part::Text("Bearer "), Part::Variable(name, _)] if header.eq_ignore_ascii_case("authorization") => {
                table.insert("bearer_token_env_var".to_owned(), json!(name));
                continue;
            }
            _ => return Err(format!("Codex cannot mix text and a variable in the header {header}")),
        };
        table.entry(key).or_insert(Value::Null)[header] = json!(value);
    }
    Ok(table)
}

fn codex_command(server: &Value) -> Result<Map<String, Value>, String> {
    let (mut passed, mut fixed, mut script) = (BTreeSet::new(), Map::new(), String::new());
    let mut quote = |text: &str| {
        let parts = parts(text).into_iter().map(|part| match part {
            Part::Text(text) => escape_for_shell(text),
            Part::Variable(name, default) => {
                passed.insert(name.to_owned());
                let default = default.map(|default| format!(":-{}", escape_for_shell(default)));
                format!("${{{name}{}}}", default.unwrap_or_default())
            }
        });
        format!("\"{}\"", parts.collect::<String>())
    };
    for (key, value) in texts(&server["env"]) {
        let quoted = quote(value);
        match parts(value)[..] {
            _ if is_literal(value) => drop(fixed.insert(key.to_owned(), json!(value))),
            [Part::Variable(name, None)] if name == key => {}
            _ if check_variable(key).is_ok() => script += &format!("export {key}={quoted}; "),
            _ => return Err(format!("Codex cannot set `{key}` from a variable")),
        }
    }
    let words: Vec<_> =
        [&server["command"]].into_iter().chain(items(&server["args"])).flat_map(Value::as_str).collect();
    // Where a variable is renamed or is part of an argument, a shell fills it in as the server starts.
    let (command, args) = match script.is_empty() && words.iter().all(|word| is_literal(word)) {
        true => (words[0], json!(words[1..])),
        false => {
            let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
            ("sh", json!(["-c", format!("{script}exec {}", words.join(" "))]))
        }
    };
    let table = [("command", json!(command)), ("args", args), ("env_vars", json!(passed)), ("env", fixed.into())];
    let folder = server["cwd"].as_str().map(|folder| match is_literal(folder) {
        true => Ok(("cwd", json!(folder))),
        false => Err("Codex cannot take a variable in `cwd`"),
    });
    Ok(table.into_iter().chain(folder.transpose()?).map(|(key, value)| (key.to_owned(), value)).collect())
}

/// For use between double quotes.
pub fn escape_for_shell(text: &str) -> String {
    ['\\', '"', '$', '`'].iter().fold(text.to_owned(), |text, special| text.replace(*special, &format!("\\{special}")))
}
