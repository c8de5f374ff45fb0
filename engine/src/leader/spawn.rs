//! The one path by which agents come to be, and change: from a template, from an IR, or from a `spawn` step.

use std::sync::Arc;

use compact_str::format_compact;
use weir_schemas::ir::{Program, TriggerKind};
use weir_schemas::log::{
    Acting, Agent, AgentStatus, ConsentStatus, Event, Interest, Note, Placement, Resource, RunEvent, Schedule, Setup,
    SpanRef,
};
use weir_schemas::names::{check_key, did_you_mean};
use weir_schemas::registry::Template;
use weir_schemas::requests::Spawn;
use weir_schemas::runtime::LAUNCH_STEP;
use weir_schemas::workstation::Workstation;
use weir_schemas::{Digest, Id, Json, Name, Raw, Refusal, Time};

use super::Leader;
use super::admission::plain_trigger;
use crate::command::{AgentSource, Answer, Caller};
use crate::delegation;
use crate::state::Registered;

/// An agent's setup, checked and ready to be given to a new agent or a live one.
pub(super) struct Prepared {
    pub setup: Setup,
    program: Arc<Program>,
    /// The IR, unless the log has it.
    source: Option<Raw>,
    template_scopes: Vec<Name>,
    requires_tenant: bool,
    long_lived: bool,
}

/// Whose a new agent is.
struct Birth {
    tenant: Option<Name>,
    user: Option<Name>,
    parent: Option<Name>,
    key: Option<Name>,
    scopes: Vec<Name>,
    short_lived: bool,
    launch: Option<Box<Placement>>,
    workstation: Option<Box<Workstation>>,
    acting: Option<Box<Acting>>,
    awaits_consent: bool,
}

impl Leader {
    pub(super) fn spawn_for(&mut self, caller: &Caller, mut spawn: Spawn) -> Answer {
        if !caller.is_admin() {
            let is_other =
                |given: &Option<Name>, own: Option<&Name>| given.is_some() && own.is_some() && given.as_ref() != own;
            // A child takes its parent's user.
            let parent = spawn.parent.as_ref().and_then(|parent| self.find_agent(caller, parent).ok());
            let user = parent.map_or(spawn.user.clone(), |parent| parent.user.clone());
            if is_other(&spawn.tenant, Some(&caller.tenant)) || is_other(&user, caller.user.as_ref()) {
                return Err(Refusal::forbidden("a member spawns only in its own tenant, and as its own user"));
            }
            if spawn.workstation.iter().flat_map(|it| &it.sandbox).any(|sandbox| sandbox.mount_inode.is_some()) {
                return Err(Refusal::forbidden(
                    "only an admin key may mount a host's folder; upload the project instead",
                ));
            }
            (spawn.tenant, spawn.user) = (Some(caller.tenant.clone()), spawn.user.or(caller.user.clone()));
        }
        let (agent, run) = self.spawn(Some(caller), spawn, None)?;
        Ok(Resource::Spawned { agent, run })
    }

    /// `by_step` is the run and step that ask, if a step does.
    pub(super) fn spawn(
        &mut self,
        caller: Option<&Caller>,
        spawn: Spawn,
        by_step: Option<(Id, Name)>,
    ) -> Result<(Name, Option<Id>), Refusal> {
        let parent = match (&spawn.parent, caller) {
            (Some(parent), Some(caller)) => Some(self.find_agent(caller, parent)?.into_owned()),
            (parent, _) => parent.as_ref().and_then(|parent| self.state.live.lineage(parent).next().cloned()),
        };
        let (version, params) = (spawn.version.as_ref(), spawn.params.as_ref());
        let prepared = match &spawn.workstation {
            // It could name itself after a type that the parent may spawn.
            Some(_) if parent.is_some() => return Err(Refusal::forbidden("a workstation has no parent")),
            Some(workstation) => self.prepare_workstation(workstation, version, params),
            None => self.prepare_template(self.spawnable(&spawn.agent_type)?, version, params, None),
        };
        let asked = spawn.scopes.as_deref();
        let (prepared, scopes) = match &parent {
            None => {
                let (prepared, is_admin) = (prepared?, caller.is_some_and(Caller::is_admin));
                let own = &prepared.template_scopes;
                let scopes = delegation::scopes(asked, own, |scope| is_admin || own.contains(scope))?;
                (prepared, scopes)
            }
            Some(parent) => {
                let own = prepared.as_ref().map_or(&[][..], |prepared| &prepared.template_scopes);
                let scopes = self.delegate(parent, &spawn.agent_type, asked, own)?;
                (prepared?, scopes)
            }
        };
        let (tenant, user) =
            parent.as_ref().map_or((spawn.tenant, spawn.user), |parent| (parent.tenant.clone(), parent.user.clone()));
        if prepared.requires_tenant && tenant.is_none() {
            return Err(Refusal::new(400, "tenant_required", format!("`{}` needs a `tenantId`", spawn.agent_type)));
        }
        if spawn.host.is_some() && !prepared.program.is_launch() {
            return Err(Refusal::invalid(
                "/host",
                "only an image or a command runs on a host; this template has an `ir`",
            ));
        }
        self.check_capacity(None)?;
        let consent = parent.as_ref().and_then(|parent| self.consent_to_spawn(parent, &spawn.agent_type));
        let awaited = consent.as_ref().filter(|consent| consent.status == ConsentStatus::Pending).map(|asked| asked.id);
        let has_trigger = prepared.program.has_standing_trigger();
        let input = spawn.input.or_else(|| (!has_trigger).then(|| Json::Inline(Raw::empty_object())));
        let (short_lived, parent) = (!has_trigger && !prepared.long_lived, parent.map(|parent| parent.id));
        let launch = prepared.program.is_launch().then(|| self.place(spawn.host, parent.as_ref()));
        let has_role = spawn.role.is_some() || (launch.is_some() && spawn.workstation.is_some());
        let acting = caller.filter(|_| has_role).map(|caller| {
            Box::new(Acting { person: caller.signature(), role: spawn.role.unwrap_or(caller.role.name().into()) })
        });
        let birth = Birth {
            tenant,
            user,
            parent: parent.clone(),
            key: None,
            scopes: scopes.clone(),
            short_lived,
            launch,
            workstation: spawn.workstation,
            acting,
            awaits_consent: awaited.is_some(),
        };
        let id = self.bear(&spawn.agent_type.replace('.', "-"), birth, prepared);
        if let Some(consent) = consent {
            self.note(Note::UnderConsent { agent: id.clone(), consent: consent.id });
        }
        if let Some(parent) = &parent {
            self.emit_agent(parent, Event::AgentDelegated { child: id.clone(), child_type: spawn.agent_type, scopes });
        }
        let Some(input) = input else { return Ok((id, None)) };
        let mut origin = self.origin(&id, plain_trigger("spawn"), input)?;
        // A launched agent's children belong to its trace, unless it names another.
        let by_launch = || Some((self.placement(parent.as_ref()?)?.run?, Name::const_new(LAUNCH_STEP)));
        if let Some((run, step)) = by_step.clone().or_else(by_launch).filter(|_| origin.trace().is_none()) {
            let cause = self.state.live.run(run).and_then(|parent| parent.origin.trace());
            origin.extra.get_or_insert_default().trace = Some(SpanRef::of(run, Some(&step), cause));
        }
        if let Some((run, _)) = &by_step {
            origin.hops = self.state.live.run(*run).map_or(0, |parent| parent.origin.hops);
            origin.extra.get_or_insert_default().parent = by_step;
        }
        let run = self.create_run(&id, origin)?;
        if let Some(consent) = awaited {
            self.emit_run(run, RunEvent::AwaitingConsent { consent });
        }
        Ok((id, Some(run)))
    }

    pub(super) fn spawnable(&self, agent_type: &str) -> Result<&Registered, Refusal> {
        self.state.live.template(agent_type).ok_or_else(|| {
            let known = self.state.live.templates.values().filter(|known| known.exists());
            let hint = did_you_mean(agent_type, known.map(|known| known.agent_type.as_str()));
            Refusal::new(400, "unknown_agent_type", format!("no template `{agent_type}` is registered{hint}"))
        })
    }

    /// The child's scopes. A denial is recorded on the parent.
    fn delegate(
        &mut self,
        parent: &Agent,
        child_type: &Name,
        asked: Option<&[Name]>,
        own: &[Name],
    ) -> Result<Vec<Name>, Refusal> {
        let ancestors = parent.parent.iter().flat_map(|id| self.state.live.lineage(id));
        let lineage: Vec<&Agent> = std::iter::once(parent).chain(ancestors).collect();
        let scopes = delegation::check(&lineage, child_type).and_then(|rules| {
            delegation::scopes(asked, own, |scope| {
                rules.grantable_scopes.contains(scope) && parent.scopes.contains(scope)
            })
        });
        if let Err(refusal) = &scopes {
            let denial = Event::SpawnDenied { child_type: child_type.clone(), reason: refusal.clone().into() };
            self.emit(parent.tenant.clone(), Some(parent.id.clone()), denial);
        }
        scopes
    }

    pub(super) fn put_agent(&mut self, caller: &Caller, key: Option<Name>, source: &AgentSource) -> Answer {
        let prepared = self.prepare(source, &[])?;
        self.check_secrets(caller, source)?;
        let Some(current) = key.as_ref().map(|key| self.editable(caller, key)).transpose()?.flatten() else {
            let prefix = slug(key.as_ref().unwrap_or(&prepared.setup.name));
            let (tenant, user, scopes) =
                (Some(caller.tenant.clone()), caller.user.clone(), prepared.template_scopes.clone());
            let id = self.bear(
                &prefix,
                Birth {
                    tenant,
                    user,
                    parent: None,
                    key,
                    scopes,
                    short_lived: false,
                    launch: None,
                    workstation: None,
                    acting: None,
                    awaits_consent: false,
                },
                prepared,
            );
            return Ok(Resource::Agent { id, created: true });
        };
        let id = current.id.clone();
        if !prepared.matches(&current.setup) {
            let mut setup = Setup { revision: current.setup.revision + 1, ..prepared.setup };
            for schedule in &mut setup.schedules {
                *schedule = *current.setup.schedules.iter().find(|kept| kept.id == schedule.id).unwrap_or(schedule);
            }
            let short_lived = current.short_lived && !prepared.program.has_standing_trigger();
            self.emit_rearming(
                &id,
                Event::AgentUpdated { setup: Box::new(setup), short_lived, source: prepared.source },
            );
            self.wake_all_queued(&id);
        }
        Ok(Resource::Agent { id, created: false })
    }

    /// Whoever has a webhook's address can try guesses against its secret, so a member cannot choose just any variable.
    pub(super) fn check_secrets(&self, caller: &Caller, source: &AgentSource) -> Result<(), Refusal> {
        let (AgentSource::Ir(definition), false) = (source, caller.is_admin()) else { return Ok(()) };
        for trigger in &self.compile(definition)?.triggers {
            if let TriggerKind::Webhook { verify: Some(signature) } = &trigger.kind
                && !signature.variable.to_ascii_uppercase().contains("HOOK")
            {
                let variable = &signature.variable;
                let detail =
                    format!("only an admin may make {variable} a webhook's secret; name a variable with HOOK in it");
                return Err(Refusal::forbidden(detail));
            }
        }
        Ok(())
    }

    /// The live agent that a PUT to `key` would change.
    pub(super) fn editable(&self, caller: &Caller, key: &Name) -> Result<Option<&Agent>, Refusal> {
        let Ok(found) = self.find_agent(caller, key) else {
            return check_key(key)
                .map(|()| None)
                .map_err(|cause| Refusal::new(400, "invalid_key", format!("the key {cause}")));
        };
        match self.state.live.lineage(&found.id).next().filter(|agent| agent.status.is_live()) {
            Some(agent) => {
                caller.require_say_over(agent).and_then(|()| super::launches::require_ir(agent)).map(|()| Some(agent))
            }
            None if found.id == key => Err(found.not_active()),
            None => Ok(None),
        }
    }

    /// `pending` are types that the same batch registers, with their programs.
    pub(super) fn prepare(
        &self,
        source: &AgentSource,
        pending: &[(Registered, Arc<Program>)],
    ) -> Result<Prepared, Refusal> {
        match source {
            AgentSource::Ir(definition) | AgentSource::Curated { definition, .. } => {
                let mut prepared = self.prepare_program(definition.digest, self.compile(definition)?, None)?;
                if let AgentSource::Curated { id, .. } = source {
                    prepared.setup.template = Some((id.clone(), Setup::CURATED_REVISION));
                }
                Ok(Prepared { source: self.unstored(definition), ..prepared })
            }
            AgentSource::Template { agent_type, params } => {
                let prepared = match pending.iter().find(|(known, _)| known.agent_type == agent_type) {
                    Some((registered, program)) => {
                        self.prepare_template(registered, None, params.as_ref(), Some(program.clone()))
                    }
                    None => self.prepare_template(self.spawnable(agent_type)?, None, params.as_ref(), None),
                }?;
                if prepared.program.is_launch() {
                    let detail =
                        format!("`{agent_type}` is an image or a command; start it with POST /spawn or `weir spawn`");
                    return Err(Refusal::new(409, "agent_is_launched", detail));
                }
                Ok(prepared)
            }
        }
    }

    fn prepare_workstation(
        &self,
        workstation: &Workstation,
        version: Option<&Name>,
        params: Option<&Raw>,
    ) -> Result<Prepared, Refusal> {
        let (template, definition) = workstation.template();
        let revisions = vec![(Setup::CURATED_REVISION, template)];
        let unregistered = Registered { revisions, ..Registered::new(&workstation.name) };
        let prepared = self.prepare_template(&unregistered, version, params, Some(self.compile(&definition)?))?;
        Ok(Prepared { source: self.unstored(&definition), ..prepared })
    }

    fn prepare_template(
        &self,
        registered: &Registered,
        version: Option<&Name>,
        params: Option<&Raw>,
        program: Option<Arc<Program>>,
    ) -> Result<Prepared, Refusal> {
        let (revision, template) = registered.select(version)?;
        let Template { definition, requires_tenant, long_lived, .. } = *template;
        let mut prepared =
            self.prepare_program(definition, program.map_or_else(|| self.program(definition), Ok)?, params)?;
        prepared.setup.template = Some((template.agent_type.clone(), *revision));
        prepared.setup.delegation = template.delegation.clone().map(Box::new);
        // It can pass on only what it has, so a template that names no scopes of its own has those that it may grant.
        let grantable = template.delegation.as_ref().filter(|_| template.scopes.is_empty());
        let template_scopes = grantable.map_or(&template.scopes, |rules| &rules.grantable_scopes).clone();
        Ok(Prepared { template_scopes, requires_tenant, long_lived, ..prepared })
    }

    fn prepare_program(
        &self,
        definition: Digest,
        program: Arc<Program>,
        params: Option<&Raw>,
    ) -> Result<Prepared, Refusal> {
        let (mut schedules, mut interests) = (Vec::new(), Vec::new());
        for trigger in &program.triggers {
            match &trigger.kind {
                TriggerKind::Schedule { id, cron, .. } => {
                    schedules.push(Schedule { id: *id, next: cron.next_after(self.now) })
                }
                TriggerKind::Message(filter) if !filter.threads.is_empty() => {
                    interests.extend(filter.threads.iter().cloned().map(Interest::Thread))
                }
                TriggerKind::Message(filter) if !filter.senders.is_empty() => {
                    interests.extend(filter.senders.iter().cloned().map(Interest::Sender))
                }
                TriggerKind::Message(_) => interests.push(Interest::AnyMessage),
                TriggerKind::Event { event_type } => interests.push(Interest::Event(*event_type)),
                TriggerKind::Manual | TriggerKind::Webhook { .. } => {}
            }
        }
        let setup = Setup {
            revision: 1,
            name: program.name.clone(),
            template: None,
            definition,
            params: program.parameters(params)?,
            delegation: program.delegation.clone().map(Box::new),
            concurrency_limit: program.concurrency.as_ref().map(|concurrency| concurrency.limit),
            schedules,
            interests,
        };
        Ok(Prepared {
            setup,
            program,
            source: None,
            template_scopes: Vec::new(),
            requires_tenant: false,
            long_lived: true,
        })
    }

    fn bear(&mut self, prefix: &str, birth: Birth, prepared: Prepared) -> Name {
        const LETTERS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
        let bits = self.scrambled_position();
        let suffix: Name = (0..10).map(|place| char::from(LETTERS[(bits >> (5 * place)) as usize % 32])).collect();
        let Birth { tenant, user, parent, key, scopes, short_lived, launch, workstation, acting, awaits_consent } =
            birth;
        let id = format_compact!("{prefix}-{suffix}");
        let agent = Agent {
            id: id.clone(),
            position: self.next_position(),
            created_at: self.now,
            tenant: tenant.clone(),
            user,
            parent,
            key,
            status: match (awaits_consent, &launch) {
                (true, _) => AgentStatus::AwaitingConsent,
                (false, Some(_)) => AgentStatus::Pending,
                (false, None) => AgentStatus::Active,
            },
            paused_by: None,
            resumed_at: Time::default(),
            short_lived,
            scopes,
            setup: prepared.setup,
            usage: Vec::new(),
            launch,
            workstation,
            acting,
        };
        self.timers.extend(super::schedules::timers(&agent));
        self.emit(tenant, Some(id.clone()), Event::AgentSpawned { agent: Box::new(agent), source: prepared.source });
        id
    }
}

impl Prepared {
    pub fn matches(&self, current: &Setup) -> bool {
        (self.setup.definition, &self.setup.template) == (current.definition, &current.template)
            && self.setup.params.as_ref().map(Raw::content_digest) == current.params.as_ref().map(Raw::content_digest)
    }
}

/// The start of a name, in letters that any id may hold.
fn slug(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.take(4).collect::<Vec<_>>().join("-").to_lowercase();
    slug.truncate(24);
    Some(slug.trim_end_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("agent").to_owned()
}
