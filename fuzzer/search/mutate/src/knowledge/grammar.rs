//! The structure of what the service accepts: each field's values and children, and the steps of each operation.

use ahash::AHashMap;
use fastrand::Rng;
use spanfuzz_ir::{Mark, Operation, Sequence, Text, Value};

use super::pool::{is_portable, remember};
use crate::{Field, sites};

const MAX_FIELDS: usize = 65_536;
const MAX_CHILDREN: usize = 64;

/// Of each operation. The first are from the user's seeds, and stay.
const MAX_EXAMPLES: usize = 4;

#[derive(Default)]
pub struct Grammar {
    forms: AHashMap<Field, Forms>,
    /// Steps that succeeded, each after those that it needs.
    examples: Vec<Vec<Sequence>>,
    operations: AHashMap<Operation, usize>,
    /// The first value that the user's seeds have in a field.
    usual: AHashMap<Field, Value>,
    /// Whether a field of the user's seeds always takes its value from an earlier answer.
    names_an_object: AHashMap<Field, bool>,
}

#[derive(Default)]
pub(crate) struct Forms {
    pub leaves: Vec<Value>,
    /// With an empty key, the items of a list.
    pub children: Vec<(Text, Value)>,
}

impl Grammar {
    /// Learns from the steps that succeeded, by position. `is_seed` says that no mutator has touched them.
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
                self.usual.entry(site.field).or_insert_with(|| value.clone());
            }
            if is_seed && value.bare().children().next().is_none() {
                *self.names_an_object.entry(site.field).or_insert(true) &= is_reference(value);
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

    /// The service has accepted this value in this field.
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
                    let is_known = children
                        .iter()
                        .any(|old| if key.is_some() { old.0 == child.0 } else { *old == child });
                    children.extend((!is_known && children.len() < MAX_CHILDREN).then_some(child));
                }
            }
            leaf if is_portable(leaf) => remember(leaves, leaf, rng),
            _ => {}
        }
    }

    /// Whether a step names an object that the sequence did not make, where the seeds always make their own.
    /// What it does then depends on other sequences, and will not happen on a fresh instance.
    pub fn borrows(&self, sequence: &Sequence) -> bool {
        let is_dangling = |position: usize| {
            let earlier = &sequence.steps[..position];
            sequence.steps[position]
                .objects()
                .iter()
                .any(|source| earlier.iter().all(|step| step.id != *source))
        };
        (0..sequence.steps.len()).any(is_dangling)
            || sites(sequence).iter().any(|site| {
                self.names_an_object.get(&site.field) == Some(&true)
                    && matches!(site.value(sequence), Value::Text(_) | Value::Integer(_) | Value::Number(_))
            })
    }

    /// The value that the user's seeds have in a field.
    pub fn usual(&self, field: Field) -> Option<&Value> {
        self.usual.get(&field)
    }

    /// A sequence that ends in a success of this operation.
    pub fn example(&self, operation: &str) -> Option<&Sequence> {
        self.examples[*self.operations.get(operation)?].first()
    }

    /// One such sequence for each operation.
    pub fn first_examples(&self) -> impl Iterator<Item = &Sequence> {
        self.examples.iter().filter_map(|examples| examples.first())
    }

    pub(crate) fn forms(&self, field: Field) -> Option<&Forms> {
        self.forms.get(&field)
    }

    /// Some examples of each operation.
    pub(crate) fn examples(&self) -> &[Vec<Sequence>] {
        &self.examples
    }
}

fn is_reference(value: &Value) -> bool {
    matches!(value, Value::Marked(marked) if matches!(marked.mark, Mark::Reference(_)))
}
