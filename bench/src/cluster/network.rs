//! Machines to run a cluster on: network namespaces, joined by a router that can drop what one sends to another.
//!
//! The benchmark first runs itself again in namespaces of its own, where it is that router. No route leads out of them,
//! and every address, mount and process goes when it does.

use std::ffi::OsStr;
use std::fmt;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::weir::Weir;
use crate::workspace;

/// Names the folder that the outer run has made for the inner one.
const FOLDER_VARIABLE: &str = "BENCH_CLUSTER_FOLDER";
pub const ROUTER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 254);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Machine {
    Broker(usize),
    Worker(usize),
}

pub const BROKERS: [Machine; 3] = [Machine::Broker(1), Machine::Broker(2), Machine::Broker(3)];
pub const WORKERS: [Machine; 3] = [Machine::Worker(1), Machine::Worker(2), Machine::Worker(3)];

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Machine::Broker(number) => write!(formatter, "nats-{number}"),
            Machine::Worker(number) => write!(formatter, "weir-{number}"),
        }
    }
}

impl Machine {
    pub fn address(self) -> Ipv4Addr {
        match self {
            Machine::Broker(number) => Ipv4Addr::new(10, 0, 1, number as u8),
            Machine::Worker(number) => Ipv4Addr::new(10, 0, 2, number as u8),
        }
    }

    /// The process keeps its id as it becomes `program`.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{self}")).arg(program);
        command
    }
}

/// Does `work` in the inner run, and gives it a folder that has `weir` and `nats-server`.
pub async fn isolated<F: Future<Output = Result<()>>>(
    weir: impl FnOnce() -> Result<PathBuf>,
    work: impl FnOnce(PathBuf) -> F,
) -> Result<()> {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE).filter(|_| std::process::id() == 1) {
        lay_out()?;
        return work(folder.into()).await;
    }
    let (weir, folder) = (weir()?, workspace::scratch()?);
    // Copies, since the servers are started again and again, and a build may replace the originals meanwhile.
    std::fs::copy(&weir, folder.path().join("weir"))?;
    let finder = Weir::start(&weir).await?;
    std::fs::copy(finder.broker_binary(), folder.path().join("nats-server"))?;
    drop(finder);

    let mut again = Command::new("unshare");
    again.args(["--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    let is_foreign =
        |name: &str| name.starts_with("WEIR_") || name.starts_with("SSL_CERT_") || name.starts_with("OTEL_");
    workspace::remove_variables(&mut again, |name| is_foreign(name) || name.to_lowercase().ends_with("_proxy"));
    // The benchmark's own NATS clients take their authority from there.
    again.env(FOLDER_VARIABLE, folder.path()).env("SSL_CERT_FILE", folder.path().join("secrets/tls/ca.crt"));
    let status = tokio::process::Command::from(again).kill_on_drop(true).status().await;
    let status = status.context("is unshare, of util-linux, installed?")?;
    ensure!(
        status.success(),
        "the run failed ({status}); the servers' logs are in {}",
        workspace::directory("logs")?.display()
    );
    Ok(())
}

fn lay_out() -> Result<()> {
    run("mount -t tmpfs run /run")?;
    run("ip link set lo up")?;
    std::fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    let mut hosts = String::from("127.0.0.1 localhost\n");
    for machine in BROKERS.into_iter().chain(WORKERS) {
        let address = machine.address();
        hosts += &format!("{address} {machine}\n");
        for line in [
            format!("ip netns add {machine}"),
            format!("ip link add {machine} type veth peer name eth0 netns {machine}"),
            format!("ip address add {ROUTER} dev {machine}"),
            format!("ip link set {machine} up"),
            format!("ip route add {address} dev {machine}"),
            format!("ip -n {machine} address add {address} dev eth0"),
            format!("ip -n {machine} link set lo up"),
            format!("ip -n {machine} link set eth0 up"),
            format!("ip -n {machine} route add default via {ROUTER} dev eth0 onlink"),
        ] {
            run(&line)?;
        }
    }
    std::fs::write("/run/hosts", hosts)?;
    run("mount --bind /run/hosts /etc/hosts")
}

/// While they are cut, packets between the two vanish without an error.
pub fn set_cut(one: Machine, other: Machine, is_cut: bool) -> Result<()> {
    let (verb, one, other) = (if is_cut { "add" } else { "del" }, one.address(), other.address());
    run(&format!("ip rule {verb} from {one} to {other} blackhole"))?;
    run(&format!("ip rule {verb} from {other} to {one} blackhole"))
}

/// A file system in memory, whose size can be changed while it is in use.
pub struct Disk(PathBuf);

impl Disk {
    const BYTES: u64 = 8 << 30;

    pub fn mount(path: &Path) -> Result<Disk> {
        let size = format!("size={}", Self::BYTES);
        workspace::complete(Command::new("mount").args(["-t", "tmpfs", "-o", &size, "disk"]).arg(path))?;
        Ok(Disk(path.to_owned()))
    }

    /// Takes all the room that is left, or gives it back.
    pub fn set_full(&self, is_full: bool) -> Result<()> {
        let resize = |bytes: u64| {
            let options = format!("remount,size={bytes}");
            Command::new("mount").args(["--options-mode", "ignore", "-o", &options]).arg(&self.0).output()
        };
        // It cannot be made smaller than what it holds, and that grows meanwhile.
        for slack in (0..12).map(|doublings| 4_096 << doublings) {
            let usage = rustix::fs::statvfs(&self.0)?;
            let used = (usage.f_blocks - usage.f_bfree) * usage.f_frsize;
            if resize(if is_full { used + slack } else { Self::BYTES })?.status.success() {
                return self.set_ballast(is_full);
            }
        }
        anyhow::bail!("cannot resize {}", self.0.display())
    }

    fn set_ballast(&self, is_full: bool) -> Result<()> {
        let path = self.0.join("ballast");
        if !is_full {
            return Ok(std::fs::remove_file(path)?);
        }
        let filled = std::io::copy(&mut std::io::repeat(0), &mut std::fs::File::create(path)?);
        ensure!(filled.is_err_and(|error| error.kind() == std::io::ErrorKind::StorageFull), "the disk did not fill");
        Ok(())
    }
}

fn run(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    workspace::complete(Command::new(words.next().unwrap_or_default()).args(words)).with_context(|| line.to_owned())
}
