use weir_engine::command::Command;
use weir_schemas::Refusal;
use weir_schemas::cloud_event::EventType;
use weir_schemas::log::{Consent, ConsentStatus, Event};

use crate::call::Call;
use crate::reply::{self, Reply};
use crate::route::{Route, get, post};

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/consents", list, "List consents").choice("status", ConsentStatus::ALL).lists::<Consent>(),
        get("/v1/consents/{id}", show, "Read a consent").answers::<Consent>(200),
        post("/v1/consents/{id}/grant", |call| decide(call, true), "Grant a consent").answers::<Consent>(200),
        post("/v1/consents/{id}/revoke", |call| decide(call, false), "Refuse or withdraw a consent")
            .answers::<Consent>(200),
    ]
}

async fn list(call: Call) -> Reply {
    let (status, views) = (call.choice("status", ConsentStatus::ALL)?, call.views().await?);
    call.page_of_questions(EventType::ConsentRequested, status == Some(ConsentStatus::Pending), |record| {
        let Event::ConsentChanged(asked) = record.event else { return None };
        views.consent(asked.id).filter(|consent| status.is_none_or(|status| status == consent.status))
    })
    .await
}

async fn show(call: Call) -> Reply {
    let id = call.id("consent")?;
    let found = call.views().await?.consent(id).filter(|consent| call.caller.sees(consent.tenant_id.as_ref()));
    reply::json(200, &found.ok_or_else(|| Refusal::not_found("consent", id))?)
}

async fn decide(call: Call, grant: bool) -> Reply {
    call.submit(Command::DecideConsent { consent: call.id("consent")?, grant }).await?;
    show(call).await
}
