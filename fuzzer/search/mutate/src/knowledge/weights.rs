//! How often each field is mutated, based on how many code paths the pilot saw it lead to.

use ahash::AHashMap;

use crate::Field;

/// Some faults depend on a field that affects no branch, so no field gets a weight of zero.
const MIN_WEIGHT: f32 = 0.15;
const MAX_WEIGHT: f32 = 3.0;

/// The weight of a field whose mutation has crashed a service. Each further mutation may cost a restart.
const BLOCKED_WEIGHT: f32 = 0.002;

#[derive(Default)]
pub struct FieldWeights(AHashMap<Field, f32>);

impl FieldWeights {
    /// Returns the factor for the field's weight. It is 1 for a field that has not been tested.
    pub fn of(&self, field: Field) -> f32 {
        self.0.get(&field).copied().unwrap_or(1.0)
    }

    /// Records that changes to the field led to this many paths besides the entry's own. Most fields have one, which is
    /// their rejection.
    pub fn learn(&mut self, field: Field, paths: usize) {
        let weight = (paths as f32).sqrt().clamp(MIN_WEIGHT, MAX_WEIGHT);
        let known = self.0.entry(field).or_insert(weight);
        if *known != BLOCKED_WEIGHT {
            *known = known.max(weight);
        }
    }

    /// Records that a change to the field has crashed a service.
    pub(super) fn block(&mut self, field: Field) {
        self.0.insert(field, BLOCKED_WEIGHT);
    }

    pub fn is_blocked(&self, field: Field) -> bool {
        self.of(field) == BLOCKED_WEIGHT
    }
}
