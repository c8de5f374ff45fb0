//! What every launcher is given, and what it gives back.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_schemas::runtime::{Runtime, is_reserved};
use weir_schemas::{Failure, Name, Raw, limits};

use crate::{Log, Sandbox};

/// Where an image listens, unless its `envDefaults` set `PORT`.
pub const IMAGE_PORT: u16 = 8080;

pub struct Launch {
    pub place: Place,
    pub tenant: Option<Name>,
    pub runtime: Runtime,
    pub sandbox: Option<Sandbox>,
    /// Its identity, its token and the `AI_*` settings.
    pub variables: Vec<(Name, String)>,
    pub input: Raw,
    /// The log says so. It is then never created, even if nothing is found of it.
    pub has_started: bool,
}

/// What a host keeps of one launch.
pub struct Place {
    pub agent: Name,
    pub log: Log,
    pub(crate) directory: PathBuf,
}

/// Both are absent for an agent that listens nowhere.
#[derive(Default)]
pub struct Started {
    /// As other agents reach it.
    pub address: Option<String>,
    /// As its host does.
    pub direct_address: Option<String>,
}

/// The part of the environment that depends on the launcher.
pub(crate) struct Surroundings<'a> {
    pub api_url: &'a str,
    pub port: u16,
    pub input_path: &'a str,
    pub output_path: &'a str,
    /// An image has its own.
    pub search_path: Option<String>,
}

pub(crate) struct Exit {
    pub code: i64,
    /// What the code alone does not say.
    pub cause: Option<String>,
    pub output: Vec<u8>,
}

impl Launch {
    pub(crate) fn task(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Input {
            task: String,
        }
        self.input.decode().ok().filter(|_| self.input.text().starts_with('{')).map(|Input { task }| task)
    }

    /// Whether an environment can hold what it is to be given.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let task = self.task().map(|task| (Name::from("TASK"), task));
        let is_unfit = |value: &str| value.len() > limits::VARIABLE_BYTES || value.contains('\0');
        let mut all = self.variables.iter().chain(&self.runtime.env_defaults).chain(&task);
        all.find(|(_, value)| is_unfit(value)).map_or(Ok(()), |(name, _)| {
            let most = limits::VARIABLE_BYTES >> 10;
            let message = format!("the variable {name} is over {most} KiB or holds a NUL; pass such text in `input`");
            Err(Failure::new("launch_failed", message))
        })
    }

    /// The port that its template asks for.
    pub(crate) fn own_port(&self) -> Option<u16> {
        self.runtime.env_defaults.iter().find(|(name, _)| name == "PORT")?.1.parse().ok()
    }

    /// Later ones win.
    pub(crate) fn environment(&self, around: Surroundings) -> BTreeMap<Name, String> {
        let url = around.api_url.trim_end_matches('/');
        let given = [
            ("REGISTRY_URL", url),
            ("ORCHESTRATOR_URL", url),
            ("WEIR_URL", url),
            ("PORT", &around.port.to_string()),
            ("WEIR_INPUT", around.input_path),
            ("WEIR_OUTPUT", around.output_path),
        ];
        let mut environment = BTreeMap::from(given.map(|(name, value)| (name.into(), value.to_owned())));
        environment.extend(around.search_path.map(|path| ("PATH".into(), path)));
        environment.extend(self.variables.iter().cloned());
        environment.extend(self.runtime.env_defaults.iter().filter(|(name, _)| !is_reserved(name)).cloned());
        environment.extend(self.task().map(|task| ("TASK".into(), task)));
        environment
    }

    /// `ip` is absent once it has ended.
    pub(crate) fn listening_at(&self, ip: Option<std::net::IpAddr>, port: u16) -> Started {
        let socket = ip.filter(|_| self.runtime.long_lived).map(|ip| std::net::SocketAddr::new(ip, port));
        let address = socket.map(|socket| format!("http://{socket}"));
        Started { direct_address: address.clone(), address }
    }
}

impl Place {
    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.directory.join(file)
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, file: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(file)).ok()?).ok()
    }

    /// A reader sees all of it or none.
    pub(crate) fn write(&self, file: &str, value: &impl Serialize) -> io::Result<()> {
        let draft = self.path(&format!("{file}.new"));
        // Also the folders above it, which may not be inside a data directory.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        fs::write(&draft, serde_json::to_vec(value)?)?;
        fs::rename(draft, self.path(file))
    }
}

impl Exit {
    pub fn outcome(self, agent: &str) -> Result<Raw, Failure> {
        if self.code != 0 {
            let cause = self.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
            let message = format!("it exited with code {}{cause}; see `weir logs {agent}`", self.code);
            Err(Failure::new("exit_code", message))
        } else if self.output.len() > limits::BODY_BYTES {
            Err(Failure::too_large())
        } else if self.output.trim_ascii().is_empty() {
            Ok(Raw::null())
        } else {
            let invalid = |error| Failure::new("invalid_output", format!("what it wrote to WEIR_OUTPUT {error}"));
            Raw::parse(&self.output).map_err(invalid)
        }
    }
}

/// One byte past the limit is enough to tell that it is too large.
pub(crate) fn read_output(file: impl io::Read) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    io::Read::read_to_end(&mut file.take(limits::BODY_BYTES as u64 + 1), &mut output)?;
    Ok(output)
}
