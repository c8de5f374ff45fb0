//! How weir sets up an HTTP client for an address.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, redirect};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

fn needs_tls(url: &Url) -> bool {
    let has_tls = |name: &&str| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:"));
    url.scheme() != "http"
        || (!is_loopback(url) && ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].iter().any(has_tls))
}

/// It follows no redirect, which would take a request and its secrets to a place that nobody named.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    let builder = builder.user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
    // Reading the system's root certificates takes longer than a whole call to a local server.
    let builder = if needs_tls(url) { builder } else { builder.tls_certs_only([]) };
    // A proxy cannot reach this machine's loopback, and should not see the key.
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// For callers of many addresses: one client for each way that [`client_for`] sets one up, made on first use.
#[derive(Default)]
pub struct ClientCache([[OnceLock<reqwest::Result<Client>>; 2]; 2]);

impl ClientCache {
    /// `adjust` must be the same at each call.
    pub fn get(
        &self,
        url: &Url,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<&Client, &reqwest::Error> {
        let slot = &self.0[usize::from(url.scheme() == "http")][usize::from(is_loopback(url))];
        slot.get_or_init(|| adjust(client_for(url)).build()).as_ref()
    }
}
