//! Makes new inputs from the learned structure of the corpus.
//!
//! Havoc changes one value, and the result is usually rejected. Versify changes many values at once, each to something
//! that the service has accepted in that field, and so reaches code that needs a combination of values.

use std::sync::Arc;

use spanfuzz_ir::{Sequence, Value};

use crate::mutator::MutationContext;
use crate::value::container::{MAX_CHILDREN, has_key};
use crate::{Field, Mutant, Site, Target, sites, steps};

/// Returns a mutant of `entry`, or `None` if nothing was changed.
pub fn mutate(entry: &Sequence, context: &mut MutationContext) -> Option<Mutant> {
    let mut sequence = entry.clone();
    if context.one_in(3) {
        for _ in 0..context.rng.u8(1..=3) {
            steps::add_related(&mut sequence, steps::Position::Last, context);
        }
    }
    let mut sites = sites(&sequence);
    let focus = context.rng.choice(&sites)?.step;
    if !context.one_in(3) {
        sites.retain(|site| site.step == focus);
    }
    let share = context.pick(&[0.25, 0.5, 0.9]);
    // Children come first, so a change never moves a site that is still to be visited.
    for site in &sites {
        if context.rng.f32() < share
            && !context.knowledge.field_weights.is_blocked(site.field)
            && let Some(value) = other_form(site.value(&sequence), site, context)
        {
            site.put(&mut sequence, value);
        }
    }
    if sequence == *entry {
        return None;
    }
    let target = Target { step: sequence.steps[focus].id, field: Field::default() };
    Some(Mutant { target: Some(target), ..Mutant::of(sequence) })
}

fn other_form(node: &Value, site: &Site, context: &mut MutationContext) -> Option<Value> {
    let forms = context.knowledge.grammar.forms(site.field)?;
    let mut node = node.clone();
    match &mut node {
        Value::Marked(_) | Value::Encoded(_) => return None,
        Value::Map(entries) => {
            for (key, child) in &forms.children {
                if !key.is_empty() && !has_key(entries, key) && context.rng.bool() {
                    Arc::make_mut(entries).push((key.clone(), child.clone()));
                }
            }
        }
        Value::List(items) if items.len() < MAX_CHILDREN => {
            let (_, item) = context.rng.choice(&forms.children)?;
            if !context.rng.bool() {
                return None;
            }
            let at = context.rng.usize(..=items.len());
            Arc::make_mut(items).insert(at, item.clone());
        }
        Value::List(_) => return None,
        Value::Text(text) if context.one_in(16) => {
            // Join the start of this value to the end of another, at a punctuation mark that both have.
            let other = context.rng.choice(&forms.leaves)?.to_text();
            let punctuation: Vec<_> = (0..text.len()).filter(|&at| text[at].is_ascii_punctuation()).collect();
            let cut = context.rng.choice(punctuation)?;
            let rest = other.iter().position(|&byte| byte == text[cut])?;
            *text = [&text[..cut], &other[rest..]].concat().into();
        }
        _ => return context.rng.choice(&forms.leaves).cloned(),
    }
    Some(node)
}
