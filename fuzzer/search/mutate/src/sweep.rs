//! Tries every small number in every numeric field, and every character at every position of a short text.
//!
//! Codes, indices and table keys involve no comparison to learn from, and havoc needs many thousands of tries to hit
//! one. A sweep needs a few hundred. It tries one value in all slots before the next value, so every field gets the
//! most likely values first. A text in a body is also replaced by a number once, since handlers often assume its type.

use spanfuzz_ir::{Part, Sequence, Value};

use crate::{FieldWeights, Mutant, Site, sites};

const NUMBERS: usize = 256;
const CHARACTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:/ !#$%&*+=?@";

/// Longer text is mostly prose or an ID, not a code. Its start is swept only if changes to its field have found edges.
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
    change: Change,
}

#[derive(Clone, Copy)]
enum Change {
    Number,
    /// The character at this position of a text.
    Character(usize),
    TextToNumber,
}

impl Sweep {
    pub fn new(entry: &Sequence, weights: &FieldWeights) -> Self {
        let mut slots = Vec::new();
        for site in sites(entry) {
            match site.value(entry) {
                Value::Integer(_) => slots.push(Slot { site, change: Change::Number }),
                Value::Text(text) => {
                    if site.part == Some(Part::Body) {
                        slots.push(Slot { site: site.clone(), change: Change::TextToNumber });
                    }
                    if text.len() <= MAX_CODE_LENGTH || weights.has_found_edges(site.field) {
                        let slot = |at| Slot { site: site.clone(), change: Change::Character(at) };
                        slots.extend((0..text.len().min(MAX_CODE_LENGTH)).map(slot));
                    }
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
            let Slot { site, change } = &self.slots[self.done % self.slots.len()];
            self.done += 1;
            let old = site.value(entry);
            let new = match (*change, CHARACTERS.get(value)) {
                _ if weights.is_blocked(site.field) => continue,
                (Change::Character(_), _) if weights.of(site.field) < 1.0 => continue,
                (Change::Number, _) => Value::Integer(value as i64),
                (Change::TextToNumber, _) if value == 0 => Value::Integer(1),
                (Change::Character(at), Some(&character)) => {
                    let mut bytes = old.bytes().into_owned();
                    bytes[at] = character;
                    Value::text(bytes)
                }
                (Change::Character(_), None) | (Change::TextToNumber, _) => continue,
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
