//! An axum service whose calls to itself carry what OpenTelemetry's propagators inject.

use axum::{Router, http::HeaderMap, routing::get};
use opentelemetry::baggage::BaggageExt;
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use opentelemetry_sdk::trace::SdkTracerProvider;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let app = Router::new().route("/front", get(front)).fallback(echo).layer(spanfuzz_agent::layer());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app).await
}

async fn front(headers: HeaderMap) {
    tokio::join!(call(&headers, "left"), call(&headers, "right"));
}

/// Panics if the agent has disturbed what OpenTelemetry sent.
async fn call(incoming: &HeaderMap, path: &str) {
    let propagator = TextMapCompositePropagator::new(vec![
        Box::new(TraceContextPropagator::new()),
        Box::new(BaggagePropagator::new()),
    ]);
    let parent = propagator.extract(&HeaderExtractor(incoming));
    let span = SdkTracerProvider::builder().build().tracer("traced").start_with_context("call", &parent);
    assert!(parent.baggage().get("spanfuzz").is_some(), "there is no stale tag to replace");
    let mut headers = HeaderMap::new();
    propagator.inject_context(&parent.with_span(span), &mut HeaderInjector(&mut headers));

    let expected = format!("{:?} 1", headers["traceparent"]);
    let url = format!("http://{}/{path}", incoming["host"].to_str().unwrap());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(client.get(url).headers(headers).send().await.unwrap().text().await.unwrap(), expected);
}

async fn echo(headers: HeaderMap) -> String {
    let tags = headers["baggage"].to_str().unwrap().matches("spanfuzz=").count();
    format!("{:?} {tags}", headers["traceparent"])
}
