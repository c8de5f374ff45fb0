//! A Podman of the test's own.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use super::{Process, Scratch, Weir, finish, wait_until};

pub const IMAGE: &str = "localhost/shell:1";

pub struct Podman {
    pub service: Option<Process>,
    scratch: Scratch,
}

impl Podman {
    /// With an image that runs `$SCRIPT` in busybox, as a user other than root.
    pub fn start() -> Podman {
        let mut podman = Podman { service: None, scratch: Scratch::new() };
        let [store, run, temporary, networks] = ["store", "run", "tmp", "net"].map(|name| podman.scratch.path(name));
        let storage = format!("[storage]\ndriver = \"vfs\"\ngraphroot = {store:?}\nrunroot = {run:?}\n");
        let settings = format!(
            "[containers]\ndefault_ulimits = [\"nofile=4096:4096\", \"nproc=4096:4096\"]\nhttp_proxy = false\n\
             [engine]\nruntime = \"runc\"\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"file\"\ntmp_dir = {temporary:?}\n\
             [network]\nnetwork_config_dir = {networks:?}\n"
        );
        fs::write(podman.scratch.path("storage.conf"), storage).unwrap();
        fs::write(podman.scratch.path("containers.conf"), settings).unwrap();
        let import = format!(
            r#"mkdir -p root/bin root/tmp && chmod 1777 root/tmp && cp "$(command -v busybox)" root/bin/ &&
            for name in $(busybox --list); do [ $name = busybox ] || ln -s busybox root/bin/$name; done &&
            tar -C root -c . | podman import -q -c 'USER 1000' -c 'ENV PATH=/bin' -c 'CMD eval "$SCRIPT"' - {IMAGE}"#
        );
        finish(podman.command("sh").args(["-c", &import])).exits(0);
        podman.serve();
        podman
    }

    /// Makes `name` from [`IMAGE`]'s files and those that `script` adds under `root/`.
    pub fn derive(&self, name: &str, script: &str) {
        let import =
            format!("{script} && tar -C root -c . | podman import -q -c 'USER 1000' -c 'ENV PATH=/bin' - {name}");
        finish(self.command("sh").args(["-c", &import])).exits(0);
    }

    /// Where it keeps its containers' settings and logs.
    pub fn folder(&self) -> PathBuf {
        self.scratch.path("")
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("CONTAINERS_CONF", self.scratch.path("containers.conf")).current_dir(self.scratch.path(""));
        command.env("CONTAINERS_STORAGE_CONF", self.scratch.path("storage.conf")).env_remove("CONTAINER_HOST");
        command
    }

    pub fn socket(&self) -> String {
        self.scratch.path("api.sock").display().to_string()
    }

    pub fn serve(&mut self) {
        let mut service = self.command("podman");
        service.args(["system", "service", "-t", "0", &format!("unix://{}", self.socket())]);
        self.service = Some(Process::spawn(&mut service, &self.scratch.path("podman.log")));
        wait_until("Podman's socket", || UnixStream::connect(self.socket()).is_ok());
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        finish(self.command("podman").args(arguments)).exits(0).stdout.trim().to_owned()
    }

    pub fn weir(&self) -> Weir {
        Weir::configure().args(&["--docker", &self.socket()]).started()
    }

    pub fn empties(&self) {
        wait_until("the containers to be gone", || self.run(&["ps", "--all", "--quiet"]).is_empty());
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        drop(self.command("podman").args(["rm", "--all", "--force", "--time", "0"]).output());
    }
}
