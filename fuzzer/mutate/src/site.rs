//! Chooses the node of a request to mutate.

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::{Codec, Descend, MAX_DEPTH, Mark, Text, Value};

/// Mutators put in trees of at most [`crate::pool::MAX_NODES`] levels, so they stop this far down.
const DEEPEST: usize = MAX_DEPTH - 2 * crate::pool::MAX_NODES;

/// How much less often a node under [`Mark::Rare`] is drawn.
const RARITY: f32 = 60.0;

pub struct Site {
    pub path: Vec<u32>,
    pub key: Option<Text>,
}

/// Draws a node by its weight, in one pass. The root is never drawn.
pub fn draw(request: &Value, rng: &mut Rng) -> Option<Site> {
    let (mut total, mut path, mut key) = (0.0, Vec::new(), None);
    // The depth of the rare node that the walk is under, and of a path's own list.
    let (mut rare, mut route) = (None, None);
    request.walk(|node, place| {
        let depth = place.path.len();
        rare = rare.filter(|&above| depth > above);
        let mut weight = if route.take() == Some(depth) { 0.0 } else { weight(node, depth) };
        let mut descend = if depth < DEEPEST { Descend::Yes } else { Descend::No };
        match node {
            Value::Marked(marked) => match marked.mark {
                Mark::Rare => rare = rare.or(Some(depth)),
                Mark::Fresh | Mark::Hint(_) => {}
                _ => descend = Descend::No,
            },
            // A path of another length names no operation.
            Value::Encoded(encoded) if encoded.codec == Codec::Path => {
                (weight, route) = (0.0, Some(depth + 1))
            }
            // `Bearer` and its token are one credential.
            Value::Encoded(encoded) if matches!(&encoded.tree, Value::List(tokens) if tokens.iter().any(is_secret)) => {
                return Descend::No;
            }
            _ => {}
        }
        if rare.is_some() {
            weight /= RARITY;
        }
        total += weight;
        if rng.f32() * total < weight {
            place.path.clone_into(&mut path);
            key = place.key;
        }
        descend
    });
    (!path.is_empty()).then(|| Site { path, key: key.cloned() })
}

fn weight(node: &Value, depth: usize) -> f32 {
    match node {
        _ if depth == 0 => 0.0,
        Value::Marked(marked) => match marked.mark {
            Mark::Pinned | Mark::Secret | Mark::Rare | Mark::Hint(_) => 0.0,
            _ if is_secret(node) => 0.0,
            Mark::Time { .. } => 10.0,
            // Without its live value, a step mostly ends at "not found".
            Mark::Reference(_) | Mark::Fresh => 2.0,
        },
        // Broken encodings all end in the same few lines of a parser.
        Value::Encoded(_) => 0.5,
        Value::Map(entries) if depth == 1 || entries.is_empty() => 0.5,
        Value::List(_) | Value::Map(_) => 8.0,
        _ => 10.0,
    }
}

fn is_secret(node: &Value) -> bool {
    matches!(node, Value::Marked(marked) if marked.mark == Mark::Secret || is_secret(&marked.value))
}

/// Makes a drawn node plain, so that the mutators apply to it. Returns whether that is mutation enough.
pub fn expose(node: &mut Value, rng: &mut Rng) -> bool {
    if let Value::Marked(marked) = node
        && let Mark::Time { offset_ms } = &mut Arc::make_mut(marked).mark
        && rng.bool()
    {
        // From a second to some years, either way.
        let shift = 1000 << rng.u32(..28);
        *offset_ms = offset_ms.saturating_add(if rng.bool() { shift } else { -shift });
        return true;
    }
    let was_marked = matches!(node, Value::Marked(_));
    *node = match node.bare() {
        encoded @ Value::Encoded(_) => Value::Text(encoded.to_text()),
        plain => plain.clone(),
    };
    was_marked && rng.u8(..4) == 0
}
