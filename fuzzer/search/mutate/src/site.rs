//! Finds the nodes of a sequence that may be mutated, and draws one of them.

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_api::request::find_node;
use spanfuzz_ir::{Codec, Descend, Hint, MAX_DEPTH, Mark, Operation, Part, Sequence, Step, Text, Value};

use crate::FieldWeights;
use crate::fresh::Origin;
use crate::knowledge::MAX_NODES;

/// A mutator inserts a tree of at most [`MAX_NODES`] levels, so nothing below this depth is mutated.
const MAX_SITE_DEPTH: usize = MAX_DEPTH - 2 * MAX_NODES;

/// A taller subtree is never drawn (RockFuzz, 3.2.3), because a change to it would discard most of the request.
const MAX_HEIGHT: u32 = 6;

/// A node under [`Mark::Rare`] is drawn this many times less often.
const RARE_DIVISOR: f32 = 60.0;

/// The fixed segments of a route take part in one draw of this many. A lower weight would not do, since many requests
/// have little else to change.
const ROUTE_DIVISOR: u32 = 50;

/// A corpus entry ends in the step that found its new coverage, so that step is drawn this many times more often.
const LAST_STEP_FACTOR: f32 = 3.0;

/// Identifies a place in an operation's requests, across all sequences. All items of a list are the same field. An
/// encoded value and its decoded tree are different fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Field(u64);

impl Field {
    pub(crate) fn child(self, key: &[u8]) -> Self {
        let fnv = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self(key.iter().fold(self.0.rotate_left(17) ^ 0xcbf2_9ce4_8422_2325, fnv))
    }
}

/// One node of a sequence that may be mutated.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The position of the step.
    pub step: usize,
    pub operation: Operation,
    /// The part of the request that contains the node.
    pub part: Option<Part>,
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
        sequence.steps[self.step].request.replace_at(&self.path, value);
        if let Some(origin) = origin {
            origin.update_uses(sequence);
        }
    }
}

/// What a node inherits from its ancestors during a walk.
#[derive(Clone, Copy, Default)]
struct Inherited<'a> {
    key: Option<&'a Text>,
    field: Field,
    hint: Option<&'a Arc<Hint>>,
    is_rare: bool,
    /// The node is a path's list of segments.
    is_route: bool,
}

impl Inherited<'_> {
    fn site(&self, sequence: &Sequence, step: usize, path: &[u32]) -> Site {
        let Step { operation, request, .. } = &sequence.steps[step];
        Site {
            step,
            operation: operation.clone(),
            part: Part::containing(request, path),
            path: path.to_vec(),
            key: self.key.cloned(),
            field: self.field,
            hint: self.hint.cloned(),
        }
    }
}

/// Visits each node that may be mutated, children first, and passes the weight of its type.
fn visit<'a>(step: &'a Step, mut visitor: impl FnMut(&[u32], Inherited<'a>, f32)) {
    let above =
        Inherited { field: Field::default().child(step.operation.as_bytes()), ..Inherited::default() };
    descend(&step.request, above, &mut Vec::with_capacity(16), &mut visitor);
}

/// Returns the node's height. Marks and encodings do not count toward it.
fn descend<'a>(
    node: &'a Value,
    above: Inherited<'a>,
    path: &mut Vec<u32>,
    visitor: &mut impl FnMut(&[u32], Inherited<'a>, f32),
) -> u32 {
    let mut below = Inherited { hint: None, is_route: false, ..above };
    let (weight, visits_children) = match node {
        _ if is_secret(node) => return 0,
        Value::Marked(marked) => match &marked.mark {
            Mark::Pinned | Mark::Secret => return 0,
            Mark::Time { .. } => (10.0, false),
            // A step whose reference is replaced usually gets "not found".
            Mark::Reference(_) => (2.0, false),
            // A fresh number is regenerated whatever its stored value, so only the marked node is worth mutating.
            Mark::Fresh => (2.0, Value::number(&marked.value.bytes()).is_none()),
            Mark::Segments => (0.0, true),
            Mark::Rare => {
                below.is_rare = true;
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
            // A path with a different number of segments matches no operation. Broken encodings all reach the same few
            // lines of a parser, so they get a low weight.
            below.hint = above.hint;
            below.is_route = encoded.codec == Codec::Path;
            (if below.is_route { 0.0 } else { 0.5 }, true)
        }
        _ if above.is_route || path.is_empty() => (0.0, true),
        Value::Map(entries) if above.hint.is_none() && (path.len() == 1 || entries.is_empty()) => (0.5, true),
        Value::List(_) | Value::Map(_) => (8.0, true),
        Value::Null
        | Value::Bool(_)
        | Value::Integer(_)
        | Value::Number(_)
        | Value::Text(_)
        | Value::Bytes(_) => (10.0, false),
    };
    let is_list = matches!(node, Value::List(_));
    let mut height = 0;
    if visits_children && path.len() < MAX_SITE_DEPTH {
        for (index, (key, child)) in (0..).zip(node.children()) {
            let field = match key {
                Some(key) => above.field.child(key),
                None if above.is_route => above.field.child(&[index as u8]),
                None if matches!(node, Value::Marked(_)) => above.field,
                None => above.field.child(if is_list { b"[" } else { b"(" }),
            };
            path.push(index);
            let own = descend(child, Inherited { key: key.or(above.key), field, ..below }, path, visitor);
            height = height.max(own + u32::from(is_list || key.is_some()));
            path.pop();
        }
    }
    if weight > 0.0 && height <= MAX_HEIGHT {
        visitor(path, above, if above.is_rare { weight / RARE_DIVISOR } else { weight });
    }
    height
}

fn is_secret(node: &Value) -> bool {
    matches!(node, Value::Marked(marked) if marked.mark == Mark::Secret || is_secret(&marked.value))
}

/// Returns every site that is not rare, in the order of the steps, with children before their parents.
pub fn sites(sequence: &Sequence) -> Vec<Site> {
    let mut sites = Vec::new();
    for (position, step) in sequence.steps.iter().enumerate() {
        visit(step, |path, above, _| {
            if !above.is_rare {
                sites.push(above.site(sequence, position, path));
            }
        });
    }
    sites
}

/// Draws a node among all the requests, or among those of one step (RockFuzz, algorithm 4).
pub(crate) fn draw(
    sequence: &Sequence,
    only: Option<usize>,
    weights: &FieldWeights,
    rng: &mut Rng,
) -> Option<Site> {
    let mut total = 0.0;
    let mut chosen = None;
    let mut chosen_path = Vec::new();
    let may_leave_route = rng.u32(..ROUTE_DIVISOR) == 0;
    for (position, step) in sequence.steps.iter().enumerate() {
        if only.is_some_and(|only| only != position) {
            continue;
        }
        let step_factor = if position + 1 == sequence.steps.len() { LAST_STEP_FACTOR } else { 1.0 };
        visit(step, |path, above, weight| {
            if above.is_rare && !may_leave_route && Part::containing(&step.request, path) == Some(Part::Path)
            {
                return;
            }
            let weight = weight * step_factor * weights.of(above.field);
            total += weight;
            if rng.f32() * total < weight {
                path.clone_into(&mut chosen_path);
                chosen = Some((position, above));
            }
        });
    }
    chosen.map(|(position, above)| above.site(sequence, position, &chosen_path))
}

/// Returns whether the tree holds a value that must stay as it is, or that is set when the step is sent.
pub(crate) fn has_live_marks(tree: &Value) -> bool {
    let is_live = |mark: &Mark| !matches!(mark, Mark::Rare | Mark::Hint(_));
    find_node(tree, |node| node.outer_mark().is_some_and(is_live)).is_some()
}

/// Replaces every encoding that is nested in another with plain text, as a fuzzer without nested decoding would see it.
pub fn flatten_nested(sequence: &mut Sequence) {
    for step in &mut sequence.steps {
        step.request.clone().walk(|node, place| {
            if place.path.len() < 2 || !matches!(node, Value::Encoded(_)) || has_live_marks(node) {
                return Descend::Yes;
            }
            step.request.replace_at(place.path, Value::Text(node.to_text()));
            Descend::No
        });
    }
}
