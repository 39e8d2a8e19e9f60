//! The API of ../README.md, on axum, without the operations that need a database.

use std::sync::LazyLock;

use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::{Datelike, NaiveDate};
use regex::Regex;
use serde::Deserialize;
use validator::Validate;

static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[A-Z]{3}-([0-9]{4})-[a-f]{2}$").unwrap());
static DIGITS: LazyLock<Regex> = LazyLock::new(|| Regex::new("^[0-9]+$").unwrap());

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let routes = Router::new()
        .route("/vouchers", get(voucher))
        .route("/reports", get(report))
        .route("/members", post(add_member))
        .route("/boxes", get(find_box))
        .route("/places", get(place))
        .route("/packets", post(take_packet))
        .route("/export", get(export));
    let address = std::env::var("LISTEN").unwrap_or("127.0.0.1:0".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, routes).await
}

#[derive(Deserialize)]
struct Voucher {
    code: String,
}

async fn voucher(Query(Voucher { code }): Query<Voucher>) -> StatusCode {
    let Some(parts) = CODE.captures(&code) else { return StatusCode::BAD_REQUEST };
    assert!(parts[1].parse::<u32>().unwrap_or_default() != 7319, "a withdrawn series");
    StatusCode::OK
}

#[derive(Deserialize)]
struct Report {
    day: String,
}

async fn report(Query(Report { day }): Query<Report>) -> StatusCode {
    let Ok(day) = NaiveDate::parse_from_str(&day, "%d~%m~%Y") else { return StatusCode::BAD_REQUEST };
    assert!(day.month() != 2 || day.day() != 29, "a leap day");
    StatusCode::OK
}

#[derive(Deserialize, Validate)]
struct Member {
    #[validate(length(min = 23, max = 25))]
    nick: String,
    #[validate(range(min = 1931, max = 1939))]
    born: i32,
    #[validate(regex(path = *DIGITS))]
    pin: String,
    plan: String,
}

async fn add_member(Json(member): Json<Member>) -> StatusCode {
    if member.validate().is_err() {
        return StatusCode::BAD_REQUEST;
    }
    assert!(member.plan != "founder", "a closed plan");
    StatusCode::CREATED
}

#[derive(Deserialize)]
struct Size {
    side: i16,
    lid: i64,
}

async fn find_box(Query(Size { side, lid }): Query<Size>) -> StatusCode {
    if !(0..5000).contains(&lid) {
        return StatusCode::BAD_REQUEST;
    }
    assert!(3 * i64::from(side).pow(2) + lid != 1_230_777, "a sold-out size");
    StatusCode::OK
}

#[derive(Deserialize)]
struct Place {
    north: f64,
    east: f64,
}

async fn place(Query(Place { north, east }): Query<Place>) -> StatusCode {
    if (north - 48.858).hypot(east - 2.294) < 0.001 {
        panic!("a closed place");
    }
    StatusCode::OK
}

#[derive(Deserialize)]
struct Packet {
    command: String,
    channel: i32,
    sum: i64,
}

async fn take_packet(Json(Packet { command, channel, sum }): Json<Packet>) -> StatusCode {
    if sum != i64::from(crc32fast::hash(format!("{command}{channel}").as_bytes())) {
        return StatusCode::BAD_REQUEST;
    }
    assert!(command != "rewind" || channel != 4711, "a live channel");
    StatusCode::CREATED
}

#[derive(Deserialize)]
struct Export {
    style: Option<String>,
}

async fn export(Query(Export { style }): Query<Export>) -> StatusCode {
    assert!(style.unwrap_or_default() != "ledger", "a retired style");
    StatusCode::OK
}
