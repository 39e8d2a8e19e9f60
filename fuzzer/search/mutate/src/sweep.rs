//! Tries every small number in every number, and every character in every place of a short text.
//!
//! Codes, indices and table keys leave no comparison to learn from, and havoc needs many thousands of tries to
//! hit one. A sweep takes a few hundred. It goes value by value, so all fields get the likeliest values first.

use spanfuzz_ir::{Sequence, Value};

use crate::{FieldWeights, Mutant, Site, sites};

const NUMBERS: usize = 256;
const CHARACTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:/ !#$%&*+=?@";

/// Longer text is prose or an ID, not a code.
const SHORT: usize = 12;

/// Of a sequence with more slots, the last are swept: they belong to the step that earned it its place.
const MAX_SLOTS: usize = 64;

/// How far the sweep of one sequence has come.
pub struct Sweep {
    /// Each is a number, or one character of a text.
    slots: Vec<(Site, Option<usize>)>,
    done: usize,
}

impl Sweep {
    pub fn new(seed: &Sequence) -> Self {
        let mut slots = Vec::new();
        for site in sites(seed) {
            match site.value(seed) {
                Value::Integer(_) => slots.push((site, None)),
                Value::Text(text) if text.len() <= SHORT => {
                    slots.extend((0..text.len()).map(|at| (site.clone(), Some(at))))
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

    /// The seed with the next change. Texts that the pilot found cold are passed over.
    pub fn next(&mut self, seed: &Sequence, heat: &FieldWeights) -> Option<Mutant> {
        while self.done < self.slots.len() * NUMBERS {
            let (value, (site, character)) =
                (self.done / self.slots.len(), &self.slots[self.done % self.slots.len()]);
            self.done += 1;
            let old = site.value(seed);
            let new = match (*character, CHARACTERS.get(value)) {
                _ if heat.is_shunned(site.field) => continue,
                (Some(_), _) if heat.of(site.field) < 1.0 => continue,
                (None, _) => Value::Integer(value as i64),
                (Some(at), Some(&character)) => {
                    let mut bytes = old.bytes().into_owned();
                    bytes[at] = character;
                    Value::text(bytes)
                }
                (Some(_), None) => continue,
            };
            if new != *old {
                let mut mutant = Mutant { word: None, ..Mutant::with(seed, site, new) };
                mutant.sequence.steps.truncate(site.step + 1);
                return Some(mutant);
            }
        }
        self.slots = Vec::new();
        None
    }
}
