//! The nodes of a sequence that may be mutated, and the choice of one.

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::{Codec, Descend, Hint, MAX_DEPTH, Mark, Operation, Sequence, Step, Text, Value};

use crate::FieldWeights;
use crate::fresh::Origin;
use crate::knowledge::MAX_NODES;

/// Mutators put in trees of at most [`MAX_NODES`] levels, so they stop this far down.
const DEEPEST: usize = MAX_DEPTH - 2 * MAX_NODES;

/// A higher node is not drawn (RockFuzz, 3.2.3): a change to it would throw away most of the request.
const MAX_HEIGHT: u32 = 6;

/// How much less often a node under [`Mark::Rare`] is drawn.
const RARITY: f32 = 60.0;

/// A kept sequence ends in the step that earned it its place, so that step is drawn this much more often.
const LAST_STEP: f32 = 3.0;

/// Names a place in an operation's requests, in every sequence. All items of a list are one field, and an encoding
/// is another than its tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Field(u64);

impl Field {
    pub(crate) fn child(self, key: &[u8]) -> Self {
        let fnv = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(key.iter().fold(self.0.rotate_left(17) ^ 0xcbf2_9ce4_8422_2325, fnv))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The position of the step.
    pub step: usize,
    pub operation: Operation,
    pub path: Vec<u32>,
    /// The nearest key above the node.
    pub key: Option<Text>,
    pub field: Field,
    pub hint: Option<Arc<Hint>>,
}

impl Site {
    pub fn value<'a>(&self, sequence: &'a Sequence) -> &'a Value {
        sequence.steps[self.step].request.at(&self.path).unwrap_or(&Value::Null)
    }

    pub fn put(&self, sequence: &mut Sequence, value: Value) {
        let origin = Origin::above(self, sequence);
        if let Some(node) = sequence.steps[self.step].request.edit(&self.path) {
            *node = value;
        }
        if let Some(origin) = origin {
            origin.update_uses(sequence);
        }
    }
}

/// What a walk knows on its way down.
#[derive(Clone, Copy, Default)]
struct Above<'a> {
    key: Option<&'a Text>,
    field: Field,
    hint: Option<&'a Arc<Hint>>,
    rare: bool,
    /// The node is a path's list of segments.
    route: bool,
}

impl Above<'_> {
    fn site(&self, sequence: &Sequence, step: usize, path: &[u32]) -> Site {
        let (operation, key, hint) =
            (sequence.steps[step].operation.clone(), self.key.cloned(), self.hint.cloned());
        Site { step, operation, path: path.to_vec(), key, field: self.field, hint }
    }
}

/// Visits each node that may be mutated, children first, with its weight by type.
fn visit<'a>(step: &'a Step, mut visitor: impl FnMut(&[u32], Above<'a>, f32)) {
    let above = Above { field: Field::default().child(step.operation.as_bytes()), ..Above::default() };
    descend(&step.request, above, &mut Vec::with_capacity(16), &mut visitor);
}

/// Returns the node's height. Marks and encodings add none.
fn descend<'a>(
    node: &'a Value,
    above: Above<'a>,
    path: &mut Vec<u32>,
    visitor: &mut impl FnMut(&[u32], Above<'a>, f32),
) -> u32 {
    let mut below = Above { hint: None, route: false, ..above };
    let (weight, is_open) = match node {
        _ if is_secret(node) => return 0,
        Value::Marked(marked) => match &marked.mark {
            Mark::Pinned | Mark::Secret => return 0,
            Mark::Time { .. } => (10.0, false),
            // Without its live value, a step mostly ends at "not found".
            Mark::Reference(_) => (2.0, false),
            // A number is drawn anew whatever it was.
            Mark::Fresh => (2.0, Value::number(&marked.value.bytes()).is_none()),
            Mark::Segments => (0.0, true),
            Mark::Rare => {
                below.rare = true;
                (0.0, true)
            }
            Mark::Hint(hint) => {
                below.hint = Some(hint);
                (0.0, true)
            }
        },
        Value::Encoded(encoded) => {
            // `Bearer` and its token are one credential.
            if matches!(&encoded.tree, Value::List(tokens) if tokens.iter().any(is_secret)) {
                return 0;
            }
            // A path of another length names no operation. Broken encodings all end in the same few lines.
            (below.hint, below.route) = (above.hint, encoded.codec == Codec::Path);
            (if below.route { 0.0 } else { 0.5 }, true)
        }
        _ if above.route || path.is_empty() => (0.0, true),
        Value::Map(entries) if above.hint.is_none() && (path.len() == 1 || entries.is_empty()) => (0.5, true),
        Value::List(_) | Value::Map(_) => (8.0, true),
        _ => (10.0, false),
    };
    let (mut height, is_list) = (0, matches!(node, Value::List(_)));
    if is_open && path.len() < DEEPEST {
        for (index, (key, child)) in (0..).zip(node.children()) {
            let field = match key {
                Some(key) => above.field.child(key),
                None if above.route => above.field.child(&[index as u8]),
                None if matches!(node, Value::Marked(_)) => above.field,
                None => above.field.child(if is_list { b"[" } else { b"(" }),
            };
            path.push(index);
            let own = descend(child, Above { key: key.or(above.key), field, ..below }, path, visitor);
            height = height.max(own + u32::from(is_list || key.is_some()));
            path.pop();
        }
    }
    if weight > 0.0 && height <= MAX_HEIGHT {
        visitor(path, above, if above.rare { weight / RARITY } else { weight });
    }
    height
}

fn is_secret(node: &Value) -> bool {
    matches!(node, Value::Marked(marked) if marked.mark == Mark::Secret || is_secret(&marked.value))
}

/// Every site that is not rare, step by step, and children before their parents.
pub fn sites(sequence: &Sequence) -> Vec<Site> {
    let mut sites = Vec::new();
    for (position, step) in sequence.steps.iter().enumerate() {
        visit(step, |path, above, _| {
            sites.extend((!above.rare).then(|| above.site(sequence, position, path)))
        });
    }
    sites
}

/// Draws a node among all the requests, or among those of one step (RockFuzz, algorithm 4).
pub(crate) fn draw(
    sequence: &Sequence,
    only: Option<usize>,
    heat: &FieldWeights,
    rng: &mut Rng,
) -> Option<Site> {
    let (mut total, mut chosen, mut chosen_path) = (0.0, None, Vec::new());
    for (position, step) in
        sequence.steps.iter().enumerate().filter(|(at, _)| only.is_none_or(|only| only == *at))
    {
        let favour = if position + 1 == sequence.steps.len() { LAST_STEP } else { 1.0 };
        visit(step, |path, above, weight| {
            let weight = weight * favour * heat.of(above.field);
            total += weight;
            if rng.f32() * total < weight {
                path.clone_into(&mut chosen_path);
                chosen = Some((position, above));
            }
        });
    }
    chosen.map(|(position, above)| above.site(sequence, position, &chosen_path))
}

/// Whether the tree holds something that must stay as it is, or that is set when the step is sent.
pub(crate) fn has_live_marks(tree: &Value) -> bool {
    let mut found = false;
    tree.walk(|node, _| {
        found |= matches!(node, Value::Marked(marked) if !matches!(marked.mark, Mark::Rare | Mark::Hint(_)));
        if found { Descend::No } else { Descend::Yes }
    });
    found
}

/// Makes plain text of every encoding that stands inside another, as a fuzzer with no nested decoding sees it.
pub fn flatten_nested(sequence: &mut Sequence) {
    for step in &mut sequence.steps {
        step.request.clone().walk(|node, place| {
            if place.path.len() < 2 || !matches!(node, Value::Encoded(_)) || has_live_marks(node) {
                return Descend::Yes;
            }
            step.request
                .edit(place.path)
                .into_iter()
                .for_each(|nested| *nested = Value::Text(node.to_text()));
            Descend::No
        });
    }
}
