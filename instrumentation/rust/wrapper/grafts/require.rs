//! Tells the agent what a library required of an input.

use core::fmt::Display;

// The protocol's kinds of requirement.
pub(crate) const PATTERN: u8 = 1;
pub(crate) const EXAMPLE: u8 = 2;
pub(crate) const RANGE: u8 = 3;

unsafe extern "Rust" {
    fn spanfuzz_require(kind: u8, value: &dyn Display, expected: &dyn Display);
}

/// The arguments are formatted only if the fuzzer has asked for comparisons.
pub(crate) fn require(kind: u8, value: &dyn Display, expected: &dyn Display) {
    // SAFETY: the agent declares its entry point as above.
    unsafe { spanfuzz_require(kind, value, expected) }
}
