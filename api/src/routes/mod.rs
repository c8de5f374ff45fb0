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
use axum::routing::{delete, get, post};
use weir_schemas::workspace::ItemKind;

use crate::Api;

pub fn router(api: Arc<Api>) -> Router {
    Router::new()
        .route("/healthz", get(system::health))
        .route("/readyz", get(system::readiness))
        .route("/metrics", get(system::metrics))
        .route("/hooks/{agent}/{token}", post(hooks::receive))
        .route("/spawn", post(spawn::spawn))
        .route("/v1/spawn-policy", get(spawn::spawn_policy))
        .route("/v1/delegation-policy", get(spawn::delegation_policy))
        .route("/v1/whoami", get(keys::whoami))
        .route("/v1/keys", get(keys::list).post(keys::create))
        .route("/v1/keys/{id}", delete(keys::remove))
        .route("/v1/templates", get(templates::list).post(templates::register))
        .route("/v1/templates/{type}", get(templates::show).patch(templates::set_status).delete(templates::remove))
        .route("/v1/tools", get(tools::list).post(tools::register))
        .route("/v1/tools/{name}", get(tools::show).delete(tools::remove))
        .route("/v1/agent-tools", get(tools::list))
        .route("/v1/agent-tools/{name}", get(tools::show).delete(tools::remove))
        .route("/v1/mcp-servers", get(mcp_servers::list).post(mcp_servers::register))
        .route("/v1/mcp-servers/{name}", get(mcp_servers::show).delete(mcp_servers::remove))
        .route("/v1/apply", post(apply::apply))
        .route("/v1/agents", get(agents::list).post(agents::create))
        .route("/v1/agents/compile", post(compile::compile))
        .route("/v1/agent-templates", get(curated::list))
        .route("/v1/agent-templates/{id}", get(curated::show))
        .route("/v1/agents/from-template", post(curated::install))
        .route("/v1/agents/dry-run", post(previews::dry_run_ir))
        .route("/v1/agents/{id}", get(agents::show).put(agents::put).delete(agents::revoke))
        .route("/v1/agents/{id}/pause", post(agents::pause))
        .route("/v1/agents/{id}/resume", post(agents::resume))
        .route("/v1/agents/{id}/dry-run", post(previews::dry_run_agent))
        .route("/v1/agents/{id}/test-run", post(previews::test_run))
        .route("/v1/agents/{id}/runs", get(runs::list_of_agent).post(runs::start))
        .route("/v1/agents/{id}/logs", get(launches::logs))
        .route("/v1/agents/{id}/message", post(launches::chat))
        .route("/v1/agents/{id}/events", get(events::of_agent).post(own::add_event))
        .route("/v1/agents/{id}/register", post(own::register))
        .route("/v1/agents/{id}/credential", post(own::renew_credential))
        .route("/v1/runs", get(runs::list))
        .route("/v1/runs/{id}", get(runs::show))
        .route("/v1/runs/{id}/events", get(events::of_run))
        .route("/v1/runs/{id}/cancel", post(runs::cancel))
        .route("/v1/runs/{id}/signals/{name}", post(runs::signal))
        .route("/v1/runs/{id}/resolve", post(runs::resolve))
        .route("/v1/runs/{id}/replay", post(replays::replay))
        .route("/v1/runs/{id}/fork", post(replays::fork))
        .route("/v1/approvals", get(approvals::list))
        .route("/v1/approvals/{id}", get(approvals::show))
        .route("/v1/approvals/{id}/approve", post(|call| approvals::decide(call, true)))
        .route("/v1/approvals/{id}/deny", post(|call| approvals::decide(call, false)))
        .route("/v1/calendar/events", get(calendar::list).post(calendar::create))
        .route("/v1/calendar/events/{id}", delete(calendar::remove))
        .route("/v1/calendar/import", post(calendar::import))
        .route("/v1/consents", get(consents::list))
        .route("/v1/consents/{id}", get(consents::show))
        .route("/v1/consents/{id}/grant", post(|call| consents::decide(call, true)))
        .route("/v1/consents/{id}/revoke", post(|call| consents::decide(call, false)))
        .route("/v1/check", post(relations::check))
        .route("/oauth/token", post(oauth::token))
        .route("/oauth/introspect", post(oauth::introspect))
        .route("/.well-known/jwks.json", get(oauth::jwks))
        .route("/v1/signing-keys/rotate", post(oauth::rotate_key))
        .route("/v1/drafts", get(drafts::list))
        .route("/v1/drafts/{id}", get(drafts::show).delete(drafts::discard))
        .route("/v1/drafts/{id}/send", post(drafts::send))
        .route("/v1/verify", post(backups::verify))
        .route("/v1/backup", get(backups::backup))
        .route("/v1/effects", get(backups::effects))
        .route("/v1/effects/resume", post(backups::resume))
        .route("/v1/events", get(events::of_caller))
        .route("/v1/messages", get(messages::list).post(messages::post))
        .route("/v1/messages/verify", post(messages::verify))
        .route("/v1/threads", get(threads::list))
        .route("/v1/threads/{id}", get(threads::show))
        .route("/v1/people", get(people::list).post(people::create))
        .route("/v1/people/{id}", get(people::show).patch(people::patch).delete(people::remove))
        .merge(items::router(ItemKind::Task))
        .merge(items::router(ItemKind::Reminder))
        .merge(items::router(ItemKind::Promise))
        .route("/v1/objects/{tenant}/{hash}", get(system::object))
        .route("/v1/schedules/preview", post(previews::schedule))
        .route("/v1/schedules", get(schedules::list))
        .route("/v1/agent-trees", get(trees::list))
        .route("/v1/pending", get(pending::list))
        .route("/v1/stats", get(stats::show))
        .route("/v1/runs/{id}/timeline", get(timelines::show))
        .route("/v1/runs/{id}/steps/{step}", get(timelines::step))
        .route("/v1/templates/{type}/revisions", get(revisions::list))
        .route("/v1/templates/{type}/diff", get(revisions::diff))
        .route("/v1/sign-in-links", post(sessions::create_link))
        .route("/v1/sessions", post(sessions::create))
        .route("/v1/sessions/current", delete(sessions::end))
        .route("/", get(console::page))
        .route("/console/{*path}", get(console::file))
        .fallback(system::no_route)
        .method_not_allowed_fallback(system::wrong_method)
        .with_state(api)
}
