//! The mutator that gives a value another type.

use spanfuzz_ir::{Text, Value};

use crate::Site;
use crate::mutator::MutationContext;

pub fn retype(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let is_leaf = node.children().next().is_none();
    let other = match context.rng.u8(..10) {
        0..3 => Value::Null,
        3 => Value::Bool(context.rng.bool()),
        4 => Value::Integer(context.rng.i64(-1..=1)),
        5 => Value::list([]),
        6 => Value::map::<Text>([]),
        7 if is_leaf => Value::list([node.clone()]),
        _ if is_leaf => Value::Text(node.to_text()),
        _ => Value::text(""),
    };
    std::mem::replace(node, other) != *node
}
