//! Orders fields that are the two ends of a range, such as `min_price` and `max_price`.

use spanfuzz_ir::guess::{HIGH, LOW};
use spanfuzz_ir::name::{is_among, words};
use spanfuzz_ir::{Mark, Text, Value};

use crate::schema::{Kind, number};

/// Raises each maximum that is below its minimum, which happens when only one of them has an example.
pub fn order_ranges(entries: &mut [(Text, Value)]) {
    let ends = |list: &str| -> Vec<(usize, Vec<String>, f64)> {
        let end = |(at, (name, value)): (usize, &(Text, Value))| {
            if Kind::of(value) == Kind::String {
                return None;
            }
            let amount = number(value)?;
            let (own, rest): (Vec<_>, _) = words(name).into_iter().partition(|it| is_among(it, list));
            (!own.is_empty()).then_some((at, rest, amount))
        };
        entries.iter().enumerate().filter_map(end).collect()
    };
    let (lows, highs) = (ends(LOW), ends(HIGH));
    for (at, subject, high) in highs {
        let low = lows.iter().find(|(other, own, low)| *other != at && *own == subject && *low > high);
        let path: &[u32] = match &entries[at].1 {
            Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_)) => &[0],
            Value::Marked(_) => continue,
            _ => &[],
        };
        if let Some(((.., low), value)) = low.zip(entries[at].1.edit(path)) {
            *value = Value::Integer((*low as i64).saturating_add(1));
        }
    }
}
