//! A sandbox's only way out: an HTTP proxy on a unix socket.
//!
//! | Request | To a listed host | To one with secrets bound to it |
//! |---|---|---|
//! | `CONNECT` | a tunnel that it does not look into | it ends the TLS itself, and takes each request as below |
//! | any other | passed on | placeholders are filled in, and the secrets taken out of the answer |
//!
//! It follows no redirect, so the request that one leads to is checked like any other.

mod authority;
mod exchange;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixListener};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::sync::CancellationToken;
use weir_schemas::limits;

pub use self::authority::Certificates;
use super::{Origin, Rule, Secret};

const CONNECT_PATIENCE: Duration = Duration::from_secs(30);
/// They are about one connection, and so go no further.
const HOP_HEADERS: [&str; 7] =
    ["connection", "proxy-connection", "proxy-authorization", "keep-alive", "te", "transfer-encoding", "upgrade"];

type Body = UnsyncBoxBody<Bytes, hyper::Error>;
/// A connection's place among those that the sandbox may have open.
type Turn = Arc<OwnedSemaphorePermit>;

pub struct Proxy {
    rules: Vec<Rule>,
    secrets: Vec<Secret>,
    hidden: Vec<String>,
    acceptor: TlsAcceptor,
    connector: OnceCell<TlsConnector>,
    stop: CancellationToken,
}

struct Refused(StatusCode, String);

impl Refused {
    fn failed(cause: impl std::fmt::Display) -> Refused {
        Refused(StatusCode::BAD_GATEWAY, cause.to_string())
    }

    fn into_response(self) -> Response<Body> {
        let mut response = text(format!("weir: {}\n", self.1));
        *response.status_mut() = self.0;
        response
    }
}

fn text(text: String) -> Response<Body> {
    Response::new(Full::from(text).map_err(|never| match never {}).boxed_unsync())
}

impl Proxy {
    /// `hidden` has the spellings of the secrets' values.
    pub fn new(
        rules: &[Rule],
        secrets: &[Secret],
        hidden: &[String],
        acceptor: TlsAcceptor,
        stop: CancellationToken,
    ) -> Proxy {
        let secrets: Vec<Secret> = secrets.iter().filter(|secret| !secret.hosts.is_empty()).cloned().collect();
        let encoded = secrets.iter().flat_map(|secret| exchange::base64_spellings(&secret.value));
        let hidden = hidden.iter().cloned().chain(encoded).collect();
        Proxy { rules: rules.to_vec(), secrets, hidden, acceptor, connector: OnceCell::new(), stop }
    }

    /// Until `stop`, which also ends every connection.
    pub fn start(self, listener: UnixListener) {
        let (proxy, room) = (Arc::new(self), Arc::new(Semaphore::new(limits::CONNECTIONS_PER_SANDBOX)));
        proxy.clone().spawn(async move {
            while let Ok(turn) = room.clone().acquire_owned().await {
                let Ok((client, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (own, turn) = (proxy.clone(), Arc::new(turn));
                proxy.spawn(serve(client, move |request| own.clone().take(request, turn.clone())));
            }
        });
    }

    fn spawn(&self, task: impl Future<Output: Send + 'static> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn take(self: Arc<Self>, request: Request<Incoming>, turn: Turn) -> Result<Response<Body>, Refused> {
        let is_tunnel = request.method() == Method::CONNECT;
        let url = if is_tunnel { format!("https://{}", request.uri()) } else { request.uri().to_string() };
        let unfit = || Refused(StatusCode::BAD_REQUEST, "this is a proxy; send it CONNECT or a whole URL".to_owned());
        let origin = Origin::of(&url).ok_or_else(unfit)?;
        if !is_tunnel {
            return self.pass_on(origin, request).await;
        }
        let (proxy, upgrade) = (self.clone(), hyper::upgrade::on(request));
        if self.secrets_for(&origin).is_empty() {
            let mut host = self.connect(&origin).await?;
            self.spawn(async move {
                let mut client = TokioIo::new(upgrade.await.ok()?);
                Some((tokio::io::copy_bidirectional(&mut client, &mut host).await, turn))
            });
        } else {
            self.rules_for(&origin)?;
            self.spawn(async move {
                let client = proxy.acceptor.accept(TokioIo::new(upgrade.await.ok()?)).await.ok()?;
                serve(client, move |request| proxy.clone().pass_on(origin.clone(), request)).await;
                Some(turn)
            });
        }
        Ok(text(String::new()))
    }

    fn secrets_for(&self, origin: &Origin) -> Vec<&Secret> {
        self.secrets.iter().filter(|secret| secret.hosts.contains(origin)).collect()
    }

    fn rules_for(&self, origin: &Origin) -> Result<Vec<&Rule>, Refused> {
        let rules: Vec<&Rule> = self.rules.iter().filter(|rule| rule.lists(origin)).collect();
        let unlisted = || format!("{}:{} is not in this sandbox's `egress` list", origin.host, origin.port);
        if rules.is_empty() { Err(Refused(StatusCode::FORBIDDEN, unlisted())) } else { Ok(rules) }
    }

    /// An unlisted name is not even looked up, since a look-up carries data out. The addresses that were checked are
    /// the ones that it connects to.
    async fn connect(&self, origin: &Origin) -> Result<TcpStream, Refused> {
        let (rules, host) = (self.rules_for(origin)?, origin.host.as_str());
        let unreachable = |error| Refused::failed(format!("cannot reach {host}: {error}"));
        let found = tokio::net::lookup_host((host, origin.port)).await.map_err(unreachable)?;
        let addresses: Vec<SocketAddr> =
            found.filter(|found| rules.iter().any(|rule| rule.reaches(found.ip()))).collect();
        if addresses.is_empty() {
            let cause =
                format!("{host} is on the host's own machine or network, where this `egress` entry does not reach");
            return Err(Refused(StatusCode::FORBIDDEN, cause));
        }
        let connected = tokio::time::timeout(CONNECT_PATIENCE, TcpStream::connect(&addresses[..])).await;
        let stream = connected.unwrap_or_else(|late| Err(late.into())).map_err(unreachable)?;
        drop(stream.set_nodelay(true));
        Ok(stream)
    }

    async fn pass_on(
        self: Arc<Self>,
        origin: Origin,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>, Refused> {
        let (host, secrets) = (self.connect(&origin).await?, self.secrets_for(&origin));
        *request.uri_mut() = request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        *request.version_mut() = Version::HTTP_11;
        drop_hop_headers(request.headers_mut());
        if !secrets.is_empty() {
            exchange::fill_in(request.headers_mut(), &secrets)?;
        }
        // One address can serve many hosts, so the sandbox does not get to name another.
        request.headers_mut().insert(header::HOST, HeaderValue::try_from(origin.authority()).map_err(Refused::failed)?);
        let response = match origin.is_tls {
            true => self.send(self.secure(&origin, host).await?, request).await?,
            false => self.send(host, request).await?,
        };
        let mut response = match secrets.is_empty() {
            false => exchange::scrub(response, &self.hidden)?,
            true => response.map(BodyExt::boxed_unsync),
        };
        drop_hop_headers(response.headers_mut());
        Ok(response)
    }

    async fn secure(
        &self,
        origin: &Origin,
        host: TcpStream,
    ) -> Result<tokio_rustls::client::TlsStream<TcpStream>, Refused> {
        let load = || async { ClientConfig::with_platform_verifier().map(|config| Arc::new(config).into()) };
        let connector = self.connector.get_or_try_init(load).await.map_err(Refused::failed)?;
        let name = ServerName::try_from(origin.host.to_string()).map_err(Refused::failed)?;
        connector
            .connect(name, host)
            .await
            .map_err(|error| Refused::failed(format!("no TLS with {}: {error}", origin.host)))
    }

    async fn send(&self, host: impl Stream, request: Request<Incoming>) -> Result<Response<Incoming>, Refused> {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(host)).await.map_err(Refused::failed)?;
        self.spawn(connection);
        sender.send_request(request).await.map_err(Refused::failed)
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

fn drop_hop_headers(headers: &mut HeaderMap) {
    HOP_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
}

fn serve<Answering>(
    client: impl Stream,
    answer: impl Fn(Request<Incoming>) -> Answering + Send + 'static,
) -> futures_util::future::BoxFuture<'static, ()>
where
    Answering: Future<Output = Result<Response<Body>, Refused>> + Send + 'static,
{
    let service = service_fn(move |request| {
        let answering = answer(request);
        async { Ok::<_, Infallible>(answering.await.unwrap_or_else(Refused::into_response)) }
    });
    // Some clients close their half once they have sent the request.
    let connection = http1::Builder::new().half_close(true).serve_connection(TokioIo::new(client), service);
    Box::pin(futures_util::FutureExt::map(connection.with_upgrades(), drop))
}
