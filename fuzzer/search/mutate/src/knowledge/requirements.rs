//! What the services have been seen to require of each field and each operation.

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Operation;

use crate::Field;
use crate::derived::Derived;
use crate::form::Form;

const MAX_FORMS: usize = 16_384;

/// The most forms of one field, and the most derived fields of one operation.
const MAX_PER_KEY: usize = 4;

#[derive(Default)]
pub struct Requirements {
    forms: AHashMap<Field, Vec<Form>>,
    /// Each field with the text of a form that it has.
    known_forms: AHashSet<(Field, String)>,
    derived: AHashMap<Operation, Vec<Derived>>,
    /// The query parameters that the code declares.
    pub parameters: AHashMap<Operation, Vec<String>>,
}

impl Requirements {
    /// `expected` is the text that the form was read from.
    pub fn add_form(&mut self, field: Field, expected: &str, form: Form) {
        if self.known_forms.len() < MAX_FORMS
            && self.forms(field).len() < MAX_PER_KEY
            && self.known_forms.insert((field, expected.into()))
        {
            self.forms.entry(field).or_default().push(form);
        }
    }

    pub fn forms(&self, field: Field) -> &[Form] {
        self.forms.get(&field).map_or(&[], Vec::as_slice)
    }

    /// Returns whether it was new. Of two fields that must equal each other, only the first to be added is repaired.
    pub fn add_derived(&mut self, operation: &Operation, new: Derived) -> bool {
        let known = self.derived.entry(operation.clone()).or_default();
        let is_new = known.len() < MAX_PER_KEY && known.iter().all(|it| it.comparison != new.comparison);
        if is_new {
            known.push(new);
        }
        is_new
    }

    pub fn derived(&self, operation: &Operation) -> &[Derived] {
        self.derived.get(operation).map_or(&[], Vec::as_slice)
    }
}
