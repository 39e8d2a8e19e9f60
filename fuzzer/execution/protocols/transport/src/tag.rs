//! The tag that a request carries, so that agents can attribute coverage to it.

use spanfuzz_observation::ROOT_CALL;

#[derive(Clone, Copy, Debug)]
pub struct Tag {
    /// Identifies the fuzzer's client, to which the agents send their reports.
    pub prefix: u64,
    pub serial: u64,
    pub flags: TraceFlags,
}

/// Optional data that a tag asks the agents to report.
#[derive(Clone, Copy, Debug, Default)]
pub struct TraceFlags {
    pub comparisons: bool,
    pub payloads: bool,
}

impl TraceFlags {
    pub fn bits(self) -> u8 {
        u8::from(self.comparisons) | u8::from(self.payloads) << 1
    }
}

impl Tag {
    /// Returns the tag as HTTP/1.1 header lines.
    pub fn header_lines(self) -> Vec<u8> {
        let (prefix, serial, call) = (hex(self.prefix), hex(self.serial), hex(ROOT_CALL));
        let mut lines = Vec::with_capacity(144);
        for (start, flags) in [(&b"traceparent: 00-"[..], 0), (b"baggage: spanfuzz=", self.flags.bits())] {
            for piece in [start, &prefix, &serial, b"-", &call, b"-0", &[b'0' + flags], b"\r\n"] {
                lines.extend_from_slice(piece);
            }
        }
        lines
    }

    /// Returns the tag as header names and values, for the other protocols.
    pub fn headers(self) -> [(&'static str, String); 2] {
        let ids = format!("{:016x}{:016x}-{ROOT_CALL:016x}", self.prefix, self.serial);
        [
            ("traceparent", format!("00-{ids}-00")),
            ("baggage", format!("spanfuzz={ids}-{:02x}", self.flags.bits())),
        ]
    }
}

fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize & 15])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tag_is_an_unsampled_traceparent_and_one_baggage_member() {
        let flags = TraceFlags { comparisons: false, payloads: true };
        let tag = Tag { prefix: 0x0123_4567_89ab_cdef, serial: 0xff, flags };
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
}
