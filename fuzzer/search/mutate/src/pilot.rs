//! The deterministic changes to a new corpus entry (RockFuzz, 3.2.4): one node at a time, with a few values each.

use std::sync::Arc;

use fastrand::Rng;
use spanfuzz_ir::time::DAY_MS;
use spanfuzz_ir::{Mark, Part, Sequence, Text, Value};

use crate::value::known::{put, variant, variant_count, with_case_of, with_size};
use crate::{Knowledge, Mutant, Site, steps};

/// At most this many known values are tried from each source.
const MAX_KNOWN_VALUES: usize = 16;
const MAX_HINT_VARIANTS: usize = 64;
const MAX_REMOVED_FIELDS: usize = 32;

/// At most this many operations are tried after a write.
const MAX_FOLLOW_UPS: usize = 24;

const WRONG_TYPES: [&str; 5] = [
    "application/json",
    "application/xml",
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "text/plain",
];

/// Returns the values to try in one node.
pub fn values(node: &Value, site: &Site, knowledge: &Knowledge) -> Vec<Value> {
    let mut values = by_type(node);
    if matches!(node, Value::Marked(_) | Value::Encoded(_)) {
        return values;
    }
    if let Some(hint) = &site.hint {
        let numbers = 0..variant_count(hint).min(MAX_HINT_VARIANTS);
        values.extend(numbers.filter_map(|number| variant(node, hint, number)));
    }
    if let Value::Text(text) = node {
        let sets = knowledge.dictionary.sets_with(text);
        let members = sets.flat_map(|set| set.iter().map(|member| with_case_of(text, set, member)));
        values.extend(members.take(MAX_KNOWN_VALUES).map(Value::Text));
        let seen = site.key.iter().flat_map(|key| knowledge.pool.under(key));
        values.extend(seen.filter(|value| put(&mut node.clone(), value)).take(MAX_KNOWN_VALUES).cloned());
        // A query parameter may be a filter expression.
        if site.part == Some(Part::Query) {
            values.push(Value::text("a=\"b\""));
        }
    }
    if matches!(node, Value::Text(_) | Value::Integer(_) | Value::Number(_)) {
        values.extend([" ", "NaN"].map(Value::text));
    }
    if let Value::Text(text) = node {
        // Splitting such a text gives no piece at all in some languages.
        let separators: Vec<u8> = text.iter().copied().filter(u8::is_ascii_punctuation).collect();
        values.extend([&b","[..], &separators].map(Value::text));
    }
    values.push(Value::Null);
    let mut seen = ahash::AHashSet::from([node.clone()]);
    values.retain(|value| seen.insert(value.clone()));
    values
}

fn by_type(node: &Value) -> Vec<Value> {
    let sized = |sizes: &[i128]| sizes.iter().filter_map(|&size| with_size(node, size)).collect::<Vec<_>>();
    match node {
        Value::Bool(truth) => vec![Value::Bool(!truth)],
        &Value::Integer(integer) => {
            let own = i128::from(integer);
            sized(&[0, -1, own + 1, own * 2, own * 1000, i32::MAX.into(), 1 << 32, i64::MAX.into()])
        }
        Value::Number(_) => ["0", "-0.5", "1e-9", "1e308"].map(|number| Value::Number(number.into())).into(),
        Value::Text(text) | Value::Bytes(text) => {
            // Wherever a service truncates the text, it splits a two-byte character in one of the first two values.
            let wide = "\u{436}".repeat(text.len().clamp(4, 32));
            let unusual = [
                wide.clone().into(),
                format!("a{wide}").into(),
                [text, &b"'\""[..]].concat(),
                b"\xff\0".into(),
            ];
            unusual.into_iter().map(Value::text).chain(sized(&[0, 1, 300, 5000])).collect()
        }
        Value::List(items) => sized(&[0, items.len() as i128 + 1, 9, 130]),
        Value::Map(entries) => {
            let without = |at: usize| Value::map(entries[..at].iter().chain(&entries[at + 1..]).cloned());
            (0..entries.len()).take(MAX_REMOVED_FIELDS).map(without).collect()
        }
        Value::Marked(marked) => {
            let Mark::Time { offset_ms } = marked.mark else { return Vec::new() };
            let year = 365 * DAY_MS;
            let offsets = [0, offset_ms.saturating_neg(), -year, 100 * year];
            offsets.map(|offset_ms| marked.value.clone().marked(Mark::Time { offset_ms })).into()
        }
        Value::Null => vec![Value::Integer(1), Value::text("a")],
        Value::Encoded(_) => Vec::new(),
    }
}

/// Returns the entry with other media types on the body of one step.
pub fn wrong_content_types(entry: &Sequence, position: usize) -> Vec<Mutant> {
    let request = &entry.steps[position].request;
    let Some(headers) = Part::Headers.of(request) else { return Vec::new() };
    let is_type = |(name, _): &(Text, Value)| name.eq_ignore_ascii_case(b"content-type");
    let Some((name, own)) = headers.bare().entries().iter().find(|header| is_type(header)) else {
        return Vec::new();
    };
    let others = WRONG_TYPES.into_iter().filter(|other| !own.bytes().starts_with(other.as_bytes()));
    let with_type = |other: &str| {
        let mut sequence = entry.clone();
        let kept = headers.bare().entries().iter().filter(|header| !is_type(header)).cloned();
        let changed = Value::map(kept.chain([(name.clone(), Value::text(other).marked(Mark::Rare))]));
        *Part::Headers.edit(&mut sequence.steps[position].request)? = changed;
        sequence.steps.truncate(position + 1);
        Some(Mutant::of(sequence))
    };
    others.filter_map(with_type).collect()
}

/// Returns three mutants for each write: one without it, one that sends it twice, and one that swaps it with the next
/// step.
pub fn reorderings(entry: &Sequence) -> Vec<Mutant> {
    let swap_with_next = |sequence: &mut Sequence, at| steps::swap_at(sequence, at, at + 1);
    let mut mutants = Vec::new();
    for at in (0..entry.steps.len()).filter(|&at| !entry.steps[at].is_read()) {
        for change in [steps::skip_at, steps::duplicate_at, swap_with_next] {
            let mut sequence = entry.clone();
            if change(&mut sequence, at) {
                mutants.push(Mutant::of(sequence));
            }
        }
    }
    mutants
}

/// Returns mutants that run `entry` up to a step, and then one operation that may act on the state that the step left.
pub fn follow_ups(entry: &Sequence, position: usize, knowledge: &Knowledge, rng: &mut Rng) -> Vec<Mutant> {
    let mut start = entry.clone();
    start.steps.truncate(position + 1);
    let examples = knowledge.grammar.first_examples();
    let mut related: Vec<&Sequence> = examples.filter(|example| steps::is_related(&start, example)).collect();
    rng.shuffle(&mut related);
    let followed = related.into_iter().take(MAX_FOLLOW_UPS).filter_map(|example| {
        let mut sequence = start.clone();
        steps::graft(&mut sequence, example, steps::Position::Last, rng).then(|| Mutant::of(sequence))
    });
    followed.collect()
}

/// Returns smaller forms of a node, the smallest first. `coarse` leaves out those that save only a few bytes.
pub fn smaller(node: &Value, coarse: bool) -> Vec<Value> {
    let shorter_lengths = |length: usize, least: usize| {
        let lengths = [0, 1, 2, 4, 8, 16, 64, 256, 1024, 4096, 16_384].into_iter();
        lengths.filter(move |&shorter| shorter >= least && shorter * if coarse { 2 } else { 1 } < length)
    };
    match node {
        Value::Text(text) if text.len() > 16 => {
            let whole = |end: usize| text.as_str().map_or(end, |text| text.floor_char_boundary(end));
            shorter_lengths(text.len(), if coarse { 64 } else { 1 })
                .map(|end| Value::text(&text[..whole(end)]))
                .collect()
        }
        Value::List(items) => {
            let ends = shorter_lengths(items.len(), if coarse { 2 } else { 0 })
                .flat_map(|count| [&items[..count], &items[items.len() - count..]]);
            let mut shorter: Vec<_> = ends.map(|items| Value::List(Arc::new(items.to_vec()))).collect();
            shorter.dedup();
            shorter
        }
        Value::Map(_) if !coarse => by_type(node),
        _ => Vec::new(),
    }
}
