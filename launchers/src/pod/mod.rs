//! An image, as a Kubernetes pod with its Secret and, if it is long-lived, its Service.

mod objects;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use reqwest::{Certificate, Client, Method, RequestBuilder};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use url::Url;
use weir_schemas::names::check_name;
use weir_schemas::{Failure, Name};

use self::objects::{AGENT_ANNOTATION, CONTAINER, HOST_LABEL, Pod, Status, pod_name, service_name};
use crate::http::is_loopback;
use crate::launch::{Exit, IMAGE_PORT};
use crate::rest::{self, Api, PATIENCE, passing};
use crate::{Attempt, Fault, Launch, Launcher, Place, Started, log};

/// The kubelet cuts a termination message to this.
const OUTPUT_BYTES: usize = 4_096;
const WATCH_SECONDS: u64 = 50;

pub struct Cluster {
    pub url: Url,
    pub namespace: String,
    /// Read at each call, since the cluster replaces it.
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

pub struct Pods {
    cluster: Cluster,
    api: Api,
    client: Client,
    owner: String,
    weir_url: Url,
}

impl Pods {
    pub fn new(cluster: Cluster, owner: String, weir_url: Url) -> anyhow::Result<Pods> {
        anyhow::ensure!(
            !is_loopback(&weir_url),
            "pods cannot reach weir at {weir_url}; set --agent-url to where they can"
        );
        check_name(&cluster.namespace).map_err(|cause| anyhow::anyhow!("the Kubernetes namespace {cause}"))?;
        let mut client = rest::client(&cluster.url);
        if let Some(path) = &cluster.ca_file {
            let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            client = client.tls_certs_only(Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Pods {
            api: Api(format!("Kubernetes at {}", cluster.url)),
            client: client.build()?,
            cluster,
            owner,
            weir_url,
        })
    }

    fn long_call(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        let Cluster { url, namespace, token_file, .. } = &self.cluster;
        let base = url.as_str().trim_end_matches('/');
        let request = self.client.request(method, format!("{base}/api/v1/namespaces/{namespace}/{path}"));
        let Some(file) = token_file else { return Ok(request) };
        let unreadable = |error| Fault::Unreachable(format!("cannot read the token in {}: {error}", file.display()));
        Ok(request.bearer_auth(std::fs::read_to_string(file).map_err(unreadable)?.trim()))
    }

    fn call(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        Ok(self.long_call(method, path)?.timeout(PATIENCE))
    }

    async fn list(&self, query: &[(&str, &str)]) -> Result<Value, Fault> {
        let request = self.call(Method::GET, "pods")?.query(query);
        let list = self.api.find("list pods", request).await?;
        list.ok_or_else(|| Fault::failed(format!("{} has no pods API", self.api.0)))
    }

    /// Those that have a pod of this host's.
    pub(crate) async fn agents(&self) -> Result<Vec<Name>, Fault> {
        let list = self.list(&[("labelSelector", &format!("{HOST_LABEL}={}", self.owner))]).await.map_err(passing)?;
        let pods = list["items"].as_array().into_iter().flatten();
        let agents = pods.filter_map(|pod| pod["metadata"]["annotations"][AGENT_ANNOTATION].as_str());
        Ok(agents.filter(|agent| check_name(agent).is_ok()).map(Name::from).collect())
    }

    async fn find(&self, place: &Place) -> Result<Option<Pod>, Fault> {
        let request = self.call(Method::GET, &format!("pods/{}", pod_name(&place.agent)))?;
        self.api.find("show the pod", request).await.map_err(passing)
    }

    /// Looks at the pod's status, and again at each change, until `judge` makes something of it.
    async fn until<T>(&self, place: &Place, judge: impl Fn(&Status) -> Option<Result<T, Fault>>) -> Result<T, Fault> {
        loop {
            let Pod { status, .. } = self.find(place).await?.ok_or_else(|| Fault::lost("pod"))?;
            if let Some(judged) = judge(&status) {
                return judged;
            } else if status.phase == "Failed" {
                return Err(Fault::failed(format!("its pod failed: {} {}", status.reason, status.message)));
            }
            // With no version to start from, a watch begins with the pod as it is, so no change falls in between.
            let name = pod_name(&place.agent);
            let path = format!("pods?watch=1&fieldSelector=metadata.name%3D{name}&timeoutSeconds={WATCH_SECONDS}");
            let watch = self.api.send("watch the pod", self.call(Method::GET, &path)?, &[]).await.map_err(passing)?;
            let Some(mut changes) = watch.map(|watch| tokio::io::AsyncBufReadExt::lines(rest::body(watch))) else {
                continue;
            };
            while let Ok(Some(line)) = changes.next_line().await {
                let Ok(Change { kind, object }) = serde_json::from_str(&line) else { break };
                match judge(&object.status) {
                    Some(judged) => return judged,
                    None if kind == "DELETED" || object.status.phase == "Failed" => break,
                    None => {}
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn follow_log(&self, place: &Place) -> Result<(), Fault> {
        let since = place.log.last_written().map(|time| [("sinceTime", time.to_string())]);
        let path = format!("pods/{}/log?follow=true&container={CONTAINER}", pod_name(&place.agent));
        let request = since.iter().fold(self.long_call(Method::GET, &path)?, RequestBuilder::query);
        if let Some(response) = self.api.send("show the log", request, &[]).await? {
            place.log.writer().copy(rest::body(response)).await;
        }
        Ok(())
    }
}

#[derive(serde::Deserialize)]
struct Change {
    #[serde(rename = "type")]
    kind: String,
    object: Pod,
}

fn judge_start(launch: &Launch, status: &Status) -> Option<Result<Option<std::net::IpAddr>, Fault>> {
    let state = status.container()?;
    let Some(waiting) = &state.waiting else {
        let is_up = state.terminated.is_some() || (state.running.is_some() && status.pod_ip.is_some());
        return is_up.then_some(Ok(status.pod_ip));
    };
    let (image, cause) = (launch.runtime.image.as_deref().unwrap_or_default(), &waiting.message);
    match &*waiting.reason {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            let message = format!("the cluster cannot get the image `{image}`: {cause:.1000}");
            Some(Err(Fault::Final(Failure::new("image_not_found", message))))
        }
        "CreateContainerConfigError" | "CreateContainerError" => {
            Some(Err(Fault::failed(format!("the cluster cannot start `{image}`: {cause:.1000}"))))
        }
        _ => None,
    }
}

fn judge_end(status: &Status) -> Option<Result<Exit, Fault>> {
    let ended = status.container()?.terminated.as_ref()?;
    if ended.exit_code == 0 && ended.message.len() >= OUTPUT_BYTES {
        let message = format!("a pod's output must be under {OUTPUT_BYTES} bytes, since Kubernetes keeps no more");
        return Some(Err(Fault::Final(Failure::new("output_too_large", message))));
    }
    let cause = [&status.reason, &ended.reason].into_iter().find(|reason| !matches!(reason.as_str(), "" | "Error"));
    Some(Ok(Exit { code: ended.exit_code, cause: cause.cloned(), output: ended.message.clone().into() }))
}

impl Launcher for Pods {
    fn check(&self) -> Attempt<'_, ()> {
        Box::pin(async { self.list(&[("limit", "1")]).await.map(drop) })
    }

    fn start<'a>(&'a self, launch: &'a Launch, unwanted: &'a CancellationToken) -> Attempt<'a, Started> {
        Box::pin(async move {
            let place = &launch.place;
            if !launch.has_started && self.find(place).await?.is_none() {
                for (collection, object) in objects::all(launch, &self.owner, self.weir_url.as_str()) {
                    let request = self.call(Method::POST, collection)?.query(&[("fieldValidation", "Strict")]);
                    self.api.send(&format!("create {collection}"), request.json(&object), &[409]).await?;
                }
            }
            let running = unwanted.run_until_cancelled(self.until(place, |status| judge_start(launch, status)));
            let ip = running.await.ok_or_else(Fault::unwanted)??;
            let service = format!("http://{}.{}.svc:{IMAGE_PORT}", service_name(&place.agent), self.cluster.namespace);
            let direct = launch.listening_at(ip, launch.own_port().unwrap_or(IMAGE_PORT));
            Ok(Started { address: launch.runtime.long_lived.then_some(service), ..direct })
        })
    }

    fn wait<'a>(&'a self, place: &'a Place) -> Attempt<'a, Exit> {
        Box::pin(log::follow_until(self.until(place, judge_end), || self.follow_log(place)))
    }

    fn remove<'a>(&'a self, place: &'a Place) -> Attempt<'a, ()> {
        Box::pin(async move {
            let (name, service) = (pod_name(&place.agent), service_name(&place.agent));
            // The pod goes last, since it is what a host that has lost its disk looks for.
            for path in [format!("services/{service}"), format!("secrets/{name}"), format!("pods/{name}")] {
                self.api.send(&format!("delete {path}"), self.call(Method::DELETE, &path)?, &[404]).await?;
            }
            Ok(())
        })
    }
}
