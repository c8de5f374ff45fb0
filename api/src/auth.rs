//! Who is calling. A key's secret is derived from its id, so neither it nor a hash of it is stored.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use weir_engine::command::{Caller, Command, Request};
use weir_schemas::log::{Agent, AgentStatus, Role};
use weir_schemas::names::{DEFAULT_TENANT, check_name};
use weir_schemas::{Id, Name, Refusal};
use weir_workers::{Credential, Worker};

use crate::Api;
use crate::call::Call;
use crate::sessions::{Kind, Pass};

const PREFIX: &str = "weir_";

pub fn derived_admin_key(worker: &Worker) -> String {
    format!("{PREFIX}admin_{}", worker.derive_secret("admin key", &[]))
}

pub fn key_text(worker: &Worker, id: Id) -> String {
    format!("{PREFIX}{}_{}", hex::encode(id.as_bytes()), worker.derive_secret("api key", id.as_bytes()))
}

/// Takes the same time wherever the two differ.
pub fn is_same_secret(given: &str, right: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(right.as_bytes())
}

/// The live agent whose credential this is.
pub async fn credential_holder(worker: &Worker, given: &str) -> Result<Agent, Refusal> {
    let refused = |detail: String| Refusal::new(401, "unauthorized", detail);
    let unknown = || refused("this is not an agent's credential".to_owned());
    let claim = Credential::claimed_by(given).filter(|claim| is_same_secret(given, &claim.text(worker)));
    let Credential { agent: id, generation } = claim.ok_or_else(unknown)?;
    worker.catch_up().await?;
    let views = worker.views().await;
    let (agent, oldest) = (views.agent(&id).ok_or_else(unknown)?, views.credential_generation(&id));
    if !agent.status.is_live() {
        return Err(refused(format!("agent `{id}` is {}, which ended its credential", agent.status.name())));
    } else if generation < oldest {
        return Err(refused(format!("agent `{id}` has a newer credential")));
    }
    let renewal = (generation > oldest).then(|| Command::UseCredential { agent: id.clone(), generation });
    // A process can get here before its host's word that it has started does.
    let arrival = (agent.status == AgentStatus::Pending).then(|| Command::Register { agent: id.clone() });
    if renewal.is_none() && arrival.is_none() {
        return Ok(agent);
    }
    for command in renewal.into_iter().chain(arrival) {
        worker.submit(Request { caller: Caller::of_agent(&agent), command, idempotency: None, inbox: None }).await?;
    }
    worker.views().await.agent(&id).ok_or_else(unknown)
}

fn unknown_key() -> Refusal {
    Refusal::new(401, "unauthorized", "send a valid key as `Authorization: Bearer KEY`")
}

pub fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, given)| given.trim())
        .ok_or_else(unknown_key)
}

/// The caller, and the id of its key if it has one that can be deleted.
pub async fn authenticate(api: &Api, headers: &HeaderMap) -> Result<(Caller, Option<Id>), Refusal> {
    let given = bearer(headers)?;
    if Credential::claimed_by(given).is_some() {
        return Ok((Caller::of_agent(&Box::pin(credential_holder(&api.worker, given)).await?), None));
    }
    let id = if is_same_secret(given, &api.admin_key) {
        None
    } else if Kind::claimed_by(given) == Some(Kind::Session) {
        Box::pin(Pass::check(api, Kind::Session, given)).await?.key
    } else {
        let id = given.strip_prefix(PREFIX).and_then(|rest| Id::parse(rest.split_once('_')?.0));
        Some(id.filter(|id| is_same_secret(given, &key_text(&api.worker, *id))).ok_or_else(unknown_key)?)
    };
    let (role, own_tenant, user) = match id {
        None => (Role::Admin, None, None),
        Some(id) => {
            // Another worker may just have deleted it.
            api.worker.catch_up().await?;
            let key = api.worker.key(id).ok_or_else(unknown_key)?;
            if !key.is_good_at(weir_workers::now()) {
                return Err(Refusal::new(401, "unauthorized", "this login has expired; run `weir login` again"));
            }
            (key.role, key.tenant_id, key.user_id)
        }
    };
    let named = headers.get("x-tenant-id").map(|value| Name::from_utf8_lossy(value.as_bytes()));
    named
        .iter()
        .try_for_each(|named| check_name(named))
        .map_err(|cause| Refusal::new(400, "invalid_tenant", format!("X-Tenant-Id {cause}")))?;
    if role != Role::Admin && named.is_some() && named != own_tenant {
        return Err(Refusal::forbidden("only an admin key may name another tenant in X-Tenant-Id"));
    }
    let tenant = named.or(own_tenant).unwrap_or(Name::const_new(DEFAULT_TENANT));
    Ok((Caller::new(role, tenant, user), id))
}

/// For an answer that goes on: whether its caller would be let in again.
pub async fn is_still_good(call: &Call) -> bool {
    let is_session = bearer(&call.parts.headers).is_ok_and(|given| Kind::claimed_by(given).is_some());
    match is_session || call.caller.agent.is_some() {
        true => authenticate(&call.api, &call.parts.headers).await.is_ok(),
        false => {
            call.key.is_none_or(|key| call.worker().key(key).is_some_and(|key| key.is_good_at(weir_workers::now())))
        }
    }
}

/// The roles that the caller may spawn in, its own first.
pub fn open_roles(call: &Call) -> Vec<Name> {
    let given = call.key.and_then(|key| call.worker().key(key)).map(|key| key.roles).unwrap_or_default();
    call.worker().services.roles.open_to(&call.caller, &given)
}
