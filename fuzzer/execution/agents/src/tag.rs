//! The tag on a request, and the acknowledgement on its response.

use spanfuzz_observation::ROOT_CALL;

#[derive(Clone, Copy, Debug)]
pub struct Tag {
    /// Names the subscriber.
    pub prefix: u64,
    pub serial: u64,
    pub ask: TraceFlags,
}

/// What a tag asks the agents to report, besides what they always do.
#[derive(Clone, Copy, Debug, Default)]
pub struct TraceFlags {
    pub comparisons: bool,
    pub payloads: bool,
}

impl TraceFlags {
    pub(crate) fn flags(self) -> u8 {
        u8::from(self.comparisons) | u8::from(self.payloads) << 1
    }
}

impl Tag {
    /// The tag as HTTP header lines.
    pub fn header_lines(self) -> Vec<u8> {
        let (prefix, serial, call) = (hex(self.prefix), hex(self.serial), hex(ROOT_CALL));
        let mut lines = Vec::with_capacity(144);
        for (start, flags) in [(&b"traceparent: 00-"[..], 0), (b"baggage: spanfuzz=", self.ask.flags())] {
            for piece in [start, &prefix, &serial, b"-", &call, b"-0", &[b'0' + flags], b"\r\n"] {
                lines.extend_from_slice(piece);
            }
        }
        lines
    }

    /// The same by name and value, for the other protocols.
    pub fn headers(self) -> [(&'static str, String); 2] {
        let ids = format!("{:016x}{:016x}-{ROOT_CALL:016x}", self.prefix, self.serial);
        [
            ("traceparent", format!("00-{ids}-00")),
            ("baggage", format!("spanfuzz={ids}-{:02x}", self.ask.flags())),
        ]
    }
}

fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize & 15])
}

/// The spans that a response's headers promise. A proxy may have joined several in one header.
pub fn acknowledged<'a>(headers: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<u64> {
    let values =
        headers.filter(|(name, _)| name.eq_ignore_ascii_case(b"spanfuzz-ack")).map(|(_, value)| value);
    let items = values.flat_map(|value| value.split(|&byte| byte == b','));
    items.filter_map(|item| u64::from_str_radix(str::from_utf8(item).ok()?.trim(), 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_is_an_unsampled_traceparent_and_one_baggage_member() {
        let ask = TraceFlags { comparisons: false, payloads: true };
        let tag = Tag { prefix: 0x0123_4567_89ab_cdef, serial: 0xff, ask };
        let lines = tag.header_lines();
        assert_eq!(
            tag.headers().map(|(name, value)| format!("{name}: {value}\r\n")).concat().as_bytes(),
            lines
        );
        assert_eq!(
            String::from_utf8(lines).unwrap(),
            "traceparent: 00-0123456789abcdef00000000000000ff-0000000000000001-00\r\n\
             baggage: spanfuzz=0123456789abcdef00000000000000ff-0000000000000001-02\r\n"
        );
    }

    #[test]
    fn acknowledgements_may_repeat_and_be_joined() {
        let headers =
            [("Spanfuzz-Ack", "0a, 0b"), ("etag", "0c"), ("spanfuzz-ack", "what"), ("spanfuzz-ack", "0d")];
        let headers = headers.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        assert_eq!(acknowledged(headers), [10, 11, 13]);
    }
}
