//! A nats-server of the test's own, with two accounts, for workers started with `--nats`.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::Signal;
use tempfile::TempDir;

use super::process::Process;
use super::{Nats, Weir, processes_using, wait_until};

const ADMIN_KEY: &str = "weir_admin_key_shared_by_the_workers_of_a_test";
pub const FSYNC: &str = "sync_interval: always";
/// The private account can ask whether the brokers fsync.
pub const ACCOUNTS: &str = r#"
    system_account: system
    accounts {
        private {
            jetstream: enabled
            users: [{ user: private, password: private-password }]
            imports: [{ service: { account: system, subject: "$SYS.REQ.SERVER.PING.JSZ" } }]
        }
        public { jetstream: enabled, users: [{ user: public, password: public-password }] }
        system { exports: [{ service: "$SYS.REQ.SERVER.PING.JSZ", response_type: stream }] }
    }
"#;

/// The nats-server that weir itself finds or fetches.
pub fn nats_server_path() -> PathBuf {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let weir = Weir::start();
        let found = processes_using(&weir.data().join("broker")).pop().expect("a managed broker").1;
        found.split(" -").next().unwrap().into()
    });
    std::env::var_os("WEIR_NATS_SERVER").map_or_else(|| PATH.clone(), PathBuf::from)
}

/// A free port below the range that the system hands out, so that nothing takes it while the broker restarts.
pub fn quiet_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    std::iter::repeat_with(|| 12_000 + (std::process::id() % 300 * 64 + TAKEN.fetch_add(1, Ordering::Relaxed)) as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub struct Broker {
    process: Option<Process>,
    port: u16,
    directory: TempDir,
}

impl Broker {
    pub fn start() -> Broker {
        Broker::configure(FSYNC, ACCOUNTS).started()
    }

    /// One that is not yet running, with these settings inside its `jetstream` block and outside it.
    pub fn configure(jetstream: &str, rest: &str) -> Broker {
        let (directory, port) = (tempfile::tempdir().unwrap(), quiet_port());
        let store = directory.path();
        let config = format!("listen: 127.0.0.1:{port}\njetstream {{\nstore_dir: {store:?}\n{jetstream}\n}}\n{rest}");
        fs::write(directory.path().join("nats.conf"), config).unwrap();
        Broker { process: None, port, directory }
    }

    pub fn started(mut self) -> Broker {
        self.launch();
        self
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("a running broker").signal(signal);
    }

    pub fn launch(&mut self) {
        let log = self.directory.path().join("nats.log");
        fs::write(&log, "").unwrap();
        let mut command = Command::new(nats_server_path());
        let mut process = Process::spawn(command.arg("-c").arg(self.directory.path().join("nats.conf")), &log);
        wait_until("the broker to be ready", || {
            let printed = fs::read_to_string(&log).unwrap();
            assert_eq!(process.exit_status(), None, "{printed}");
            printed.contains("Server is ready")
        });
        self.process = Some(process);
    }

    /// `kill -9`.
    pub fn crash(&mut self) {
        self.process = None;
    }

    /// `account` is `private` or `public`.
    pub fn url(&self, account: &str) -> String {
        format!("nats://{account}:{account}-password@127.0.0.1:{}", self.port)
    }

    pub fn connect(&self, account: &str) -> Nats {
        Nats::connect(&self.url(account))
    }

    /// A worker for this broker, not yet started.
    pub fn worker(&self) -> Weir {
        worker_at(&self.url("private"), &self.url("public"))
    }
}

pub fn worker_at(private: &str, public: &str) -> Weir {
    Weir::configure().args(&["--nats", private, "--nats-public", public]).env("WEIR_ADMIN_KEY", ADMIN_KEY)
}
