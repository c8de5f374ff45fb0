//! The `type` of each event.

use serde::{Deserialize, Serialize};

use crate::log::{ConsentStatus, DraftStatus, Event, RunEvent, StepEvent};
use crate::names::{did_you_mean, excerpt};

macro_rules! event_types {
    ($($variant:ident = $name:literal,)*) => {
        /// The log stores these by their order: new ones go last.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
        pub enum EventType { $($variant),* }

        impl EventType {
            pub const ALL: &[(&str, EventType)] = &[$(($name, EventType::$variant)),*];
        }
    };
}

event_types! {
    TemplateRegistered = "template.registered",
    TemplateStatusChanged = "template.status_changed",
    TemplateDeleted = "template.deleted",
    ToolRegistered = "tool.registered",
    ToolDeleted = "tool.deleted",
    KeyCreated = "key.created",
    KeyDeleted = "key.deleted",
    AgentSpawned = "agent.spawned",
    AgentUpdated = "agent.updated",
    AgentDelegated = "agent.delegated",
    SpawnDenied = "spawn.denied",
    AgentPaused = "agent.paused",
    AgentResumed = "agent.resumed",
    AgentReopened = "agent.reopened",
    AgentCompleted = "agent.completed",
    AgentFailed = "agent.failed",
    AgentRevoked = "agent.revoked",
    MessageReceived = "message.received",
    ScheduleMissed = "schedule.missed",
    TriggerSuppressed = "trigger.suppressed",
    DraftCreated = "draft.created",
    DraftSent = "draft.sent",
    DraftDiscarded = "draft.discarded",
    CommandRejected = "command.rejected",
    RunQueued = "run.queued",
    RunKeyed = "run.keyed",
    RunStarted = "run.started",
    RunPaused = "run.paused",
    RunResumed = "run.resumed",
    RunParked = "run.parked",
    RunCompleted = "run.completed",
    RunFailed = "run.failed",
    RunCancelled = "run.cancelled",
    StateLoaded = "state.loaded",
    SignalReceived = "signal.received",
    StepStarted = "step.started",
    StepCompleted = "step.completed",
    StepFailed = "step.failed",
    StepSkipped = "step.skipped",
    StepKept = "step.kept",
    StepCancelled = "step.cancelled",
    StepEvaluating = "step.evaluating",
    StepRepeated = "step.repeated",
    StepTimedOut = "step.timed_out",
    StepDispatched = "step.dispatched",
    StepRetrying = "step.retrying",
    StepStalled = "step.stalled",
    StepUnresolved = "step.unresolved",
    StepResolved = "step.resolved",
    StepSpawned = "step.spawned",
    ApprovalRequested = "approval.requested",
    ApprovalDecided = "approval.decided",
    CalendarEntrySaved = "calendar.entry_saved",
    CalendarEntryDeleted = "calendar.entry_deleted",
    TaskCreated = "task.created",
    TaskUpdated = "task.updated",
    TaskCompleted = "task.completed",
    ReminderCreated = "reminder.created",
    ReminderUpdated = "reminder.updated",
    ReminderCompleted = "reminder.completed",
    PromiseCreated = "promise.created",
    PromiseUpdated = "promise.updated",
    PromiseCompleted = "promise.completed",
    ReminderFired = "reminder.fired",
    PersonSaved = "person.saved",
    PersonDeleted = "person.deleted",
    McpServerRegistered = "mcp_server.registered",
    McpServerDeleted = "mcp_server.deleted",
    DraftReturned = "draft.returned",
    AgentActivated = "agent.activated",
    AgentRegistered = "agent.registered",
    StepLaunched = "step.launched",
    ConsentRequested = "consent.requested",
    ConsentGranted = "consent.granted",
    ConsentRevoked = "consent.revoked",
    AgentConsented = "agent.consented",
    RunAwaitingConsent = "run.awaiting_consent",
    AgentCustom = "agent.custom",
    RelationsChanged = "agent.relations_changed",
    CredentialRenewed = "agent.credential_renewed",
    SigningKeyRotated = "signing_key.rotated",
    LogRestored = "log.restored",
    EffectsResumed = "effects.resumed",
    RunHeld = "run.held",
    RunReleased = "run.released",
}

impl EventType {
    pub fn name(self) -> &'static str {
        EventType::ALL[self as usize].0
    }

    pub fn parse(text: &str) -> Result<EventType, String> {
        EventType::ALL.iter().find(|(name, _)| *name == text).map(|(_, found)| *found).ok_or_else(|| {
            let hint = did_you_mean(text, EventType::ALL.iter().map(|(name, _)| *name));
            format!("{:?} is not an event type such as run.failed{hint}", excerpt(text))
        })
    }
}

impl Event {
    pub fn event_type(&self) -> EventType {
        match self {
            Event::Run { change, .. } => run_event_type(change),
            Event::TemplateRegistered { .. } => EventType::TemplateRegistered,
            Event::TemplateStatusChanged { .. } => EventType::TemplateStatusChanged,
            Event::TemplateDeleted { .. } => EventType::TemplateDeleted,
            Event::ToolRegistered(_) => EventType::ToolRegistered,
            Event::ToolDeleted { .. } => EventType::ToolDeleted,
            Event::McpServerRegistered(_) => EventType::McpServerRegistered,
            Event::McpServerDeleted { .. } => EventType::McpServerDeleted,
            Event::KeyCreated(_) => EventType::KeyCreated,
            Event::KeyDeleted { .. } => EventType::KeyDeleted,
            Event::AgentSpawned { .. } => EventType::AgentSpawned,
            Event::AgentUpdated { .. } => EventType::AgentUpdated,
            Event::AgentDelegated { .. } => EventType::AgentDelegated,
            Event::SpawnDenied { .. } => EventType::SpawnDenied,
            Event::ConsentChanged(consent) => match consent.status {
                ConsentStatus::Pending => EventType::ConsentRequested,
                ConsentStatus::Granted => EventType::ConsentGranted,
                ConsentStatus::Revoked | ConsentStatus::Expired => EventType::ConsentRevoked,
            },
            Event::AgentConsented => EventType::AgentConsented,
            Event::AgentCustom { .. } => EventType::AgentCustom,
            Event::RelationsChanged(_) => EventType::RelationsChanged,
            Event::CredentialRenewed { .. } => EventType::CredentialRenewed,
            Event::SigningKeyRotated(_) => EventType::SigningKeyRotated,
            Event::LogRestored { .. } => EventType::LogRestored,
            Event::EffectsResumed { .. } => EventType::EffectsResumed,
            Event::AgentPaused { .. } => EventType::AgentPaused,
            Event::AgentActivated => EventType::AgentActivated,
            Event::AgentRegistered => EventType::AgentRegistered,
            Event::AgentResumed => EventType::AgentResumed,
            Event::AgentReopened { .. } => EventType::AgentReopened,
            Event::AgentCompleted => EventType::AgentCompleted,
            Event::AgentFailed(_) => EventType::AgentFailed,
            Event::AgentRevoked { .. } => EventType::AgentRevoked,
            Event::MessageReceived { .. } => EventType::MessageReceived,
            Event::CalendarEntrySaved(_) => EventType::CalendarEntrySaved,
            Event::CalendarEntryDeleted { .. } => EventType::CalendarEntryDeleted,
            Event::ScheduleMissed(_) => EventType::ScheduleMissed,
            Event::TriggerSuppressed { .. } => EventType::TriggerSuppressed,
            Event::DraftCreated(_) => EventType::DraftCreated,
            Event::DraftSettled(draft) if draft.status == DraftStatus::Sent => EventType::DraftSent,
            Event::DraftSettled(draft) if draft.status == DraftStatus::Pending => EventType::DraftReturned,
            Event::DraftSettled(_) => EventType::DraftDiscarded,
            Event::Item { change, item } => item.kind.event_type(*change),
            Event::PersonSaved { .. } => EventType::PersonSaved,
            Event::PersonDeleted { .. } => EventType::PersonDeleted,
            Event::CommandRejected { .. } => EventType::CommandRejected,
        }
    }
}

fn run_event_type(change: &RunEvent) -> EventType {
    match change {
        RunEvent::Created(origin) if !origin.admission.admitted => EventType::RunQueued,
        RunEvent::Created(_) | RunEvent::Admitted => EventType::RunStarted,
        RunEvent::Keyed { .. } => EventType::RunKeyed,
        RunEvent::AwaitingConsent { .. } => EventType::RunAwaitingConsent,
        RunEvent::Held => EventType::RunHeld,
        RunEvent::Released => EventType::RunReleased,
        RunEvent::Paused => EventType::RunPaused,
        RunEvent::Resumed => EventType::RunResumed,
        RunEvent::Parked { .. } => EventType::RunParked,
        RunEvent::StateLoaded(_) => EventType::StateLoaded,
        RunEvent::SignalReceived { .. } => EventType::SignalReceived,
        RunEvent::Completed { .. } => EventType::RunCompleted,
        RunEvent::Failed(_) => EventType::RunFailed,
        RunEvent::Cancelled { .. } => EventType::RunCancelled,
        RunEvent::Step { change, .. } => match change {
            StepEvent::Started { .. } => EventType::StepStarted,
            StepEvent::Completed { .. } => EventType::StepCompleted,
            StepEvent::Failed { .. } => EventType::StepFailed,
            StepEvent::Skipped => EventType::StepSkipped,
            StepEvent::Kept(_) => EventType::StepKept,
            StepEvent::Cancelled => EventType::StepCancelled,
            StepEvent::Evaluating => EventType::StepEvaluating,
            StepEvent::Repeated | StepEvent::Continued { .. } => EventType::StepRepeated,
            StepEvent::TimedOut => EventType::StepTimedOut,
            StepEvent::Dispatched(_) => EventType::StepDispatched,
            StepEvent::Retrying { .. } => EventType::StepRetrying,
            StepEvent::Stalled => EventType::StepStalled,
            StepEvent::Unresolved { .. } => EventType::StepUnresolved,
            StepEvent::Resolved { .. } => EventType::StepResolved,
            StepEvent::ApprovalRequested(_) => EventType::ApprovalRequested,
            StepEvent::ApprovalDecided(_) => EventType::ApprovalDecided,
            StepEvent::Launched { .. } => EventType::StepLaunched,
            StepEvent::Spawned { .. } => EventType::StepSpawned,
        },
    }
}
