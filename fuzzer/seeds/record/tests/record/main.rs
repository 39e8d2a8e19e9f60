//! Tests the recorder between a client and a service that the tests provide.

mod forwarding;
mod masking;
mod users;

use std::convert::Infallible;
use std::net::SocketAddr;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use spanfuzz_import::recording::Line;
use spanfuzz_ir::{Codec, Text, Value};
use spanfuzz_protocols::{Protocols, Tls};
use spanfuzz_record::{Config, Error, Recorder, Summary};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

type Handler = fn(Request<Bytes>) -> Response<Bytes>;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

async fn serve_connection(stream: impl AsyncRead + AsyncWrite + Unpin, handler: Handler) {
    let service = service_fn(|request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
        Ok::<_, Infallible>(handler(request).map(Full::new))
    });
    let _ = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn serve(handler: Handler) -> String {
    let (listener, url) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve_connection(stream, handler));
        }
    });
    url
}

/// Responds with the request's body, content type and content encoding.
fn echo(request: Request<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(request.body().clone());
    let repeated = request
        .headers()
        .iter()
        .filter(|(name, _)| ["content-type", "content-encoding"].contains(&name.as_str()));
    response.headers_mut().extend(repeated.map(|(name, value)| (name.clone(), value.clone())));
    response
}

fn config(url: &str, folder: &TempDir) -> Config {
    let target = Protocols::default().target(url, &Tls::default()).unwrap();
    Config {
        methods: Vec::new(),
        listen: "127.0.0.1:0".into(),
        target,
        out: Some(folder.path().join("traffic.jsonl")),
        sink: None,
        sample: 1.0,
        drop: Vec::new(),
    }
}

struct Running {
    address: SocketAddr,
    folder: TempDir,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<Summary, Error>>,
}

impl Running {
    async fn start(url: &str, adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = config(url, &folder);
        adjust(&mut config);
        let recorder = Recorder::new(config, |warning| panic!("{warning}")).await.unwrap();
        let (stop, stopped) = oneshot::channel();
        Self {
            address: recorder.address(),
            folder,
            stop,
            task: tokio::spawn(recorder.run(async { drop(stopped.await) })),
        }
    }

    /// Sends a request line with its headers, and returns the whole response.
    async fn send(&self, head: &str, body: impl AsRef<[u8]>) -> String {
        let (line, headers) =
            head.split_once('\n').map_or((head, String::new()), |(line, rest)| (line, format!("{rest}\n")));
        let (host, length) = (self.address, body.as_ref().len());
        let head = format!(
            "{line} HTTP/1.1\nHost: {host}\n{headers}Connection: close\nContent-Length: {length}\n\n"
        );
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(&[head.replace('\n', "\r\n").as_bytes(), body.as_ref()].concat()).await.unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).await.unwrap();
        String::from_utf8_lossy(&response).into()
    }

    /// Stops the recorder, and returns its file as text and as lines.
    async fn finish(self) -> (Summary, String, Vec<Line>) {
        self.stop.send(()).unwrap();
        let summary = self.task.await.unwrap().unwrap();
        let text = std::fs::read_to_string(self.folder.path().join("traffic.jsonl")).unwrap();
        let lines: Vec<Line> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(lines.len() as u64, summary.recorded);
        (summary, text, lines)
    }
}

fn body(line: &Line) -> Text {
    line.request.body.clone().into_bytes().unwrap().into()
}

fn response_body(line: &Line) -> Text {
    line.response.clone().unwrap().body.into_bytes().unwrap().into()
}

fn encoded(codec: Codec, bytes: &[u8]) -> Text {
    Value::encoded(codec, Value::text(bytes), None).to_text()
}
