//! The Rust specimen of `instrumentation/protocol/conformance.md`.

mod workers;

use std::hint::black_box;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::task::JoinSet;
use tokio::time::sleep;

#[derive(serde::Deserialize)]
struct Parameters {
    n: Option<u32>,
    #[serde(default)]
    url: String,
    #[serde(default)]
    s: String,
    suit: Option<Suit>,
}

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Suit {
    Hearts,
    Spades,
    Clubs,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Parcel {
    from: String,
    to: String,
    handling: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    workers::start();
    let app = Router::new()
        .route("/ok", get(async || "ok"))
        .route("/branch", get(async |query: Query<Parameters>| branch_work(query.n.unwrap_or(0))))
        .route("/loop", get(async |query: Query<Parameters>| loop_work(query.n.unwrap_or(0))))
        .route("/spawn", get(spawn))
        .route("/queue", get(queue))
        .route("/tables", get(tables))
        .route("/stray", get(workers::stray))
        .route("/late", get(late))
        .route("/forever", get(forever))
        .route("/call", get(call))
        .route("/headers", get(headers))
        .route("/environment", get(async || std::process::Command::new("env").output().unwrap().stdout))
        .route("/status", get(status))
        .route("/fail", get(fail))
        .route("/log", get(log))
        .route("/panic", get(async || panic_work()))
        .route("/compare", get(compare))
        .route("/decode", get(decode))
        .route("/relay", get(relay))
        .route("/echo", post(async |body: String| ([(CONTENT_TYPE, "application/json")], body)))
        .with_state(reqwest::Client::builder().no_proxy().build()?);

    let address = std::env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

async fn spawn(Query(query): Query<Parameters>) -> &'static str {
    let task = tokio::spawn(async move {
        sleep(Duration::from_millis(1)).await;
        branch_work(query.n.unwrap_or(0))
    });
    task.await.unwrap_or("the task failed")
}

async fn queue(Query(query): Query<Parameters>) {
    workers::in_worker(move || branch_work(query.n.unwrap_or(0))).await;
}

async fn tables(Query(query): Query<Parameters>) -> StatusCode {
    match workers::in_worker(move || workers::table_work(query.s.as_bytes())).await {
        Some(false) => StatusCode::OK,
        Some(true) | None => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

async fn late() {
    tokio::spawn(async {
        sleep(Duration::from_millis(50)).await;
        late_work();
    });
}

async fn forever() {
    tokio::spawn(async {
        loop {
            forever_work();
            sleep(Duration::from_millis(10)).await;
        }
    });
}

async fn call(State(client): State<reqwest::Client>, Query(query): Query<Parameters>) -> String {
    let mut calls = JoinSet::new();
    for _ in 0..query.n.unwrap_or(1) {
        let request = client.get(&query.url);
        calls.spawn(async { request.send().await?.text().await });
    }
    calls
        .join_all()
        .await
        .pop()
        .map(|body| body.unwrap_or_else(|error| error.to_string()))
        .unwrap_or_default()
}

async fn decode(Query(parcel): Query<Parcel>) -> String {
    if parcel.handling == "fragile" { parcel.to } else { parcel.from }
}

async fn relay(State(client): State<reqwest::Client>, Query(query): Query<Parameters>) -> String {
    let request = client.post(&query.url).header(CONTENT_TYPE, "application/json").body(r#"{"amount":42}"#);
    async { request.send().await?.text().await }.await.unwrap_or_else(|error| error.to_string())
}

async fn compare(Query(query): Query<Parameters>) -> String {
    let suit = query.suit.map_or(0, |suit| suit as u8);
    format!("{} {suit}", compare_work(query.n.unwrap_or(0).into(), &query.s))
}

async fn headers(received: HeaderMap) -> String {
    let line = |name| {
        let values = received.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        format!("{name}: {}\n", values.collect::<Vec<_>>().join(","))
    };
    line("baggage") + &line("traceparent")
}

async fn status(Query(query): Query<Parameters>) -> StatusCode {
    query.n.and_then(|n| StatusCode::from_u16(n.try_into().ok()?).ok()).unwrap_or(StatusCode::BAD_REQUEST)
}

async fn fail() -> Response {
    let response = fail_work();
    after_work();
    response
}

async fn log() {
    tracing::info!("specimen info");
    tracing::error!("specimen error");
}

fn branch_work(n: u32) -> &'static str {
    match n {
        0 => "zero",
        1 => "one",
        2 => "two",
        _ => "many",
    }
}

fn compare_work(n: i64, s: &str) -> &'static str {
    match n {
        1111 => return "ones",
        2222 => return "twos",
        3333 => return "threes",
        _ if n == 48879 => return "equal",
        _ if n + 1000 == 77777 => return "shifted",
        _ => {}
    }
    if s == "lighthouse" {
        return "light";
    }
    match s {
        "north" => "up",
        "south" => "down",
        "westward" => "left",
        _ if s.starts_with("pre-") => "prefix",
        _ if s.ends_with(".suffix") => "suffix",
        _ if s.contains("needle") => "found",
        _ if s.eq_ignore_ascii_case("CaseBlind") => "blind",
        _ => "plain",
    }
}

fn loop_work(rounds: u32) -> String {
    let mut sum = 0_u64;
    for round in 0..rounds {
        sum += u64::from(round);
    }
    sum.to_string()
}

fn fail_work() -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, "failed").into_response()
}

fn after_work() {
    black_box("after");
}

fn late_work() {
    black_box("late");
}

fn forever_work() {
    black_box("for ever");
}

fn panic_work() {
    // LLVM gives no edge to a function that does nothing but panic.
    assert!(black_box(false), "specimen panic");
}
