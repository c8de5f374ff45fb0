//! A workstation keeps what the user has, whatever happens.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::cli::assert_shows;
use crate::support::*;

/// With files of the user's own, as editors on all systems leave them.
fn lived_in() -> Desk {
    let desk = Desk::new();
    desk.write("AGENTS.md", "\u{feff}# Ours\r\n\r\nNo newline here");
    desk.write("CLAUDE.md", "Be kind.\n");
    desk.write(
        ".claude/settings.json",
        "\u{feff}{\r\n\t\"permissions\": {\"allow\": [\"Edit\"]},\r\n\t\"size\": 1.50\r\n}",
    );
    desk.write(".mcp.json", r#"{"mcpServers":{"mine":{"command":"mine"}}}"#);
    desk.write(".codex/config.toml", "# Ours\n[tui]\nanimations = false");
    fs::create_dir(desk.project.join(".claude/hooks")).unwrap();
    fs::set_permissions(desk.project.join(".mcp.json"), Permissions::from_mode(0o400)).unwrap();
    desk
}

#[test]
fn the_users_files_are_added_to_and_come_back_byte_for_byte() {
    let desk = lived_in();
    let before = desk.files();
    for platform in ["codex", "cursor"] {
        let agent = desk.run(&["spawn", "triage", "--platform", platform]).exits(0).stdout;
        assert_ne!(desk.files(), before);
        desk.stop(agent.trim());
        assert_eq!(desk.files(), before);
    }
    let agent = desk.spawn("triage");
    desk.json(".claude/settings.json").has(json!({"size": 1.5, "permissions": {"allow": ["Edit", "Read", "Grep"]}}));
    desk.json(".mcp.json").has(json!({"mcpServers": {"mine": {"command": "mine"}, "tracker": {"args": ["--stdio"]}}}));
    assert!(
        desk.read("AGENTS.md").starts_with("\u{feff}# Ours\r\n\r\nNo newline here\r\n\r\n<!-- weir: triage -->\r\n")
    );
    assert_eq!(desk.read("CLAUDE.md"), "Be kind.\n\n@AGENTS.md\n");
    assert_eq!(desk.project.join(".mcp.json").metadata().unwrap().permissions().mode() & 0o777, 0o400);
    desk.stop(&agent);
    assert_eq!(desk.files(), before);
}

#[test]
fn where_the_user_has_something_else_theirs_wins() {
    let desk = Desk::new();
    desk.write(".claude/settings.json", r#"{"model": "mine"}"#);
    desk.write(".mcp.json", r#"{"mcpServers": {"tracker": {"command": "mine"}}}"#);
    desk.write(".claude/skills/reproduce/SKILL.md", "My way.\n");
    desk.write(".claude/skills/label/SKILL.md", "Label it.\n");
    let before = desk.files();
    let spawned = desk.run(&["spawn", "triage"]).exits(0);
    assert_shows(&spawned.stderr, &["`model`", "`mcpServers.tracker`", "skills/reproduce differs"]);
    assert_eq!(desk.json(".claude/settings.json")["model"], "mine");
    assert_eq!(desk.json(".mcp.json")["mcpServers"]["tracker"], json!({"command": "mine"}));
    assert_eq!(snapshot(&desk.project.join(".claude/skills/reproduce")).len(), 1);
    desk.stop(spawned.stdout.trim());
    assert_eq!(desk.files(), before);
}

#[test]
fn two_definitions_that_share_things_stop_in_either_order() {
    for desk in [lived_in(), Desk::new()] {
        let (names, before) = (["triage", "review"], desk.files());
        let alone = names.map(|name| {
            let agent = desk.spawn(name);
            let files = desk.files();
            desk.stop(&agent);
            files
        });
        for (first, last) in [(0, 1), (1, 0)] {
            let agents = names.map(|name| desk.spawn(name));
            assert_shows(&desk.read("AGENTS.md"), &["Oldest first.", "Tests first."]);
            desk.stop(&agents[first]);
            assert_eq!(desk.files(), alone[last]);
            desk.stop(&agents[last]);
            assert_eq!(desk.files(), before);
        }
    }
}

#[test]
fn of_two_that_clash_the_one_that_remains_gets_its_own_values_and_skills() {
    let desk = lived_in();
    let names = ["a", "b"];
    for name in names {
        desk.shelve(&format!("registries/skills/{name}/lint/SKILL.md"), name);
        desk.shelve(&format!("registries/skills/{name}/lint/{name}/notes.txt"), name);
        let models = format!("model = '{name}'\n[codex]\nmodel = '{name}'");
        desk.define(name, &format!("{models}\n[shared]\nskills = ['{name}/lint']"));
    }
    for (platform, settings) in [("claude-code", ".claude/settings.json"), ("codex", ".codex/config.toml")] {
        let spawn = |name| desk.run(&["spawn", name, "--platform", platform]).exits(0);
        let before = desk.files();
        let alone = names.map(|name| {
            let (spawned, files) = (spawn(name), desk.files());
            desk.stop(spawned.stdout.trim());
            files
        });
        for (first, last) in [(0, 1), (1, 0)] {
            let spawned = names.map(spawn);
            assert_shows(&spawned[1].stderr, &[settings, "another `model`", "skills/lint differs"]);
            assert_eq!(desk.files(), alone[0]);
            desk.stop(spawned[first].stdout.trim());
            assert_eq!(desk.files(), alone[last]);
            desk.stop(spawned[last].stdout.trim());
            assert_eq!(desk.files(), before);
        }
    }

    let [first, second] = names.map(|name| desk.spawn(name));
    desk.write(".claude/skills/lint/SKILL.md", "Mine.");
    desk.write(".claude/settings.json", desk.read(".claude/settings.json").replace("1.50", "2"));
    desk.stop(&first);
    desk.json(".claude/settings.json").has(json!({"model": "b", "size": 2}));
    desk.stop(&second);
    assert_eq!(desk.json(".claude/settings.json"), json!({"permissions": {"allow": ["Edit"]}, "size": 2}));
    assert_eq!(desk.read(".claude/skills/lint/SKILL.md"), "Mine.");
    assert_eq!(snapshot(&desk.project.join(".claude/skills/lint")).len(), 1);
}

#[test]
fn later_edits_are_kept() {
    let desk = Desk::new();
    let first = desk.spawn("triage");
    let mut settings = desk.json(".claude/settings.json");
    (settings["model"], settings["permissions"]["allow"]) = (json!("mine"), json!(["Mine", "Grep"]));
    desk.write(".claude/settings.json", settings.to_string());
    desk.write("AGENTS.md", desk.read("AGENTS.md") + "A later thought.\n");
    desk.write(".claude/skills/label/SKILL.md", "My labels.\n");
    desk.write(".claude/skills/reproduce/notes.md", "My notes.\n");
    let edited = desk.files();
    desk.stop(&desk.spawn("review"));
    assert_eq!(desk.files(), edited);

    let second = desk.spawn("review");
    assert_shows(&desk.stop(&first), &["`model` in .claude/settings.json was changed", "label/SKILL.md was changed"]);
    desk.stop(&second);
    assert_eq!(desk.json(".claude/settings.json"), json!({"model": "mine", "permissions": {"allow": ["Mine"]}}));
    assert_eq!(desk.read("AGENTS.md"), "A later thought.\n");
    let left: Vec<_> = desk.files().into_keys().filter(|path| desk.project.join(path).is_file()).collect();
    let theirs =
        [".claude/settings.json", ".claude/skills/label/SKILL.md", ".claude/skills/reproduce/notes.md", "AGENTS.md"];
    assert_eq!(left, theirs.map(std::path::PathBuf::from));
}

#[test]
fn what_is_left_in_a_folder_keeps_no_skill_or_script_from_being_written() {
    let desk = Desk::new();
    desk.shelve("harnesses/claude-code/hooks/guard/rules.txt", "None.");
    desk.shelve("registries/skills/label/.DS_Store", "the catalogue's");
    let agent = desk.spawn("triage");
    for stray in ["hooks/guard/hook.log", "skills/label/.DS_Store", "skills/reproduce/scripts/__pycache__/a.pyc"] {
        desk.write(format!(".claude/{stray}"), "stray");
    }
    desk.write(".claude/hooks/guard/rules.txt", "Mine.");
    let assembled = desk.files();
    desk.stop(&agent);
    let left = desk.files();
    let again = desk.run(&["spawn", "triage"]).exits(0);
    assert_eq!(again.stderr.matches("warning").count(), 1, "{}", again.stderr);
    assert_shows(&again.stderr, &["guard/rules.txt differs"]);
    assert_eq!(desk.files(), assembled);
    desk.stop(again.stdout.trim());
    assert_eq!(desk.files(), left);

    let (scripts, outside) = (desk.project.join(".claude/skills/reproduce/scripts"), desk.weir.path("outside"));
    fs::rename(&scripts, &outside).unwrap();
    symlink(&outside, scripts).unwrap();
    assert_shows(&desk.run(&["spawn", "triage"]).exits(1).stderr, &["leads out of the project"]);
}

#[test]
fn a_file_that_cannot_be_read_stops_a_spawn_or_a_stop_before_any_change() {
    let desk = lived_in();
    let (before, agent) = (desk.files(), desk.spawn("triage"));
    let whole = desk.read(".claude/settings.json");
    desk.write(".claude/settings.json", "{\n  \"a\": ,\n}");
    let broken = desk.files();
    for command in [["spawn", "review"], ["stop", &agent]] {
        assert_shows(&desk.run(&command).exits(1).stderr, &[".claude/settings.json", "line 2"]);
        assert_eq!(desk.files(), broken);
    }
    desk.weir.get("/v1/agents").only().has(json!({"status": "active"}));
    desk.write(".claude/settings.json", whole);
    desk.stop(&agent);
    assert_eq!(desk.files(), before);
}

/// AGENTS.md comes after the hidden files, and is too large for the limit that `cramped` sets.
fn with_large_instructions() -> Desk {
    let desk = lived_in();
    desk.write("AGENTS.md", "A long story.\n".repeat(50_000));
    desk
}

/// Writing a large file kills it, or with `survives` only fails.
fn cramped(desk: &Desk, survives: bool, arguments: &[&str]) -> Finished {
    let (weir, trap) = (desk.command(arguments), if survives { "trap '' XFSZ;" } else { "" });
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit -c 0; ulimit -f 200; {trap} exec \"$0\" \"$@\"")]).arg(weir.get_program());
    shell.args(arguments).env_clear().envs(weir.get_envs().filter_map(|(name, value)| Some((name, value?))));
    finish(shell.current_dir(&desk.project))
}

#[test]
fn a_failure_half_way_leaves_the_project_as_it_was() {
    let desk = with_large_instructions();
    desk.spawn("review");
    let before = desk.files();
    assert_shows(&cramped(&desk, true, &["spawn", "triage"]).exits(1).stderr, &["cannot change", "AGENTS.md"]);
    assert!(desk.files() == before);
    assert_eq!(desk.weir.get("/v1/agents").pluck("/status"), json!(["failed", "active"]));
}

#[test]
fn a_crash_half_way_is_undone_by_the_next_command() {
    let desk = with_large_instructions();
    let before = desk.files();
    assert_eq!(cramped(&desk, false, &["spawn", "triage"]).code, None);
    assert!(desk.project.join(".claude/skills/label").exists() && !desk.read("AGENTS.md").contains("Triage"));
    assert_shows(&desk.run(&["status"]).exits(0).stderr, &["only partly assembled"]);
    let review = desk.spawn("review");
    assert_eq!(desk.weir.get("/v1/agents").pluck("/status"), json!(["active", "revoked"]));
    let with_review = desk.files();

    let triage = desk.spawn("triage");
    assert_eq!(cramped(&desk, false, &["stop", &review]).code, None);
    assert!(desk.json(".claude/settings.json")["model"] == "opus" && desk.read("AGENTS.md").contains("Tests first."));
    desk.stop(&triage);
    assert!(desk.files() == before);
    assert_eq!(desk.run(&["status", "--json"]).exits(0).json(), json!([]));
    desk.spawn("review");
    assert!(desk.files() == with_review);
}

#[test]
fn spawns_and_stops_at_the_same_time_lose_nothing() {
    let desk = &lived_in();
    let (before, names) = (desk.files(), ["a", "b", "c", "d", "e", "f"]);
    for name in names {
        desk.shelve(&format!("harnesses/claude-code/settings/{name}.json"), json!({"env": {name: "1"}}).to_string());
        desk.define(name, &format!("[shared]\nskills = ['label']\n[claude-code]\nsettings = ['base', '{name}']"));
    }
    let agents = std::thread::scope(|scope| {
        names.map(|name| scope.spawn(move || desk.spawn(name))).map(|it| it.join().unwrap())
    });
    assert!(names.iter().all(|name| desk.json(".claude/settings.json")["env"][name] == "1"));
    std::thread::scope(|scope| agents.iter().for_each(|agent| drop(scope.spawn(move || desk.stop(agent)))));
    assert_eq!(desk.files(), before);
}

#[test]
fn links_within_the_project_are_followed_and_stay_links() {
    let desk = Desk::new();
    desk.write("AGENTS.md", "Ours.\n");
    desk.write(".agents/skills/mine/SKILL.md", "Mine.\n");
    fs::create_dir(desk.project.join(".claude")).unwrap();
    symlink("AGENTS.md", desk.project.join("CLAUDE.md")).unwrap();
    symlink("../.agents/skills", desk.project.join(".claude/skills")).unwrap();
    let (before, agent) = (desk.files(), desk.spawn("triage"));
    assert!(desk.read("CLAUDE.md").contains("Oldest first.") && !desk.read("AGENTS.md").contains("@AGENTS.md"));
    assert!(desk.project.join("CLAUDE.md").is_symlink() && desk.project.join(".agents/skills/label").is_dir());
    desk.stop(&agent);
    assert_eq!(desk.files(), before);
}

#[test]
fn no_link_leads_a_spawn_or_a_stop_out_of_the_project() {
    let desk = Desk::new();
    let outside = desk.weir.path("outside");
    desk.write(outside.join("file"), "{}");
    desk.write(".git/config", "");
    let untouched = snapshot(&outside);
    let (file, absent) = (outside.join("file"), outside.join("absent"));
    for (link, target) in
        [(".claude", &outside), (".mcp.json", &file), ("AGENTS.md", &absent), ("CLAUDE.md", &".git/config".into())]
    {
        symlink(target, desk.project.join(link)).unwrap();
        assert_shows(&desk.run(&["spawn", "triage"]).exits(1).stderr, &[link]);
        fs::remove_file(desk.project.join(link)).unwrap();
        assert_eq!((desk.files().len(), &snapshot(&outside)), (0, &untouched));
    }
    let (agent, moved) = (desk.spawn("triage"), outside.join("moved"));
    fs::rename(desk.project.join(".claude"), &moved).unwrap();
    symlink(&moved, desk.project.join(".claude")).unwrap();
    let untouched = snapshot(&outside);
    desk.stop(&agent);
    assert_eq!(snapshot(&outside), untouched);
}

#[test]
fn no_link_or_name_leads_out_of_the_catalogue() {
    let desk = Desk::without_server();
    let outside = desk.weir.path("outside");
    ["key", "SKILL.md"].iter().for_each(|file| desk.write(outside.join(file), "private"));
    symlink(outside.join("key"), desk.catalogue.join("registries/skills/label/key")).unwrap();
    symlink(&outside, desk.catalogue.join("registries/skills/linked")).unwrap();
    symlink(outside.join("key"), desk.catalogue.join("definitions/linked.md")).unwrap();
    let cases = [
        ("[shared]\nskills = ['label']", "leads out of the catalogue"),
        ("[shared]\nskills = ['linked']", "leads out of the catalogue"),
        ("instructions = 'linked.md'", "leads out of the catalogue"),
        ("instructions = '../../outside/key'", "no `..`"),
        ("[shared]\nskills = ['../../../outside']", "no `..`"),
    ];
    for (lines, cause) in cases {
        desk.define("leaky", lines);
        assert_shows(&desk.run(&["spawn", "leaky"]).exits(1).stderr, &[cause, "leaky.toml:"]);
    }
    assert_eq!(desk.files(), Default::default());
}
