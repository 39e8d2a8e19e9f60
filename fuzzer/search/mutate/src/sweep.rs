//! Tries every small number in every numeric field, and every character at every position of a short text.
//!
//! Codes, indices and table keys involve no comparison to learn from, and havoc needs many thousands of tries to hit
//! one. A sweep needs a few hundred. It tries one value in all slots before the next value, so every field gets the
//! most likely values first.

use spanfuzz_ir::{Sequence, Value};

use crate::{FieldWeights, Mutant, Site, sites};

const NUMBERS: usize = 256;
const CHARACTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:/ !#$%&*+=?@";

/// Longer text is prose or an ID, not a code.
const MAX_CODE_LENGTH: usize = 12;

/// If a sequence has more slots, only the last ones are swept, because its last step found its new coverage.
const MAX_SLOTS: usize = 64;

/// The progress of the sweep over one sequence.
pub struct Sweep {
    slots: Vec<Slot>,
    done: usize,
}

struct Slot {
    site: Site,
    /// The position of one character in a text, or `None` for a number.
    character: Option<usize>,
}

impl Sweep {
    pub fn new(entry: &Sequence) -> Self {
        let mut slots = Vec::new();
        for site in sites(entry) {
            match site.value(entry) {
                Value::Integer(_) => slots.push(Slot { site, character: None }),
                Value::Text(text) if text.len() <= MAX_CODE_LENGTH => {
                    slots.extend((0..text.len()).map(|at| Slot { site: site.clone(), character: Some(at) }))
                }
                _ => {}
            }
        }
        slots.drain(..slots.len().saturating_sub(MAX_SLOTS));
        slots.shrink_to_fit();
        Self { slots, done: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.slots.is_empty()
    }

    /// Returns the next mutant of `entry`. Texts in which the pilot found no new paths are skipped.
    pub fn next(&mut self, entry: &Sequence, weights: &FieldWeights) -> Option<Mutant> {
        while self.done < self.slots.len() * NUMBERS {
            let value = self.done / self.slots.len();
            let Slot { site, character } = &self.slots[self.done % self.slots.len()];
            self.done += 1;
            let old = site.value(entry);
            let new = match (*character, CHARACTERS.get(value)) {
                _ if weights.is_blocked(site.field) => continue,
                (Some(_), _) if weights.of(site.field) < 1.0 => continue,
                (None, _) => Value::Integer(value as i64),
                (Some(at), Some(&character)) => {
                    let mut bytes = old.bytes().into_owned();
                    bytes[at] = character;
                    Value::text(bytes)
                }
                (Some(_), None) => continue,
            };
            if new != *old {
                let mut mutant = Mutant { value_to_learn: None, ..Mutant::with(entry, site, new) };
                mutant.sequence.steps.truncate(site.step + 1);
                return Some(mutant);
            }
        }
        self.slots = Vec::new();
        None
    }
}
