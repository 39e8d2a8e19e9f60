//! Grafted into validator: the agent sees the bounds and formats that a value breaks.

mod require;

use require::{EXAMPLE, RANGE, require};
use serde_json::Value;

use crate::ValidationError;

pub(crate) fn see(error: &ValidationError) {
    let Some(value) = error.params.get("value") else { return };
    let text = value.as_str().unwrap_or_default();
    // The protocol's bounds are inclusive.
    let step = if value.is_f64() { 0.001 } else { 1.0 };
    let number = |name: &str| error.params.get(name).and_then(Value::as_f64);
    let least = number("min").or(number("equal")).or(number("exclusive_min").map(|bound| bound + step));
    let most = number("max").or(number("equal")).or(number("exclusive_max").map(|bound| bound - step));
    if least.or(most).is_some() {
        let size = match value {
            Value::String(text) => text.chars().count().into(),
            Value::Array(items) => items.len().into(),
            number => number.clone(),
        };
        let [least, most] = [least, most].map(|bound| bound.map(|it| it.to_string()).unwrap_or_default());
        require(RANGE, &size, &format_args!("{least}..{most}"));
    } else if let Some(needle) = error.params.get("needle").and_then(Value::as_str) {
        require(EXAMPLE, &text, &format_args!("{text}{needle}"));
    } else if error.code == "email" {
        require(EXAMPLE, &text, &"name@example.com");
    } else if error.code == "url" {
        require(EXAMPLE, &text, &"http://example.test/a");
    }
}
