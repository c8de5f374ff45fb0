//! An image, as a container named by its agent's id, through the Docker API that Podman serves too.

mod files;
mod gateway;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::OnceLock;

use reqwest::{Client, Method, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::sync::CancellationToken;
use url::Url;
use weir_schemas::{Digest, Failure, limits};

pub use self::files::pack_folders;
use crate::http::is_loopback;
use crate::launch::{Exit, IMAGE_PORT, Surroundings};
use crate::rest::{self, Api, PATIENCE, passing};
use crate::{Attempt, Fault, GRACE, Launch, Launcher, Place, Started, log};

const PROCESSES_PER_CONTAINER: u32 = 4_096;

pub struct Containers {
    socket: PathBuf,
    pub api: Api,
    client: OnceLock<Client>,
    weir_url: Url,
    owner: String,
    /// Where the gateways' ports are kept.
    directory: PathBuf,
    /// `weir_url` as each network reaches it. Locked while one is made, since Docker would make two of one name.
    inner_urls: tokio::sync::Mutex<HashMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Container {
    state: State,
    network_settings: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    status: String,
    exit_code: i64,
    #[serde(rename = "OOMKilled")]
    ran_out_of_memory: bool,
}

impl Container {
    pub fn is_unstarted(&self) -> bool {
        matches!(&*self.state.status, "created" | "configured" | "initialized")
    }

    pub fn has_ended(&self) -> bool {
        matches!(&*self.state.status, "exited" | "stopped" | "dead")
    }
}

/// What every container of weir's is given and denied.
pub fn confined(launch: &Launch) -> Value {
    let runtime = &launch.runtime;
    json!({
        "Image": runtime.image,
        "Labels": {"weir.agent": launch.place.agent},
        "HostConfig": {
            "NanoCpus": runtime.millicores.unwrap_or(0).saturating_mul(1_000_000),
            "Memory": runtime.memory_bytes.unwrap_or(0),
            "MemorySwap": runtime.memory_bytes.unwrap_or(0),
            "PidsLimit": PROCESSES_PER_CONTAINER,
            // Raw sockets would let it pose as a neighbour.
            "CapDrop": ["NET_RAW", "MKNOD"],
            "SecurityOpt": ["no-new-privileges"],
            "LogConfig": {"Type": "json-file", "Config": {"max-size": "8m"}},
        },
    })
}

impl Containers {
    pub fn new(socket: PathBuf, weir_url: Url, owner: String, directory: PathBuf) -> Containers {
        let api = Api(format!("Docker or Podman at {}", socket.display()));
        let (client, inner_urls) = Default::default();
        Containers { socket, api, client, weir_url, owner, directory, inner_urls }
    }

    /// With no version in the path, since no one version suits both an old Podman and a new Docker.
    pub fn long_call(&self, method: Method, path: &str) -> RequestBuilder {
        let url = Url::parse(&format!("http://localhost/{path}")).expect("any text is a path");
        let build = || rest::client(&url).unix_socket(self.socket.clone()).pool_max_idle_per_host(0);
        let client = self.client.get_or_init(|| build().build().expect("a client with no TLS has nothing to load"));
        client.request(method, url)
    }

    pub fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.long_call(method, path).timeout(PATIENCE)
    }

    pub async fn inspect(&self, place: &Place) -> Result<Option<Container>, Fault> {
        let request = self.call(Method::GET, &format!("containers/{}/json", place.agent));
        self.api.find("show the container", request).await.map_err(passing)
    }

    /// Each tenant has its own, and the runtime routes nothing between two bridges.
    fn network_of(&self, launch: &Launch) -> String {
        let tenant = launch.tenant.as_deref().unwrap_or_default();
        format!("weir-{:.12}", Digest::of(&[self.owner.as_bytes(), b" ", tenant.as_bytes()]).to_string())
    }

    /// Makes the network if need be, and returns weir's address on it.
    async fn prepare_network(&self, name: &str) -> Result<String, Fault> {
        let mut inner_urls = self.inner_urls.lock().await;
        let show = || self.api.find::<Value>("show its network", self.call(Method::GET, &format!("networks/{name}")));
        let network = match show().await? {
            Some(network) => network,
            None => {
                let request = self.call(Method::POST, "networks/create");
                let request = request.json(&json!({"Name": name, "Driver": "bridge", "CheckDuplicate": true}));
                self.api.send("create a network", request, &[409]).await?;
                // One that is made again may have another range.
                inner_urls.remove(name);
                show().await?.unwrap_or_default()
            }
        };
        if !inner_urls.contains_key(name) {
            inner_urls.insert(name.to_owned(), self.open_gateway(name, &network)?);
        }
        Ok(inner_urls[name].clone())
    }

    fn open_gateway(&self, name: &str, network: &Value) -> Result<String, Fault> {
        if !is_loopback(&self.weir_url) {
            return Ok(self.weir_url.to_string());
        }
        let ranges = network["IPAM"]["Config"].as_array().into_iter().flatten();
        let mut ranges = ranges.filter_map(|range| {
            let subnet: ipnet::Ipv4Net = range["Subnet"].as_str()?.parse().ok()?;
            Some((
                range["Gateway"].as_str().and_then(|ip| ip.parse::<Ipv4Addr>().ok()).or(subnet.hosts().next())?,
                subnet,
            ))
        });
        let (ip, subnet) =
            ranges.next().ok_or_else(|| Fault::failed(format!("the network `{name}` has no IPv4 range")))?;
        let port_file = self.directory.join(format!("{name}.port"));
        let opened = self.weir_url.socket_addrs(|| None).and_then(|api| gateway::open(ip, subnet, api, &port_file));
        let address = opened.map_err(|error| {
            Fault::failed(format!(
                "cannot listen for containers on {ip}: {error}; set --agent-url to an address of weir that they reach"
            ))
        })?;
        Ok(format!("{}://{address}{}", self.weir_url.scheme(), self.weir_url.path()))
    }

    /// Pulls the image if the runtime lacks it.
    pub async fn create(&self, launch: &Launch, container: &Value, unwanted: &CancellationToken) -> Result<(), Fault> {
        let (agent, runtime) = (&launch.place.agent, &launch.runtime);
        let create = |expected| {
            let request = self.call(Method::POST, "containers/create").query(&[("name", agent)]).json(container);
            self.api.send("create the container", request, expected)
        };
        if create(&[404]).await?.is_none() {
            let image = runtime.image.as_deref().unwrap_or_default();
            unwanted.run_until_cancelled(self.pull(image)).await.ok_or_else(Fault::unwanted)??;
            create(&[]).await?;
        }
        Ok(())
    }

    async fn pull(&self, image: &str) -> Result<(), Fault> {
        // With no tag Docker would pull every one.
        let is_tagged = image.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let named = if is_tagged { image.to_owned() } else { format!("{image}:latest") };
        let missing = |cause: &str| {
            let message = format!("the image `{image}` is not on this host, and could not be pulled: {cause:.1000}");
            Fault::Final(Failure::new("image_not_found", message))
        };
        let request = self.long_call(Method::POST, "images/create").query(&[("fromImage", named)]);
        let response = self.api.send("pull it", request, &[]).await.map_err(|fault| missing(&fault.message()))?;
        let Some(mut progress) = response.map(|response| rest::body(response).lines()) else { return Ok(()) };
        while let Some(line) = progress.next_line().await.map_err(|error| self.api.unreachable(error))? {
            if let Some(error) = serde_json::from_str::<Value>(&line).unwrap_or_default()["error"].as_str() {
                return Err(missing(error));
            }
        }
        Ok(())
    }

    async fn follow_log(&self, place: &Place) -> Result<(), Fault> {
        let since = place.log.last_written().unwrap_or_default();
        let (agent, seconds, nanoseconds) = (&place.agent, since.as_second(), since.subsec_nanosecond());
        let path = format!("containers/{agent}/logs?follow=1&stdout=1&stderr=1&since={seconds}.{nanoseconds:09}");
        let Some(response) = self.api.send("show the log", self.long_call(Method::GET, &path), &[]).await? else {
            return Ok(());
        };
        let (mut frames, mut writer) = (rest::body(response), place.log.writer());
        // A frame's header is four bytes that name its stream, and four of length.
        while let Ok(header) = frames.read_u64().await {
            writer.copy((&mut frames).take(header & u64::from(u32::MAX))).await;
        }
        Ok(())
    }

    /// Unpacks `files` at the root of a container that has been created, and starts it.
    pub async fn run(&self, place: &Place, files: Vec<u8>) -> Result<(), Fault> {
        let upload = self.call(Method::PUT, &format!("containers/{}/archive?path=/", place.agent));
        self.api.send("take the input", upload.header("content-type", "application/x-tar").body(files), &[]).await?;
        let start = self.call(Method::POST, &format!("containers/{}/start", place.agent));
        self.api.send("start the container", start, &[304]).await.map(drop)
    }

    /// Waits for it. The output is left empty.
    pub async fn exit(&self, place: &Place, copies_log: bool) -> Result<Exit, Fault> {
        let request = self.long_call(Method::POST, &format!("containers/{}/wait", place.agent));
        let exit = self.api.find::<Value>("watch the container", request);
        if copies_log { log::follow_until(exit, || self.follow_log(place)).await } else { exit.await }
            .map_err(passing)?;
        let container = self.inspect(place).await?.ok_or_else(|| Fault::lost("container"))?;
        let state = &container.state;
        if !container.has_ended() {
            return Err(Fault::Unreachable(format!("the wait ended while its container was {}", state.status)));
        }
        // Podman does not always say that memory ran out.
        let killed = (state.exit_code == 137).then_some("killed, perhaps at its memory limit");
        let cause = state.ran_out_of_memory.then_some("out of memory").or(killed).map(str::to_owned);
        Ok(Exit { code: state.exit_code, cause, output: Vec::new() })
    }

    /// If it cannot be stopped gently, deleting it does that too.
    pub async fn stop(&self, place: &Place) {
        let stop = self.call(Method::POST, &format!("containers/{}/stop?t={}", place.agent, GRACE.as_secs()));
        drop(self.api.send("stop the container", stop, &[]).await);
    }

    pub async fn delete(&self, place: &Place) -> Result<(), Fault> {
        let remove = self.call(Method::DELETE, &format!("containers/{}?force=true&v=true", place.agent));
        self.api.send("remove the container", remove, &[404]).await.map(drop)
    }

    /// `None` if the container has nothing at `path`.
    pub async fn archive(&self, place: &Place, path: &str) -> Result<Option<Response>, Fault> {
        let request = self.long_call(Method::GET, &format!("containers/{}/archive", place.agent));
        self.api.send("show its files", request.query(&[("path", path)]), &[404]).await
    }

    async fn output(&self, place: &Place) -> Result<Vec<u8>, Fault> {
        let Some(response) = self.archive(place, files::OUTPUT_PATH).await? else { return Ok(Vec::new()) };
        let (mut archive, most_bytes) = (Vec::new(), (limits::BODY_BYTES + limits::INLINE_BYTES) as u64);
        let read = rest::body(response).take(most_bytes).read_to_end(&mut archive).await;
        read.map_err(|error| self.api.unreachable(error))?;
        Ok(files::unpack(&archive)?)
    }
}

impl Launcher for Containers {
    fn check(&self) -> Attempt<'_, ()> {
        Box::pin(async {
            let hint = |fault: Fault| {
                Fault::failed(format!("{}; start it, or name its socket with --docker", fault.message()))
            };
            self.api.send("answer", self.call(Method::GET, "_ping"), &[]).await.map(drop).map_err(hint)
        })
    }

    fn start<'a>(&'a self, launch: &'a Launch, unwanted: &'a CancellationToken) -> Attempt<'a, Started> {
        Box::pin(async move {
            let (place, network) = (&launch.place, self.network_of(launch));
            let mut found = self.inspect(place).await?;
            let api_url =
                self.prepare_network(&network).await.map_err(if found.is_some() { passing } else { |fault| fault })?;
            if !launch.has_started && found.as_ref().is_none_or(Container::is_unstarted) {
                if found.is_none() {
                    let environment = launch.environment(Surroundings {
                        api_url: &api_url,
                        port: IMAGE_PORT,
                        input_path: files::INPUT_PATH,
                        output_path: files::OUTPUT_PATH,
                        search_path: None,
                    });
                    let mut container = confined(launch);
                    container["Env"] = environment.iter().map(|(name, value)| format!("{name}={value}")).collect();
                    container["HostConfig"]["NetworkMode"] = json!(network);
                    self.create(launch, &container, unwanted).await?;
                }
                self.run(place, files::pack(launch.input.text())?).await?;
                found = self.inspect(place).await?;
            }
            let settings = found.ok_or_else(|| Fault::lost("container"))?.network_settings;
            let ip = settings["Networks"][&network]["IPAddress"].as_str().and_then(|ip| ip.parse().ok());
            Ok(launch.listening_at(ip, launch.own_port().unwrap_or(IMAGE_PORT)))
        })
    }

    fn wait<'a>(&'a self, place: &'a Place) -> Attempt<'a, Exit> {
        Box::pin(async move {
            let exit = self.exit(place, true).await?;
            Ok(if exit.code == 0 { Exit { output: self.output(place).await?, ..exit } } else { exit })
        })
    }

    fn remove<'a>(&'a self, place: &'a Place) -> Attempt<'a, ()> {
        Box::pin(async move {
            self.stop(place).await;
            self.delete(place).await
        })
    }
}
