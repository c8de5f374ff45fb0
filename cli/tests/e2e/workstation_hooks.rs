//! How a hook's command comes to name its scripts.

use std::process::Command;

use crate::cli::assert_shows;
use crate::support::*;

const HOOK: &str = "harnesses/claude-code/hooks/guard/hook.json";

fn shelve_hooks(desk: &Desk, hooks: impl IntoIterator<Item = Value>) {
    let hooks: Value = hooks.into_iter().map(|hook| hook.with(json!({"type": "command"}))).collect();
    desk.shelve(HOOK, json!({"Stop": [{"hooks": hooks}]}).to_string());
}

#[test]
fn a_script_is_found_from_any_folder_however_it_is_quoted() {
    let desk = Desk::new();
    desk.shelve("harnesses/claude-code/hooks/guard/my guard.sh", "#!/bin/sh\necho \"guarded $1\"\n");
    let commands = [
        r#"sh "./guard.sh" now"#,
        "sh './guard.sh' now",
        "'./my guard.sh' now",
        "true&&(./guard.sh now);true",
        r#"X=./guard.sh; : \" ./build.sh; "$X" now"#,
        r#"echo "$(./guard.sh now)""#,
        "sh -c './guard.sh now'",
        r#"sh -c "./guard.sh now""#,
        ".claude/hooks/guard/guard.sh now",
        r#""$CLAUDE_PROJECT_DIR"/.claude/hooks/guard/guard.sh now"#,
    ];
    let direct = [json!({"command": "./guard.sh", "args": []}), json!({"command": "sh", "args": ["guard.sh", "a"]})];
    shelve_hooks(&desk, direct.into_iter().chain(commands.map(|command| json!({"command": command}))));
    desk.spawn("triage");
    let hooks = desk.json(".claude/settings.json")["hooks"]["Stop"][0]["hooks"].clone();
    let script = "${CLAUDE_PROJECT_DIR}/.claude/hooks/guard/guard.sh";
    hooks[0].has(json!({"command": script}));
    hooks[1].has(json!({"command": "sh", "args": [script, "a"]}));
    for command in hooks.items()[2..].iter().map(|hook| hook.text("command")) {
        let ran = finish(Command::new("sh").args(["-c", &command]).env("CLAUDE_PROJECT_DIR", &desk.project));
        assert_eq!(ran.stdout, "guarded now\n", "{command}");
    }
}

#[test]
fn a_misspelt_script_or_event_is_shown_at_its_line() {
    let desk = Desk::without_server();
    let stop = |hook: &str| format!("{{\"Stop\": [{{\"hooks\": [{{\"type\": \"command\", {hook}}}]}}]}}");
    for (text, near) in [
        (stop("\n\"command\": \"./gard.sh\""), "guard.sh"),
        (stop("\n\"command\": \"$CLAUDE_PROJECT_DIR/.claude/hooks/guard/Guard.sh\""), "guard.sh"),
        (stop("\"command\": \"sh\", \"args\": [\n\"./gaurd.sh\"]"), "guard.sh"),
        ("{\n\"PreTooluse\": []}".to_owned(), "PreToolUse"),
    ] {
        desk.shelve(HOOK, text);
        let refused = desk.run(&["spawn", "triage", "--dry"]).exits(1);
        assert_shows(&refused.stderr, &["hook.json:2:", &format!("did you mean `{near}`?")]);
    }
    desk.shelve(HOOK, "{\n\"BeforeLunch\": []}");
    assert_shows(&desk.run(&["spawn", "triage", "--dry"]).exits(0).stderr, &["hook.json:2:", "`BeforeLunch`"]);
}

#[test]
fn in_a_sandbox_only_the_workstations_own_scripts_are_at_home() {
    let desk = Desk::without_server();
    let moved = [
        ("./guard.sh", r#""/workspace/.claude/hooks/guard/guard.sh""#),
        (".claude/hooks/guard/guard.sh", r#""/workspace/.claude/hooks/guard/guard.sh""#),
        (r#"cd "${CLAUDE_PROJECT_DIR}"/.claude/hooks/guard"#, r#"cd "/workspace"/.claude/hooks/guard"#),
        ("sh ./.claude/skills/reproduce/scripts/run.sh", "sh /workspace/.claude/skills/reproduce/scripts/run.sh"),
    ];
    let kept = ["$CLAUDE_PROJECT_DIR/.claude/hooks/own.sh", ".claude/hooks/guard-two/a.sh", "~/.claude/hooks/guard/a"];
    let cases: Vec<_> = moved.into_iter().chain(kept.map(|command| (command, command))).collect();
    shelve_hooks(&desk, cases.iter().map(|(command, _)| json!({"command": command})));
    let files = desk.run(&["spawn", "triage", "--sandbox", "--dry", "--json"]).exits(0).json()["files"].clone();
    let diff = files.matching(json!({"path": "/workspace/.claude/settings.json"})).only().text("diff");
    let settings: Value = serde_json::from_str(&diff.replace('+', "")).unwrap();
    let wanted: Value = cases.iter().map(|(_, command)| *command).collect();
    assert_eq!(settings["hooks"]["Stop"][0]["hooks"].pluck("/command"), wanted);
}
