//! One launch, from its order until nothing is left of it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use weir_engine::command::LaunchNews;
use weir_launchers::{Launch, redact_credentials};
use weir_schemas::{Failure, Name, Raw};

use super::host::Host;
use super::{Order, ToDesk};
use crate::executor::secrets::Secrets;

/// A variable with one of these in its name is taken out of what goes into the log.
const SECRET_WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];

pub async fn tend(host: Arc<Host>, agent: Name, unwanted: CancellationToken) {
    let ordering = async {
        let turn = host.room.acquire().await.ok()?;
        Some((turn, host.link.ask_desk::<Option<Order>>(ToDesk::Order { agent: agent.clone() }).await?))
    };
    let ordered = unwanted.run_until_cancelled(ordering).await.flatten();
    if let Some((_, order)) = &ordered {
        Box::pin(carry_out(&host, &agent, order, &unwanted)).await;
    }
    // Until the log has its end, its exit code and output must stay here to be found again.
    unwanted.cancelled().await;
    host.launchers.remove(&host.launchers.place(&agent)).await;
    host.tended.lock().remove(&agent);
}

async fn carry_out(host: &Host, agent: &Name, order: &Order, unwanted: &CancellationToken) {
    let Some(prepared) = unwanted.run_until_cancelled(prepare(host, agent, order)).await else { return };
    let ending = match prepared {
        Err(failure) => Err(failure),
        Ok((launch, secrets)) => match run(host, order, launch, unwanted).await {
            _ if unwanted.is_cancelled() => return,
            Ok(output) => {
                let output = Raw::trusted(redact_credentials(secrets.redact_json(output).text()));
                Ok(host.link.objects.keep(order.tenant.as_ref(), output).await)
            }
            Err(failure) => Err(Failure { message: redact_credentials(&secrets.redact(&failure.message)), ..failure }),
        },
    };
    host.link.ask_desk(ToDesk::Report { run: order.run, news: LaunchNews::Ended(ending) }).await
}

async fn prepare(host: &Host, agent: &Name, order: &Order) -> Result<(Launch, Secrets), Failure> {
    let ((runtime, mut sandbox), mut variables) = (order.runtime.clone()?, order.variables.clone());
    let secrets = match &mut sandbox {
        Some(sandbox) => {
            sandbox.secrets = host.link.secrets(agent, sandbox, order.has_started).await?;
            Secrets::new(sandbox.secrets.iter().map(|secret| (secret.name.clone(), secret.value.clone())).collect())
        }
        None => {
            let own = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.to_str()?.into(), value.into_string().ok()?)));
            variables.extend(own.filter(|(name, _): &(Name, _)| name.starts_with("AI_")));
            let is_secret =
                |name: &Name| name.split('_').any(|word| SECRET_WORDS.iter().any(|secret| word.ends_with(secret)));
            Secrets::new(variables.iter().filter(|(name, _)| is_secret(name)).cloned().collect())
        }
    };
    let (mut place, input) = (host.launchers.place(agent), host.link.objects.load(&order.input).await?);
    place.log.hidden = secrets.spellings.clone();
    let (tenant, has_started) = (order.tenant.clone(), order.has_started);
    Ok((Launch { place, tenant, runtime, sandbox, variables, input, has_started }, secrets))
}

async fn run(host: &Host, order: &Order, launch: Launch, unwanted: &CancellationToken) -> Result<Raw, Failure> {
    let started = host.launchers.start(&launch, unwanted).await?;
    // The rest, with its input, is not held for as long as it runs.
    let place = { launch }.place;
    host.tended.lock().entry(place.agent.clone()).and_modify(|tended| tended.address = started.direct_address);
    let watching = async {
        let news = LaunchNews::Started { address: started.address };
        host.link.ask_desk::<()>(ToDesk::Report { run: order.run, news }).await;
        host.launchers.wait(&place).await
    };
    unwanted.run_until_cancelled(watching).await.unwrap_or_else(|| Ok(Raw::null()))
}
