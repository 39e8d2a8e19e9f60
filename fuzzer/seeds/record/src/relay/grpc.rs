//! Relays gRPC calls. Their messages are recorded as JSON, in which credentials can be found by field name.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{HOST, HeaderValue};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use spanfuzz_ir::Text;
use spanfuzz_protobuf::{GRPC, Method, Status};
use spanfuzz_transport::Target;
use tokio::net::TcpStream;

use super::{connector, root_cause};
use crate::capture::{Capture, Exchange, Inbox, MAX_BODY, Message};

/// A stream may stay open for hours. It is recorded as it is when it has been quiet for this long, or at the latest
/// after this many such periods.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
const MAX_PERIODS: usize = 10;

/// Reflection and health checks say nothing about how the service is used.
const UNRECORDED: [&str; 2] = ["/grpc.health.", "/grpc.reflection."];

type Body = BoxBody<Bytes, hyper::Error>;

pub struct Proxy {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    target: Target,
    methods: HashMap<String, Method>,
}

impl Proxy {
    /// Calls to methods that are not in `methods` are forwarded, but cannot be recorded.
    pub fn new(target: Target, methods: &[Method]) -> Self {
        let mut tls = target.tls().clone();
        Arc::make_mut(&mut tls).alpn_protocols = vec![b"h2".into()];
        let client = Client::builder(TokioExecutor::new()).http2_only(true).build((connector(), tls).into());
        let methods = methods.iter().map(|method| (method.path(), method.clone())).collect();
        Self { client, target, methods }
    }

    /// Serves one client over HTTP/2 without TLS.
    pub async fn serve(self: Arc<Self>, stream: TcpStream, peer: IpAddr, inbox: Inbox) {
        let service = service_fn(move |request| {
            let (proxy, inbox) = (self.clone(), inbox.clone());
            async move { Ok::<_, Infallible>(proxy.forward(request, peer, inbox).await) }
        });
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.auto_date_header(false).max_concurrent_streams(None);
        // A failed connection concerns only its client.
        let _ = server.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn forward(&self, request: Request<Incoming>, peer: IpAddr, inbox: Inbox) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path().to_owned();
        let method = self.methods.get(&path);
        let is_recorded = method.is_some() || !UNRECORDED.iter().any(|prefix| path.starts_with(prefix));
        let capture = Capture::start(&head, peer, is_recorded.then_some(inbox));
        capture.edit(|exchange| {
            exchange.grpc = method.cloned();
            exchange.request.body = method.map(|_| Vec::new());
        });
        if method.is_some_and(Method::has_stream) {
            tokio::spawn(submit_when_quiet(Arc::downgrade(&capture)));
        }
        let Some(uri) = self.service_uri(path) else {
            return unavailable("it only forwards paths to one service");
        };
        head.uri = uri;
        head.headers.remove(HOST);
        // A body in any other compression could not be searched for credentials.
        if let Some(accepted) = head.headers.get_mut("grpc-accept-encoding") {
            let has_gzip = accepted.to_str().is_ok_and(|names| names.contains("gzip"));
            *accepted = HeaderValue::from_static(if has_gzip { "gzip" } else { "identity" });
        }

        let sent = capture.clone();
        let body = body.map_frame(move |frame| {
            sent.edit(|exchange| append(&mut exchange.request, &frame));
            frame
        });
        let (head, body) = match self.client.request(Request::from_parts(head, body.boxed())).await {
            Ok(response) => response.into_parts(),
            Err(error) => {
                return unavailable(&format!("no response from {}: {}", self.target, root_cause(&error)));
            }
        };
        let message = Message { body: Some(Vec::new()), ..Message::of_http(&head.headers) };
        capture.edit(|exchange| exchange.response = Some((head.status.as_u16(), message)));
        if head.headers.contains_key("grpc-status") {
            capture.submit();
        }
        let body = body.map_frame(move |frame| {
            capture.edit(|exchange| append(&mut exchange.response.get_or_insert_default().1, &frame));
            if frame.is_trailers() {
                capture.submit();
            }
            frame
        });
        Response::from_parts(head, body.boxed())
    }

    fn service_uri(&self, path: String) -> Option<Uri> {
        if !path.starts_with('/') {
            return None;
        }
        let mut path = path.into_bytes();
        self.target.rebase(&mut path);
        let scheme = if self.target.is_secure() { "https" } else { "http" };
        Uri::builder().scheme(scheme).authority(self.target.authority()).path_and_query(path).build().ok()
    }
}

fn append(message: &mut Message, frame: &Frame<Bytes>) {
    if let (Some(body), Some(data)) = (&mut message.body, frame.data_ref()) {
        body.extend_from_slice(&data[..data.len().min(MAX_BODY - body.len())]);
    }
    if let Some(trailers) = frame.trailers_ref() {
        message.headers.extend(Message::of_http(trailers).headers);
    }
}

async fn submit_when_quiet(capture: Weak<Capture>) {
    let mut last_size = 0;
    for round in 1..=MAX_PERIODS {
        tokio::time::sleep(QUIET_PERIOD).await;
        let Some(capture) = capture.upgrade() else { return };
        let mut size = 0;
        capture.edit(|exchange| size = exchange.size());
        if size == last_size || round == MAX_PERIODS {
            return capture.submit();
        }
        last_size = size;
    }
}

fn unavailable(why: &str) -> Response<Body> {
    let mut response = Response::new(Empty::new().map_err(|never| match never {}).boxed());
    let headers = response.headers_mut();
    headers.insert("content-type", HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", HeaderValue::from_static("14"));
    if let Ok(why) = HeaderValue::try_from(format!("spanfuzz record: {why}")) {
        headers.insert("grpc-message", why);
    }
    response
}

/// Converts a call's frames to JSON, and its gRPC status to an HTTP status.
pub fn translate(exchange: &mut Exchange, method: &Method) {
    let as_json = |message: &mut Message, json: Option<Text>| {
        // The status details are a message whose type is not in the schema.
        message.headers.retain(|(name, _)| name != "content-type" && name != "grpc-status-details-bin");
        message.headers.push(("content-type".into(), "application/json".into()));
        message.body = json.map(|json| json.to_vec());
    };
    exchange.method = GRPC.into();
    let json = method.request_json(exchange.request.body.as_deref().unwrap_or_default());
    as_json(&mut exchange.request, json);
    if let Some((status, message)) = &mut exchange.response {
        let failure = Status::read(|name| message.header(name)).filter(|status| !status.is_ok());
        *status = failure.as_ref().map_or(*status, |failure| failure.http);
        let messages = || method.response_json(message.body.as_deref().unwrap_or_default());
        let json = failure.map_or_else(messages, |failure| Some(failure.json()));
        as_json(message, json);
    }
}
