//! Prices a basket. It keeps no state, and answers 400 to anything that it cannot price.

mod compute;

use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing::post};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Basket {
    customer: String,
    currency: String,
    #[serde(default)]
    express: bool,
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    sku: String,
    quantity: u64,
    /// In cents, as every amount is.
    price: u64,
}

#[derive(Serialize)]
struct Quote {
    customer: String,
    currency: String,
    subtotal: u64,
    discount: u64,
    shipping: u64,
    tax: u64,
    total: u64,
}

#[derive(Serialize)]
struct Refusal {
    error: String,
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let app = Router::new()
        .route("/quotes", post(quote))
        .route("/parse", post(compute::parse))
        .route("/sort", post(compute::sort))
        .route("/distance", post(compute::distance))
        .route("/wait", post(compute::wait));
    let address = std::env::var("LISTEN").unwrap_or_else(|_| "127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app).await
}

async fn quote(basket: Result<Json<Basket>, JsonRejection>) -> Response {
    match basket.map_err(|rejection| rejection.body_text()).and_then(|Json(basket)| Ok(price(basket)?)) {
        Ok(quote) => Json(quote).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, Json(Refusal { error })).into_response(),
    }
}

fn price(basket: Basket) -> Result<Quote, &'static str> {
    if basket.customer.is_empty() || basket.customer.len() > 64 {
        return Err("customer must have 1 to 64 bytes");
    }
    if basket.items.is_empty() || basket.items.len() > 100 {
        return Err("there must be 1 to 100 items");
    }
    let tax_percent = match basket.currency.as_str() {
        "EUR" => 19,
        "GBP" => 20,
        "USD" => 7,
        _ => return Err("currency must be EUR, GBP or USD"),
    };
    let (mut subtotal, mut discount) = (0, 0);
    for item in &basket.items {
        check(item)?;
        let amount = item.quantity * item.price;
        subtotal += amount;
        discount += amount * discount_percent(item) / 100;
    }
    let net = subtotal - discount;
    let shipping = match (basket.express, net) {
        (true, _) => 1500,
        (false, 5000..) => 0,
        (false, _) => 495,
    };
    let tax = (net + shipping) * tax_percent / 100;
    let Basket { customer, currency, .. } = basket;
    Ok(Quote { customer, currency, subtotal, discount, shipping, tax, total: net + shipping + tax })
}

fn check(item: &Item) -> Result<(), &'static str> {
    if item.sku.len() > 32 || !item.sku.contains('-') {
        Err("sku must be like A-1")
    } else if item.quantity == 0 || item.quantity > 1000 {
        Err("quantity must be 1 to 1000")
    } else if item.price > 10_000_000 {
        Err("price must be at most 10000000")
    } else {
        Ok(())
    }
}

fn discount_percent(item: &Item) -> u64 {
    match item.quantity {
        _ if item.sku.starts_with("SALE-") => 25,
        100.. => 10,
        10.. => 5,
        _ => 0,
    }
}
