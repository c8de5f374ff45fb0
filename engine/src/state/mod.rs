//! All that is live, as the fold of the log. `apply` only records results, and never looks anything up.

mod agents;
mod grants;
mod restore;
mod runs;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_schemas::log::{Entry, Event, Firing, InboxCursor, Interest, Member, Note, Record, SetName};
use weir_schemas::registry::{Template, TemplateStatus};
use weir_schemas::tool::{self, Tool};
use weir_schemas::{Digest, Id, Name, Raw, Refusal, Time};

pub use self::agents::Resident;
pub use self::runs::{Activity, LiveRun, Tracked};
use crate::HashMap;
use crate::rows::{Overlay, Row, RowChange};

#[derive(Default)]
pub struct State {
    pub live: Live,
    pub rows: Overlay,
    /// Runs whose status may have changed since the last batch of rows.
    touched_runs: Vec<Id>,
}

/// What a checkpoint restores.
#[derive(PartialEq, Debug, Default)]
pub struct Live {
    pub clock: Clock,
    pub templates: BTreeMap<Name, Registered>,
    pub tools: HashMap<Name, Vec<Arc<Tool>>>,
    /// With when each expires.
    pub keys: BTreeMap<Id, Option<Time>>,
    /// Live agents, and ended ones that still bind a live descendant.
    pub agents: HashMap<Name, Box<Resident>>,
    /// (interest, tenant, agent), so a message costs only the agents that it might trigger.
    pub interests: BTreeSet<(Interest, Option<Name>, Name)>,
    /// Unfinished runs, and ended ones whose budget a descendant still draws on.
    pub runs: HashMap<Id, Box<Tracked>>,
    /// Of those runs' inputs and triggers, apart from what is in the object store.
    pub input_bytes: usize,
    pub firings: BTreeMap<u64, Firing>,
    /// The same firings, by agent.
    pub deferred: BTreeSet<(Name, u64)>,
    pub applied: BTreeMap<Member, SetName>,
    /// When each pending reminder fires.
    pub reminders: BTreeMap<Id, Time>,
}

#[derive(Clone, PartialEq, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    pub position: u64,
    pub time: Time,
    pub inbox: InboxCursor,
    /// `None` once it has resigned.
    pub leader: Option<Digest>,
    pub firings_deferred: u64,
    /// The positions that restores passed over, oldest first.
    pub gaps: Vec<Range<u64>>,
    pub effects_paused: bool,
    /// The time of the last restore, for as long as work from before it asks before it writes.
    pub doubts_before: Option<Time>,
    /// The calls begun up to this position are being finished by a leader that resigned, until this time.
    pub handed_over: Option<(u64, Time)>,
}

/// A type in the registry. A deleted one stays, with no revisions, so that their numbers are never reused.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize)]
pub struct Registered {
    pub agent_type: Name,
    pub status: TemplateStatus,
    pub last_revision: u32,
    /// Oldest first.
    pub revisions: Vec<(u32, Template)>,
}

impl Registered {
    pub fn new(agent_type: &Name) -> Registered {
        Registered {
            agent_type: agent_type.clone(),
            status: TemplateStatus::Active,
            last_revision: 0,
            revisions: Vec::new(),
        }
    }

    pub fn exists(&self) -> bool {
        !self.revisions.is_empty()
    }

    /// The revision that a spawn gets.
    pub fn select(&self, version: Option<&Name>) -> Result<&(u32, Template), Refusal> {
        let agent_type = &self.agent_type;
        let wanted = |(_, template): &&(u32, Template)| version.is_none() || template.version.as_ref() == version;
        match (self.status, version) {
            (TemplateStatus::Disabled, _) => Err(Refusal::new(
                409,
                "template_disabled",
                format!("`{agent_type}` is disabled; set its status to active first"),
            )),
            (TemplateStatus::Deprecated, None) => Err(Refusal::new(
                409,
                "template_deprecated",
                format!("`{agent_type}` is deprecated; name a `version` to spawn it all the same"),
            )),
            _ => self.revisions.iter().rfind(wanted).ok_or_else(|| {
                Refusal::new(
                    400,
                    "unknown_version",
                    format!("no revision of `{agent_type}` has the version {:?}", version.map_or("", Name::as_str)),
                )
            }),
        }
    }
}

impl Live {
    pub fn tool(&self, name: &str, tenant: Option<&Name>) -> Option<&Arc<Tool>> {
        tool::choose(name, self.tools.get(name).map_or(&[], Vec::as_slice), tenant)
    }

    /// Their numbers, oldest first.
    pub fn deferred_firings(&self, agent: &Name) -> impl Iterator<Item = u64> {
        self.deferred.range((agent.clone(), 0)..=(agent.clone(), u64::MAX)).map(|(_, number)| *number)
    }

    pub fn template(&self, agent_type: &str) -> Option<&Registered> {
        self.templates.get(agent_type).filter(|registered| registered.exists())
    }
}

impl State {
    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Record(record) => {
                self.live.clock.position += 1;
                self.live.clock.time = record.time;
                self.apply_record(record);
            }
            Entry::Note(note) => self.apply_note(note),
        }
    }

    /// The rows changed since the last call, by the commit that ends in the frame at `sequence`.
    pub fn take_rows(&mut self, sequence: u64) -> Vec<RowChange> {
        self.write_run_statuses();
        self.rows.put(Row::Clock, &self.live.clock);
        self.rows.take_batch(sequence)
    }

    fn apply_record(&mut self, record: &Record) {
        match &record.event {
            Event::Run { run, change } => self.apply_run_event(*run, record, change),
            Event::TemplateRegistered { revision, status, registration } => {
                let agent_type = &registration.template.agent_type;
                self.store_definition(registration.definition.digest, Some(&registration.definition.source));
                self.rows.put(
                    Row::TemplateRevision(agent_type.clone(), *revision),
                    &(&registration.template, &registration.document),
                );
                self.change_template(agent_type, |registered| {
                    (registered.status, registered.last_revision) = (*status, *revision);
                    registered.revisions.push((*revision, registration.template.clone()));
                });
            }
            Event::TemplateStatusChanged { agent_type, status } => {
                self.change_template(agent_type, |found| found.status = *status)
            }
            Event::TemplateDeleted { agent_type } => self.change_template(agent_type, |found| found.revisions.clear()),
            Event::ToolRegistered(tool) => self.replace_tool(&tool.name, &tool.home, Some(tool)),
            Event::ToolDeleted { name, home } => self.replace_tool(name, home, None),
            Event::McpServerRegistered(server) => {
                self.rows.put(Row::McpServer { home: server.home.clone(), name: server.name.clone() }, server)
            }
            Event::McpServerDeleted { name, home } => {
                self.rows.delete(Row::McpServer { home: home.clone(), name: name.clone() })
            }
            Event::KeyCreated(key) => {
                self.live.keys.insert(key.id, key.expires_at);
                self.rows.put(Row::Key(key.id), key);
            }
            Event::KeyDeleted { id } => {
                self.live.keys.remove(id);
                self.rows.delete(Row::Key(*id));
            }
            Event::MessageReceived { id, .. } => {
                let tenant = record.tenant.clone().unwrap_or_default();
                self.rows.put(Row::Message { tenant, id: id.clone() }, &self.live.clock.position);
            }
            Event::CalendarEntrySaved(entry) => {
                let tenant = record.tenant.clone().unwrap_or_default();
                self.rows.put(Row::CalendarEntry { tenant, id: entry.id.clone() }, entry);
            }
            Event::CalendarEntryDeleted { id } => {
                let tenant = record.tenant.clone().unwrap_or_default();
                self.rows.delete(Row::CalendarEntry { tenant, id: id.clone() });
            }
            Event::Item { change, item } => self.apply_item(*change, item),
            Event::PersonSaved { person, released } => self.apply_person(record, &person.id, Some(person), released),
            Event::PersonDeleted { id, released } => self.apply_person(record, id, None, released),
            Event::DraftCreated(draft) | Event::DraftSettled(draft) => self.rows.put(Row::Draft(draft.id), draft),
            Event::ConsentChanged(consent) => self.apply_consent(consent),
            Event::RelationsChanged(changes) => self.apply_relations(record, changes),
            Event::SigningKeyRotated(keys) => self.rows.put(Row::SigningKeys, keys),
            Event::LogRestored { .. } => {
                let clock = &mut self.live.clock;
                (clock.effects_paused, clock.doubts_before) = (true, Some(record.time));
                // These were the old broker's.
                (clock.inbox, clock.leader, clock.handed_over) = Default::default();
            }
            Event::EffectsResumed { sends_writes, .. } => {
                self.live.clock.effects_paused = false;
                self.live.clock.doubts_before.take_if(|_| *sends_writes);
            }
            event => record.agent.iter().for_each(|agent| self.apply_agent_event(agent, event)),
        }
    }

    fn apply_note(&mut self, note: &Note) {
        let clock = &mut self.live.clock;
        match note {
            Note::Elected { time, leader } => (clock.time, clock.leader) = (*time, Some(*leader)),
            Note::Skipped { position } => {
                clock.gaps.push(clock.position + 1..position + 1);
                clock.position = *position;
            }
            Note::Resigned { calls_end_by } => {
                clock.leader = None;
                clock.handed_over = calls_end_by.map(|end| (clock.position, end)).or(clock.handed_over);
            }
            Note::Vouched => {}
            Note::UnderConsent { agent, consent } => self.rows.put(Row::AgentConsent(agent.clone()), consent),
            Note::Delivered { endpoint, through } => self.rows.put(Row::Delivered(*endpoint), through),
            Note::InboxRead(cursor) => clock.inbox = *cursor,
            Note::Receipt { key, receipt } => self.rows.put(Row::Receipt(*key), receipt),
            Note::FiringDeferred { number, firing } => {
                clock.firings_deferred = clock.firings_deferred.max(*number);
                self.live.deferred.insert((firing.agent.clone(), *number));
                self.live.firings.insert(*number, (**firing).clone());
                self.rows.put(Row::Firing(*number), &(number, firing));
            }
            Note::FiringSettled { number } => {
                if let Some(firing) = self.live.firings.remove(number) {
                    self.live.deferred.remove(&(firing.agent, *number));
                }
                self.rows.delete(Row::Firing(*number));
            }
            Note::Applied { member, set: Some(set) } => {
                self.live.applied.insert(member.clone(), set.clone());
                self.rows.put(Row::Applied(member.clone()), &(member, set));
            }
            Note::Applied { member, set: None } => {
                self.live.applied.remove(member);
                self.rows.delete(Row::Applied(member.clone()));
            }
        }
    }

    fn store_definition(&mut self, digest: Digest, source: Option<&Raw>) {
        if let Some(source) = source {
            self.rows.put(Row::Definition(digest), source);
        }
    }

    fn change_template(&mut self, agent_type: &Name, change: impl FnOnce(&mut Registered)) {
        let registered = self.live.templates.entry(agent_type.clone()).or_insert_with(|| Registered::new(agent_type));
        change(registered);
        self.rows.put(Row::Template(agent_type.clone()), registered);
    }

    fn replace_tool(&mut self, name: &Name, home: &Name, tool: Option<&Arc<Tool>>) {
        let mut namesakes = self.live.tools.remove(name).unwrap_or_default();
        namesakes.retain(|other| other.home != *home);
        namesakes.extend(tool.cloned());
        if namesakes.is_empty() {
            return self.rows.delete(Row::Tools(name.clone()));
        }
        self.rows.put(Row::Tools(name.clone()), &namesakes);
        self.live.tools.insert(name.clone(), namesakes);
    }
}
