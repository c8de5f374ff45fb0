//! Workstations in git worktrees.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cli::assert_shows;
use crate::support::*;

#[track_caller]
fn git(desk: &Desk, folder: &Path, arguments: &[&str]) -> String {
    let mut git = desk.enter(Command::new("git"));
    git.current_dir(folder).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(arguments);
    finish(&mut git).exits(0).stdout
}

fn in_repository() -> Desk {
    let desk = Desk::new();
    desk.write("AGENTS.md", "Committed.\n");
    desk.write("service/main.c", "");
    desk.write(".gitignore", "*.local\n");
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "Start"]] {
        git(&desk, &desk.project, arguments);
    }
    desk
}

/// The agent, its folder and its branch.
fn spawn(desk: &Desk, from: &str) -> (String, PathBuf, String) {
    let mut command = desk.command(&["spawn", "triage", "--worktree", "--yes", "--json"]);
    let spawned = finish(command.current_dir(desk.project.join(from))).exits(0).json();
    (spawned.id(), spawned.text("path").into(), spawned.text("branch"))
}

#[test]
#[ignore = "needs git"]
fn a_worktree_is_made_assembled_in_and_removed_with_its_branch() {
    let desk = in_repository();
    desk.write("AGENTS.md", "Not committed.\n");
    let state = || {
        ["status --short", "branch", "worktree list"]
            .map(|it| git(&desk, &desk.project, &it.split(' ').collect::<Vec<_>>()))
    };
    let before = (desk.files(), state());
    let shown = desk.run(&["spawn", "triage", "--worktree", "--dry"]).exits(0).stdout;
    assert_shows(&shown, &[".weir-worktrees/triage-", "~ update AGENTS.md", "   Committed.\n"]);
    assert_eq!((desk.files(), state()), before);

    let [(agent, path, branch), (other, below, _)] = std::thread::scope(|scope| {
        let desk = &desk;
        ["", "service"].map(|from| scope.spawn(move || spawn(desk, from))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(path, desk.project.join(".weir-worktrees").join(&branch));
    assert_eq!(git(&desk, &path, &["branch", "--show-current"]).trim(), branch);
    assert!(desk.read(path.join("AGENTS.md")).starts_with("Committed.\n\n<!-- weir: triage"));
    assert!(path.join(".claude/settings.json").exists() && !desk.project.join(".claude").exists());
    assert!(below.join("main.c").exists() && below.join(".mcp.json").exists());
    assert_eq!(state()[0], before.1[0]);

    finish(desk.command(&["stop", &agent]).current_dir(&path)).exits(0);
    desk.stop(&other);
    assert_eq!((desk.files(), state()), before);
}

#[test]
#[ignore = "needs git"]
fn a_worktree_is_still_removed_after_its_repository_was_renamed() {
    let mut desk = in_repository();
    let before = (desk.files(), git(&desk, &desk.project, &["branch"]));
    let ((agent, ..), renamed) = (spawn(&desk, "service"), desk.project.with_file_name("renamed"));
    std::fs::rename(&desk.project, &renamed).unwrap();
    desk.project = renamed;
    desk.stop(&agent);
    assert_eq!((desk.files(), git(&desk, &desk.project, &["branch"])), before);
}

#[test]
#[ignore = "needs git"]
fn work_in_a_worktree_is_never_discarded() {
    let desk = in_repository();
    let cases: [(&str, &[&str]); 7] = [
        ("new.c", &[]),
        ("service/main.c", &[]),
        ("notes.local", &[]),
        (".claude/skills/label/SKILL.md", &[]),
        ("service/main.c", &["update-index --assume-unchanged service/main.c"]),
        ("new.c", &["add new.c", "commit -qm Work"]),
        ("new.c", &["checkout -q --detach", "add new.c", "commit -qm Work"]),
    ];
    for (file, commands) in cases {
        let (agent, path, branch) = spawn(&desk, "");
        desk.write(path.join(file), "work");
        commands.iter().for_each(|command| drop(git(&desk, &path, &command.split(' ').collect::<Vec<_>>())));
        assert_shows(&desk.stop(&agent), &["Kept the worktree", &branch]);
        assert_eq!((desk.read(path.join(file)).as_str(), path.join(".mcp.json").exists()), ("work", false));
        git(&desk, &path, &["rev-parse", "--verify", &branch]);
    }
}

#[test]
#[ignore = "needs git"]
fn a_worktree_that_cannot_be_made_or_assembled_leaves_nothing() {
    let desk = Desk::without_server();
    desk.define("apart", "[env]\nworkspace = 'worktree'");
    let mut spawning = desk.command(&["spawn", "apart"]);
    let refused = finish(spawning.env("GIT_CEILING_DIRECTORIES", desk.project.parent().unwrap())).exits(1);
    assert_shows(&refused.stderr, &["needs a git repository"]);

    let desk = in_repository();
    desk.write(".mcp.json", "not JSON");
    git(&desk, &desk.project, &["add", "."]);
    git(&desk, &desk.project, &["commit", "-qm", "Break it"]);
    let before = (desk.files(), git(&desk, &desk.project, &["branch"]));
    assert_shows(&desk.run(&["spawn", "triage", "--worktree", "--yes"]).exits(1).stderr, &[".mcp.json"]);
    assert_eq!((desk.files(), git(&desk, &desk.project, &["branch"])), before);
}

#[test]
#[ignore = "needs git"]
fn a_dry_run_follows_committed_links() {
    let desk = in_repository();
    desk.write("docs/agents.md", "Linked.\n");
    std::fs::remove_file(desk.project.join("AGENTS.md")).unwrap();
    std::os::unix::fs::symlink("docs/agents.md", desk.project.join("AGENTS.md")).unwrap();
    git(&desk, &desk.project, &["add", "."]);
    git(&desk, &desk.project, &["commit", "-qm", "Link it"]);
    let shown = desk.run(&["spawn", "triage", "--worktree", "--dry"]).exits(0).stdout;
    assert_shows(&shown, &["~ update docs/agents.md", "   Linked.\n"]);
}

#[test]
#[ignore = "needs git"]
fn a_deleted_worktree_loses_its_record_and_no_other_does() {
    let desk = in_repository();
    git(&desk, &desk.project, &["worktree", "add", "-q", "../unplugged"]);
    std::fs::remove_dir_all(desk.weir.path("unplugged")).unwrap();
    let state = || [&["worktree", "list"][..], &["branch"]].map(|arguments| git(&desk, &desk.project, arguments));
    let before = state();
    for levels_up in [0, 1] {
        let (agent, path, _) = spawn(&desk, "");
        std::fs::remove_dir_all(path.ancestors().nth(levels_up).unwrap()).unwrap();
        desk.stop(&agent);
        assert_eq!(state(), before);
    }
}
