//! A project that is moved or deleted while it has a workstation.

use std::fs;
use std::os::unix::fs::symlink;

use crate::cli::assert_shows;
use crate::support::*;

fn move_project(desk: &mut Desk, to: &str) {
    let target = desk.weir.path("").canonicalize().unwrap().join(to);
    fs::create_dir_all(target.parent().unwrap()).unwrap();
    fs::rename(&desk.project, &target).unwrap();
    desk.project = target;
}

#[track_caller]
fn stop_from_home(desk: &Desk, agent: &str) -> String {
    finish(desk.command(&["stop", agent]).current_dir(desk.weir.path("home"))).exits(0).stderr
}

#[test]
fn a_renamed_project_is_found_and_a_new_one_in_its_place_is_left_alone() {
    let mut desk = Desk::new();
    desk.write("AGENTS.md", "Mine.");
    let (before, agent, old) = (desk.files(), desk.spawn("triage"), desk.project.clone());
    move_project(&mut desk, "renamed");
    desk.write(old.join("AGENTS.md"), desk.read("AGENTS.md"));
    finish(desk.command(&["spawn", "review"]).current_dir(&old)).exits(0);
    let newcomer = snapshot(&old);
    stop_from_home(&desk, &agent);
    assert_eq!((desk.files(), snapshot(&old)), (before.clone(), newcomer));

    let (agent, old) = (desk.spawn("triage"), desk.project.clone());
    move_project(&mut desk, "far/linked");
    symlink(&desk.project, old).unwrap();
    stop_from_home(&desk, &agent);
    assert_eq!(desk.files(), before);
}

#[test]
fn a_stop_that_cannot_find_the_project_can_be_finished_inside_it() {
    let mut desk = Desk::new();
    desk.write("AGENTS.md", "Mine.");
    let (before, agent, old) = (desk.files(), desk.spawn("triage"), desk.project.clone());
    move_project(&mut desk, "far/away");
    let said = stop_from_home(&desk, &agent);
    assert_shows(&said, &["is gone", &format!("weir stop {agent}"), "is revoked"]);
    assert!(!said.contains("Took") && !old.exists());
    desk.stop(&agent);
    assert_eq!(desk.files(), before);
}

#[test]
fn a_deleted_project_leaves_nothing_that_binds_the_next_of_its_name() {
    let desk = Desk::new();
    let agent = desk.spawn("triage");
    fs::remove_dir_all(&desk.project).unwrap();
    stop_from_home(&desk, &agent);
    fs::create_dir(&desk.project).unwrap();
    desk.stop(&desk.spawn("triage"));
    assert_eq!(desk.files(), Default::default());
    assert!(!desk.run(&["status"]).exits(0).stderr.contains(&agent));
}

#[test]
fn a_spawn_in_a_moved_project_shares_with_the_workstation_that_came_along() {
    let mut desk = Desk::new();
    let first = desk.spawn("triage");
    move_project(&mut desk, "far/away");
    let second = desk.spawn("review");
    stop_from_home(&desk, &first);
    assert_eq!(desk.json(".claude/settings.json")["model"], "sonnet");
    assert!(desk.project.join(".claude/skills/reproduce").exists());
    stop_from_home(&desk, &second);
    assert_eq!(desk.files(), Default::default());
}
