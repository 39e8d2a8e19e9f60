//! The part of the value corpus that boxes tell each other. What requests hold travels with the entries.

use spanfuzz_ir::{Text, Value};

use super::Pipeline;

impl Pipeline {
    /// What answers have added since the last call.
    pub fn take_values(&self) -> Vec<(Text, Value)> {
        self.lab.knowledge.borrow_mut().pool.take_answered()
    }

    /// Another box masks only the credentials that it knows.
    pub fn add_values(&self, values: &[(Text, Value)]) {
        let (pool, rng) = (&mut self.lab.knowledge.borrow_mut().pool, &mut *self.lab.rng.borrow_mut());
        for (key, value) in values.iter().filter(|(_, value)| !self.system.holds_credential(&value.bytes())) {
            pool.learn_hearsay(key, value, rng);
        }
    }
}
