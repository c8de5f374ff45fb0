//! What a sandbox gets by the role that it was spawned in: secrets, and places that are not on the internet.
//!
//! Anybody can write a definition, so a definition only asks. The server's configuration grants.

mod sources;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;
use weir_engine::command::Caller;
use weir_launchers::{Rule, Secret};
use weir_schemas::log::Role;
use weir_schemas::names::{check_name, did_you_mean};
use weir_schemas::runtime::is_reserved;
use weir_schemas::workstation::{Egress, check_variable};
use weir_schemas::{Failure, Name, Refusal};

pub use self::sources::SecretTable;
use self::sources::Source;

/// A `[roles.NAME]` table of the configuration file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoleTable {
    secrets: Vec<Name>,
    egress: Vec<String>,
    tenants: Option<Vec<Name>>,
}

struct Grants {
    secrets: Vec<Name>,
    egress: Vec<Egress>,
    tenants: Option<Vec<Name>>,
}

#[derive(Default)]
pub struct Roles {
    sources: BTreeMap<Name, Source>,
    roles: BTreeMap<Name, Grants>,
    /// It may hold secrets too.
    pub config_file: Option<PathBuf>,
}

/// What one role has in one tenant.
pub struct Entitlement<'a> {
    roles: &'a Roles,
    role: &'a str,
    grants: Option<&'a Grants>,
}

impl Roles {
    pub fn new(secrets: BTreeMap<Name, SecretTable>, roles: BTreeMap<Name, RoleTable>, folder: &Path) -> Result<Roles> {
        let mut settled = Roles::default();
        for (name, table) in secrets {
            let source = check_variable(&name).map_err(|cause| anyhow!("its name {cause}"));
            let source =
                source.and_then(|()| table.settle(&name, folder)).with_context(|| format!("in [secrets.{name}]"))?;
            settled.sources.insert(name, source);
        }
        for (name, table) in roles {
            let grants = settled.settle(&name, table).with_context(|| format!("in [roles.{name}]"))?;
            settled.roles.insert(name, grants);
        }
        Ok(settled)
    }

    fn settle(&self, name: &str, RoleTable { secrets, egress, tenants }: RoleTable) -> Result<Grants> {
        check_name(name).map_err(|cause| anyhow!("its name {cause}"))?;
        ensure!(!matches!(name, "admin" | "viewer"), "an admin already has everything, and a viewer spawns nothing");
        for secret in &secrets {
            let hint = || did_you_mean(secret, self.sources.keys().map(Name::as_str));
            ensure!(self.sources.contains_key(secret), "there is no [secrets.{secret}]{}", hint());
        }
        let egress =
            egress.iter().map(|entry| Egress::parse(entry).map_err(|cause| anyhow!("`{entry}` in `egress` {cause}")));
        Ok(Grants { secrets, egress: egress.collect::<Result<_>>()?, tenants })
    }

    /// A sandbox could read a secret from its file, if that were in the folder that it has mounted.
    pub fn check_mount(&self, folder: &str) -> Result<(), Refusal> {
        let Ok(folder) = Path::new(folder).canonicalize() else { return Ok(()) };
        let mut files = self.sources.values().filter_map(Source::file).chain(self.config_file.as_deref());
        files.find(|file| file.canonicalize().is_ok_and(|file| file.starts_with(&folder))).map_or(Ok(()), |file| {
            let detail = format!("the project holds the server's {}; keep that outside it", file.display());
            Err(Refusal::new(403, "project_holds_secrets", detail))
        })
    }

    /// Whether a key may be given this role to take.
    pub fn check_known(&self, role: &str) -> Result<(), String> {
        let hint = || did_you_mean(role, self.roles.keys().map(Name::as_str));
        if self.roles.contains_key(role) { Ok(()) } else { Err(format!("the server has no [roles.{role}]{}", hint())) }
    }

    /// The roles that a caller may spawn in, its own first. `given` are those of its key.
    pub fn open_to(&self, caller: &Caller, given: &[Name]) -> Vec<Name> {
        let own = [Role::Admin, Role::Member].into_iter().filter(|role| caller.role >= *role).map(Role::name);
        let named = self.roles.keys().filter(|name| *name != Role::Member.name() && caller.role >= Role::Member);
        let named = named.filter(|name| caller.is_admin() || given.contains(name));
        own.map(Name::from).chain(named.cloned()).collect()
    }

    pub fn entitlement<'a>(&'a self, role: &'a str, tenant: Option<&Name>) -> Entitlement<'a> {
        let holds_here = |grants: &&Grants| {
            grants.tenants.as_ref().is_none_or(|tenants| tenant.is_some_and(|own| tenants.contains(own)))
        };
        Entitlement { roles: self, role, grants: self.roles.get(role).filter(holds_here) }
    }
}

impl Entitlement<'_> {
    fn is_admin(&self) -> bool {
        self.role == Role::Admin.name()
    }

    pub fn rules(&self, egress: &[Egress]) -> Result<Vec<Rule>, Refusal> {
        let rule = |egress: &Egress| {
            let is_trusted = self.is_admin() || self.grants.is_some_and(|grants| grants.egress.contains(egress));
            let detail = || {
                format!(
                    "{egress} is not on the internet; for it, the server needs that entry in `egress` under [roles.{}]",
                    self.role
                )
            };
            let rule = Some(Rule { egress: egress.clone(), is_trusted }).filter(|rule| !rule.is_void());
            rule.ok_or_else(|| Refusal::new(403, "egress_not_granted", detail()))
        };
        egress.iter().map(rule).collect()
    }

    /// An admin can already have a tool read any of the server's variables, so needs no table for one.
    fn source(&self, name: &Name) -> Result<Source, Refusal> {
        let configured = self.roles.sources.get(name).cloned();
        if self.is_admin()
            && configured.is_none()
            && let Some((bound, _)) = self.roles.sources.iter().find(|(_, source)| source.binds(name))
        {
            let detail = format!("{name} holds the secret {bound}, which stays outside a sandbox; ask for {bound}");
            return Err(Refusal::new(403, "secret_not_granted", detail));
        }
        let source = match self.is_admin() {
            true => configured.or_else(|| (!is_reserved(name)).then(|| Source::variable(name))),
            false => configured.filter(|_| self.grants.is_some_and(|grants| grants.secrets.contains(name))),
        };
        source.ok_or_else(|| {
            let role = self.role;
            let detail = format!("the role `{role}` is not given the secret {name}; take another with --as, or have it added to [roles.{role}] on the server");
            Refusal::new(403, "secret_not_granted", detail)
        })
    }

    pub fn check_secrets(&self, names: &[Name]) -> Result<(), Refusal> {
        names.iter().try_for_each(|name| self.source(name).map(drop))
    }

    pub async fn fetch(&self, names: &[Name]) -> Result<Vec<Secret>, Failure> {
        try_join_all(names.iter().map(|name| async { self.source(name)?.fetch(name.clone()).await })).await
    }
}
