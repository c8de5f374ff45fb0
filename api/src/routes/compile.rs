//! Turns a sentence into an IR: the model writes it, the real reader checks it, and its faults go back to the model.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use weir_engine::command::CallOutcome;
use weir_engine::effect::Conversation;
use weir_engine::evaluate::not_configured;
use weir_engine::run::conversation::Round;
use weir_schemas::ir::{Catalog, Program, Retry};
use weir_schemas::log::{self, Tokens};
use weir_schemas::reader::{Node, read};
use weir_schemas::{Fault, Json, Raw, Refusal, limits};
use weir_workers::Model;

use crate::call::Call;
use crate::catalog::Tools;
use crate::reply::{self, Reply};
use crate::route::{Route, post};

const INSTRUCTIONS: &str = include_str!("compile.md");
const FAULTS_FED_BACK: usize = 20;
const ATTEMPTS_PER_TURN: u32 = 3;
/// The caller is waiting, so a longer `Retry-After` ends the request.
const LONGEST_PAUSE_MS: u64 = 20_000;

pub fn routes() -> Vec<Route> {
    vec![
        post("/v1/agents/compile", compile, "Have the model write an IR from a sentence")
            .keeps_no_receipt()
            .reads(read_text)
            .answers::<Compiled>(200),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Compiled {
    ir: Raw,
    tokens: Tokens,
}

fn read_text(node: Node) -> Option<String> {
    let node = node.fields()?.required("text")?;
    match node.string()? {
        text if text.trim().is_empty() => node.fault("must say what the agent is to do"),
        text if text.len() > limits::INLINE_BYTES => node.fault(format!("is over {} KiB", limits::INLINE_BYTES >> 10)),
        text => Some(text),
    }
}

async fn compile(call: Call) -> Reply {
    call.spend_budget()?;
    let text = call.read(read_text)?;
    let unconfigured = || Refusal::new(409, &not_configured().code, not_configured().message);
    let model = call.worker().model.as_ref().ok_or_else(unconfigured)?;
    let (views, tenant) = (call.views().await?, Some(&call.caller.tenant));
    let names = Tools::new(views, tenant, &[]).tool_names().into_iter().collect::<std::collections::BTreeSet<_>>();
    let tools = names.iter().filter_map(|name| views.tool(name, tenant)).map(|tool| {
        // Not its transport, which may hold a credential.
        let document: Value = tool.document.decode().unwrap_or_default();
        let line = json!({"name": tool.name, "description": document["description"], "args": document["input_schema"],
            "output": document["output_schema"], "capability": tool.writes.then_some(&tool.capability)});
        format!("{line}\n")
    });
    let system = INSTRUCTIONS.to_owned() + &tools.collect::<String>();
    let mut conversation = Conversation {
        model: None,
        messages: Json::Inline(Raw::of(
            &json!([{"role": "system", "content": system}, {"role": "user", "content": text}]),
        )),
        tools: Vec::new(),
        output_schema: None,
        rounds: Vec::new(),
        tokens_left: None,
        timeout_ms: None,
    };
    let mut tokens = Tokens::default();
    loop {
        let (reply, used) = ask(&call, model, &conversation).await?;
        tokens = tokens.plus(used);
        let written = reply.decode::<log::Reply>().and_then(|reply| reply.json());
        let written = written.map_err(|error| vec![Fault { path: String::new(), message: error.to_string() }]);
        let check = |ir| read(&ir, |node| Program::read(&node, &Tools::new(views, tenant, &[])));
        let faults = match tokio::task::block_in_place(|| written.and_then(check)) {
            Ok((definition, _)) => {
                return reply::json(200, &Compiled { ir: definition.source, tokens });
            }
            Err(faults) => faults,
        };
        if conversation.rounds.len() == limits::MODEL_CORRECTIONS {
            let detail = "the model wrote no valid IR; `errors` has the faults of its last try. Reword the text, or use a stronger model";
            return Err(Refusal { errors: faults, ..Refusal::new(422, "compile_failed", detail) }.into());
        }
        let listed = faults.iter().take(FAULTS_FED_BACK).map(|fault| {
            format!("\n- {} {}", if fault.path.is_empty() { "the document" } else { &fault.path }, fault.message)
        });
        let round = Round { reply: Json::Inline(reply), calls: Vec::new(), correction: Some(listed.collect()) };
        conversation.rounds.push(Arc::new(round));
    }
}

async fn ask(call: &Call, model: &Arc<Model>, conversation: &Conversation) -> Result<(Raw, Tokens), Refusal> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let (error, pause_ms) =
            match model.ask(conversation.clone(), call.worker().loader(), async { Ok(()) }, &mut |_| ()).await {
                Ok(answer) => return Ok(answer),
                Err(
                    CallOutcome::TurnedAway { error, retry_after_ms } | CallOutcome::Unknown { error, retry_after_ms },
                ) => (error, Some(retry_after_ms.unwrap_or(Retry::DEFAULT.pause_ms(attempts)))),
                Err(CallOutcome::Failed(error)) => (error, None),
                Err(_) => return Err(reply::unexpected().refusal),
            };
        match pause_ms.filter(|pause_ms| attempts < ATTEMPTS_PER_TURN && *pause_ms <= LONGEST_PAUSE_MS) {
            Some(pause_ms) => tokio::time::sleep(Duration::from_millis(pause_ms)).await,
            None => return Err(Refusal::new(502, &error.code, error.message)),
        }
    }
}
