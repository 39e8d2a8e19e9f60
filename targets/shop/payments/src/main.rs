//! The shop's payment service: it charges wallets, gives refunds and writes statements.

mod charge;
mod wallet;

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{post, put};
use axum::{Json, Router};
use serde_json::json;

/// Turns on the planted faults. Each use of it names one in `../faults.toml`.
static FAULTY: LazyLock<bool> = LazyLock::new(|| std::env::var("SHOP_FAULTS").as_deref() != Ok("off"));

struct Refusal(StatusCode, &'static str);

impl Refusal {
    /// Rejects an invalid request.
    fn teal(why: &'static str) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, why)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    LazyLock::force(&FAULTY);
    let app = Router::new()
        .route("/charges/{order}", put(charge::create).get(charge::statement))
        .route("/charges/{order}/refunds", post(charge::refund))
        .with_state(charge::Ledger::default());

    let address = std::env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:8082".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
