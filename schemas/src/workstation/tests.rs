use serde_json::{Value, json};

use super::*;

fn faults(document: Value) -> Vec<String> {
    let faults = Definition::of(&Raw::of(&document)).unwrap_err();
    faults.into_iter().map(|fault| format!("{}: {}", fault.path, fault.message)).collect()
}

#[test]
fn both_forms_read_to_the_same_definition() {
    let place = json!({
        "workspace": "sandbox", "runtimes": {"go": "1.22", "node": 22}, "tools": ["aws-cli@2", "jq"],
        "required_vars": ["TOKEN"], "image": "base:1", "host": "shed", "timeout": "4h", "command": ["sh", "-l"],
        "egress": ["API.example.com:443", "*.example.org", "[::1]:80"],
    });
    let claude_code = json!({"settings": ["base"], "hooks": ["guard"], "agents": ["team/reader"]});
    let harness = json!({
        "harness": {"name": "fix", "instructions": "fix.md", "model": "opus"},
        "shared": {"skills": ["triage"], "mcps": ["tracker"]},
        "claude-code": claude_code, "codex": {"model": "other"}, "env": place,
    });
    let worker = json!({
        "worker": {"name": "fix"},
        "workstation": {"instructions": "fix.md", "model": "opus", "skills": ["triage"], "mcps": ["tracker"],
                        "claude-code": claude_code, "codex": {"model": "other"}},
        "compute": place,
    });
    for (document, pointer) in [(harness, "/shared/skills/0"), (worker, "/workstation/skills/0")] {
        let read = Definition::of(&Raw::of(&document)).unwrap();
        let lists = [&read.skills, &read.mcps, &read.settings, &read.hooks, &read.agents];
        assert_eq!(lists.map(|list| list[0].name.as_str()), ["triage", "tracker", "base", "guard", "team/reader"]);
        assert_eq!(read.skills[0].pointer, pointer);
        let models: Vec<_> = Platform::ALL.iter().map(|(_, it)| read.model(*it).map(Name::as_str)).collect();
        assert_eq!(models, [Some("opus"), Some("other"), None]);
        let Compute { runtimes, tools, egress, timeout_ms, .. } = read.compute;
        let needs: Vec<_> = runtimes.iter().chain(&tools).map(ToString::to_string).collect();
        assert_eq!(needs, ["go@1.22", "node@22", "aws-cli@2", "jq"]);
        let egress: Vec<_> = egress.iter().map(ToString::to_string).collect();
        assert_eq!(egress, ["api.example.com:443", "*.example.org", "[::1]:80"]);
        assert_eq!(timeout_ms, Some(4 * 3_600_000));
    }
}

#[test]
fn each_mistake_is_named_at_its_place() {
    let harness = |key: &str, table: Value| json!({"harness": {"name": "a"}, key: table});
    let worker = |key: &str, table: Value| json!({"worker": {"name": "a"}, key: table});
    let cases = [
        (harness("iam", json!({"role": "admin"})), "/iam: is no part of a definition"),
        (harness("shard", json!({})), "/shard: is not a known field; did you mean `shared`?"),
        (harness("shared", json!({"skils": []})), "/shared/skils: is not a known field; did you mean `skills`?"),
        (
            harness("compute", json!({})),
            "/compute: belongs to the other form of definition; with [harness], write [env]",
        ),
        (worker("codex", json!({})), "/codex: with [worker], write [workstation.codex]"),
        (harness("env", json!({"workspace": "worktre"})), "/env/workspace: \"worktre\" is not one of"),
        (harness("env", json!({"secrets": {"keys": ["A"]}})), "/env/secrets: is only for"),
        (worker("compute", json!({"workspace": "sandbox", "secrets": {}})), "/compute/secrets: is not declared"),
        (harness("env", json!({"runtimes": {"go": 1.2}})), "/env/runtimes/go: must be in quotes"),
        (harness("env", json!({"tools": ["./run.sh"]})), "/env/tools/0: must be a program's name"),
        (harness("env", json!({"required_vars": ["A=b"]})), "/env/required_vars/0: must be only a variable's name"),
        (harness("env", json!({"egress": ["https://a.example"]})), "/env/egress/0: must be a host"),
        (harness("env", json!({"egress": ["*"]})), "/env/egress/0: must be a host"),
        (harness("env", json!({"command": []})), "/env/command: must name a program"),
        (json!({"harness": {}}), "/harness/name: is required"),
        (json!({"compute": {}}), "/worker: is required"),
    ];
    for (document, wanted) in cases {
        let found = faults(document);
        assert!(found.len() == 1 && found[0].starts_with(wanted), "wanted {wanted}, found {found:?}");
    }
}

#[test]
fn a_name_cannot_leave_its_folder() {
    for name in ["..", "../x", "a/../../x", "/etc/passwd", "a//b", "a/", "..\\x", "./", ".", "a\0"] {
        let found = faults(json!({"harness": {"name": "a", "instructions": name}, "shared": {"skills": [name]}}));
        assert_eq!(found.len(), 2, "{name}: {found:?}");
    }
}
