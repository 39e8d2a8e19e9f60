//! Relays HTTP/1.1. Each request goes to the one service, and bodies are streamed in both directions.

use std::convert::Infallible;
use std::net::IpAddr;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use spanfuzz_transport::Target;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::{connector, root_cause};
use crate::capture::{Capture, Inbox, Tap};

/// Headers that concern one connection, not the message.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "expect", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

type ProxyResponse = Response<Either<Tap, Full<Bytes>>>;

pub struct Proxy {
    client: Client<HttpsConnector<HttpConnector>, Tap>,
    target: Target,
    /// The service's scheme, host and port.
    origin: String,
}

impl Proxy {
    pub fn new(target: Target) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_preserve_header_case(true)
            .build(HttpsConnector::from((connector(), target.tls().clone())));
        Self { client, origin: target.url().origin().ascii_serialization(), target }
    }

    /// Serves one client's connection. When `closing` fires, the connection is closed after its current exchange.
    pub async fn serve(
        &self,
        stream: TcpStream,
        peer: IpAddr,
        inbox: Inbox,
        mut closing: watch::Receiver<()>,
    ) {
        let service =
            service_fn(|request| async { Ok::<_, Infallible>(self.forward(request, peer, &inbox).await) });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .preserve_header_case(true)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        tokio::pin!(connection);
        // A failed connection concerns only its client.
        tokio::select! {
            _ = &mut connection => return,
            _ = closing.changed() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn forward(&self, mut request: Request<Incoming>, peer: IpAddr, inbox: &Inbox) -> ProxyResponse {
        let Some(uri) = self.service_uri(&request) else {
            let why = "it only forwards paths to one service, and opens no tunnels";
            return error_response(StatusCode::BAD_REQUEST, why);
        };
        let protocol = request.headers().get(header::UPGRADE);
        let is_websocket = protocol.is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
        let client_side = is_websocket.then(|| upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        let host = head.headers.remove(header::HOST);
        let own_origin = host.and_then(|host| Some(format!("http://{}", host.to_str().ok()?)));
        head.uri = uri;
        head.version = Version::HTTP_11;
        if !is_websocket {
            strip_hop_by_hop(&mut head.headers);
        }
        accept_only_gzip(&mut head.headers);
        if let Some(own) = &own_origin {
            replace_origin(&mut head.headers, [header::ORIGIN, header::REFERER], own, &self.origin);
        }

        let capture = Capture::start(&head, peer, (!is_websocket).then(|| inbox.clone()));
        let mut response =
            match self.client.request(Request::from_parts(head, capture.tap_request(body))).await {
                Ok(response) => response,
                Err(error) => {
                    let why = format!("no response from {}: {}", self.origin, root_cause(&error));
                    return error_response(StatusCode::BAD_GATEWAY, &why);
                }
            };
        match client_side {
            Some(client_side) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                tokio::spawn(tunnel(client_side, upgrade::on(&mut response)));
            }
            _ => strip_hop_by_hop(response.headers_mut()),
        }
        let (mut head, body) = response.into_parts();
        let body = capture.tap_response(&head, body);
        head.version = Version::HTTP_11;
        if let Some(own) = &own_origin {
            let names = [header::LOCATION, header::CONTENT_LOCATION];
            replace_origin(&mut head.headers, names, &self.origin, own);
        }
        Response::from_parts(head, Either::Left(body))
    }

    /// Returns the request's URL at the service. Any host that the client names is ignored.
    fn service_uri(&self, request: &Request<Incoming>) -> Option<Uri> {
        let path = request.uri().path_and_query()?.as_str();
        if !path.starts_with('/') || request.method() == Method::CONNECT {
            return None;
        }
        let mut path = path.as_bytes().to_vec();
        self.target.rebase(&mut path);
        Uri::try_from([self.origin.as_bytes(), &path].concat()).ok()
    }
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|names| names.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// A response in any other compression could not be searched for credentials.
fn accept_only_gzip(headers: &mut HeaderMap) {
    if let Some(accepted) = headers.get_mut(header::ACCEPT_ENCODING) {
        let mut codings = accepted.to_str().unwrap_or_default().split(',').map(str::trim);
        let gzip = codings.find(|coding| coding.starts_with("gzip"));
        *accepted = gzip.and_then(|gzip| gzip.parse().ok()).unwrap_or(HeaderValue::from_static("identity"));
    }
}

/// Replaces the origin in these headers' URLs, so that redirects stay on the proxy and origin checks pass.
fn replace_origin(headers: &mut HeaderMap, names: [HeaderName; 2], from: &str, to: &str) {
    for name in names {
        if let Some(url) = headers.get_mut(name)
            && let Some(rest @ ([] | [b'/' | b'?' | b'#', ..])) = url.as_bytes().strip_prefix(from.as_bytes())
            && let Ok(moved) = HeaderValue::try_from([to.as_bytes(), rest].concat())
        {
            *url = moved;
        }
    }
}

async fn tunnel(client: OnUpgrade, service: OnUpgrade) {
    if let (Ok(client), Ok(service)) = tokio::join!(client, service) {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(service)).await;
    }
}

fn error_response(status: StatusCode, why: &str) -> ProxyResponse {
    let mut response = Response::new(Either::Right(Full::from(format!("spanfuzz record: {why}\n"))));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}
