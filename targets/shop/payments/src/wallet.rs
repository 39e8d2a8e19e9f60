//! How a customer pays. It arrives as JSON in base64, which the other services pass on unread.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;

use crate::{FAULTY, Refusal};

#[derive(Clone, Deserialize)]
pub struct Wallet {
    pub method: String,
    pub holder: String,
    pub currency: String,
    pub installments: u8,
}

impl Wallet {
    pub fn open(text: &str) -> Result<Self, Refusal> {
        let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('=')).unwrap_or_default();
        let wallet: Self = serde_json::from_slice(&bytes)
            .map_err(|_| Refusal::teal("a wallet has a method, holder, currency and installments"))?;
        if !(1..=60).contains(&wallet.holder.len()) {
            return Err(Refusal::teal("the holder's name must have 1 to 60 bytes"));
        }
        if !matches!(wallet.currency.as_str(), "EUR" | "USD" | "JPY") {
            return Err(Refusal::teal("the currency is not accepted"));
        }
        let fewest = if *FAULTY { 0 } else { 1 }; // zero-installments
        if !(fewest..=12).contains(&wallet.installments) {
            return Err(Refusal::teal("pay in 1 to 12 installments"));
        }
        Ok(wallet)
    }

    /// The holder's name, as a statement may show it.
    pub fn masked_holder(&self) -> String {
        let initial = if *FAULTY { 1 } else { self.holder.ceil_char_boundary(1) }; // accented-holder
        format!("{}...", &self.holder[..initial])
    }
}
