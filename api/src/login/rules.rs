//! From a provider's claims to who that person is in weir.

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;
use weir_schemas::log::Role;
use weir_schemas::names::{DEFAULT_TENANT, check_name};
use weir_schemas::reader::check_label;
use weir_schemas::{Name, Refusal};
use weir_workers::Roles;

/// A `[[login.rules]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    claim: String,
    value: String,
    role: Role,
    tenant: Option<Name>,
    #[serde(default)]
    roles: Vec<Name>,
}

pub struct Person {
    pub user: Name,
    pub role: Role,
    pub tenant: Name,
    pub roles: Vec<Name>,
}

impl Rule {
    pub fn check(&self, roles: &Roles) -> Result<()> {
        check_name(self.tenant()).map_err(|cause| anyhow!("`tenant` {cause}"))?;
        ensure!(!self.claim.is_empty() && !self.value.is_empty(), "`claim` and `value` must not be empty");
        self.roles.iter().try_for_each(|role| roles.check_known(role)).map_err(anyhow::Error::msg)
    }

    fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or(DEFAULT_TENANT)
    }

    fn matches(&self, claims: &Value) -> bool {
        let wanted = spelling(&self.claim, &self.value);
        let is_value =
            |given: &Value| match (given.as_str().map(|text| spelling(&self.claim, text)), wanted.strip_prefix('*')) {
                (Some(given), Some(ending)) => given.ends_with(ending),
                (Some(given), None) => given == wanted,
                (None, _) => false,
            };
        let given = claim(claims, &self.claim);
        given.as_array().map_or_else(|| is_value(given), |items| items.iter().any(is_value))
    }
}

/// An address is the same in any letter case. Other claims are not.
fn spelling(claim: &str, text: &str) -> String {
    if matches!(claim, "email" | "/email") { text.to_ascii_lowercase() } else { text.to_owned() }
}

/// Many providers let people type in any address, and say so in `email_verified`.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    match name {
        "email" | "/email" if claims["email_verified"] == false || claims["email_verified"] == "false" => &Value::Null,
        pointer if pointer.starts_with('/') => claims.pointer(pointer).unwrap_or(&Value::Null),
        name => &claims[name],
    }
}

/// The first rule that matches gives the role and the tenant. Every one that matches in that tenant adds its `roles`.
pub fn identify(rules: &[Rule], user_claim: &str, claims: &Value) -> Result<Person, Refusal> {
    let refused = |detail| Refusal::new(403, "login_refused", detail);
    let user = claim(claims, user_claim).as_str().filter(|user| check_label(user).is_ok());
    let user = user.ok_or_else(|| refused(format!("the provider vouches for no `{user_claim}` of this account")))?;
    let matching: Vec<&Rule> = rules.iter().filter(|rule| rule.matches(claims)).collect();
    let first =
        matching.first().ok_or_else(|| refused(format!("no rule under [login] on the server admits {user}")))?;
    let mut roles: Vec<Name> =
        matching.iter().filter(|rule| rule.tenant() == first.tenant()).flat_map(|rule| rule.roles.clone()).collect();
    roles.sort();
    roles.dedup();
    Ok(Person { user: spelling(user_claim, user).into(), role: first.role, tenant: first.tenant().into(), roles })
}
