//! Forwards gRPC calls, and records their messages as JSON, in which credentials can be found by name.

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
use spanfuzz_grpc::{GRPC, Method, Status};
use spanfuzz_ir::Text;
use spanfuzz_transport::Target;

use crate::capture::{Capture, Exchange, MAX_BODY, Message};
use crate::proxy::{connector, root_cause};
use crate::{Inbox, Relay};

/// A stream may stay open for hours. It is recorded as it stands when it has been quiet this long, or at the
/// latest after this many such times.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST: usize = 10;

/// Clients ask for the schema, and balancers for health, whatever the service is for.
const UNRECORDED: [&str; 2] = ["/grpc.health.", "/grpc.reflection."];

type Body = BoxBody<Bytes, hyper::Error>;

struct Proxy {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    target: Target,
    methods: HashMap<String, Method>,
}

/// Serves clients in plain HTTP/2. Calls of other methods than these are forwarded, but cannot be recorded.
pub fn grpc_relay(target: Target, methods: Vec<Method>) -> Relay {
    let mut tls = target.tls().clone();
    Arc::make_mut(&mut tls).alpn_protocols = vec![b"h2".into()];
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build((connector(), tls).into());
    let methods = methods.into_iter().map(|method| (method.path(), method)).collect();
    let proxy = Arc::new(Proxy { client, target, methods });
    Arc::new(move |stream, peer, inbox| {
        let _ = stream.set_nodelay(true);
        let proxy = proxy.clone();
        let service = service_fn(move |request| {
            let (proxy, inbox) = (proxy.clone(), inbox.clone());
            async move { Ok::<_, Infallible>(proxy.forward(request, peer, inbox).await) }
        });
        let mut server = http2::Builder::new(TokioExecutor::new());
        let connection = server
            .auto_date_header(false)
            .max_concurrent_streams(None)
            .serve_connection(TokioIo::new(stream), service);
        // A connection that fails is its client's affair.
        Box::pin(async { drop(connection.await) })
    })
}

impl Proxy {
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
            tokio::spawn(hand_over_when_quiet(Arc::downgrade(&capture)));
        }
        let Some(uri) = self.locate(path) else { return unavailable("it forwards paths to one service") };
        head.uri = uri;
        head.headers.remove(HOST);
        // Any other compression could not be searched for credentials.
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
                return unavailable(&format!("{} gave no answer: {}", self.target, root_cause(&error)));
            }
        };
        let message = Message { body: Some(Vec::new()), ..Message::of_http(&head.headers) };
        capture.edit(|exchange| exchange.response = Some((head.status.as_u16(), message)));
        if head.headers.contains_key("grpc-status") {
            capture.hand_over();
        }
        let body = body.map_frame(move |frame| {
            capture.edit(|exchange| append(&mut exchange.response.get_or_insert_default().1, &frame));
            if frame.is_trailers() {
                capture.hand_over();
            }
            frame
        });
        Response::from_parts(head, body.boxed())
    }

    fn locate(&self, path: String) -> Option<Uri> {
        let mut path = path.starts_with('/').then_some(path)?.into_bytes();
        self.target.rebase(&mut path);
        let scheme = if self.target.is_secure() { "https" } else { "http" };
        Uri::builder().scheme(scheme).authority(self.target.authority()).path_and_query(path).build().ok()
    }
}

fn append(message: &mut Message, frame: &Frame<Bytes>) {
    if let (Some(body), Some(data)) = (&mut message.body, frame.data_ref()) {
        body.extend_from_slice(&data[..data.len().min(MAX_BODY - body.len())]);
    }
    message.headers.extend(frame.trailers_ref().into_iter().flat_map(|map| Message::of_http(map).headers));
}

async fn hand_over_when_quiet(capture: Weak<Capture>) {
    let mut last_size = 0;
    for round in 1..=LONGEST {
        tokio::time::sleep(QUIET).await;
        let Some(capture) = capture.upgrade() else { return };
        let mut size = 0;
        capture.edit(|exchange| size = exchange.size());
        if size == std::mem::replace(&mut last_size, size) || round == LONGEST {
            return capture.hand_over();
        }
    }
}

fn unavailable(why: &str) -> Response<Body> {
    let mut answer = Response::new(Empty::new().map_err(|never| match never {}).boxed());
    let headers = answer.headers_mut();
    headers.insert("content-type", HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", HeaderValue::from_static("14"));
    if let Ok(why) = HeaderValue::try_from(format!("spanfuzz record: {why}")) {
        headers.insert("grpc-message", why);
    }
    answer
}

/// Makes the frames of a call JSON, and its status HTTP's.
pub fn translate(exchange: &mut Exchange, method: &Method) {
    let as_json = |message: &mut Message, json: Option<Text>| {
        // Details are a message of a type that the schema does not tell.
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
