//! Loads the checkpoint. Its cost follows what is live, not the length of the log.

use std::sync::Arc;

use weir_schemas::Id;
use weir_schemas::log::{Agent, ApiKey, Event, RunEvent};
use weir_schemas::tool::Tool;

use super::{LiveRun, Registered, State};
use crate::rows::{Archive, Table};
use crate::run::{Run, Spent};

impl State {
    pub fn restore(archive: &dyn Archive) -> State {
        let mut state = State::default();
        let live = &mut state.live;
        archive.each(Table::Clock, |clock| live.clock = clock);
        archive
            .each(Table::Templates, |found: Registered| drop(live.templates.insert(found.agent_type.clone(), found)));
        archive.each(Table::Tools, |namesakes: Vec<Arc<Tool>>| {
            drop(live.tools.insert(namesakes[0].name.clone(), namesakes))
        });
        archive.each(Table::Keys, |key: ApiKey| live.keys.extend([(key.id, key.expires_at)]));
        archive.each(Table::Firings, |firing| live.firings.extend::<[(u64, _); 1]>([firing]));
        archive.each(Table::PendingReminders, |(id, at)| _ = live.reminders.insert(id, at));
        live.deferred = live.firings.iter().map(|(number, firing)| (firing.agent.clone(), *number)).collect();
        archive.each(Table::Applied, |(member, set)| drop(live.applied.insert(member, set)));

        // In order of birth, so that parents come before their children.
        let (mut agents, mut runs) = (Vec::new(), Vec::new());
        archive.each(Table::LiveAgents, |agent: Agent| agents.push(agent));
        agents.sort_unstable_by_key(|agent| agent.position);
        agents.into_iter().for_each(|agent| live.house(agent));
        archive.each(Table::LiveRuns, |row: LiveRun| runs.push((row.id, row.status)));
        runs.sort_unstable_by_key(|(id, _)| *id);
        for (id, status) in runs {
            live.track(fold_run(archive, id).expect("a live run's events are projected with its row"));
            live.runs.entry(id).and_modify(|tracked| tracked.written.0 = Some(status));
        }
        archive.each(Table::Spent, |(id, spent): (Id, Spent)| {
            live.runs.entry(id).and_modify(|tracked| tracked.run.spent = spent);
        });
        state
    }
}

/// A run's checkpoint is its own events: writing out a long run at each step would cost its length every time.
fn fold_run(archive: &dyn Archive, id: Id) -> Option<Run> {
    let mut run: Option<Run> = None;
    archive.run_records(id, &mut |position, record| match (&record.event, &mut run) {
        (Event::Run { change: RunEvent::Created(origin), .. }, _) => run = Some(Run::new(id, record, origin)),
        (Event::Run { change, .. }, Some(run)) => drop(run.apply(position, record.time, change)),
        _ => {}
    });
    run
}
