//! Branch distance: moves the numbers of a request until the operands of a comparison meet.
//!
//! `variables` finds the numbers, and `descent` searches over them. Neither sends anything.

mod descent;
mod variables;

pub use descent::{Axis, Measure, Point, minimise};
use spanfuzz_observation::{Comparison, ComparisonKind};
pub use variables::Variables;

use crate::sonar::integer;

/// Returns the left operand minus the right one, for a comparison of numbers.
pub fn of(comparison: &Comparison) -> Option<f64> {
    let real = |bytes| str::from_utf8(bytes).ok()?.parse::<f64>().ok();
    let distance = if comparison.test == ComparisonKind::Integers {
        (integer(&comparison.left)? - integer(&comparison.right)?) as f64
    } else if comparison.test == ComparisonKind::Reals {
        real(&comparison.left)? - real(&comparison.right)?
    } else {
        return None;
    };
    distance.is_finite().then_some(distance)
}
