//! The structure of what the service accepts: each field's values and children, and the steps of each operation.

use ahash::{AHashMap, AHashSet};
use fastrand::Rng;
use spanfuzz_api::request::own_reference;
use spanfuzz_ir::{Mark, Operation, Sequence, Text, Value};

use super::pool::{is_portable, remember};
use crate::value::container::has_key;
use crate::{Field, sites};

const MAX_FIELDS: usize = 65_536;
const MAX_CHILDREN: usize = 64;

/// At most this many examples are kept for each operation. Those from the seeds come first, and are never replaced.
const MAX_EXAMPLES: usize = 4;

#[derive(Default)]
pub struct Grammar {
    forms: AHashMap<Field, Forms>,
    /// For each operation, steps that succeeded, each preceded by its dependencies.
    examples: Vec<Vec<Sequence>>,
    operations: AHashMap<Operation, usize>,
    /// The first value that the user's seeds have in a field.
    seed_values: AHashMap<Field, Value>,
    /// Whether the seeds always take a field's value from an earlier response.
    is_always_reference: AHashMap<Field, bool>,
    /// The fields in which a seed takes its value from the response to a write.
    from_writes: AHashSet<Field>,
    /// The fields in which a seed has a fresh value.
    fresh: AHashSet<Field>,
}

/// The values that the service has accepted in one field.
#[derive(Default)]
pub(crate) struct Forms {
    pub leaves: Vec<Value>,
    /// The fields of a map, or the items of a list under an empty key.
    pub children: Vec<(Text, Value)>,
}

impl Grammar {
    /// Learns from the steps at the positions for which `succeeded` is true. `is_seed` says that the sequence has not
    /// been mutated.
    pub fn learn(
        &mut self,
        sequence: &Sequence,
        succeeded: impl Fn(usize) -> bool,
        is_seed: bool,
        rng: &mut Rng,
    ) {
        for site in sites(sequence).into_iter().filter(|site| succeeded(site.step)) {
            let value = site.value(sequence);
            self.accept(site.field, value, rng);
            if is_seed && is_portable(value) && !matches!(value, Value::Marked(_)) {
                self.seed_values.entry(site.field).or_insert_with(|| value.clone());
            }
            if is_seed && value.bare().children().next().is_none() {
                *self.is_always_reference.entry(site.field).or_insert(true) &= own_reference(value).is_some();
            }
            if is_seed && value.has_mark(&Mark::Fresh) {
                self.fresh.insert(site.field);
            } else if is_seed
                && let Some(reference) = own_reference(value)
                && sequence.steps.iter().any(|step| step.id == reference.step && !step.is_read())
            {
                self.from_writes.insert(site.field);
            }
        }
        for (position, step) in sequence.steps.iter().enumerate().filter(|(position, _)| succeeded(*position))
        {
            let place = *self.operations.entry(step.operation.clone()).or_insert(self.examples.len());
            self.examples.resize_with(self.operations.len(), Vec::new);
            if self.examples[place].len() < if is_seed { MAX_EXAMPLES } else { 1 } {
                self.examples[place].push(sequence.slice(position));
            }
        }
    }

    /// Records that the service has accepted this value in this field.
    pub fn accept(&mut self, field: Field, value: &Value, rng: &mut Rng) {
        if self.forms.len() >= MAX_FIELDS && !self.forms.contains_key(&field) {
            return;
        }
        let Forms { leaves, children } = self.forms.entry(field).or_default();
        match value {
            Value::Marked(_) | Value::Encoded(_) => {}
            Value::List(_) | Value::Map(_) => {
                for (key, child) in
                    value.children().take(MAX_CHILDREN).filter(|(_, child)| is_portable(child))
                {
                    let child = (key.cloned().unwrap_or_default(), child.clone());
                    let is_known =
                        key.map_or_else(|| children.contains(&child), |key| has_key(children, key));
                    if !is_known && children.len() < MAX_CHILDREN {
                        children.push(child);
                    }
                }
            }
            leaf if is_portable(leaf) => remember(leaves, leaf, rng),
            _ => {}
        }
    }

    /// Returns whether a step uses an object that the sequence did not create, in a field where the seeds always use
    /// their own. The outcome then depends on other sequences, and will not reproduce on a fresh instance.
    pub fn uses_foreign_object(&self, sequence: &Sequence) -> bool {
        let is_dangling = |position: usize| {
            let earlier = &sequence.steps[..position];
            let objects = sequence.steps[position].objects();
            objects.iter().any(|source| earlier.iter().all(|step| step.id != *source))
        };
        (0..sequence.steps.len()).any(is_dangling)
            || sites(sequence).iter().any(|site| {
                self.is_always_reference.get(&site.field) == Some(&true)
                    && matches!(site.value(sequence), Value::Text(_) | Value::Integer(_) | Value::Number(_))
            })
    }

    /// Returns whether the seeds always fill a field from a response, and from that of a write.
    pub fn takes_created_key(&self, field: Field) -> bool {
        self.is_always_reference.get(&field) == Some(&true) && self.from_writes.contains(&field)
    }

    /// Returns whether the seeds have a value in this field that is new on each run.
    pub fn takes_fresh_value(&self, field: Field) -> bool {
        self.fresh.contains(&field)
    }

    /// Returns the value that the seeds have in a field.
    pub fn seed_value(&self, field: Field) -> Option<&Value> {
        self.seed_values.get(&field)
    }

    /// Returns a sequence that ends in a successful step of this operation.
    pub fn example(&self, operation: &str) -> Option<&Sequence> {
        self.examples[*self.operations.get(operation)?].first()
    }

    /// Returns one example for each operation.
    pub fn first_examples(&self) -> impl Iterator<Item = &Sequence> {
        self.examples.iter().filter_map(|examples| examples.first())
    }

    pub(crate) fn forms(&self, field: Field) -> Option<&Forms> {
        self.forms.get(&field)
    }

    /// Returns all the examples, grouped by operation.
    pub(crate) fn examples(&self) -> &[Vec<Sequence>] {
        &self.examples
    }
}
