//! What is stored in place of a secret that a request needs, so that it can be put back later.
//!
//! A placeholder such as `*~k*****` is as long as its secret, since a service may compare lengths first. Its letter is a
//! checksum, which tells the secret from others of that length and is too short to guess the secret from.

use memchr::memmem;
use spanfuzz_ir::Sequence;
use xxhash_rust::xxh3::xxh3_64;

use crate::spans::{Span, count_while};
use crate::tree;

const START: &[u8] = b"*~";

pub(crate) const MIN_LENGTH: usize = 4;

pub(crate) fn of(secret: &[u8]) -> Vec<u8> {
    let mut placeholder = [START, &[b'a' + (xxh3_64(secret) % 26) as u8]].concat();
    placeholder.resize(secret.len().max(MIN_LENGTH), b'*');
    placeholder
}

pub(crate) fn find(text: &[u8]) -> Vec<Span> {
    let complete = |at: usize| match &text[at + START.len()..] {
        [b'a'..=b'z', rest @ ..] if rest.starts_with(b"*") => {
            Some(at..at + START.len() + 1 + count_while(rest, |byte| byte == b'*'))
        }
        _ => None,
    };
    memmem::find_iter(text, START).filter_map(complete).collect()
}

/// Whether a secret has been taken out of the sequence, and not put back.
pub fn is_in(sequence: &Sequence) -> bool {
    let mut leaves = sequence.steps.iter().flat_map(|step| tree::leaves(&step.request));
    leaves.any(|leaf| !find(&leaf).is_empty())
}
