//! Tries every small number in every number, and every character in every place of a short text.
//!
//! Codes, indices and table keys leave no comparison to learn from, and havoc needs many thousands of tries to
//! hit one. A sweep takes a few hundred. It goes value by value, so all fields get the likeliest values first.

use spanfuzz_ir::{Descend, Sequence, Value};

const NUMBERS: usize = 256;
const CHARACTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:/ !#$%&*+=?@";

/// Longer text is prose or an ID, not a code.
const SHORT: usize = 12;

/// Of a sequence with more slots, the last are swept: they belong to the step that earned it its place.
const MAX_SLOTS: usize = 64;

/// A number, or one character of a text.
struct Slot {
    step: usize,
    path: Vec<u32>,
    character: Option<usize>,
}

/// How far the sweep of one sequence has come.
pub struct Sweep {
    slots: Vec<Slot>,
    done: usize,
}

impl Sweep {
    pub fn new(sequence: &Sequence) -> Self {
        let mut slots = Vec::new();
        for (step, request) in sequence.steps.iter().map(|step| &step.request).enumerate() {
            request.walk(|node, place| {
                let slot = |character| Slot { step, path: place.path.to_vec(), character };
                match node {
                    Value::Integer(_) => slots.push(slot(None)),
                    Value::Text(text) if text.len() <= SHORT => {
                        slots.extend((0..text.len()).map(Some).map(slot))
                    }
                    Value::Marked(_) => return Descend::No,
                    _ => {}
                }
                Descend::Yes
            });
        }
        slots.drain(..slots.len().saturating_sub(MAX_SLOTS));
        Self { slots, done: 0 }
    }

    /// Makes the next change to a copy of the sequence. Returns false once all have been made.
    pub fn advance(&mut self, sequence: &mut Sequence) -> bool {
        while self.done < self.slots.len() * NUMBERS {
            let (value, slot) = (self.done / self.slots.len(), &self.slots[self.done % self.slots.len()]);
            self.done += 1;
            let request = &mut sequence.steps[slot.step].request;
            let Some(old) = request.at(&slot.path) else { continue };
            let new = match (slot.character, CHARACTERS.get(value)) {
                (None, _) => Value::Integer(value as i64),
                (Some(at), Some(&character)) => {
                    let mut bytes = old.bytes().into_owned();
                    bytes[at] = character;
                    Value::text(bytes)
                }
                (Some(_), None) => continue,
            };
            if new != *old {
                request.edit(&slot.path).into_iter().for_each(|node| *node = new.clone());
                sequence.steps.truncate(slot.step + 1);
                return true;
            }
        }
        *self = Self { slots: Vec::new(), done: 0 };
        false
    }
}
