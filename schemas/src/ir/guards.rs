//! What an agent may do by itself, and what it may spawn.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;
use crate::names::{check_name, check_scope, check_type_name};
use crate::reader::Fields;
use crate::time::parse_duration_ms;

const DEFAULT_MAX_PER_RUN: u64 = 25;

/// Ordered from least to most authority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Disabled,
    DraftOnly,
    AskBeforeAction,
    AutoActLimited,
}

const LEVELS: &[(&str, Level)] = &[
    ("disabled", Level::Disabled),
    ("draft_only", Level::DraftOnly),
    ("ask_before_action", Level::AskBeforeAction),
    ("auto_act_limited", Level::AutoActLimited),
];

#[derive(Debug, Default)]
pub struct Guards {
    pub capabilities: Vec<(Name, Grant)>,
    pub max_calls: Option<u64>,
    pub max_tokens: Option<u64>,
}

#[derive(Debug)]
pub struct Grant {
    pub level: Level,
    pub max_per_run: u64,
    pub max_per_day: Option<u64>,
    pub max_duration_min: Option<u64>,
    /// In lower case. An empty list approves no domain; `None` sets no limit.
    pub approved_domains: Option<Vec<Name>>,
}

impl Guards {
    pub fn grant(&self, capability: &str) -> Option<&Grant> {
        self.capabilities.iter().find(|(name, _)| name == capability).map(|(_, grant)| grant)
    }

    /// With no grant, an agent must ask.
    pub fn level(&self, capability: &str) -> Level {
        self.grant(capability).map_or(Level::AskBeforeAction, |grant| grant.level)
    }

    pub(super) fn read(mut fields: Fields) -> Guards {
        let mut guards = Guards::default();
        for (capability, node) in fields.entries("capabilities") {
            node.check(check_name(&capability));
            guards.capabilities.extend(node.fields().and_then(read_grant).map(|grant| (capability, grant)));
        }
        if let Some(mut budget) = fields.nested("budget") {
            guards.max_calls = budget.integer("max_calls", 0..=u64::MAX);
            guards.max_tokens = budget.integer("max_tokens", 0..=u64::MAX);
        }
        guards
    }
}

fn read_grant(mut fields: Fields) -> Option<Grant> {
    let level = fields.required("level").and_then(|node| node.choice(LEVELS));
    let mut limits = fields.nested("limits");
    let mut limit = |key| limits.as_mut()?.integer(key, 0..=u32::MAX.into());
    let (max_per_run, max_per_day, max_duration_min) =
        (limit("max_per_run"), limit("max_per_day"), limit("max_duration_min"));
    let domains = limits.as_mut().and_then(|limits| limits.optional("approved_domains"));
    let approved_domains = domains.map(|domains| domains.list(|domain| domain.parsed(parse_domain)));
    let max_per_run = max_per_run.unwrap_or(DEFAULT_MAX_PER_RUN);
    Some(Grant { level: level?, max_per_run, max_per_day, max_duration_min, approved_domains })
}

fn parse_domain(text: &str) -> Result<Name, String> {
    let host = url::Host::parse(text).ok().filter(|_| !text.contains('*') && !text.starts_with('.'));
    host.map(|host| host.to_string().into())
        .ok_or_else(|| format!("{text:?} is not a domain such as example.com (which covers its subdomains)"))
}

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Delegation {
    pub allowed_child_types: Vec<Name>,
    pub grantable_scopes: Vec<Name>,
    /// Agents in the chain, the root included. 0 sets no limit.
    pub max_depth: u32,
    /// Child types that the user must consent to, each with how long a consent lasts.
    pub consents: Vec<(Name, Option<u64>)>,
}

impl Delegation {
    pub fn read(fields: Fields) -> Delegation {
        let mut fields = fields.empty_is_absent();
        let mut consents = Vec::new();
        for (child_type, node) in fields.entries("childPolicies") {
            let Some(mut policy) = node.fields().map(Fields::empty_is_absent) else { continue };
            let lasts_ms = policy.optional("consentTTL").and_then(|node| node.parsed(parse_duration_ms));
            if policy.flag("requireUserConsent") == Some(true) {
                consents.push((child_type, lasts_ms));
            }
        }
        Delegation {
            allowed_child_types: fields.list("allowedChildTypes", |item| item.checked(check_type_name)),
            grantable_scopes: fields.list("grantableScopes", |item| item.checked(check_scope)),
            max_depth: fields.integer("maxDepth", 0..=u32::MAX.into()).unwrap_or(0) as u32,
            consents,
        }
    }
}
