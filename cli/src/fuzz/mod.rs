//! Fuzzes the frame decoder and the readers of documents. Whatever it is given, each must give an answer: with no
//! panic, in bounded time, and in memory that follows the input's size.
//!
//! A plain test run tries the same cases each time. For more, and others:
//! `WEIR_FUZZ_CASES=1000000 WEIR_FUZZ_SEED=$RANDOM cargo test --bin weir fuzz -- --nocapture`

mod memory;
mod mutation;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};
use weir_schemas::curated::Curated;
use weir_schemas::ir::{EveryTool, Program};
use weir_schemas::json::links_in;
use weir_schemas::log::{ChainReader, Entry, Head, decode, encode};
use weir_schemas::registry::Registration;
use weir_schemas::runtime::Runtime;
use weir_schemas::{Raw, cloud_event, reader, workstation};

use self::mutation::Mutator;
use crate::documents::Document;

const CASES: u64 = 1_000;
const PATIENCE: Duration = Duration::from_secs(20);
/// For a case: this much, and so much more for each byte of it.
const MEMORY_BYTES: (usize, usize) = (32 << 20, 512);

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect(name))
}

fn kept_case(name: &str) -> PathBuf {
    std::env::temp_dir().join(format!("weir-fuzz-{}-{name}", std::process::id()))
}

/// `read` says whether it took the input.
fn fuzz(name: &str, make: impl Fn(&mut Mutator) -> Vec<u8>, read: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (cases, seed) = (setting("WEIR_FUZZ_CASES").unwrap_or(CASES), setting("WEIR_FUZZ_SEED").unwrap_or(0));
    let ((to_read, inputs), (answer, answers)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
    let reading = move || inputs.iter().try_for_each(|input| answer.send(memory::peak_of(|| read(&input))));
    std::thread::Builder::new()
        .name(name.to_owned())
        .stack_size(weir_schemas::limits::STACK_BYTES)
        .spawn(reading)
        .unwrap();
    // Written before each case, since a stack overflow or the cap on memory ends the whole process.
    let kept = kept_case(name);
    let (mut mutator, mut taken, mut most_bytes) = (Mutator::new(seed), 0, 0);
    println!("{name}: a case that fails is left in {}", kept.display());
    for case in 0..cases {
        let input = make(&mut mutator);
        let allowed_bytes = MEMORY_BYTES.0 + MEMORY_BYTES.1 * input.len();
        std::fs::write(&kept, &input).unwrap();
        to_read.send(input).unwrap();
        let (is_taken, peak_bytes) = answers.recv_timeout(PATIENCE).unwrap_or_else(|why| panic!("case {case}: {why}"));
        assert!(peak_bytes <= allowed_bytes, "case {case} took {peak_bytes} bytes");
        (taken, most_bytes) = (taken + u64::from(is_taken), most_bytes.max(peak_bytes));
    }
    std::fs::remove_file(kept).unwrap();
    println!("{name}: took {taken} of {cases} cases, in at most {most_bytes} bytes");
    assert!((cases / 50..cases).contains(&taken), "the cases do not reach both sides of the reader");
}

fn programs() -> Vec<Value> {
    let every_step = json!({
        "concurrency": {"limit": 2, "key": "input.id"},
        "delegation": {"allowedChildTypes": ["child"], "maxDepth": 3},
        "guards": {"budget": {"max_calls": 9}, "capabilities": {"pay": {"level": "auto_act_limited", "limits": {"approved_domains": ["a.test"]}}}},
        "params": {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"pattern": "^a+$", "default": "a"}}},
        "triggers": [
            {"kind": "schedule", "cron": "0 9 * * 1-5", "timezone": "Asia/Taipei", "overlap": "skip"},
            {"kind": "inbound_webhook", "verify": {"header": "X-Signature", "secret": "${SECRET}"}},
            {"kind": "event", "type": "run.failed", "dedupe": "trigger.event.id"},
        ],
        "steps": [
            {"id": "again", "type": "loop", "until": "steps.nap", "steps": [{"id": "nap", "type": "sleep", "for": "1h"}]},
            {"id": "both", "type": "parallel", "timeout": "4h", "steps": [
                {"id": "go", "type": "wait", "event": "run.failed", "match": "event.subject == 'a'"},
                {"id": "child", "type": "spawn", "template": "child", "retry": {"max_attempts": 2, "backoff": "1s"}},
            ]},
            {"id": "keep", "type": "set", "state": {"n": "{% for n in [1, 2] %}{{ n * 2 }}{% endfor %}"}},
        ],
    });
    Curated::ALL.iter().map(Curated::ir).chain(vec![every_step; 5]).collect()
}

/// As the server reads a body, and as the command line reads a file. Faults must be fit to show.
fn read_document<T>(file: &str, bytes: &[u8], read: impl Fn(reader::Node) -> Option<T>) -> Option<T> {
    let (sent, text) = (Raw::parse(bytes).ok(), String::from_utf8_lossy(bytes));
    let document = Document::parse(Path::new(file), &text).map_err(|faults| json!(faults)).ok();
    let faults = match reader::read(&sent.or_else(|| Some(Raw::of(&document.as_ref()?.value)))?, read) {
        Ok(value) => return Some(value),
        Err(faults) => faults,
    };
    assert!(!faults.is_empty(), "it was refused with no reason");
    faults.iter().take(3).for_each(|fault| drop(document.as_ref().map(|it| it.fault(&fault.path, &fault.message))));
    None
}

#[test]
fn agent_ir() {
    let seeds = programs();
    let read = |bytes: &[u8]| {
        let Some((definition, _)) = read_document("a.json", bytes, |node| Program::read(&node, &EveryTool)) else {
            return false;
        };
        drop(Program::compile(&definition.source).expect("what was taken compiles again").parameters(None));
        true
    };
    fuzz("ir", |mutator| mutator.document(&seeds, Value::to_string), read);
}

#[test]
fn registry_templates() {
    let launched = json!({
        "agentType": "worker.v2", "version": "1.0.0", "status": "active", "requiresTenant": true, "oauthScopes": ["a:read"],
        "meta": {"displayName": "Worker", "description": "Works"},
        "runtimeSpec": {
            "image": "worker:1", "lifecycle": "long-lived", "supportsChat": true, "envDefaults": {"LEVEL": "info"},
            "resources": {"cpuLimits": "500m", "memoryLimits": "256Mi"},
        },
        "authzTemplate": {"spiceDbRelations": [{"resource": "tenant:{{tenant_id}}", "relation": "agent", "subject": "agent:{{agent_id}}"}]},
        "delegation": {"allowedChildTypes": ["child"], "grantableScopes": ["a:read"], "maxDepth": 2,
                       "childPolicies": {"child": {"requireUserConsent": true, "consentTTL": "720h"}}},
    });
    let command = json!({"agentType": "script", "runtimeSpec": {"command": ["sh", "-c", "true"]}});
    let seeds = [launched.clone(), launched, command, json!({"agentType": "program", "ir": programs().pop()})];
    let read = |bytes: &[u8]| {
        let Some(taken) = read_document("a.json", bytes, |node| Registration::read(&node, &EveryTool)) else {
            return false;
        };
        Runtime::of(&taken.document).expect("what was taken can be launched");
        assert_eq!(decode::<Registration>(&encode(&taken)).as_ref(), Ok(&taken));
        true
    };
    fuzz("template", |mutator| mutator.document(&seeds, Value::to_string), read);
}

#[test]
fn workstation_definitions() {
    let place = json!({
        "workspace": "sandbox", "runtimes": {"go": "1.22", "node": 22}, "tools": ["aws-cli@2", "jq"], "timeout": "4h",
        "required_vars": ["TOKEN"], "image": "base:1", "command": ["sh"], "egress": ["*.example.org:443", "[::1]:80"],
    });
    let claude_code = json!({"settings": ["base"], "hooks": ["guard"], "agents": ["team/reader"]});
    let seeds = [
        json!({"harness": {"name": "fix", "instructions": "fix.md"}, "shared": {"skills": ["triage"]}, "claude-code": claude_code, "env": place}),
        json!({"worker": {"name": "fix", "platform": "codex"}, "workstation": {"mcps": ["tracker"], "claude-code": claude_code}, "compute": place}),
        json!({"harness": {"name": "keys"}, "env": {"workspace": "sandbox", "secrets": {"keys": ["TOKEN"]}}}),
    ];
    // TOML has no null.
    let write = |document: &Value| toml::to_string(document).unwrap_or_default();
    let read = |bytes: &[u8]| read_document("a.toml", bytes, |node| workstation::Definition::read(&node)).is_some();
    fuzz("workstation", |mutator| mutator.document(&seeds, write), read);
}

/// A case is a frame of the recorded log, behind the head that it follows, so that it gets past the chain.
#[test]
fn frames() {
    let recorded = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/tests/fixtures/format-2.frames"));
    let (frames, mut chain): (Vec<Vec<u8>>, _) = (decode(&recorded.unwrap()).unwrap(), ChainReader::default());
    let with_head = |(sequence, frame): (u64, Vec<u8>)| {
        let before = chain.head;
        chain.read(sequence, &frame).unwrap();
        (before, frame)
    };
    let seeds: Vec<(Head, Vec<u8>)> = (1..).zip(frames).map(with_head).collect();
    let make = |mutator: &mut Mutator| {
        let ((head, frame), (_, other)) = (mutator.pick(&seeds), mutator.pick(&seeds));
        encode(&(head, mutator.bytes(frame.clone(), other)))
    };
    let read = |bytes: &[u8]| {
        let (head, frame): (Head, &[u8]) = decode(bytes).unwrap();
        let Ok(entries) = ChainReader::after(head).read(head.sequence + 1, frame) else { return false };
        for (entry, _) in entries.into_iter().flatten() {
            links_in(&entry);
            if let Entry::Record(record) = entry {
                cloud_event::raw("/weir/fuzz", 1, &record);
            }
        }
        true
    };
    fuzz("frame", make, read);
}

#[test]
fn a_reader_that_takes_too_much_memory_is_caught_and_its_case_is_kept() {
    let greedy = |_: &[u8]| std::hint::black_box(Vec::<u8>::with_capacity(2 * MEMORY_BYTES.0)).is_empty();
    assert!(std::panic::catch_unwind(|| fuzz("greedy", |_| b"case".into(), greedy)).is_err());
    assert_eq!(std::fs::read(kept_case("greedy")).unwrap(), b"case");
    std::fs::remove_file(kept_case("greedy")).unwrap();
}
