//! Reads how long a response asks us to wait: HTTP's Retry-After, and gRPC's pushback and `RetryInfo`.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use prost::Message;
use prost_types::Any;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Operation, Value, time};
use spanfuzz_observation::{Exchange, Observation};

const RETRY_INFO: &str = "/google.rpc.RetryInfo";

/// `google.rpc.Status`. It and `RetryInfo` have only the fields that lead to the delay.
#[derive(Message)]
struct RpcStatus {
    #[prost(message, repeated, tag = 3)]
    details: Vec<Any>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = 1)]
    retry_delay: Option<prost_types::Duration>,
}

/// The wait that an exchange's response asks for, unless the run itself may have caused that or the wait is for
/// another operation.
pub fn trusted_wait(exchange: &Exchange, run: &Observation) -> Option<Duration> {
    let Exchange { step, request, response: Ok(response), .. } = exchange else { return None };
    let wait = requested_wait(response)?;
    let is_untrusted = run.exchanges.iter().any(|it| may_dictate(&it.request, response.status))
        || (step.protocol.method().is_none() && has_left_operation(request, &step.operation));
    if is_untrusted { None } else { Some(wait) }
}

fn requested_wait(response: &Response) -> Option<Duration> {
    let header = |name| response.header(name)?.as_str().map(str::trim);
    let date = |text: &str| if text.ends_with(" GMT") { time::parse(&Value::text(text)) } else { None };
    let time_until = |text| {
        // The response's own date is preferred, since our clock may differ from the service's.
        let our_time = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let wait = date(text)? - header("date").and_then(date).unwrap_or_else(our_time);
        Some(Duration::from_millis(wait.max(0) as u64))
    };
    header("retry-after")
        .and_then(|text| parse_duration(text, 1.0).or_else(|| time_until(text)))
        .or_else(|| parse_duration(header("grpc-retry-pushback-ms")?, 1e-3))
        .or_else(|| retry_info(header("grpc-status-details-bin")?))
}

/// Whether a request contains the status or the header's name, as one that sets up a mock or gets echoed does.
fn may_dictate(request: &Request, status: u16) -> bool {
    let status = status.to_string();
    let dictates = |text: &[u8]| {
        text.windows(11).any(|word| word.eq_ignore_ascii_case(b"retry-after"))
            || text.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word == status.as_bytes())
    };
    dictates(&request.target) || request.body.as_deref().is_some_and(dictates)
}

/// Whether a mutation has changed the method or a fixed segment of an HTTP request's path.
fn has_left_operation(request: &Request, operation: &Operation) -> bool {
    let is_fixed =
        |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_sent = |word: &str| request.path().split(|&byte| byte == b'/').any(|sent| sent == word.as_bytes());
    request.method != *operation.method() || !operation.path().split('/').filter(is_fixed).all(is_sent)
}

/// Parses a plain decimal number of units.
fn parse_duration(text: &str, seconds_per_unit: f64) -> Option<Duration> {
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    Some(Duration::try_from_secs_f64(text.parse::<f64>().ok()? * seconds_per_unit).unwrap_or(Duration::MAX))
}

fn retry_info(details: &str) -> Option<Duration> {
    let status = RpcStatus::decode(&*STANDARD_NO_PAD.decode(details.trim_end_matches('=')).ok()?).ok()?;
    let detail = status.details.iter().rfind(|detail| detail.type_url.ends_with(RETRY_INFO))?;
    RetryInfo::decode(&*detail.value).ok()?.retry_delay?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(headers: &[(&str, &str)]) -> Option<f64> {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        requested_wait(&Response { status: 429, headers, body: "".into() }).map(|wait| wait.as_secs_f64())
    }

    /// RESOURCE_EXHAUSTED, with a delay of 2.5 seconds.
    fn status() -> Vec<u8> {
        [
            b"\x08\x08\x1a\x36\x0a\x28type.googleapis.com",
            RETRY_INFO.as_bytes(),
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
    fn a_request_leaves_its_operation_by_its_method_or_a_fixed_segment() {
        let has_left = |method, path| {
            let tree = Value::map([("method", Value::text(method)), ("path", Value::text(path))]);
            has_left_operation(&Request::from_tree(&tree), &"GET /orders/{id}/lines".into())
        };
        assert!(!has_left("GET", "/base/orders/7/lines?page=2"));
        assert!(has_left("PUT", "/orders/7/lines") && has_left("GET", "/orders/7/export"));
    }

    #[test]
    fn a_request_that_contains_the_status_or_the_header_may_have_dictated_it() {
        let request = |body: &str| Request::from_tree(&Value::map([("body", Value::text(body))]));
        assert!(may_dictate(&request(r#"{"status":429}"#), 429) && may_dictate(&request("RETRY-AFTER"), 503));
        assert!(!may_dictate(&request(r#"{"id":"a429","n":14290}"#), 429));
    }
}
