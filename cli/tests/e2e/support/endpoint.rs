//! An HTTP server inside the test, standing for a tool or an outside API.

use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Client, Json, RUNTIME, block_on, wait_until};

/// One request, as it arrived.
#[derive(Clone, Debug)]
pub struct Call {
    /// How many came before it.
    pub index: usize,
    pub at: jiff::Timestamp,
    pub method: String,
    /// Still percent-encoded.
    pub path: String,
    /// Decoded, as an object.
    pub query: Value,
    pub headers: HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
    pub bytes: Vec<u8>,
}

impl Call {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> String {
        self.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into()).unwrap_or_default()
    }

    pub fn args(&self) -> Value {
        self.body["args"].clone()
    }
}

pub struct Answer(Option<Response>);

impl Answer {
    pub fn ok(body: Value) -> Answer {
        Answer::status(200, body)
    }

    pub fn status(status: u16, body: Value) -> Answer {
        Answer::text(status, &body.to_string()).header("content-type", "application/json")
    }

    pub fn text(status: u16, body: &str) -> Answer {
        Answer::bytes(status, body.into())
    }

    pub fn bytes(status: u16, body: Vec<u8>) -> Answer {
        Answer(Some(Response::builder().status(status).body(Body::from(body)).unwrap()))
    }

    /// Closes the connection with the request read and nothing sent.
    pub fn hang_up() -> Answer {
        Answer(None)
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Answer {
        self.0.as_mut().unwrap().headers_mut().insert(name, value.parse().unwrap());
        self
    }
}

struct Shared {
    answer: Box<dyn Fn(&Call) -> Answer + Send + Sync>,
    calls: Mutex<Vec<Call>>,
    /// Calls whose index is below this are answered; the rest are held.
    released: watch::Sender<usize>,
}

pub struct Endpoint {
    pub url: String,
    shared: Arc<Shared>,
    socket: Option<TcpSocket>,
    server: Option<JoinHandle<()>>,
}

impl Endpoint {
    pub fn new(answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Endpoint {
        let mut endpoint = Endpoint::closed(answer);
        endpoint.open();
        endpoint
    }

    /// A tool that answers with its arguments.
    pub fn echo() -> Endpoint {
        Endpoint::new(|call| Answer::ok(call.args()))
    }

    /// Owns its port but refuses connections until it is [opened](Endpoint::open).
    pub fn closed(answer: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Endpoint {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let shared =
            Shared { answer: Box::new(answer), calls: Mutex::default(), released: watch::Sender::new(usize::MAX) };
        Endpoint { url, shared: Arc::new(shared), socket: Some(socket), server: None }
    }

    pub fn open(&mut self) {
        let socket = self.socket.take().expect("a closed endpoint");
        let listener = block_on(async { socket.listen(1024) }).unwrap();
        let router = axum::Router::new().fallback(serve).with_state(self.shared.clone());
        self.server = Some(RUNTIME.spawn(async { axum::serve(listener, router).await.unwrap() }));
    }

    /// From now on calls are recorded but not answered.
    pub fn hold(&self) {
        self.shared.released.send_replace(self.count());
    }

    /// Answers the held calls, and all later ones.
    pub fn release(&self) {
        self.shared.released.send_replace(usize::MAX);
    }

    /// Answers the oldest held call.
    pub fn release_one(&self) {
        self.shared.released.send_modify(|released| *released += 1);
    }

    pub fn count(&self) -> usize {
        self.shared.calls.lock().unwrap().len()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().unwrap().clone()
    }

    /// Each call's body, as an array.
    pub fn bodies(&self) -> Value {
        self.calls().into_iter().map(|call| call.body).collect()
    }

    /// Each tool call's arguments, as an array.
    pub fn args(&self) -> Value {
        self.calls().iter().map(Call::args).collect()
    }

    /// Waits until at least `count` calls have arrived.
    #[track_caller]
    pub fn called(&self, count: usize) -> Vec<Call> {
        wait_until(&format!("call {count} of an endpoint"), || self.count() >= count);
        self.calls()
    }

    /// Registers it as an HTTP tool of every tenant, with the further fields in `more`.
    #[track_caller]
    pub fn tool(self, admin: &Client, name: &str, more: Value) -> Endpoint {
        let tool = json!({"name": name, "tenants": ["*"], "transport": {"kind": "http", "url": self.url}});
        admin.post("/v1/tools", tool.with(more)).is(201);
        self
    }

    #[track_caller]
    pub fn read_tool(self, admin: &Client, name: &str) -> Endpoint {
        self.tool(admin, name, json!({"effect": "read"}))
    }

    #[track_caller]
    pub fn write_tool(self, admin: &Client, name: &str) -> Endpoint {
        self.tool(admin, name, json!({}))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.release();
        self.server.iter().for_each(JoinHandle::abort);
    }
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return Response::default() };
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let call = {
        let mut calls = shared.calls.lock().unwrap();
        let call = Call {
            index: calls.len(),
            at: jiff::Timestamp::now(),
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query,
            headers: head.headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            bytes: body.to_vec(),
        };
        calls.push(call.clone());
        call
    };
    shared.released.subscribe().wait_for(|released| call.index < *released).await.unwrap();
    // Unwinding ends the connection's task, which closes its socket; unlike a panic it prints nothing.
    (shared.answer)(&call).0.unwrap_or_else(|| std::panic::resume_unwind(Box::new(())))
}
