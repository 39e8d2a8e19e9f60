//! How much each field matters to the code, as the pilot found.

use ahash::AHashMap;

use crate::Field;

/// Some faults lie behind a field that shows no branch, so none is given up.
const COLD: f32 = 0.15;
const HOTTEST: f32 = 3.0;

/// Each mutation of such a field may cost a restart.
const DEADLY: f32 = 0.002;

#[derive(Default)]
pub struct FieldWeights(AHashMap<Field, f32>);

impl FieldWeights {
    /// A factor on the field's weight. It is 1 until something is known.
    pub fn of(&self, field: Field) -> f32 {
        self.0.get(&field).copied().unwrap_or(1.0)
    }

    /// Changes to the field led to this many paths besides the seed's own. Most fields have one: their refusal.
    pub fn learn(&mut self, field: Field, paths: usize) {
        let heat = (paths as f32).sqrt().clamp(COLD, HOTTEST);
        self.0
            .entry(field)
            .and_modify(|old| *old = if *old == DEADLY { DEADLY } else { old.max(heat) })
            .or_insert(heat);
    }

    /// A change to the field has killed a service.
    pub fn shun(&mut self, field: Field) {
        self.0.insert(field, DEADLY);
    }

    pub fn is_shunned(&self, field: Field) -> bool {
        self.of(field) == DEADLY
    }
}
