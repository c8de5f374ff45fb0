//! What stays the same across the broker's restarts, and the configuration that follows from it.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use weir_workers::random;

use crate::data_dir;

/// The broker's whole environment. These two trade its memory against its processor time: it collects garbage when
/// its heap has grown by `GOGC` percent, and sooner as it nears `GOMEMLIMIT`, which is a soft limit.
pub const GO_RUNTIME: [(&str, &str); 2] = [("GOGC", "30"), ("GOMEMLIMIT", "1GiB")];

pub const LOG_FILE: &str = "nats-server.log";
pub const PID_FILE: &str = "nats-server.pid";
const SETTINGS_FILE: &str = "settings.json";
/// Below the ports that the kernel hands to outgoing connections, one of which could take ours while weir is down.
const PORTS: Range<u16> = 20_000..30_000;

#[derive(Clone, Copy)]
pub enum User {
    Private,
    Public,
    Operator,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub port: u16,
    /// Tells this broker from any other that might answer on the port.
    pub server_name: String,
    private_password: String,
    public_password: String,
    operator_password: String,
}

impl Settings {
    pub fn load_or_create(directory: &Path) -> Result<Self> {
        let saved = data_dir::read_json(&directory.join(SETTINGS_FILE));
        if let Some(settings) =
            saved.context("cannot load the broker's port and passwords; delete the file for new ones")?
        {
            return Ok(settings);
        }
        let mut settings = Self {
            port: 0,
            server_name: format!("weir-{}", token()),
            private_password: token(),
            public_password: token(),
            operator_password: token(),
        };
        settings.move_to_free_port(directory)?;
        Ok(settings)
    }

    pub fn port_is_free(&self) -> bool {
        is_free(self.port)
    }

    pub fn move_to_free_port(&mut self, directory: &Path) -> Result<()> {
        let random_port = |_| PORTS.start + u16::from_le_bytes(random()) % (PORTS.end - PORTS.start);
        self.port = PORTS.map(random_port).find(|port| is_free(*port)).context("no port on 127.0.0.1 is free")?;
        data_dir::write_private(&directory.join(SETTINGS_FILE), &serde_json::to_vec_pretty(self)?)
    }

    pub fn url(&self, user: User) -> String {
        let (name, password) = self.login(user);
        format!("nats://{name}:{password}@127.0.0.1:{}", self.port)
    }

    fn login(&self, user: User) -> (&str, &str) {
        match user {
            User::Private => ("weir-private", &self.private_password),
            User::Public => ("weir-public", &self.public_password),
            User::Operator => ("operator", &self.operator_password),
        }
    }

    /// The broker runs in its own directory, so no path here needs escaping.
    pub fn configuration(&self) -> String {
        let Self { port, server_name, .. } = self;
        let [private, public, operator] = [User::Private, User::Public, User::Operator].map(|user| {
            let (name, password) = self.login(user);
            format!(r#"user: "{name}", password: "{password}""#)
        });
        format!(
            r#"# weir writes this file at every start.
server_name: "{server_name}"
listen: "127.0.0.1:{port}"
pid_file: "{PID_FILE}"
log_file: "{LOG_FILE}"
logfile_size_limit: 4MB
logfile_max_num: 2

jetstream {{
  store_dir: "."
  sync_interval: always
}}

accounts {{
  PRIVATE {{
    jetstream: enabled
    users: [{{ {private} }}]
  }}
  PUBLIC {{
    jetstream: enabled
    users: [
      {{ {public} }}
      {{ {operator}, permissions: {{ publish: {{ deny: ["weir.*.feed.>", "weir.*.events.>", "weir.*.tokens.>"] }} }} }}
    ]
  }}
}}
"#
        )
    }
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// 128 bits, in characters that need no escaping anywhere.
fn token() -> String {
    hex::encode(random::<16>())
}
