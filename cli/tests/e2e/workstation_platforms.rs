//! Where each platform's files go, and what they say.

use std::process::Command;

use crate::cli::assert_shows;
use crate::support::*;

const INSTRUCTIONS: &str = "<!-- weir: triage -->\n# Triage\n\nOldest first.\n<!-- /weir: triage -->\n";

fn codex_config(desk: &Desk) -> Value {
    toml::from_str(&desk.read(".codex/config.toml")).unwrap()
}

#[test]
fn claude_code_gets_settings_hooks_subagents_skills_servers_and_instructions() {
    let desk = Desk::new();
    desk.spawn("triage");
    assert_eq!((desk.read("AGENTS.md").as_str(), desk.read("CLAUDE.md").as_str()), (INSTRUCTIONS, "@AGENTS.md\n"));
    let tracker = json!({"command": "tracker-mcp", "args": ["--stdio"], "env": {"TRACKER_TOKEN": "${TRACKER_TOKEN}", "MODE": "ro"}});
    let docs = json!({"type": "http", "url": "https://docs.example/mcp", "headers": {"Authorization": "Bearer ${TRACKER_TOKEN}"}});
    assert_eq!(desk.json(".mcp.json"), json!({"mcpServers": {"tracker": tracker, "docs": docs}}));
    let settings = desk.json(".claude/settings.json");
    settings.has(json!({"model": "opus", "permissions": {"allow": ["Read", "Grep"]}, "env": {"A": "1", "B": "2"}}));
    assert_eq!(desk.read(".claude/agents/readers/log-reader.md"), "Reads logs.\n");
    assert_eq!(desk.read(".claude/skills/label/SKILL.md"), "Label it.\n");

    let hook = settings["hooks"]["PreToolUse"].only().has(json!({"matcher": "Bash"}))["hooks"].only().text("command");
    let script = format!("{hook} && \"$CLAUDE_PROJECT_DIR\"/.claude/skills/reproduce/scripts/run.sh");
    let ran = finish(Command::new("sh").args(["-c", &script]).env("CLAUDE_PROJECT_DIR", &desk.project));
    assert_eq!(ran.exits(0).stdout, "guarded now\nran\n");
}

#[test]
fn codex_and_cursor_get_their_own_files_and_no_secret_is_written_anywhere() {
    let desk = Desk::new();
    let spawned = desk.run(&["spawn", "triage", "--platform", "codex"]).exits(0);
    assert_shows(&spawned.stderr, &["--platform codex overrides `triage`"]);
    let tracker =
        json!({"command": "tracker-mcp", "args": ["--stdio"], "env_vars": ["TRACKER_TOKEN"], "env": {"MODE": "ro"}});
    let docs = json!({"url": "https://docs.example/mcp", "bearer_token_env_var": "TRACKER_TOKEN"});
    assert_eq!(codex_config(&desk), json!({"mcp_servers": {"tracker": tracker, "docs": docs}}));

    desk.run(&["spawn", "triage", "--platform", "cursor"]).exits(0);
    let tracker = json!({"env": {"TRACKER_TOKEN": "${env:TRACKER_TOKEN}"}});
    let docs = json!({"headers": {"Authorization": "Bearer ${env:TRACKER_TOKEN}"}});
    desk.json(".cursor/mcp.json").has(json!({"mcpServers": {"tracker": tracker, "docs": docs}}));
    assert_eq!(
        (desk.read("AGENTS.md").as_str(), desk.read(".agents/skills/label/SKILL.md").as_str()),
        (INSTRUCTIONS, "Label it.\n")
    );
    assert!([".claude", "CLAUDE.md", ".mcp.json"].iter().all(|path| !desk.project.join(path).exists()));

    desk.write(".mcp.json", r#"{"mcpServers": {"mine": {"command": "x", "env": {"KEY": "the-users-own-key"}}}}"#);
    desk.spawn("triage");
    let mut desk = desk;
    desk.weir.stop();
    let everything = snapshot(&desk.weir.path(""));
    let holders = |text: &str| everything.values().filter(|(_, content)| content.contains(text)).count();
    assert_eq!((holders(SECRET), holders("the-users-own-key")), (0, 1));
}

#[test]
fn what_codex_cannot_fill_in_is_left_to_a_shell_or_left_out() {
    let desk = Desk::new();
    let script = "printf '%s|' \"$KEY\" \"$@\"";
    let renaming = json!({
        "command": "sh", "args": ["-c", script, "name", "--token=${TRACKER_TOKEN}", "${UNSET:-a b}", "`id` \"$HOME\" \\"],
        "env": {"KEY": "<${TRACKER_TOKEN}>"},
    });
    let headed = json!({"url": "https://a.example", "headers": {"X-Key": "${TRACKER_TOKEN}", "X-Team": "one"}});
    let servers = json!({"renaming": renaming, "headed": headed, "moving": {"url": "https://${REGION}.example"}});
    desk.shelve("registries/mcp.json", json!({"mcpServers": servers}).to_string());
    desk.define("odd", "platform = 'codex'\nmodel = 'large'\n[shared]\nmcps = ['renaming', 'headed', 'moving']");
    assert_shows(&desk.run(&["spawn", "odd"]).exits(0).stderr, &["`moving` is left out"]);

    let config = codex_config(&desk);
    let headed = json!({"env_http_headers": {"X-Key": "TRACKER_TOKEN"}, "http_headers": {"X-Team": "one"}});
    config.has(json!({"model": "large", "mcp_servers": {"headed": headed, "moving": null}}));
    let server = config["mcp_servers"]["renaming"].has(json!({"env_vars": ["TRACKER_TOKEN", "UNSET"]}));
    let mut command = Command::new(server.text("command"));
    command.args(server["args"].items().iter().map(|argument| argument.as_str().unwrap()));
    let printed = finish(command.env("TRACKER_TOKEN", "x $y")).exits(0).stdout;
    assert_eq!(printed, "<x $y>|--token=x $y|a b|`id` \"$HOME\" \\|");
}
