//! What a value could select or switch on, whichever field it is in.

use spanfuzz_api::shape::is_integer_limit;
use spanfuzz_ir::Value;

/// People give no longer names to their objects.
const LONGEST_NAME: usize = 96;

/// Whether a value equals nobody's key, and is not a wildcard or an operator either. Such values find faults. An
/// empty text, null and zero do not qualify, since many services read them as "any".
pub fn matches_nothing(value: &Value) -> bool {
    match value.bare() {
        Value::Null | Value::Bool(_) | Value::List(_) | Value::Map(_) => false,
        Value::Integer(number) if *number < 0 => true,
        other => {
            let text = other.bytes();
            let has_pattern = text.iter().any(|byte| b"*%|,".contains(byte));
            // A lenient service trims a text, cuts it at a control character, or reads a number from its start.
            let start = text.trim_ascii().split(u8::is_ascii_control).next().unwrap_or_default();
            let is_number = start.first().is_some_and(u8::is_ascii_digit);
            let is_odd = start.len() > LONGEST_NAME || start.iter().any(|byte| b"<>`${}".contains(byte));
            is_integer_limit(&text) || (is_odd && !is_number && !has_pattern)
        }
    }
}

/// Whether a value leaves an option off. A text does not, since many languages take `"false"` as true.
pub fn is_off(value: &Value) -> bool {
    matches!(value.bare(), Value::Null | Value::Bool(false) | Value::Integer(0))
}

/// Whether a value is `true`, in any of its usual spellings but the number 1.
pub fn is_true(value: &Value) -> bool {
    let text = value.bytes();
    [&b"true"[..], b"yes", b"on"].iter().any(|word| text.trim_ascii().eq_ignore_ascii_case(word))
}

pub fn is_text(value: &Value) -> bool {
    matches!(value.bare(), Value::Text(_) | Value::Bytes(_) | Value::Encoded(_))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_no_lenient_service_matches_count_as_matching_nothing() {
        let long = "x".repeat(200);
        for text in ["<b>", "${a}", &long, "2147483647"] {
            assert!(matches_nothing(&Value::text(text)), "{text}");
        }
        for text in [
            "",
            " ",
            "*",
            "ada",
            "0",
            "41<",
            &format!("ada\0{long}"),
            &format!("{long}|ada"),
            &" ".repeat(200),
        ] {
            assert!(!matches_nothing(&Value::text(text)), "{text}");
        }
        assert!(matches_nothing(&Value::Integer(-1)) && !matches_nothing(&Value::Null));
    }
}
