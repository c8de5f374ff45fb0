//! The catalogue: `list`, `show` and `new`, where names are found, and how mistakes are shown.

use std::fs;

use crate::cli::assert_shows;
use crate::support::*;

#[test]
fn list_and_show_give_the_definitions_with_or_without_a_server() {
    let mut desk = Desk::without_server();
    desk.shelve("definitions/broken.toml", "[harness");
    let listed = desk.run(&["list"]).exits(0).stdout;
    assert_shows(&listed, &["triage", "Sorts incoming reports", "review", "Reads changes", "faulty", "vip-watcher"]);
    let shown = desk.run(&["show", "triage"]).exits(0).stdout;
    assert_shows(&shown, &["TRACKER_TOKEN", &desk.read(desk.catalogue.join("definitions/triage.toml"))]);
    let shown = desk.run(&["show", "review", "--json"]).exits(0).json();
    shown.has(json!({"name": "review", "workspace": "bare", "definition": {"workstation": {"mcps": ["tracker"]}}}));
    assert_shows(&desk.run(&["show", "broken"]).exits(1).stderr, &["broken.toml:1:"]);
    assert_shows(&desk.run(&["show", "reveiw"]).exits(1).stderr, &["did you mean `review`?"]);
    desk.run(&["show", "vip-watcher"]).exits(0);
    assert!(!desk.weir.data().exists());

    desk.weir.launch();
    desk.weir.template("greeter", json!([say("hi")]), json!({}));
    let names = desk.run(&["list", "--json"]).exits(0).json().pluck("/agentType");
    assert_eq!(names.items()[..4], ["broken", "review", "triage", "greeter"]);
}

#[test]
fn a_dry_spawn_of_a_templates_file_or_a_curated_agent_needs_no_server() {
    let desk = Desk::without_server();
    desk.write(
        "mailer.json",
        json!({"agentType": "mailer", "ir": ir(json!([tool_step("mail", json!({}))]))}).to_string(),
    );
    let shown = desk.run(&["spawn", "mailer.json", "--dry"]).exits(0);
    assert_shows(&shown.stdout, &["mailer", "tool"]);
    assert_shows(&shown.stderr, &["were not checked"]);
    desk.write("faulty.json", "{\"agentType\": \"faulty\",\n\"ir\": 1}");
    assert_shows(&desk.run(&["spawn", "faulty.json", "--dry"]).exits(1).stderr, &["faulty.json:2:"]);

    let brief = |zone: &str| {
        desk.run(&["spawn", "morning-brief", "--dry", "--json", "--params", &json!({"timezone": zone}).to_string()])
    };
    brief("Asia/Tokyo").exits(0).json()["template"]["ir"]["triggers"][0].has(json!({"timezone": "Asia/Tokyo"}));
    brief("Nowhere").exits(1).json()["faults"].mentions("/params/timezone");
    assert_shows(&desk.run(&["spawn", "triag", "--dry"]).exits(1).stderr, &["did you mean `triage`?"]);
    assert!(!desk.weir.data().exists());
}

#[test]
fn each_mistake_is_shown_at_its_line_with_the_near_name() {
    let desk = Desk::without_server();
    let right = desk.read(desk.catalogue.join("definitions/triage.toml"));
    let faults_of = |text: &str| {
        desk.shelve("definitions/typo.toml", text);
        desk.run(&["spawn", "typo", "--json"]).exits(1).json()["faults"].clone()
    };
    let names =
        [("triage.agents.md", 4), ("label", 8), ("docs", 9), ("strict", 12), ("guard", 13), ("readers/log-reader", 14)];
    let wrong = names.iter().fold(right.clone(), |text, (name, _)| text.replace(name, &format!("{name}x")));
    let faults = faults_of(&wrong);
    assert_eq!(faults.items().len(), names.len());
    for (fault, (name, line)) in faults.items().iter().zip(names) {
        fault.has(json!({"line": line})).mentions(&format!("did you mean `{name}`?"));
    }
    assert_shows(&desk.run(&["spawn", "typo"]).exits(1).stderr, &["typo.toml:8:24", "^^^^^^^^"]);
    let faults = faults_of(&(right.replace("skills", "skils") + "[iam]\nrole = 'admin'\n"));
    faults.has(json!([{"line": 8}, {"line": 18}])).mentions("did you mean `skills`?").mentions("weir login");

    for (path, text) in [
        ("harnesses/claude-code/hooks/guard/hook.json", "{\n\"Stop\": {}}"),
        ("harnesses/claude-code/hooks/guard/hook.json", "{\"Stop\": [{\"hooks\": [\n{\"type\": \"Command\"}]}]}"),
        ("harnesses/claude-code/hooks/guard/hook.json", "{\"Stop\": [{\"hooks\": [\n{\"type\": \"command\"}]}]}"),
        (
            "registries/mcp.json",
            "{\"mcpServers\": {\"docs\": {\"url\": \"u\"}, \"tracker\": {\"url\": \"u\",\n\"type\": \"HTTP\"}}}",
        ),
        ("harnesses/claude-code/settings/base.json", "{\n\"a\" 1}"),
        ("registries/mcp.json", "{\"mcpServers\": {\"docs\": {\"url\": \"u\"},\n\"tracker\": {}}}"),
    ] {
        desk.shelve(path, text);
        faults_of(&right).matching(json!({"file": desk.catalogue.join(path)})).only().has(json!({"line": 2}));
    }
    assert!(desk.files().is_empty() && !desk.weir.data().exists());
}

#[test]
fn a_catalogue_saved_on_windows_assembles_the_same() {
    let desk = Desk::without_server();
    let plan = || desk.run(&["spawn", "triage", "--dry", "--json"]).exits(0).json();
    let clean = plan();
    let (script, skill) = ("harnesses/claude-code/hooks/guard/guard.sh", "registries/skills/label/SKILL.md");
    for (path, line_end) in [(script, "\r\n"), (skill, "\n")] {
        desk.shelve(path, format!("\u{feff}{}", desk.read(desk.catalogue.join(path)).replace('\n', line_end)));
    }
    for path in ["definitions/triage.toml", "definitions/triage.agents.md", "registries/mcp.json"] {
        desk.shelve(path, format!("\u{feff}{}\r\n", desk.read(desk.catalogue.join(path)).replace('\n', "\r\n")));
    }
    assert_eq!(plan(), clean);
}

#[test]
fn the_catalogue_is_the_named_one_else_the_projects_else_the_users() {
    let desk = Desk::without_server();
    let config = if cfg!(target_os = "macos") { "home/Library/Application Support/weir" } else { "home/.config/weir" };
    let first = |from: &str| {
        let mut list = desk.command(&["list", "--json"]);
        finish(list.env_remove("WEIR_CATALOG").current_dir(desk.project.join(from))).exits(0).json()[0]
            .text("agentType")
    };
    desk.write(desk.weir.path(config).join("definitions/users.toml"), "[harness]\nname = 'users'");
    assert_eq!(first(""), "users");
    desk.write(".weir/definitions/projects.toml", "[harness]\nname = 'projects'");
    desk.write("service/main.c", "");
    assert_eq!([first(""), first("service")], ["projects", "users"]);
    desk.write(".git/HEAD", "");
    assert_eq!(first("service"), "projects");
    assert_eq!(desk.run(&["list", "--json"]).exits(0).json()[0]["agentType"], "review");
    assert_shows(&finish(desk.command(&["list"]).env("WEIR_CATALOG", "absent")).exits(1).stderr, &["WEIR_CATALOG"]);

    desk.write("loose.toml", "[harness]\nname = 'loose'\ninstructions = 'loose.md'\n[shared]\nskills = ['label']");
    desk.write("loose.md", "Beside it.");
    assert_shows(&desk.run(&["spawn", "loose.toml", "--dry"]).exits(0).stdout, &["+Beside it.", "+Label it."]);
    let file = desk.catalogue.join("definitions/triage.toml");
    finish(desk.command(&["spawn", file.to_str().unwrap(), "--dry"]).env_remove("WEIR_CATALOG")).exits(0);
}

#[test]
fn a_new_project_spawns_as_it_stands() {
    let desk = Desk::new();
    desk.weir.template("greeter", json!([say("hi")]), json!({}));
    for (template, written) in [
        ("workstation", Some(".claude/hooks/show-branch/show-branch.sh")),
        ("codex", Some(".agents/skills/review-changes/SKILL.md")),
        ("triage", Some(".mcp.json")),
        ("greeter", None),
        ("morning-brief", None),
    ] {
        let folder = format!("{template}-shop");
        let made = desk.run(&["new", template, &folder, "--json"]).exits(0).json();
        let mut spawn = desk.command(&["spawn", &made.text("spawn")]);
        finish(spawn.current_dir(made.text("path")).env_remove("WEIR_CATALOG")).exits(0);
        assert!(written.is_none_or(|file| desk.project.join(&folder).join(file).exists()), "{template}");
    }
    desk.write("workstation-shop/.weir/registries/mcp.json", "mine");
    fs::remove_dir_all(desk.project.join("workstation-shop/.weir/definitions")).unwrap();
    let before = desk.files();
    assert_shows(&desk.run(&["new", "workstation", "workstation-shop"]).exits(1).stderr, &["exists already"]);
    assert_shows(&desk.run(&["new", "workstaton", "other"]).exits(1).stderr, &["did you mean `workstation`?"]);
    assert_eq!(desk.files(), before);
    desk.run(&["new", "cursor", "."]).exits(0);
    assert_shows(&desk.read(".weir/definitions/my-project.toml"), &["platform = \"cursor\""]);
}
