//! Mutators of numbers and booleans.

use spanfuzz_ir::Value;

use crate::Site;
use crate::mutator::MutationContext;

/// Numbers that no 64-bit integer holds, or that a parser may treat specially.
const SPELLINGS: [&str; 12] = [
    "0.0",
    "-0",
    "0.1",
    "-0.5",
    "1.5",
    "1e2",
    "1e-320",
    "1e308",
    "1e999",
    "9223372036854775808",
    "18446744073709551616",
    "-9223372036854775809",
];

pub fn flip(node: &mut Value, _: &Site, _: &mut MutationContext) -> bool {
    let Value::Bool(truth) = node else { return false };
    *truth = !*truth;
    true
}

/// Puts in a small number, as most counts, indices and enum codes are.
pub fn small(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let bound = context.pick(&[4, 16, 16, 64, 256]);
    replace(node, Value::Integer(context.rng.i64(0..bound)))
}

pub fn step(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let distance = if context.rng.bool() { 1 } else { context.rng.i64(2..=16) };
    let stepped = match *node {
        Value::Integer(integer) => Value::Integer(match context.rng.u8(..8) {
            0..3 => integer.saturating_add(distance),
            3..6 => integer.saturating_sub(distance),
            6 => integer.saturating_neg(),
            _ => integer.saturating_mul(context.pick(&[2, 10, 100, 1000])),
        }),
        Value::Number(ref spelling) => {
            let real: f64 = spelling.as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
            let real = context.pick(&[real + distance as f64, real / 3.0, real * 1000.0, -real]);
            Value::number(format!("{real:?}").as_bytes()).unwrap_or(Value::Integer(0))
        }
        _ => return false,
    };
    replace(node, stepped)
}

/// Puts in a number at or next to the limit of an integer type, or a power of ten.
pub fn boundary(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let edge = match context.rng.u8(..8) {
        0 => return replace(node, Value::Number(context.pick(&SPELLINGS).into())),
        1 | 2 => 0,
        3 | 4 => 10_i128.pow(context.rng.u32(1..7)),
        _ => 1 << context.pick(&[7, 8, 15, 16, 31, 31, 32, 53, 62, 63, 63]),
    };
    let near = if context.one_in(4) { -edge } else { edge } + context.rng.i128(-1..=1);
    replace(node, Value::Integer(near.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
}

fn replace(node: &mut Value, number: Value) -> bool {
    matches!(node, Value::Integer(_) | Value::Number(_)) && std::mem::replace(node, number) != *node
}
