//! The agents that the users run.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use weir_engine::command::{AgentSource, Command};
use weir_schemas::ir::{Definition, EveryTool, Program};
use weir_schemas::reader::read;
use weir_schemas::registry::Registration;
use weir_schemas::tool::Tool;
use weir_schemas::{Name, Raw};

pub const TENANT: &str = "acme";
pub const SLOT_MS: u64 = 2_000;

/// An agent that may pay, and the same agent forbidden to.
pub struct Kind {
    pub key: Name,
    pub allowed: Definition,
    pub forbidden: Definition,
}

impl Kind {
    pub fn put(&self, may_pay: bool) -> Command {
        let source = AgentSource::Ir(if may_pay { &self.allowed } else { &self.forbidden }.clone());
        Command::PutAgent { key: Some(self.key.clone()), source }
    }
}

fn call(id: &str, tool: &str) -> Value {
    json!({"id": id, "type": "tool", "tool": tool, "timeout": "4s", "retry": {"backoff": "500ms"}})
}

fn guards(level: &str) -> Value {
    json!({"capabilities": {"pay": {"level": level}}})
}

fn kind(key: &str, level: &str, ir: Value) -> Kind {
    let at = |level| {
        let mut ir = ir.clone();
        ir["guards"] = guards(level);
        read(&Raw::of(&ir), |node| Program::read(&node, &EveryTool)).unwrap().0
    };
    Kind { key: key.into(), allowed: at(level), forbidden: at("disabled") }
}

pub static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    let (auto, nap) = ("auto_act_limited", json!({"id": "nap", "type": "sleep", "for": "700ms"}));
    let each =
        json!({"id": "each", "type": "for_each", "items": [1, 2, 3], "concurrency": 2, "steps": [call("a", "pay")]});
    let child = json!({"id": "child", "type": "spawn", "template": "child"});
    let on_schedule = |catch_up, overlap| {
        let trigger = json!({"kind": "schedule", "cron": "*/2 * * * * *", "catch_up": catch_up, "overlap": overlap});
        json!({"triggers": [trigger], "steps": [call("a", "pay")]})
    };
    vec![
        kind("payer", auto, json!({"steps": [call("a", "get"), call("b", "pay"), nap, call("c", "pay")]})),
        kind("asker", "ask_before_action", json!({"steps": [call("a", "pay"), call("b", "get")]})),
        kind("queued", auto, json!({"concurrency": {"limit": 2}, "steps": [each]})),
        kind("parent", auto, json!({"delegation": {"allowedChildTypes": ["child"]}, "steps": [child]})),
        kind("every-slot", auto, on_schedule("all", "allow")),
        kind("latest-slot", auto, on_schedule("latest", "skip")),
    ]
});

pub static SETUP: LazyLock<Vec<Command>> = LazyLock::new(|| {
    let tool = |name, effect| {
        let document = Raw::of(&json!({"name": name, "effect": effect, "transport": {"kind": "nats"}}));
        Command::RegisterTool(Arc::new(read(&document, |node| Tool::read(&node, &TENANT.into())).unwrap()))
    };
    let ir = json!({"guards": guards("auto_act_limited"), "steps": [call("a", "get"), call("b", "pay")]});
    let child = read(&Raw::of(&json!({"agentType": "child", "ir": ir})), |node| Registration::read(&node, &EveryTool));
    let catalogue = [tool("get", "read"), tool("pay", "write"), Command::RegisterTemplate(Box::new(child.unwrap()))];
    catalogue.into_iter().chain(KINDS.iter().map(|kind| kind.put(true))).collect()
});
