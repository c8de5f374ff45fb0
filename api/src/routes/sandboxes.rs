//! A sandbox's files and terminal. All of it passes to and from its host, and none of it is recorded.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::log::{Agent, Role};
use weir_schemas::reader::integer_within;
use weir_schemas::workstation::TerminalSize;
use weir_schemas::{Name, Refusal, Time, limits};

use crate::call::{Call, invalid_parameter};
use crate::reply::{self, Reply};
use crate::route::{Route, get, post, shape_of};

const HOST_POLL: Duration = Duration::from_millis(20);
const HOST_PATIENCE: Duration = Duration::from_secs(60);
const OFFSETS: RangeInclusive<u64> = 0..=u64::MAX >> 1;
const SIDES: RangeInclusive<u64> = 1..=u16::MAX as u64;

pub fn routes() -> Vec<Route> {
    vec![
        get("/v1/agents/{id}/sandbox", layout, "Say how a sandbox is laid out").answers::<SandboxLayout>(200),
        post("/v1/agents/{id}/sandbox/files", upload, "Send a piece of a sandbox's files")
            .keeps_no_receipt()
            .number("offset", OFFSETS)
            .takes("application/octet-stream", shape_of::<String>())
            .answers_nothing(),
        post("/v1/agents/{id}/sandbox/terminal", type_in, "Type on a sandbox's terminal, or resize it")
            .keeps_no_receipt()
            .number("rows", SIDES)
            .number("columns", SIDES)
            .takes("application/octet-stream", shape_of::<String>())
            .answers_nothing(),
        get("/v1/agents/{id}/sandbox/project", project, "Read a piece of the project that a sandbox left")
            .number("offset", OFFSETS)
            .answers_with(200, "application/x-tar", shape_of::<String>()),
    ]
}

#[derive(Serialize, JsonSchema)]
struct SandboxLayout {
    /// If not, the project must be among its files.
    mounted: bool,
    terminal: bool,
    deadline: Option<Time>,
}

/// The agent and its host. Its files and keys are its user's alone.
async fn sandbox(call: &Call) -> Result<(Agent, Name), Refusal> {
    let agent = call.agent(&call.param(0)).await?;
    call.caller.require(Role::Member).and_then(|()| call.caller.require_say_over(&agent))?;
    match agent.launch.as_ref().filter(|_| agent.workstation.is_some()).map(|launch| launch.host.clone()) {
        Some(host) => Ok((agent, host)),
        None => Err(Refusal::new(409, "agent_not_sandboxed", format!("agent `{}` is not a sandbox", agent.id))),
    }
}

fn is_running(agent: &Agent) -> bool {
    agent.launch.as_ref().is_some_and(|launch| launch.run.is_some())
}

fn offset(call: &Call) -> Result<u64, Refusal> {
    Ok(call.parsed("offset", |text| integer_within(text, OFFSETS))?.unwrap_or(0))
}

fn piece(call: &Call) -> Result<Vec<u8>, Refusal> {
    let detail = || format!("send at most {} KiB at a time", limits::SANDBOX_PIECE_BYTES >> 10);
    let fits = call.bytes().len() <= limits::SANDBOX_PIECE_BYTES;
    fits.then(|| call.bytes().to_vec()).ok_or_else(|| Refusal::new(413, "body_too_large", detail()))
}

async fn until_host_has<T, Asking>(call: &Call, ask: impl Fn() -> Asking) -> Result<T, Refusal>
where
    Asking: Future<Output = Result<Option<T>, Refusal>>,
{
    let began = Instant::now();
    while began.elapsed() < HOST_PATIENCE && !call.api.closing.is_cancelled() {
        match ask().await? {
            Some(answer) => return Ok(answer),
            None => tokio::time::sleep(HOST_POLL).await,
        }
    }
    Err(Refusal::unavailable("its host is still busy with it; try again"))
}

async fn layout(call: Call) -> Reply {
    let layout = until_host_has(&call, || async {
        let (agent, host) = sandbox(&call).await?;
        if !is_running(&agent) {
            return Err(agent.not_active());
        }
        call.worker().hosts().layout(&host, &agent.id).await
    });
    let layout = layout.await?;
    let (mounted, terminal, deadline) = (layout.is_mounted, layout.has_terminal, layout.deadline.map(Time::from));
    reply::json(200, &SandboxLayout { mounted, terminal, deadline })
}

async fn upload(call: Call) -> Reply {
    let ((agent, host), offset, piece) = (sandbox(&call).await?, offset(&call)?, piece(&call)?);
    if offset + piece.len() as u64 > limits::SANDBOX_UPLOAD_BYTES {
        let detail = format!("a sandbox's files may take {} MiB when compressed", limits::SANDBOX_UPLOAD_BYTES >> 20);
        return Err(Refusal::new(413, "body_too_large", detail).into());
    } else if !is_running(&agent) {
        return Err(agent.not_active().into());
    }
    call.worker().hosts().upload(&host, &agent.id, offset, piece).await?;
    reply::no_content()
}

async fn type_in(call: Call) -> Reply {
    let (agent, host) = sandbox(&call).await?;
    let side = |name| call.parsed(name, |text| integer_within(text, SIDES));
    let size = match (side("rows")?, side("columns")?) {
        (Some(rows), Some(columns)) => Some(TerminalSize { rows: rows as u16, columns: columns as u16 }),
        (None, None) => None,
        _ => return Err(invalid_parameter("rows", "and `columns` go together").into()),
    };
    call.worker().hosts().type_in(&host, &agent.id, piece(&call)?, size).await?;
    reply::no_content()
}

async fn project(call: Call) -> Reply {
    let ((agent, host), offset) = (sandbox(&call).await?, offset(&call)?);
    if is_running(&agent) {
        let detail = format!("the sandbox is still running; wait for its end, or `weir stop {}`", agent.id);
        return Err(Refusal::new(409, "sandbox_running", detail).into());
    }
    let link = call.worker().hosts();
    Ok(reply::typed(
        200,
        "application/x-tar",
        until_host_has(&call, || link.read_project(&host, &agent.id, offset)).await?,
    ))
}
