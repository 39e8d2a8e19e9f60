//! The deterministic changes to a new seed (RockFuzz, 3.2.4): one node at a time, with a few operands each.

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::{Mark, Sequence, Value};

use crate::value::known::{in_case_of, measuring, put, variant, variant_count};
use crate::{Knowledge, Mutant, Site, steps};

/// Of each kind of known value, and of a container's children.
const MOST: usize = 16;

/// Of the operations that are tried after a write.
const MAX_FOLLOW_UPS: usize = 24;

/// The values to try in one node.
pub fn values(node: &Value, site: &Site, knowledge: &Knowledge) -> Vec<Value> {
    let mut values = by_type(node);
    if matches!(node, Value::Marked(_) | Value::Encoded(_)) {
        return values;
    }
    if let Some(hint) = &site.hint {
        values
            .extend((0..variant_count(hint)).take(4 * MOST).filter_map(|number| variant(node, hint, number)));
    }
    if let Value::Text(text) = node {
        let members =
            knowledge.dictionary.sets_with(text).flat_map(|set| set.iter().map(move |member| (set, member)));
        values.extend(members.take(MOST).map(|(set, member)| Value::Text(in_case_of(text, set, member))));
        let seen = site.key.iter().flat_map(|key| knowledge.pool.under(key));
        values.extend(seen.filter(|value| put(&mut node.clone(), value)).take(MOST).cloned());
        // The third part of a request is its query, where filters are written.
        values.extend((site.path.first() == Some(&2)).then(|| Value::text("a=\"b\"")));
    }
    values.push(Value::Null);
    let mut seen = ahash::AHashSet::from([node.clone()]);
    values.retain(|value| seen.insert(value.clone()));
    values
}

fn by_type(node: &Value) -> Vec<Value> {
    let sized = |sizes: &[i128]| sizes.iter().filter_map(|&size| measuring(node, size)).collect::<Vec<_>>();
    match node {
        Value::Bool(truth) => vec![Value::Bool(!truth)],
        &Value::Integer(integer) => {
            let own = i128::from(integer);
            sized(&[0, -1, own + 1, own * 2, own * 1000, i32::MAX.into(), 1 << 32, i64::MAX.into()])
        }
        Value::Number(_) => ["0", "-0.5", "1e-9", "1e308"].map(|number| Value::Number(number.into())).into(),
        Value::Text(text) | Value::Bytes(text) => {
            // Whichever byte a cut falls on, one of the first two has it inside a character.
            let wide = "\u{436}".repeat(text.len().clamp(4, 32));
            let odd = [
                wide.clone().into(),
                format!("a{wide}").into(),
                [text, &b"'\""[..]].concat(),
                b"\xff\0".into(),
            ];
            odd.into_iter().map(Value::text).chain(sized(&[0, 1, 300, 5000])).collect()
        }
        Value::List(items) => sized(&[0, items.len() as i128 + 1, 9, 130]),
        Value::Map(entries) => {
            let without = |at| {
                Value::map(
                    entries.iter().enumerate().filter(|entry| entry.0 != at).map(|entry| entry.1.clone()),
                )
            };
            (0..entries.len()).take(2 * MOST).map(without).collect()
        }
        Value::Marked(marked) => {
            let Mark::Time { offset_ms } = marked.mark else { return Vec::new() };
            let year = 365 * 24 * 3_600_000_i64;
            let offsets = [0, offset_ms.saturating_neg(), -year, 100 * year];
            offsets.map(|offset_ms| marked.value.clone().marked(Mark::Time { offset_ms })).into()
        }
        Value::Null => vec![Value::Integer(1), Value::text("a")],
        Value::Encoded(_) => Vec::new(),
    }
}

/// The seed with each step left out, sent twice, and swapped with the next.
pub fn orders(seed: &Sequence) -> Vec<Mutant> {
    let changes = [steps::skip_at, steps::duplicate_at, |sequence: &mut Sequence, at| {
        steps::swap_at(sequence, at, at + 1)
    }];
    let changed = |at, change: fn(&mut Sequence, usize) -> bool| {
        let mut sequence = seed.clone();
        change(&mut sequence, at).then(|| Mutant::of(sequence))
    };
    let writes = (0..seed.steps.len()).filter(|&at| !seed.steps[at].is_read());
    writes.flat_map(|at| changes.into_iter().filter_map(move |change| changed(at, change))).collect()
}

/// The seed up to a step, followed by each operation that may act on the state that the step left.
pub fn follow_ups(seed: &Sequence, position: usize, knowledge: &Knowledge, rng: &mut Rng) -> Vec<Mutant> {
    let mut start = seed.clone();
    start.steps.truncate(position + 1);
    let examples = knowledge.grammar.first_examples();
    let mut related: Vec<&Sequence> = examples.filter(|example| steps::is_related(&start, example)).collect();
    rng.shuffle(&mut related);
    let followed = related.into_iter().take(MAX_FOLLOW_UPS).filter_map(|example| {
        let mut sequence = start.clone();
        steps::take_in(&mut sequence, example, steps::Where::Last, rng).then(|| Mutant::of(sequence))
    });
    followed.collect()
}

/// Smaller forms of a node, the smallest first. `bulk` leaves out those that save only a few bytes.
pub fn smaller(node: &Value, bulk: bool) -> Vec<Value> {
    let halves = |length: usize, least: usize| {
        let lengths = [0, 1, 2, 4, 8, 16, 64, 256, 1024, 4096, 16_384].into_iter();
        lengths.filter(move |&shorter| shorter >= least && shorter * if bulk { 2 } else { 1 } < length)
    };
    match node {
        Value::Text(text) if text.len() > 16 => {
            let whole = |end: usize| text.as_str().map_or(end, |text| text.floor_char_boundary(end));
            halves(text.len(), if bulk { 64 } else { 1 })
                .map(|end| Value::text(&text[..whole(end)]))
                .collect()
        }
        Value::List(items) => {
            let ends = halves(items.len(), if bulk { 2 } else { 0 })
                .flat_map(|count| [&items[..count], &items[items.len() - count..]]);
            let mut shorter: Vec<_> = ends.map(|items| Value::List(Arc::new(items.to_vec()))).collect();
            shorter.dedup();
            shorter
        }
        Value::Map(_) if !bulk => by_type(node),
        _ => Vec::new(),
    }
}
