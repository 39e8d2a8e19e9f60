//! Proposes keys for a resource, by combining the outputs that rank best for each of its slots.

use std::collections::HashSet;

use spanfuzz_api::ResourceId;
use spanfuzz_api::rank::LIKELY;

use super::plan::{CallId, Key, Source};
use super::sources::{Need, Ranked, Sources};
use super::supply::SlotId;
use crate::sample::Field;

/// The maximum number of keys tried for a resource.
const MAX_KEYS: usize = 40;
/// For a composite key, the maximum number of calls considered, and of values from each call for one slot.
const MAX_CALLS: usize = 8;
const MAX_PER_SLOT: usize = 3;

/// A source for each slot of a key, with their score.
struct Scored {
    score: i32,
    sources: Vec<Source>,
}

/// Returns the candidate keys for a resource, best first. `fields` come from a draft of the operation.
pub fn candidates(sources: &Sources, resource: ResourceId, fields: &[Field]) -> Vec<Key> {
    let (node, supply) = (&sources.graph.resources[resource], sources.supply);
    let sampled = vec![Source::Sample; node.resource.key.len()];
    let Some(needs) = needs(sources, resource, fields) else { return vec![Key::new(sampled)] };
    let suppliers = node.suppliers.iter().flat_map(|supplier| &supply.calls_of[*supplier]);
    let supplied: Vec<_> = suppliers.flat_map(|call| supply.outputs_of(*call)).collect();
    let mut per_slot = Vec::new();
    for need in &needs {
        let mut outputs = sources.gather(need);
        outputs.extend(&supplied);
        per_slot.push(sources.rank(need, outputs));
    }

    let mut scored = match &mut per_slot[..] {
        [only] => {
            // `/raw/{filepath}` probably takes the value that was confirmed for `/contents/{filepath}`.
            let shared = supply.named.get(&SlotId::Name(node.resource.key[0].name.clone()));
            for ranked in only.iter_mut().filter(|it| shared.is_some_and(|ids| ids.contains(&it.output_id))) {
                ranked.score += 30;
            }
            combinations(&[sources.best(only.clone(), MAX_KEYS)], 0)
        }
        several => composite_keys(sources, resource, several),
    };
    if !needs.iter().any(|need| need.is_user_bound) {
        let last = fields.iter().rfind(|field| sources.is_in_key(&field.slot));
        // An enum member or an example is more likely to exist than a generated value.
        let is_given = last.is_some_and(|field| !field.is_open || field.has_example);
        scored.push(Scored { score: if is_given { 80 } else { 30 }, sources: sampled.clone() });
    }
    scored.sort_by_key(|key| -key.score);

    let mut keys = Vec::new();
    if sources.own().may_choose_key() && sources.own().resource() == Some(resource) {
        let mut key = Key::new(scored.first().map_or(sampled, |best| best.sources.clone()));
        key.sources[needs.len() - 1] = Source::New;
        keys.push(key);
    }
    for key in scored.into_iter().take(MAX_KEYS).map(|key| Key::new(key.sources)) {
        if key.output_ids().any(|id| supply.candidate(id).value.bytes().contains(&b'/')) {
            keys.push(Key { spans_segments: true, ..key.clone() });
        }
        keys.push(key);
    }
    keys
}

/// Returns the candidate keys that one call provides for a resource, starting with the places that known keys use.
pub fn from_call(sources: &Sources, resource: ResourceId, call: CallId, fields: &[Field]) -> Vec<Key> {
    let supply = sources.supply;
    let same_place = |source: &Source| {
        supply.output_at(call, &supply.candidate(source.output_id()?).place).map(Source::Call)
    };
    let mut keys = Vec::new();
    for known in &supply.keys[resource] {
        if let Some(sources) = known.key.sources.iter().map(same_place).collect() {
            keys.push(Key { sources, ..known.key.clone() });
        }
    }
    let of_call = |need: &Need| sources.best(sources.rank(need, supply.outputs_of(call)), MAX_PER_SLOT);
    let per_slot: Vec<_> = needs(sources, resource, fields).unwrap_or_default().iter().map(of_call).collect();
    if !per_slot.is_empty() {
        keys.extend(combinations(&per_slot, 0).into_iter().map(|key| Key::new(key.sources)));
    }
    let mut seen = HashSet::new();
    keys.into_iter().filter(|key| seen.insert(key.clone())).take(MAX_PER_SLOT).collect()
}

fn needs(sources: &Sources, resource: ResourceId, fields: &[Field]) -> Option<Vec<Need>> {
    let node = &sources.graph.resources[resource].resource;
    let mut needs = Vec::new();
    for (position, key) in node.key.iter().enumerate() {
        let slot = sources.own().key_slot(key);
        let field = fields.iter().find(|field| field.slot == slot)?;
        let context = if position + 1 == node.key.len() { node.noun.as_slice() } else { &[] };
        let mut need = sources.need(field, context, &SlotId::Key(resource, key.segment));
        need.resource = Some(resource);
        needs.push(need);
    }
    Some(needs)
}

/// Returns the candidates for a key with several slots. The slots usually come from one exchange, but some may come
/// from the current user or from another resource's key.
fn composite_keys(sources: &Sources, resource: ResourceId, per_slot: &[Vec<Ranked>]) -> Vec<Scored> {
    let last_slot = &per_slot[per_slot.len() - 1];
    let mut seen = HashSet::new();
    let calls = sources.best(last_slot.clone(), MAX_KEYS).into_iter().map(|ranked| ranked.output_id.call);
    let mut keys = Vec::new();
    for call in calls.filter(|call| seen.insert(*call)).take(MAX_CALLS) {
        let of_call = |slot: &[Ranked]| slot.iter().copied().filter(|it| it.output_id.call == call).collect();
        let best: Vec<_> = per_slot.iter().map(|slot| sources.best(of_call(slot), MAX_PER_SLOT)).collect();
        keys.extend(combinations(&best, 15));
    }
    let best: Vec<_> = per_slot.iter().map(|slot| sources.best(slot.clone(), MAX_PER_SLOT + 1)).collect();
    keys.extend(combinations(&best, 0));

    let others = sources.supply.keys.iter().enumerate().filter(|(other, _)| *other != resource);
    let known = others.flat_map(|(_, keys)| keys);
    for known in known.filter(|it| it.is_own && it.key.sources.len() == per_slot.len()).take(MAX_CALLS) {
        let last = last_slot.iter().find(|ranked| Some(ranked.output_id) == known.key.output_id());
        let score = last.map_or(LIKELY, |last| last.score) + 10;
        keys.push(Scored { score, sources: known.key.sources.clone() });
    }
    keys
}

/// Returns the combinations of one output per slot, with their mean scores. If two slots use the same output, the
/// second takes it from a second object.
fn combinations(per_slot: &[Vec<Ranked>], bonus: i32) -> Vec<Scored> {
    let mut partial = vec![Scored { score: 0, sources: Vec::new() }];
    for slot in per_slot {
        let mut longer = Vec::new();
        for key in &partial {
            for &Ranked { output_id, score, .. } in slot {
                let is_taken = key.sources.contains(&Source::Call(output_id));
                let source = if is_taken { Source::SecondCall(output_id) } else { Source::Call(output_id) };
                let score = key.score + score - if is_taken { 40 } else { 0 };
                longer.push(Scored { score, sources: [&key.sources[..], &[source]].concat() });
            }
        }
        longer.sort_by_key(|key| -key.score);
        longer.truncate(MAX_KEYS);
        partial = longer;
    }
    let mean = |key: Scored| Scored { score: key.score / per_slot.len() as i32 + bonus, ..key };
    partial.into_iter().map(mean).collect()
}
