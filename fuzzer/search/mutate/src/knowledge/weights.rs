//! How often each field is mutated, based on how many code paths the pilot saw it lead to.

use ahash::{AHashMap, AHashSet};

use crate::Field;

/// Some faults depend on a field that affects no branch, so no field gets a weight of zero.
const MIN_WEIGHT: f32 = 0.15;
const MAX_WEIGHT: f32 = 3.0;

/// The weight of a field whose mutation has crashed a service. Each further mutation may cost a restart.
const BLOCKED_WEIGHT: f32 = 0.002;

#[derive(Default)]
pub struct FieldWeights {
    weights: AHashMap<Field, f32>,
    /// The fields in which a change has led to a new edge.
    productive: AHashSet<Field>,
}

impl FieldWeights {
    /// Returns the factor for the field's weight. It is 1 for a field that has not been tested.
    pub fn of(&self, field: Field) -> f32 {
        self.weights.get(&field).copied().unwrap_or(1.0)
    }

    /// Records that changes to the field led to this many paths besides the entry's own. Most fields have one, which is
    /// their rejection.
    pub fn learn(&mut self, field: Field, paths: usize) {
        let weight = (paths as f32).sqrt().clamp(MIN_WEIGHT, MAX_WEIGHT);
        let known = self.weights.entry(field).or_insert(weight);
        if *known != BLOCKED_WEIGHT {
            *known = known.max(weight);
        }
    }

    /// Records that a change to the field has led to a new edge. So it matters, whatever the pilot saw.
    pub fn reward(&mut self, field: Field) {
        self.learn(field, 1);
        self.productive.insert(field);
    }

    pub fn has_found_edges(&self, field: Field) -> bool {
        self.productive.contains(&field)
    }

    /// Records that a change to the field has crashed a service.
    pub(super) fn block(&mut self, field: Field) {
        self.weights.insert(field, BLOCKED_WEIGHT);
    }

    pub fn is_blocked(&self, field: Field) -> bool {
        self.of(field) == BLOCKED_WEIGHT
    }
}
