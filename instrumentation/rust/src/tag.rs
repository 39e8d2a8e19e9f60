//! The tag that marks a fuzzer's request, and the acknowledgement in its response.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::headers::Headers;

const DIGITS: &[u8; 16] = b"0123456789abcdef";

const BAGGAGE: &str = "baggage";
const TRACEPARENT: &str = "traceparent";
const ACK: &str = "spanfuzz-ack";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tag {
    pub prefix: u64,
    pub serial: u64,
    pub call: u64,
    pub flags: u8,
}

impl Tag {
    pub const COMPARISONS: u8 = 1;
    pub const PAYLOADS: u8 = 2;

    pub fn read(headers: &dyn Headers) -> Option<Self> {
        Self::find(baggage(headers))
    }

    /// Searches the values of all `baggage` headers or properties for a tag.
    pub fn find<'a>(baggage: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let value = members(baggage).find_map(own_value)?;
        let (value, properties) = value.trim_ascii_start().split_at_checked(52)?;
        if !matches!(properties.trim_ascii_start(), [] | [b';', ..]) || value[32] != b'-' || value[49] != b'-'
        {
            return None;
        }
        Some(Self {
            prefix: from_hex(&value[..16])?,
            serial: from_hex(&value[16..32])?,
            call: from_hex(&value[33..49]).filter(|call| *call != 0)?,
            flags: from_hex(&value[50..])? as u8,
        })
    }

    /// Adds the tag to the headers, and keeps whatever a tracing library wrote there.
    pub fn write(self, headers: &mut dyn Headers) {
        let value = self.join(baggage(headers));
        headers.set(BAGGAGE, &value);
        if headers.value(TRACEPARENT, 0).is_none() {
            headers.set(TRACEPARENT, format!("00-{}-00", self.ids()).as_bytes());
        }
    }

    /// Returns one header value that has this tag and the other members of `baggage`.
    pub fn join<'a>(self, baggage: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        let others = members(baggage).filter(|member| !member.is_empty() && own_value(member).is_none());
        let mut value: Vec<u8> = others.flat_map(|member| member.iter().chain(b",")).copied().collect();
        value.extend(format!("spanfuzz={}-{:02x}", self.ids(), self.flags).as_bytes());
        value
    }

    fn ids(self) -> String {
        format!("{:016x}{:016x}-{:016x}", self.prefix, self.serial, self.call)
    }
}

pub fn write_ack(headers: &mut dyn Headers, span: u64) {
    let digits: [u8; 16] = std::array::from_fn(|at| DIGITS[(span >> (60 - 4 * at)) as usize & 15]);
    headers.set(ACK, &digits);
}

/// Removes the acknowledgement from the headers, and returns its span ID, or 0 if there is none.
pub fn take_ack(headers: &mut dyn Headers) -> u64 {
    let span = headers.value(ACK, 0).filter(|value| value.len() == 16).and_then(from_hex);
    headers.delete(ACK);
    span.unwrap_or(0)
}

/// Returns an ID for a span or a call. IDs start from a random value, and are never 0.
pub fn new_id() -> u64 {
    static NEXT: LazyLock<AtomicU64> =
        LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(0) / 2 + 1));
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn baggage(headers: &dyn Headers) -> impl Iterator<Item = &[u8]> {
    (0..).map_while(|skipped| headers.value(BAGGAGE, skipped))
}

fn members<'a>(baggage: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    baggage.flat_map(|value| value.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

fn own_value(member: &[u8]) -> Option<&[u8]> {
    member.strip_prefix(b"spanfuzz")?.trim_ascii_start().strip_prefix(b"=")
}

fn from_hex(digits: &[u8]) -> Option<u64> {
    const NO_DIGIT: u8 = 0xff;
    /// This is a lookup table, because branches on the random digits of an ID would be mispredicted.
    static VALUES: [u8; 256] = {
        let mut values = [NO_DIGIT; 256];
        let mut value = 0;
        while value < 16 {
            values[DIGITS[value] as usize] = value as u8;
            values[DIGITS[value].to_ascii_uppercase() as usize] = value as u8;
            value += 1;
        }
        values
    };
    let values = digits.iter().map(|digit| VALUES[usize::from(*digit)]);
    let (sum, all) = values.fold((0, 0), |(sum, all), value| (sum << 4 | u64::from(value), all | value));
    (all != NO_DIGIT).then_some(sum)
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, HeaderValue};

    use super::*;

    const MEMBER: &str = "spanfuzz=0123456789abcdeffedcba9876543210-00000000000000c1-80";
    const TAG: Tag = Tag { prefix: 0x0123456789abcdef, serial: 0xfedcba9876543210, call: 0xc1, flags: 0x80 };

    fn baggage(values: &[&str]) -> HeaderMap {
        values
            .iter()
            .map(|value| {
                (http::HeaderName::from_static(BAGGAGE), HeaderValue::from_bytes(value.as_bytes()).unwrap())
            })
            .collect()
    }

    #[test]
    fn the_member_may_stand_anywhere() {
        assert_eq!(Tag::read(&baggage(&[MEMBER])), Some(TAG));
        assert_eq!(Tag::read(&baggage(&["a=1", &format!("b=2 , {MEMBER};p=q ,c=3")])), Some(TAG));
        assert_eq!(Tag::read(&baggage(&[&format!("not{MEMBER}")])), None);
        assert_eq!(Tag::read(&baggage(&[&MEMBER.replace("c1", "00")])), None);
    }

    #[test]
    fn writing_keeps_what_a_tracing_library_wrote() {
        let mut headers = baggage(&["a=1,spanfuzz=old", "b=2"]);
        TAG.write(&mut headers);
        assert_eq!(headers["baggage"], format!("a=1,b=2,{MEMBER}"));
        assert_eq!(headers["traceparent"], "00-0123456789abcdeffedcba9876543210-00000000000000c1-00");
        let theirs = headers["traceparent"].clone();
        Tag { call: 2, ..TAG }.write(&mut headers);
        assert_eq!(headers["traceparent"], theirs);
    }

    #[test]
    fn tags_and_acks_come_back_as_written() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut headers = HeaderMap::new();
        for _ in 0..1000 {
            let prefix = random.u64(..);
            let serial = random.u64(..);
            let call = random.u64(1..);
            let tag = Tag { prefix, serial, call, flags: random.u8(..) };
            tag.write(&mut headers);
            assert_eq!(Tag::read(&headers), Some(tag));
            write_ack(&mut headers, call);
            assert_eq!([take_ack(&mut headers), take_ack(&mut headers)], [call, 0]);
        }
    }

    #[test]
    fn a_damaged_member_is_not_a_tag() {
        for at in 0..MEMBER.len() {
            for filler in ["", "+", "é", "g", "00"] {
                let text = format!("{}{filler}{}", &MEMBER[..at], &MEMBER[at + 1..]);
                assert_eq!(Tag::read(&baggage(&[&text])), None, "{text}");
            }
        }
    }
}
