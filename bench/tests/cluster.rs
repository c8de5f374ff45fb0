//! The commands that run a whole cluster, in their short forms.

use std::path::Path;
use std::process::Command;

/// On the `weir` that `cargo test --workspace` has built.
fn bench(arguments: &str) -> String {
    let bench = Path::new(env!("CARGO_BIN_EXE_weir-bench"));
    let mut command = Command::new(bench);
    let output = command.arg("--weir").arg(bench.with_file_name("weir")).args(arguments.split(' ')).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stderr}{stdout}");
    stdout.into_owned()
}

#[test]
#[ignore = "needs unshare, ip, openssl and user namespaces"]
fn a_short_fault_run_passes() {
    assert!(bench("faults --seed 1 --runs 2000 --faults 12 --rate 100").contains("no acknowledged command lost"));
}

#[test]
#[ignore = "needs unshare, ip, openssl and user namespaces"]
fn a_cluster_and_its_failovers_can_be_timed() {
    assert!(bench("cluster --clients 2 --seconds 0.2 --warm-up 0.1 --failovers 1").contains("SIGTERM to the leader"));
}
