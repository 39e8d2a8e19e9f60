//! Makes new inputs from the learned structure of the corpus.
//!
//! Havoc changes one value and is mostly refused. This changes many at once, each to something that the service
//! has accepted there, and so reaches what needs a combination.

use std::sync::Arc;

use spanfuzz_ir::{Sequence, Value};

use crate::value::container::MAX_CHILDREN;
use crate::{Mutant, MutationContext, Site, sites, steps};

/// Nothing if no field of the seed has another form.
pub fn versify(seed: &Sequence, material: &mut MutationContext) -> Option<Mutant> {
    let mut sequence = seed.clone();
    if material.one_in(3) {
        for _ in 0..material.rng.u8(1..=3) {
            steps::follow(&mut sequence, material);
        }
    }
    let mut sites = sites(&sequence);
    let focus = material.rng.choice(&sites)?.step;
    if !material.one_in(3) {
        sites.retain(|site| site.step == focus);
    }
    let share = material.pick(&[0.25, 0.5, 0.9]);
    // Children come first, so no change moves a site that is still to come.
    for site in &sites {
        if material.rng.f32() < share
            && !material.knowledge.heat.is_shunned(site.field)
            && let Some(value) = other_form(site.value(&sequence), site, material)
        {
            site.put(&mut sequence, value);
        }
    }
    let aim = Some((sequence.steps[focus].id, Default::default()));
    (sequence != *seed).then(|| Mutant { aim, ..Mutant::of(sequence) })
}

fn other_form(node: &Value, site: &Site, material: &mut MutationContext) -> Option<Value> {
    let forms = material.knowledge.grammar.forms(site.field)?;
    let mut node = node.clone();
    match &mut node {
        Value::Marked(_) | Value::Encoded(_) => return None,
        Value::Map(entries) => {
            let is_absent = |key: &_| entries.iter().all(|entry| entry.0 != *key);
            let absent = forms.children.iter().filter(|(key, _)| !key.is_empty() && is_absent(key));
            let added: Vec<_> = absent.filter(|_| material.rng.bool()).cloned().collect();
            Arc::make_mut(entries).extend(added);
        }
        Value::List(items) if items.len() < MAX_CHILDREN => {
            let (_, item) = material.rng.choice(&forms.children).filter(|_| material.rng.bool())?;
            let at = material.rng.usize(..=items.len());
            Arc::make_mut(items).insert(at, item.clone());
        }
        Value::List(_) => return None,
        Value::Text(text) if material.one_in(16) => {
            // The start of one value and the end of another, joined where both have the same punctuation.
            let other = material.rng.choice(&forms.leaves)?.to_text();
            let cut = material
                .rng
                .choice((0..text.len()).filter(|&at| text[at].is_ascii_punctuation()).collect::<Vec<_>>())?;
            let rest = other.iter().position(|&byte| byte == text[cut])?;
            *text = [&text[..cut], &other[rest..]].concat().into();
        }
        _ => return material.rng.choice(&forms.leaves).cloned(),
    }
    Some(node)
}
