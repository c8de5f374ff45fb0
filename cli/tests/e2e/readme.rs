//! The README's commands, as a reader would paste them.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// cargo has built this binary and is running these tests already. `scripts/check-install` tries `cargo install`.
const PREAMBLE: &str = r#"
cargo() {
  case "$*" in
    "run -- demo") weir demo --exit ;;
    "test --workspace" | "install --locked --path cli") ;;
    *) return 1 ;;
  esac
}
trap 'for job in $(jobs -p); do kill "$job"; done; wait' EXIT
"#;

#[test]
fn the_commands_work_in_an_empty_home_folder() {
    let blocks = include_str!("../../../README.md").split("```sh\n").skip(1);
    let script: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let (home, binaries) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-e", "-c", &[PREAMBLE, &script].concat()]).current_dir(&home).env_clear().env("HOME", home.path());
    shell.env("PATH", format!("{}:/usr/bin:/bin", binaries.display()));
    shell.env("WEIR_NATS_SERVER", nats_server_path()).env("WEIR_LISTEN", "127.0.0.1:0");
    shell.env("WEIR_DOCKER", home.path().join("no-docker.sock"));
    let printed = finish(&mut shell).exits(0).stdout;
    let after_the_answer = printed.split_once("Hello, weir").unwrap_or_else(|| panic!("{printed}")).1;
    assert!(after_the_answer.contains("completed"), "{printed}");
}
