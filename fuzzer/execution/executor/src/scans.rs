//! Finds the stored values that a request's comparisons reveal.
//!
//! A place in the code that compares one text with several others is searching a table. Its rows may be other people's.

use ahash::{AHashMap, AHashSet};
use memchr::memmem;
use spanfuzz_observation::Comparison;

/// Returns the texts that were searched through, except for those that are in one of the `sent` parts of the request.
pub fn scanned_values<'a>(comparisons: &'a [Comparison], sent: &[&[u8]]) -> Vec<&'a [u8]> {
    let mut searches: AHashMap<(u64, &[u8]), AHashSet<&[u8]>> = AHashMap::new();
    for comparison @ Comparison { site, left, right, .. } in comparisons {
        if !comparison.is_of_numbers() {
            searches.entry((*site, left)).or_default().insert(right);
            searches.entry((*site, right)).or_default().insert(left);
        }
    }
    let rows = searches.into_values().filter(|rows| rows.len() > 1).flatten();
    rows.filter(|row| sent.iter().all(|part| memmem::find(part, row).is_none())).collect()
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::ComparisonKind;

    use super::*;

    #[test]
    fn only_a_search_through_several_values_that_we_did_not_send_counts() {
        let comparisons =
            [(1, "ada", "mine"), (1, "bob", "mine"), (2, "mine", "key"), (3, "p", "x"), (3, "q", "x")].map(
                |(site, left, right)| Comparison {
                    site,
                    test: ComparisonKind::Strings,
                    left: left.into(),
                    right: right.into(),
                },
            );
        let mut found = scanned_values(&comparisons, &[b"mine", b"p,q"]);
        found.sort();
        assert_eq!(found, [b"ada", b"bob"]);
    }
}
