//! `weir demo`.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::cli::assert_shows;
use crate::support::*;

fn demo(temporary: &Path) -> Command {
    let mut command = weir_command();
    command.arg("demo").env("TMPDIR", temporary);
    command
}

fn assert_nothing_is_left(temporary: &Path) {
    assert_eq!(fs::read_dir(temporary).unwrap().count(), 0);
    assert_eq!(processes_using(temporary), []);
}

#[test]
fn the_demo_tells_its_story_on_a_free_port_and_ignores_the_users_own_server_settings() {
    let temporary = tempfile::tempdir().unwrap();
    let squatter = TcpListener::bind("127.0.0.1:8080");
    let own_server = Endpoint::echo();
    let mut command = demo(temporary.path());
    command.arg("--exit").env("WEIR_URL", &own_server.url).env("WEIR_NAMESPACE", "mine");
    command.env("WEIR_NATS", own_server.url.replace("http", "nats")).env("WEIR_DATA", temporary.path().join("mine"));

    let story = finish(&mut command).exits(0).stdout;
    assert_shows(&story, &["weir.default.in.default.spawn", "agent.spawned", "Hello, world.", "agent.completed"]);
    assert_shows(&story, &["schedule", "This is the run for 2", "message_arrival", "That alert had 5 words."]);
    assert_shows(&story, &["count_words", "█", "matches", "diverges"]);
    let (before, after) = story.split_once("approved ").unwrap();
    assert_shows(before, &["it asks    create_task", "tasks      0"]);
    assert_shows(after, &["tasks      1", "Follow up with ceo: Please send me the forecast"]);
    assert!(squatter.is_err() || !story.contains(":8080"), "{story}");
    assert_eq!(own_server.count(), 0);
    assert_nothing_is_left(temporary.path());
}

#[test]
fn the_commands_that_the_demo_offers_work_and_ctrl_c_cleans_up() {
    let (temporary, printed) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut process = Process::spawn(&mut demo(temporary.path()), printed.path());
    let story = eventually("the invitation", || {
        let story = fs::read_to_string(&printed).unwrap();
        assert_eq!(process.exit_status(), None, "{story}");
        story.contains("Ctrl-C").then_some(story)
    });

    let (url, code) = story.split_whitespace().find_map(|word| word.split_once("/#/sign-in/")).unwrap();
    Client::at(url).with_key(code).poke("/v1/sessions").is(201);

    let offered = story.split_once("Your turn").unwrap().1.lines().filter(|line| line.starts_with("    "));
    // The last one follows events for ever, so its reader leaves after the first.
    let script = offered.collect::<Vec<_>>().join("\n") + " | head -n 1";
    let shown = finish(Command::new("sh").args(["-ec", &script]).env("NO_PROXY", "127.0.0.1")).exits(0).stdout;
    assert_shows(&shown, &["on-call", "greeter-", "Search is down too", "TIMELINE", "matches", "clock"]);

    process.signal(Signal::INT);
    assert_eq!(process.wait().code(), Some(0));
    assert_nothing_is_left(temporary.path());
}
