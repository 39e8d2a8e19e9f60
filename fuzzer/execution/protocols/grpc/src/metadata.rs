//! Converts a step's headers to gRPC metadata.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use spanfuzz_ir::Text;
use spanfuzz_ir::http::is_reserved;
use spanfuzz_protobuf::message::{BASE64, Validity};

/// Libraries accept 8 KiB. Beyond that, some close the connection, which all calls share.
const MAX_BYTES: usize = 7 << 10;

/// The number of bytes that HTTP/2 adds to the size of each header.
const OVERHEAD: usize = 32;

const NOT_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Metadata {
    pub map: HeaderMap,
    pub deadline: Option<Duration>,
    pub gzip: bool,
    pub validity: Validity,
}

impl Metadata {
    /// Bytes that are not allowed in metadata are percent-encoded. Headers that do not fit are left out.
    pub fn new(headers: &[(Text, Text)], tag: &[(&str, String)]) -> Self {
        let mut map = HeaderMap::with_capacity(headers.len() + 4);
        map.insert("content-type", HeaderValue::from_static("application/grpc"));
        map.insert("te", HeaderValue::from_static("trailers"));
        let tag = tag.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        // Credentials are the last headers, and reversing the order makes sure that they fit.
        let own = headers.iter().rev().map(|(name, value)| (&**name, &**value)).filter(|(name, _)| {
            let is_ours = |ours: &str| name.eq_ignore_ascii_case(ours.as_bytes());
            !is_reserved(name) && !["content-type", "proxy-connection"].into_iter().any(is_ours)
        });
        let mut remaining = MAX_BYTES;
        for (name, value) in tag.chain(own) {
            let name = percent_encode(name, NOT_IN_NAME).to_string();
            let value = percent_encode(value.trim_ascii(), CONTROLS).to_string();
            if let Some(left) = remaining.checked_sub(name.len() + value.len() + OVERHEAD)
                && let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
            {
                map.append(name, value);
                remaining = left;
            }
        }
        let deadline =
            map.get_all("grpc-timeout").iter().filter_map(|value| parse_timeout(value.as_bytes())).min();
        let gzip = map.get("grpc-encoding").is_some_and(|name| name == "gzip");
        let validity = map.iter().map(|(name, value)| validity(name.as_str(), value.as_bytes())).max();
        Self { deadline, gzip, validity: validity.unwrap_or_default(), map }
    }
}

fn validity(name: &str, value: &[u8]) -> Validity {
    let is_base64 = || !value.contains(&b'-') && !value.contains(&b'_') && BASE64.decode(value).is_some();
    match name {
        "grpc-timeout" if parse_timeout(value).is_none() => Validity::Invalid,
        _ if name.ends_with("-bin") && !is_base64() => Validity::Invalid,
        _ if name.contains('%') => Validity::Doubtful,
        _ => Validity::Valid,
    }
}

/// Parses a `grpc-timeout` value: up to eight digits, followed by a unit.
fn parse_timeout(text: &[u8]) -> Option<Duration> {
    let (unit, digits) = text.split_last()?;
    if digits.len() > 8 || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let count: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metadata(headers: &[(&str, &str)]) -> Metadata {
        let headers: Vec<_> = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Metadata::new(&headers, &[("baggage", "spanfuzz=1".into())])
    }

    #[test]
    fn headers_cannot_touch_the_tag_or_crowd_out_a_credential() {
        let long = "x".repeat(5000);
        let headers = [("Baggage", "a"), ("Content-Type", "b"), (":Path", "c\r\né"), ("filler", &long)];
        let Metadata { map, .. } = metadata(&[&headers[..], &[("Authorization", &long)]].concat());
        let names: Vec<_> = map.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names, ["content-type", "te", "baggage", "authorization", "%3apath"]);
        assert_eq!(map["%3apath"], "c%0D%0A%C3%A9");
    }

    #[test]
    fn a_timeout_sets_a_deadline_unless_it_is_malformed() {
        assert_eq!(metadata(&[("grpc-timeout", "250m")]).deadline, Some(Duration::from_millis(250)));
        for timeout in ["", "S", "5", "-5S", "+5S", "123456789S", "5s"] {
            let Metadata { deadline, validity, .. } = metadata(&[("grpc-timeout", timeout)]);
            assert_eq!((deadline, validity), (None, Validity::Invalid), "{timeout}");
        }
    }
}
