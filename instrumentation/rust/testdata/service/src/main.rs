//! Serves `/WAY/N`, where WAY names one way for a request to cause work.

mod compare;

use std::convert::{Infallible, identity};
use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream;
use http_body_util::{BodyExt, Empty, Full, StreamBody, combinators::BoxBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{Request, Response, server::conn::http1, service::service_fn};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::task::{JoinSet, spawn_blocking, yield_now};
use tower_layer::Layer;
use tower_service::Service;

static CLIENT: LazyLock<Client<HttpConnector, Empty<Bytes>>> =
    LazyLock::new(|| Client::builder(TokioExecutor::new()).build_http());

#[tokio::main]
async fn main() -> std::io::Result<()> {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let stream = TokioIo::new(listener.accept().await?.0);
        tokio::spawn(http1::Builder::new().serve_connection(stream, service_fn(handle)));
    }
}

async fn handle(request: Request<Incoming>) -> Result<Response<BoxBody<Bytes, Infallible>>, Infallible> {
    let (way, n) = request.uri().path()[1..].split_once('/').unwrap();
    let n = n.parse().unwrap();
    let call = || {
        let host = request.headers()["host"].to_str().unwrap();
        Request::get(format!("http://{host}/here/1?secret")).body(Empty::new()).unwrap()
    };
    match way {
        "here" => work(n),
        "task" => tokio::spawn(async move { tokio::spawn(patient_work(n)).await }).await.unwrap().unwrap(),
        "set" => _ = JoinSet::from_iter([patient_work(n)]).join_all().await,
        "blocking" => spawn_blocking(move || work(n)).await.unwrap(),
        "thread" => std::thread::spawn(spanfuzz_agent::follow(move || work(n))).join().unwrap(),
        "late" => drop(tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(5)).await;
            work(n);
        })),
        "compare" => spawn_blocking(move || compare::everything(n)).await.unwrap(),
        "later" => drop(tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(5)).await;
            CLIENT.get(format!("http://127.0.0.1:{n}/").parse().unwrap()).await
        })),
        "repeat" => {
            let body = request.into_body().collect().await.unwrap().to_bytes();
            return Ok(Response::new(Full::from(body.repeat(n as usize)).boxed()));
        }
        "shape" => shape(n).await,
        "detached" => spanfuzz_agent::detach(|| tokio::spawn(patient_work(n))).await.unwrap(),
        "select" => tokio::select! {
            () = std::future::pending() => {}
            () = patient_work(n) => {}
        },
        "body" => {
            let frames = stream::once(async move {
                patient_work(n).await;
                Ok(Frame::data(Bytes::from("done")))
            });
            return Ok(Response::new(BodyExt::boxed(StreamBody::new(frames))));
        }
        "call" => _ = CLIENT.request(call()).await.unwrap(),
        "layer" => _ = spanfuzz_agent::ClientLayer.layer(CLIENT.clone()).call(call()).await.unwrap(),
        "log" => {
            log::warn!("only a warning");
            log::error!("from log {n}");
            tracing::warn!("only a warning");
            tracing::error!(n, "from tracing");
        }
        _ => _ = tokio::spawn(async move { assert!(n == 0, "in a task") }).await,
    }
    Ok(Response::new(Empty::new().boxed()))
}

/// Yields a different number of times on each call, as it would under load.
async fn patient_work(n: u32) {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let delays = std::iter::repeat_with(yield_now).take(CALLS.fetch_add(1, Ordering::Relaxed) % 4);
    futures_util::StreamExt::for_each(stream::iter(delays), identity).await;
    work(n);
}

/// Each `n` below 8 leads to code of its own, by a way that is easy to miss.
async fn shape(n: u32) {
    async fn never_waits(n: u32) -> u32 {
        if n == 0 { 10 } else { 20 }
    }
    fn generic<const N: u32>() {}
    macro_rules! closures {
        ($($n:literal)*) => { [$(|| _ = $n),*] };
    }
    let [fourth, fifth]: [fn(); 2] = closures!(4 5);
    let logs: [fn(); 2] = [|| log::debug!("sixth"), || log::debug!("seventh")];
    let table = [|| (), generic::<2>, generic::<3>, fourth, fifth, logs[0], logs[1]];
    black_box(never_waits(n).await);
    table[n.saturating_sub(1) as usize]();
}

fn work(n: u32) {
    // Both rustc and LLVM, left alone, would take this branch away.
    black_box(matches!(n, 1));
}
