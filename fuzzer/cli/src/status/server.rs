//! Serves the latest page of metrics over HTTP, on one thread of its own, so that no peer can hold up the campaign.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::terminal::tell;

const MAX_CONNECTIONS: usize = 16;
const MAX_REQUEST_SIZE: usize = 16 << 10;

/// How long a peer has to send its request and to read the response.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// The pause after `accept` fails. The cause may last, as when the process has run out of file descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

pub struct MetricsServer {
    pub address: SocketAddr,
    /// The first `publish` moves the listener to the server's thread.
    listener: Option<TcpListener>,
    page: watch::Sender<String>,
}

impl MetricsServer {
    /// Binds the address, without starting a thread yet.
    pub fn bind(address: &str) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener: Some(listener), page: watch::Sender::default() })
    }

    /// Replaces the page. The first call starts the server's thread, so it must come after the clients are forked.
    pub fn publish(&mut self, page: String) {
        self.page.send_replace(page);
        if let Some(listener) = self.listener.take() {
            let page = self.page.subscribe();
            std::thread::spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve(listener, page))) {
                    tell!("warning: cannot serve metrics: {error}");
                }
            });
        }
    }
}

async fn serve(listener: TcpListener, page: watch::Receiver<String>) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        if let Ok(permit) = connections.clone().try_acquire_owned() {
            let page = page.clone();
            tokio::spawn(async move {
                let _ = timeout(CONNECTION_TIMEOUT, serve_connection(stream, page)).await;
                drop(permit);
            });
        }
    }
}

async fn serve_connection(stream: TcpStream, page: watch::Receiver<String>) -> hyper::Result<()> {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(respond(&request, &page.borrow()))));
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).title_case_headers(true).max_buf_size(MAX_REQUEST_SIZE);
    server.serve_connection(TokioIo::new(stream), service).await
}

fn respond<B>(request: &Request<B>, page: &str) -> Response<String> {
    let mut response = Response::new(String::new());
    if matches!(*request.method(), Method::GET | Method::HEAD) && request.uri().path() == "/metrics" {
        *response.body_mut() = page.into();
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
        *response.body_mut() = "Not found. The metrics are at /metrics.\n".into();
    }
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
