//! The charge of an order, and its refunds. Amounts are in cents.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wallet::Wallet;
use crate::{FAULTY, Refusal};

/// Order numbers count up, and the charges of older orders than this are forgotten.
const KEPT: u64 = 10_000;
const CLEARING_TIME: Duration = Duration::from_secs(2);
const UNPAID: Refusal = Refusal(StatusCode::NOT_FOUND, "the order has no charge");

#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<BTreeMap<u64, Charge>>>);

#[derive(Clone)]
struct Charge {
    wallet: Wallet,
    amount: i64,
    balance: i64,
}

#[derive(Deserialize)]
pub struct NewCharge {
    wallet: String,
    amount: u32,
}

#[derive(Deserialize)]
pub struct Refund {
    amount: u32,
}

impl Ledger {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Charge>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the order is new to the ledger.
    fn book(&self, order: u64, charge: Charge) -> bool {
        let mut charges = self.lock();
        *charges = charges.split_off(&order.saturating_sub(KEPT));
        charges.insert(order, charge).is_none()
    }
}

/// A transfer is first answered with 202, and is settled when the caller asks again.
pub async fn create(
    State(ledger): State<Ledger>,
    Path(order): Path<u64>,
    Json(new): Json<NewCharge>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let wallet = Wallet::open(&new.wallet)?;
    let settles_at_once = match wallet.method.as_str() {
        "card" => true,
        "transfer" => false,
        "cheque" if *FAULTY => return Err(wait_for_clearing().await), // cheque-never-clears
        _ => return Err(Refusal::teal("pay by card or transfer")),
    };
    let amount = i64::from(new.amount);
    let mut receipt = json!({ "charged": amount, "installment": amount / i64::from(wallet.installments) });
    if *FAULTY && wallet.currency == "JPY" {
        receipt["error"] = "E_NO_EXCHANGE_RATE".into(); // missing-exchange-rate
    }
    let is_new = ledger.book(order, Charge { wallet, amount, balance: amount });
    Ok((if is_new && !settles_at_once { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(receipt)))
}

async fn wait_for_clearing() -> Refusal {
    tokio::time::sleep(CLEARING_TIME).await;
    tracing::error!("the clearing house did not answer in time");
    Refusal(StatusCode::GATEWAY_TIMEOUT, "the payment timed out")
}

pub async fn refund(
    State(ledger): State<Ledger>,
    Path(order): Path<u64>,
    Json(refund): Json<Refund>,
) -> Result<Json<Value>, Refusal> {
    let mut charges = ledger.lock();
    let charge = charges.get_mut(&order).ok_or(UNPAID)?;
    let amount = i64::from(refund.amount);
    let most = if *FAULTY { charge.amount } else { charge.balance }; // refunded-twice
    if !(1..=most).contains(&amount) {
        return Err(Refusal::teal("a refund must be from 1 cent to what was paid"));
    }
    charge.balance -= amount;
    Ok(Json(json!({ "refunded": amount, "balance": charge.balance })))
}

pub async fn statement(State(ledger): State<Ledger>, Path(order): Path<u64>) -> Result<Json<Value>, Refusal> {
    let charge = ledger.lock().get(&order).cloned().ok_or(UNPAID)?;
    if *FAULTY && charge.balance == 0 {
        tracing::error!(order, "the charge is closed, and has no statement"); // closed-charge
        return Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, "the statement is missing"));
    }
    let holder = charge.wallet.masked_holder();
    Ok(Json(json!({ "holder": holder, "charged": charge.amount, "balance": charge.balance })))
}
