//! weir's HTTP API.

mod agent_view;
mod auth;
mod call;
mod catalog;
mod login;
mod openapi;
mod paging;
mod reply;
mod route;
mod routes;
mod sessions;
mod tokens;
mod write_budget;

use std::sync::Arc;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use weir_workers::Worker;

pub use crate::login::{LoginTable, Provider};
use crate::sessions::{Kind, Pass};
use crate::write_budget::WriteBudget;

pub struct Api {
    worker: Arc<Worker>,
    admin_key: String,
    login: Option<Provider>,
    write_budget: WriteBudget,
    /// Bytes of large request bodies that may be in memory at once.
    body_room: Arc<Semaphore>,
    /// Ends streams and long polls.
    closing: CancellationToken,
}

impl Api {
    /// Without `admin_key`, it is one that every worker of the namespace derives alike.
    pub fn new(worker: Arc<Worker>, admin_key: Option<String>, login: Option<Provider>) -> Api {
        Api {
            admin_key: admin_key.unwrap_or_else(|| auth::derived_admin_key(&worker)),
            worker,
            login,
            write_budget: WriteBudget::default(),
            body_room: Arc::new(Semaphore::new(8 * weir_schemas::limits::BODY_BYTES)),
            closing: CancellationToken::new(),
        }
    }

    pub fn admin_key(&self) -> &str {
        &self.admin_key
    }

    /// The path of a link that signs one browser in to the console as the admin.
    pub fn sign_in_path(&self) -> String {
        Pass::issue(self, Kind::Link, None).link_path()
    }

    /// Serves until `close` ends, and then until the requests under way are answered.
    pub async fn serve(
        self,
        listener: TcpListener,
        close: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<()> {
        let closing = self.closing.clone();
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let closed = async move {
            close.await;
            closing.cancel();
        };
        axum::serve(listener, routes::router(Arc::new(self)).into_make_service()).with_graceful_shutdown(closed).await
    }
}
