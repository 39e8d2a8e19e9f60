//! Mutators of lists and maps.

use std::sync::Arc;

use spanfuzz_ir::{Mark, Text, Value};

use crate::Site;
use crate::knowledge::{MAX_NODES, size};
use crate::mutator::MutationContext;

/// A container does not grow past this many children.
pub const MAX_CHILDREN: usize = 1100;

/// Evaluates the body with the children of a list or a map. The result is `false` if there are none.
macro_rules! with_children {
    ($node:expr, |$children:ident| $body:expr) => {
        match $node {
            Value::List(items) if !items.is_empty() => {
                let $children = Arc::make_mut(items);
                $body
            }
            Value::Map(entries) if !entries.is_empty() => {
                let $children = Arc::make_mut(entries);
                $body
            }
            _ => false,
        }
    };
}

pub fn has_key(entries: &[(Text, Value)], key: &Text) -> bool {
    entries.iter().any(|(own, _)| own == key)
}

/// Returns a copy of a map with one more field at its end.
pub fn with_field(node: &Value, key: &Text, value: Value) -> Value {
    Value::map(node.entries().iter().cloned().chain([(key.clone(), value)]))
}

/// Removes one child, or sometimes all of them.
pub fn remove(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    with_children!(node, |children| {
        let at = context.rng.usize(..children.len());
        children.drain(if context.one_in(5) { 0..children.len() } else { at..at + 1 });
        true
    })
}

/// Inserts a field or an item that was seen elsewhere.
pub fn insert(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some((name, value)) = context.knowledge.pool.draw(context.rng) else { return false };
    match node {
        Value::Map(entries) if entries.len() < MAX_CHILDREN && !has_key(entries, name) => {
            Arc::make_mut(entries).push((name.clone(), value.clone()));
        }
        Value::List(items) if items.len() < MAX_CHILDREN => {
            let seen = site.key.as_ref().map_or(&[][..], |key| context.knowledge.pool.under(key));
            let source = context.rng.choice(seen).unwrap_or(value);
            // If the value is itself a list, one of its items is inserted.
            let inner: Vec<_> = source.children().filter(|(key, _)| key.is_none()).collect();
            let item = context.rng.choice(inner).map_or(source, |(_, child)| child);
            let at = context.rng.usize(..=items.len());
            Arc::make_mut(items).insert(at, item.clone());
        }
        _ => return false,
    }
    true
}

/// Duplicates one child, sometimes with enough copies to exceed a length limit.
pub fn repeat(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let count = node.children().count();
    let Some(at) = context.rng.choice(0..count) else { return false };
    let nodes = node.at(&[at as u32]).map_or(0, size);
    let many = matches!(node, Value::List(_)) && context.one_in(4);
    let copies = if many { context.pick(&[3, 3, 10, 10, 32, 100, 1000]) } else { 1 };
    if nodes > MAX_NODES || nodes * copies > MAX_CHILDREN || count + copies > MAX_CHILDREN {
        return false;
    }
    with_children!(node, |children| {
        let child = children[at].clone();
        children.splice(at..at, std::iter::repeat_n(child, copies));
        true
    })
}

/// Swaps two items, or the values of two fields.
pub fn reorder(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    let count = node.children().count() as u32;
    if count < 2 {
        return false;
    }
    let places = [context.rng.u32(..count), context.rng.u32(..count)];
    let [Some(first), Some(second)] = places.map(|at| node.at(&[at]).cloned()) else { return false };
    // A marked value, such as a credential or a pinned field, must stay in its place.
    let is_fixed = |value: &Value| !matches!(value.outer_mark(), None | Some(Mark::Hint(_)));
    if first == second || is_fixed(&first) || is_fixed(&second) {
        return false;
    }
    node.replace_at(&[places[0]], second);
    node.replace_at(&[places[1]], first);
    true
}
