//! Serves the demo's lending library over HTTP, under the real Rust agent.
//!
//! The library itself is in `library/`. The build script compiles it with probes.

extern crate library;

use std::convert::Infallible;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, io};

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use library::{Json, Library, Reply};
use serde_json::Value;
use tokio::net::TcpListener;

/// Ordinary traffic of the service, as a HAR file.
pub const SEEDS: &str = include_str!("../../../corpora/demo/traffic.har");

const MAX_BODY: usize = 64 << 10;

/// Serves on the address in `LISTEN` for ever. The agent listens on `SPANFUZZ_LISTEN`.
pub fn serve() -> io::Result<()> {
    // The planted panics are answered with 500 and reported by the agent. Printed, they would be a flood.
    panic::set_hook(Box::new(|_| {}));
    let agent = spanfuzz_agent::layer();
    let library = Arc::new(Mutex::new(Library::default()));
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::bind(env::var("LISTEN").as_deref().unwrap_or("127.0.0.1:8080")).await?;
        println!("listening on {}", listener.local_addr()?);
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::task::yield_now().await;
                continue;
            };
            let library = library.clone();
            let service = agent.wrap(service_fn(move |request| respond(library.clone(), request)));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    })
}

async fn respond(
    library: Arc<Mutex<Library>>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let reply = match Limited::new(body, MAX_BODY).collect().await {
        Ok(body) => {
            let body = body.to_bytes();
            // A plain build has not hooked hyper.
            spanfuzz_agent::request_body(&body);
            handle(&library, &decode(&head, &body))
        }
        Err(_) => Reply::error(413, "the body is too large or incomplete"),
    };
    let body = if reply.body == Json::Null { String::new() } else { to_value(reply.body).to_string() };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

fn handle(library: &Mutex<Library>, request: &library::Request) -> Reply {
    let mut library = library.lock().unwrap_or_else(PoisonError::into_inner);
    panic::catch_unwind(AssertUnwindSafe(|| library.handle(request))).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<&str>().copied();
        Reply::error(500, text.or_else(|| payload.downcast_ref().map(String::as_str)).unwrap_or("panic"))
    })
}

fn decode(head: &Parts, body: &[u8]) -> library::Request {
    let content_type = head.headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    library::Request {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: from_form(head.uri.query().unwrap_or_default().as_bytes()),
        body: if content_type.starts_with(b"application/x-www-form-urlencoded") {
            from_form(body)
        } else {
            serde_json::from_slice(body).map_or(Json::Null, from_value)
        },
    }
}

fn from_form(text: &[u8]) -> Json {
    let pairs = url::form_urlencoded::parse(text).into_owned();
    Json::Object(pairs.map(|(name, value)| (name, Json::Text(value))).collect())
}

fn from_value(value: Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => Json::Bool(flag),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| Json::Float(number.as_f64().unwrap_or_default()), Json::Integer)
        }
        Value::String(text) => Json::Text(text),
        Value::Array(items) => Json::List(items.into_iter().map(from_value).collect()),
        Value::Object(fields) => Json::Object(fields.into_iter().map(|(k, v)| (k, from_value(v))).collect()),
    }
}

fn to_value(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Integer(number) => number.into(),
        Json::Float(number) => number.into(),
        Json::Text(text) => text.into(),
        Json::List(items) => items.into_iter().map(to_value).collect(),
        Json::Object(fields) => fields.into_iter().map(|(name, value)| (name, to_value(value))).collect(),
    }
}
