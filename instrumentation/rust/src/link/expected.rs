//! The messages that a fuzzer has announced, because they cannot carry a tag.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::tag::Tag;

const MAX_EXPECTED: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(5);

/// The digest, tag and deadline of each message, oldest first.
#[derive(Default)]
pub struct Expected(VecDeque<(u64, Tag, Instant)>);

impl Expected {
    pub fn add(&mut self, digest: u64, tag: Tag, now: Instant) {
        if self.0.len() == MAX_EXPECTED {
            self.0.pop_front();
        }
        self.0.push_back((digest, tag, now + PATIENCE));
    }

    /// `digest` is only called if some message is expected.
    pub fn take(&mut self, digest: impl FnOnce() -> u64, now: Instant) -> Option<Tag> {
        self.0.drain(..self.0.partition_point(|(_, _, deadline)| *deadline < now));
        let digest = (!self.0.is_empty()).then(digest)?;
        let at = self.0.iter().position(|entry| entry.0 == digest)?;
        self.0.remove(at).map(|(_, tag, _)| tag)
    }
}

/// Computes the FNV-1a hash that the protocol specifies.
pub fn digest(topic: &[u8], payload: &[u8]) -> u64 {
    let bytes = topic.iter().chain(&[0]).chain(payload);
    bytes.fold(0xcbf29ce484222325, |sum, byte| (sum ^ u64::from(*byte)).wrapping_mul(0x100000001b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_digests_are_used_in_order_each_once_and_not_for_ever() {
        let mut expected = Expected::default();
        let now = Instant::now();
        for serial in 0..=MAX_EXPECTED as u64 {
            expected.add(serial.min(3), Tag { prefix: 1, serial, call: 1, flags: 0 }, now);
        }
        let mut take = |digest, now| expected.take(|| digest, now).map(|tag| tag.serial);
        assert_eq!([0, 3, 3, 1, 1].map(|digest| take(digest, now)), [None, Some(3), Some(4), Some(1), None]);
        assert_eq!(take(3, now + 2 * PATIENCE), None);
        assert_eq!(digest(b"a/b", b"hello"), 0x71521fa7f169d891);
    }
}
