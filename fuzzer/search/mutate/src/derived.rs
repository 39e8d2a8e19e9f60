//! Fields that must equal a value which the service computes from other fields, such as checksums and totals.
//!
//! As in Redqueen, the computation is never learned. A mutant is sent once to see what the service compares the field
//! with, and again with that value.

use spanfuzz_ir::Value;
use spanfuzz_observation::Comparison;

use crate::Field;
use crate::sonar::with_operand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Derived {
    pub field: Field,
    /// The site of the check.
    pub comparison: u64,
    /// Whether the field is the check's left operand.
    is_left: bool,
}

impl Derived {
    /// Looks for a check that the node has `passed`, and that `failed` when only another field was changed.
    pub fn find(field: Field, node: &Value, passed: &[Comparison], failed: &[Comparison]) -> Option<Self> {
        let is_of_node = |it: &&Comparison| {
            it.left == it.right && with_operand(node, it.test, &it.left, &it.left).is_some()
        };
        passed.iter().filter(is_of_node).find_map(|check| {
            // A search also compares one value with others, but it does so several times.
            let mut same_site = failed.iter().filter(|it| it.site == check.site);
            let changed = same_site.next().filter(|it| it.left != it.right && same_site.next().is_none())?;
            let is_left = changed.left == check.left;
            (is_left || changed.right == check.left).then_some(Self {
                field,
                comparison: check.site,
                is_left,
            })
        })
    }

    /// If the check has failed, returns the value that would have passed it.
    pub fn repair(&self, node: &Value, seen: &[Comparison]) -> Option<Value> {
        seen.iter().filter(|it| it.site == self.comparison && it.left != it.right).find_map(|check| {
            let (own, wanted) =
                if self.is_left { (&check.left, &check.right) } else { (&check.right, &check.left) };
            with_operand(node, check.test, own, wanted)
        })
    }
}

#[cfg(test)]
mod tests {
    use spanfuzz_observation::ComparisonKind::{self, Integers, Strings};

    use super::*;

    #[test]
    fn a_checksum_is_recognised_and_repaired_in_its_own_encoding() {
        let cases: [(ComparisonKind, Value, [&[u8]; 2], &str); 5] = [
            (Integers, Value::Integer(70), [b"70", b"81"], "81"),
            (Integers, Value::text("00ff"), [b"255", b"4096"], "1000"),
            (Strings, Value::text("ab12"), [b"ab12", b"cd34"], "cd34"),
            (Strings, Value::text("c0ffee"), [b"\xc0\xff\xee", b"\x01\x02\x03"], "010203"),
            (Strings, Value::text("wP/u"), [b"\xc0\xff\xee", b"\x01\x02\x03"], "AQID"),
        ];
        for (test, node, [old, new], wanted) in cases {
            let check =
                |computed: &[u8]| [Comparison { site: 7, test, left: computed.into(), right: old.into() }];
            let derived = Derived::find(Field::default(), &node, &check(old), &check(new)).unwrap();
            assert_eq!(derived.repair(&node, &check(new)).unwrap().to_text(), *wanted);
            assert_eq!(derived.repair(&node, &check(old)), None);
            assert_eq!(Derived::find(Field::default(), &Value::Integer(5), &check(old), &check(new)), None);
        }
    }
}
