//! Makes new inputs from the learned structure of the corpus.
//!
//! Havoc changes one value and is mostly refused. This changes many at once, each to something that the service
//! has accepted there, and so reaches what needs a combination.

use std::sync::Arc;

use spanfuzz_ir::{Sequence, Value};

use crate::mutator::MutationContext;
use crate::value::container::MAX_CHILDREN;
use crate::{Field, Mutant, Site, Target, sites, steps};

/// Nothing if no field of the seed has another form.
pub fn mutate(seed: &Sequence, context: &mut MutationContext) -> Option<Mutant> {
    let mut sequence = seed.clone();
    if context.one_in(3) {
        for _ in 0..context.rng.u8(1..=3) {
            steps::follow(&mut sequence, context);
        }
    }
    let mut sites = sites(&sequence);
    let focus = context.rng.choice(&sites)?.step;
    if !context.one_in(3) {
        sites.retain(|site| site.step == focus);
    }
    let share = context.pick(&[0.25, 0.5, 0.9]);
    // Children come first, so no change moves a site that is still to come.
    for site in &sites {
        if context.rng.f32() < share
            && !context.knowledge.heat.is_shunned(site.field)
            && let Some(value) = other_form(site.value(&sequence), site, context)
        {
            site.put(&mut sequence, value);
        }
    }
    if sequence == *seed {
        return None;
    }
    let target = Target { step: sequence.steps[focus].id, field: Field::default() };
    let mut mutant = Mutant::of(sequence);
    mutant.set_target(target);
    Some(mutant)
}

fn other_form(node: &Value, site: &Site, context: &mut MutationContext) -> Option<Value> {
    let forms = context.knowledge.grammar.forms(site.field)?;
    let mut node = node.clone();
    match &mut node {
        Value::Marked(_) | Value::Encoded(_) => return None,
        Value::Map(entries) => {
            let is_absent = |key: &_| entries.iter().all(|entry| entry.0 != *key);
            let absent = forms.children.iter().filter(|(key, _)| !key.is_empty() && is_absent(key));
            let added: Vec<_> = absent.filter(|_| context.rng.bool()).cloned().collect();
            Arc::make_mut(entries).extend(added);
        }
        Value::List(items) if items.len() < MAX_CHILDREN => {
            let (_, item) = context.rng.choice(&forms.children).filter(|_| context.rng.bool())?;
            let at = context.rng.usize(..=items.len());
            Arc::make_mut(items).insert(at, item.clone());
        }
        Value::List(_) => return None,
        Value::Text(text) if context.one_in(16) => {
            // The start of one value and the end of another, joined where both have the same punctuation.
            let other = context.rng.choice(&forms.leaves)?.to_text();
            let cut = context
                .rng
                .choice((0..text.len()).filter(|&at| text[at].is_ascii_punctuation()).collect::<Vec<_>>())?;
            let rest = other.iter().position(|&byte| byte == text[cut])?;
            *text = [&text[..cut], &other[rest..]].concat().into();
        }
        _ => return context.rng.choice(&forms.leaves).cloned(),
    }
    Some(node)
}
