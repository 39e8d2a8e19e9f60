//! The header by which an agent acknowledges a tagged request.

use ahash::AHashSet;
use spanfuzz_observation::Trace;

/// An acknowledgement is forgotten once between one and two times this many others have come since its last use.
const GENERATION_SIZE: usize = 1 << 16;

/// The acknowledgements that earlier responses have carried. A cache stores the header with the response and sends
/// it again, but the report that it promises comes only once.
#[derive(Default)]
pub(crate) struct UsedAcks {
    current: AHashSet<u64>,
    previous: AHashSet<u64>,
}

impl UsedAcks {
    /// Records an acknowledgement. Returns whether it is new.
    pub(crate) fn insert(&mut self, ack: u64) -> bool {
        if self.current.len() >= GENERATION_SIZE {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
        }
        self.current.insert(ack) && !self.previous.contains(&ack)
    }

    /// Records the acknowledgements of the calls between services.
    pub(crate) fn insert_calls(&mut self, trace: &Trace) {
        for call in trace.spans.iter().flat_map(|span| &span.calls).filter(|call| call.ack != 0) {
            self.insert(call.ack);
        }
    }

    /// Removes from a trace's calls the acknowledgements that an earlier trace had.
    pub(crate) fn discard_from_calls(&mut self, trace: &mut Trace) {
        for call in trace.spans.iter_mut().flat_map(|span| &mut span.calls) {
            if self.current.contains(&call.ack) || self.previous.contains(&call.ack) {
                self.insert(std::mem::take(&mut call.ack));
            }
        }
    }
}

/// Returns the IDs of the spans that a response's headers announce. A proxy may have joined several in one header.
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
    fn acknowledgements_may_repeat_and_be_joined() {
        let headers =
            [("Spanfuzz-Ack", "0a, 0b"), ("etag", "0c"), ("spanfuzz-ack", "what"), ("spanfuzz-ack", "0d")];
        let headers = headers.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        assert_eq!(acknowledged(headers), [10, 11, 13]);
    }

    #[test]
    fn an_acknowledgement_that_keeps_coming_is_never_new_again() {
        let mut used = UsedAcks::default();
        assert!(used.insert(1) && used.insert(2));
        for ack in 3..4 * GENERATION_SIZE as u64 {
            assert!(used.insert(ack) && (ack % 1000 != 0 || !used.insert(1)));
        }
        assert!(used.insert(2), "memory is bounded");
    }
}
