//! Recognises gRPC calls, and maps their status codes to HTTP statuses.

use crate::headers::Headers;

/// The status of a call that ends before its trailers.
pub const CANCELLED: u16 = 499;

/// This excludes gRPC-Web, whose trailers are in its body.
pub fn is_call(headers: &dyn Headers) -> bool {
    let subtype = headers.value("content-type", 0).and_then(|value| value.strip_prefix(b"application/grpc"));
    matches!(subtype, Some([] | [b'+' | b';', ..]))
}

/// Reads the status from the trailers, or from the headers of a trailers-only response.
pub fn status(metadata: &dyn Headers) -> Option<u16> {
    Some(match metadata.value("grpc-status", 0)? {
        b"0" => 200,
        b"3" | b"9" | b"11" => 400,
        b"16" => 401,
        b"7" => 403,
        b"5" => 404,
        b"12" => 405,
        b"6" | b"10" => 409,
        b"8" => 429,
        b"1" => CANCELLED,
        b"14" => 503,
        b"4" => 504,
        _ => 500,
    })
}

/// Returns the status of a response whose trailers may not have arrived yet.
pub fn status_so_far(status: u16, headers: &dyn Headers) -> u16 {
    self::status(headers).unwrap_or(if status == 200 { CANCELLED } else { status })
}

/// Returns as much of the first message as the body contains, unless it is compressed.
pub fn first_message(body: &[u8]) -> &[u8] {
    let Some((&[0, length @ ..], rest)) = body.split_first_chunk::<5>() else { return &[] };
    rest.get(..u32::from_be_bytes(length) as usize).unwrap_or(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_message_is_found_wherever_the_body_is_cut() {
        let body = b"\0\0\0\0\x03one\0\0\0\0\x03two";
        for end in 0..=body.len() {
            assert_eq!(first_message(&body[..end]), &b"one"[..end.clamp(5, 8) - 5]);
        }
        assert_eq!(first_message(b"\x01\0\0\0\x03zip"), b"");
    }
}
