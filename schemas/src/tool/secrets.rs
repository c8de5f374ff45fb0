//! The `${ENV_VAR}` notation. It is expanded only in what an admin wrote, never in data.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Raw;

/// A shorter value, such as `1` or `on`, is a setting and not a secret, and would be found everywhere.
const SHORTEST_SECRET_BYTES: usize = 4;

/// What to redact: the value as it is, and as JSON, a URL, a form or a terminal would spell it.
pub fn spellings(value: &str) -> Vec<String> {
    if value.len() < SHORTEST_SECRET_BYTES {
        return Vec::new();
    }
    let json = Raw::of(&value);
    let json = &json.text()[1..json.text().len() - 1];
    let url = utf8_percent_encode(value, crate::expression::URL_RESERVED).to_string();
    let strict = utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
    let form = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    vec![value.to_owned(), json.to_owned(), json.replace('/', "\\/"), url, strict, form, value.replace('\n', "\r\n")]
}

/// The variable's name, if `text` is exactly `${NAME}`.
pub fn secret_name(text: &str) -> Option<&str> {
    let name = text.strip_prefix("${")?.strip_suffix('}')?;
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    (starts_well && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')).then_some(name)
}

pub fn expand_secrets(text: &str, mut value_of: impl FnMut(&str) -> String) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some(start) = rest.find("${") {
        expanded.push_str(&rest[..start]);
        rest = &rest[start..];
        let end = rest[2..].find(['}', '$']).filter(|end| rest.as_bytes()[end + 2] == b'}').map_or(2, |end| end + 3);
        match secret_name(&rest[..end]) {
            Some(name) => expanded.push_str(&value_of(name)),
            None => expanded.push_str(&rest[..end]),
        }
        rest = &rest[end..];
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_well_formed_names_are_expanded() {
        let expanded = super::expand_secrets("${A}/${{ args.x }}/${1}/${${B_2}/${", |name| format!("<${{{name}}}>"));
        assert_eq!(expanded, "<${A}>/${{ args.x }}/${1}/${<${B_2}>/${");
    }
}
