//! The routes, a file for each kind of thing.

mod agents;
mod apply;
mod approvals;
mod backups;
mod calendar;
mod compile;
mod consents;
mod console;
mod curated;
mod drafts;
mod events;
mod hooks;
mod items;
mod keys;
mod launches;
mod login;
mod mcp_servers;
mod messages;
mod oauth;
mod own;
mod pending;
mod people;
mod previews;
mod relations;
mod replays;
mod revisions;
mod runs;
mod sandboxes;
mod schedules;
mod sessions;
mod spawn;
mod stats;
mod system;
mod templates;
mod threads;
mod timelines;
mod tools;
mod trees;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use crate::Api;
use crate::route::Route;

fn all() -> Vec<Route> {
    let kinds = [
        agents::routes,
        apply::routes,
        approvals::routes,
        backups::routes,
        calendar::routes,
        compile::routes,
        consents::routes,
        curated::routes,
        drafts::routes,
        events::routes,
        hooks::routes,
        items::routes,
        keys::routes,
        launches::routes,
        login::routes,
        mcp_servers::routes,
        messages::routes,
        oauth::routes,
        own::routes,
        pending::routes,
        people::routes,
        previews::routes,
        relations::routes,
        replays::routes,
        revisions::routes,
        runs::routes,
        sandboxes::routes,
        schedules::routes,
        sessions::routes,
        spawn::routes,
        stats::routes,
        system::routes,
        templates::routes,
        threads::routes,
        timelines::routes,
        tools::routes,
        trees::routes,
    ];
    kinds.into_iter().flat_map(|routes| routes()).collect()
}

pub fn router(api: Arc<Api>) -> Router {
    // The console's files are no part of the API, and the only routes with no description.
    let console = Router::new().route("/", get(console::page)).route("/console/{*path}", get(console::file));
    let router = all().into_iter().fold(console, |router, route| router.route(&route.path, route.handler));
    router.fallback(system::no_route).method_not_allowed_fallback(system::wrong_method).with_state(api)
}
