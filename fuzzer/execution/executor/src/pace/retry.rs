//! Reads how long an answer asks us to wait: HTTP's Retry-After, and gRPC's pushback and `RetryInfo`.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Value, time};

const RETRY_INFO: &[u8] = b"/google.rpc.RetryInfo";

pub fn asked_wait(response: &Response) -> Option<Duration> {
    let header = |name| response.header(name)?.as_str().map(str::trim);
    let date = |text: &str| text.ends_with(" GMT").then(|| time::parse(&Value::text(text)))?;
    let until = |text| {
        // The service's own clock, since ours may differ.
        let ours = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let wait = date(text)? - header("date").and_then(date).unwrap_or_else(ours);
        Some(Duration::from_millis(wait.max(0) as u64))
    };
    (header("retry-after").and_then(|text| amount(text, 1.0).or_else(|| until(text))))
        .or_else(|| amount(header("grpc-retry-pushback-ms")?, 1e-3))
        .or_else(|| retry_info(header("grpc-status-details-bin")?))
}

/// Whether a request names the status or the header, as one does that sets up a mock or is echoed.
pub fn may_dictate(request: &Request, status: u16) -> bool {
    let status = status.to_string();
    let dictates = |text: &[u8]| {
        text.windows(11).any(|word| word.eq_ignore_ascii_case(b"retry-after"))
            || text.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word == status.as_bytes())
    };
    dictates(&request.target) || request.body.as_deref().is_some_and(dictates)
}

/// Whether a mutation has led an HTTP request away from its operation, whose limit its answer then is not.
pub fn has_strayed(request: &Request, operation: &str) -> bool {
    let mut words = operation.split(' ');
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_fixed =
        |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_sent = |word: &str| request.path().split(|&byte| byte == b'/').any(|sent| sent == word.as_bytes());
    request.method != *method || !path.split('/').filter(is_fixed).all(is_sent)
}

fn amount(text: &str, seconds_each: f64) -> Option<Duration> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = text.parse::<f64>().ok().filter(|_| is_plain)? * seconds_each;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// In a `google.rpc.Status`, the name of a detail's type is followed by its value. This one holds a duration.
fn retry_info(details: &str) -> Option<Duration> {
    let status = STANDARD_NO_PAD.decode(details.trim_end_matches('=')).ok()?;
    let detail = &status[memmem::rfind(&status, RETRY_INFO)? + RETRY_INFO.len()..];
    let [0x12, _, 0x0a, length, rest @ ..] = detail else { return None };
    let mut fields = rest.get(..usize::from(*length))?;
    let mut field = |tag| {
        let Some(varint) = fields.strip_prefix(&[tag]) else { return Some(0) };
        let (digits, rest) = varint.split_at(varint.iter().take(9).position(|byte| *byte < 0x80)? + 1);
        fields = rest;
        Some(digits.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    };
    Duration::from_secs(field(0x08)?).checked_add(Duration::from_nanos(field(0x10)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(headers: &[(&str, &str)]) -> Option<f64> {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        asked_wait(&Response { status: 429, headers, body: "".into() }).map(|wait| wait.as_secs_f64())
    }

    /// RESOURCE_EXHAUSTED, with a delay of 2.5 seconds.
    fn status() -> Vec<u8> {
        [
            b"\x08\x08\x1a\x36\x0a\x28type.googleapis.com",
            RETRY_INFO,
            b"\x12\x0a\x0a\x08\x08\x02\x10\x80\xca\xb5\xee\x01",
        ]
        .concat()
    }

    #[test]
    fn every_spelling_of_a_wait_is_read() {
        let date = ("Date", "Sun, 06 Nov 1994 08:49:37 GMT");
        assert_eq!([" 7 ", "0.5"].map(|text| wait(&[("Retry-After", text)])), [Some(7.0), Some(0.5)]);
        assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:50:07 GMT"), date]), Some(30.0));
        assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:50:07 GMT")]), Some(0.0));
        assert!(wait(&[("retry-after", "Fri, 31 Dec 9999 23:59:59 GMT")]) > Some(1e9));
        assert!(wait(&[("retry-after", &"9".repeat(400))]) > Some(1e9));
        assert_eq!(wait(&[("grpc-retry-pushback-ms", "250")]), Some(0.25));
        assert_eq!(wait(&[("grpc-status-details-bin", &STANDARD_NO_PAD.encode(status()))]), Some(2.5));
        for text in ["", "-1", "soon", "NaN", "inf", "1e9", "."] {
            assert_eq!(wait(&[("retry-after", text), ("grpc-retry-pushback-ms", text)]), None, "{text}");
        }
    }

    #[test]
    fn damaged_details_give_a_wait_or_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut damaged = || {
            let mut bytes = status();
            let place = rng.usize(bytes.len() - 12..bytes.len());
            bytes.splice(place..=place, vec![rng.u8(..); rng.usize(..12)]);
            retry_info(&STANDARD_NO_PAD.encode(bytes))
        };
        assert!((1..5000).contains(&(0..5000).filter_map(|_| damaged()).count()));
    }

    #[test]
    fn a_request_strays_by_its_method_or_by_a_fixed_part_of_its_path() {
        let strays = |method, path| {
            let tree = Value::map([("method", Value::text(method)), ("path", Value::text(path))]);
            has_strayed(&Request::from_tree(&tree), "GET /orders/{id}/lines")
        };
        assert!(!strays("GET", "/base/orders/7/lines?page=2"));
        assert!(strays("PUT", "/orders/7/lines") && strays("GET", "/orders/7/export"));
    }

    #[test]
    fn a_request_that_names_the_refusal_may_have_dictated_it() {
        let request = |body: &str| Request::from_tree(&Value::map([("body", Value::text(body))]));
        assert!(may_dictate(&request(r#"{"status":429}"#), 429) && may_dictate(&request("RETRY-AFTER"), 503));
        assert!(!may_dictate(&request(r#"{"id":"a429","n":14290}"#), 429));
    }
}
