//! A template's `runtimeSpec`: what to launch, and how.

use serde::{Deserialize, Serialize};

use crate::reader::{Fields, Node, read};
use crate::{Name, Raw, Refusal};

/// The id of a launched agent's one step.
pub const LAUNCH_STEP: &str = "launch";
const IDENTITY_VARIABLES: &[&str] = &["AGENT_ID", "AGENT_TYPE", "TENANT_ID", "USER_ID", "PARENT_ID"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Runtime {
    pub image: Option<Name>,
    pub command: Option<Vec<String>>,
    pub long_lived: bool,
    pub supports_chat: bool,
    pub millicores: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub env_defaults: Vec<(Name, String)>,
}

/// Whether only weir may set this variable.
pub fn is_reserved(variable: &str) -> bool {
    IDENTITY_VARIABLES.contains(&variable) || variable.starts_with("WEIR_")
}

impl Runtime {
    /// A faulty `image` or `command` is still there, so that it is not also reported as missing.
    pub fn read(mut fields: Fields) -> Runtime {
        let mut resources = fields.nested("resources");
        let mut limit = |key, example: &str, scale: f64| {
            let amount = resources.as_mut()?.optional(key)?.parsed(|text| {
                quantity(text).ok_or_else(|| format!("must be an amount as Kubernetes writes it, such as {example}"))
            });
            amount.map(|amount| (amount * scale).round() as u64).filter(|amount| *amount > 0)
        };
        Runtime {
            millicores: limit("cpuLimits", "500m or 2", 1e3),
            memory_bytes: limit("memoryLimits", "256Mi or 1G", 1.0),
            image: fields.optional("image").map(|image| image.checked(check_image).unwrap_or_default()),
            command: fields.optional("command").filter(|argv| argv.text() != "[]").map(|argv| argv.list(read_text)),
            supports_chat: fields.flag("supportsChat").unwrap_or(false),
            env_defaults: fields.entries("envDefaults").into_iter().filter_map(read_variable).collect(),
            long_lived: fields.choice("lifecycle", &[("short-lived", false), ("long-lived", true)]).unwrap_or(false),
        }
    }

    /// Of a template that has been registered.
    pub fn of(document: &Raw) -> Result<Runtime, Refusal> {
        Ok(read(document, |node| {
            let mut fields = node.fields()?.empty_is_absent();
            let runtime = fields.nested("runtimeSpec").map(Runtime::read);
            fields.ignore_rest();
            Some(runtime.unwrap_or_default())
        })?)
    }

    pub fn warnings(&self) -> Vec<String> {
        let reserved = self.env_defaults.iter().filter(|(name, _)| is_reserved(name));
        let mut warnings: Vec<String> = reserved
            .map(|(name, _)| format!("only weir sets {name}, so its value in `envDefaults` is ignored"))
            .collect();
        if self.command.is_some() && self.millicores.or(self.memory_bytes).is_some() {
            warnings.push("`resources` limit an image, and not a `command`".to_owned());
        }
        if self.supports_chat && !self.long_lived {
            warnings.push("`supportsChat` has no effect unless `lifecycle` is long-lived".to_owned());
        }
        warnings
    }
}

pub(crate) fn check_image(text: &str) -> Result<(), String> {
    crate::reader::check_label(text)?;
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:@[]".contains(&byte)) {
        true => Ok(()),
        false => Err("must be an image's name, such as reporter:1.2".to_owned()),
    }
}

pub(crate) fn read_text(node: Node) -> Option<String> {
    node.parsed(|text| if text.contains('\0') { Err("must not hold a NUL".to_owned()) } else { Ok(text.to_owned()) })
}

fn read_variable((name, value): (Name, Node)) -> Option<(Name, String)> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return value.fault("is not a name for an environment variable");
    }
    Some((name, read_text(Some(value).filter(|value| !value.is_null())?)?))
}

fn quantity(text: &str) -> Option<f64> {
    let number = text.trim().trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let power = |units: [&str; 6], unit| units.iter().position(|known| *known == unit).map(|place| place as i32 + 1);
    let scale = match &text.trim()[number.len()..] {
        "" => 1.0,
        "m" => 1e-3,
        unit if unit.ends_with('i') => 1024f64.powi(power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], unit)?),
        unit => 1000f64.powi(power(["k", "M", "G", "T", "P", "E"], unit)?),
    };
    number.parse::<f64>().ok().map(|number| number * scale).filter(|amount| (0.0..9e15).contains(amount))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_in_kubernetes() {
        let amounts = ["500m", "2", "0.25", "256Mi", "1.5G", "129e6", " 1k "].map(quantity);
        assert_eq!(amounts, [0.5, 2.0, 0.25, 268_435_456.0, 1.5e9, 129e6, 1e3].map(Some));
        assert_eq!(["", "Mi", "256MB", "1gi", "-1", "NaN", "inf", "1e99"].map(quantity), [None; 8]);
    }
}
