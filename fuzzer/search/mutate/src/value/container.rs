//! Mutators of lists and maps.

use std::sync::Arc;

use spanfuzz_ir::{Mark, Value};

use crate::Site;
use crate::knowledge::{MAX_NODES, size};
use crate::mutator::MutationContext;

/// A container does not grow past this many children.
pub const MAX_CHILDREN: usize = 1100;

/// Runs one body on the children of a list or of a map that has some.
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

/// One child, or at times all.
pub fn remove(node: &mut Value, _: &Site, context: &mut MutationContext) -> bool {
    with_children!(node, |children| {
        let at = context.rng.usize(..children.len());
        children.drain(if context.one_in(5) { 0..children.len() } else { at..at + 1 }).count() > 0
    })
}

/// A field or an item that was seen elsewhere.
pub fn insert(node: &mut Value, site: &Site, context: &mut MutationContext) -> bool {
    let Some((name, value)) = context.knowledge.pool.draw(context.rng) else { return false };
    match node {
        Value::Map(entries)
            if entries.len() < MAX_CHILDREN && entries.iter().all(|entry| entry.0 != *name) =>
        {
            Arc::make_mut(entries).push((name.clone(), value.clone()));
        }
        Value::List(items) if items.len() < MAX_CHILDREN => {
            let item = site
                .key
                .as_ref()
                .and_then(|key| context.rng.choice(context.knowledge.pool.under(key)))
                .unwrap_or(value);
            let item = context
                .rng
                .choice(item.children().filter(|(name, _)| name.is_none()).collect::<Vec<_>>())
                .map_or(item, |child| child.1);
            let at = context.rng.usize(..=items.len());
            Arc::make_mut(items).insert(at, item.clone());
        }
        _ => return false,
    }
    true
}

/// One child again, or at times enough copies to pass a limit on length.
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
    // A marked value belongs to its place: a credential or a pinned field must not move.
    if first == second
        || [&first, &second]
            .iter()
            .any(|value| matches!(value, Value::Marked(marked) if !matches!(marked.mark, Mark::Hint(_))))
    {
        return false;
    }
    for (at, value) in places.into_iter().zip([second, first]) {
        node.edit(&[at]).into_iter().for_each(|child| *child = value.clone());
    }
    true
}
