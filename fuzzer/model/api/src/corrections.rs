//! What the user states about the API in `spanfuzz.toml`. It overrides every guess.

use serde::Deserialize;
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Hint, Mark, Reference, Sequence, Step, Value};

use crate::resource::shape;
use crate::{Effect, Model, OperationId, OperationInfo, Place, PlaceError, RequestPart, request};

/// The `[api]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Corrections {
    pub binding: Vec<BindingEntry>,
    pub field: Vec<FieldEntry>,
    pub effect: Vec<EffectEntry>,
}

/// Says where a slot's value comes from. For a path variable, it applies to every operation of that resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BindingEntry {
    pub operation: String,
    /// A path variable, a query parameter or a body field of `operation`.
    pub slot: String,
    /// The operation that supplies the value.
    pub from: String,
    /// The location of the value in that operation's exchange. See [`Place`].
    pub value: String,
}

/// Lists the valid values of a field, the preferred one first.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldEntry {
    pub name: String,
    /// If this is absent, the entry applies to every operation.
    pub operation: Option<String>,
    pub values: Vec<Scalar>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a text, a number, true or false")]
pub enum Scalar {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EffectEntry {
    pub operation: String,
    pub effect: Effect,
}

#[derive(Debug, thiserror::Error)]
#[error("[[api.{table}]] number {number}: {cause}")]
pub struct CorrectionError {
    table: &'static str,
    number: usize,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("unknown operation `{name}`\n{advice}")]
    Operation { name: String, advice: String },
    #[error("unknown field `{name}`: {} has no path variable, parameter or body field of that name", .operation.as_deref().unwrap_or("the API"))]
    Field { name: String, operation: Option<String> },
    #[error(transparent)]
    Place(#[from] PlaceError),
    #[error("`values` is empty\nGive at least one value.")]
    NoValues,
}

impl BindingEntry {
    /// Parses `value`, which [`Model::set_corrections`] has already validated.
    pub fn place(&self) -> Option<Place> {
        self.value.parse().ok()
    }
}

impl FieldEntry {
    pub fn values(&self) -> Vec<Value> {
        let value = |scalar: &Scalar| match scalar {
            Scalar::Bool(truth) => Value::Bool(*truth),
            Scalar::Integer(integer) => Value::Integer(*integer),
            Scalar::Float(float) => Value::scalar(float.to_string().as_bytes()),
            Scalar::Text(text) => Value::text(&**text),
        };
        self.values.iter().map(value).collect()
    }

    /// Marks a value with the entry's values, as choices for the mutators.
    pub fn hinted(&self, value: Value) -> Value {
        value.hinted(Hint { choices: self.values(), ..Hint::default() })
    }
}

impl Corrections {
    /// Returns the entry for a field of an operation. An entry that names the operation overrides a general one.
    pub fn field_entry(&self, operation: &str, name: &[u8]) -> Option<&FieldEntry> {
        let entries = self.field.iter().filter(|entry| entry.name.as_bytes() == name);
        let applicable = entries.filter(|entry| entry.operation.as_ref().is_none_or(|own| own == operation));
        applicable.min_by_key(|entry| entry.operation.is_none())
    }
}

impl Model {
    /// Validates the user's entries and stores them. `has_field` returns whether an operation has a parameter or a body
    /// field of a given name.
    pub fn set_corrections(
        &mut self,
        corrections: Corrections,
        has_field: impl Fn(&OperationInfo, &str) -> bool,
    ) -> Result<(), CorrectionError> {
        let check_field = |operation: Option<&String>, name: &str| {
            let operations = match operation {
                Some(operation) => std::slice::from_ref(&self.operations()[self.find_operation(operation)?]),
                None => self.operations(),
            };
            if operations.iter().any(|info| info.has_variable(name) || has_field(info, name)) {
                return Ok(());
            }
            Err(Cause::Field { name: name.into(), operation: operation.cloned() })
        };
        let check_binding = |entry: &BindingEntry| {
            check_field(Some(&entry.operation), &entry.slot)?;
            match entry.value.parse()? {
                Place::Request(_, name) => check_field(Some(&entry.from), &name.to_string()),
                Place::Response(_) => self.find_operation(&entry.from).map(drop),
            }
        };

        for (number, entry) in (1..).zip(&corrections.binding) {
            check_binding(entry).map_err(|cause| CorrectionError { table: "binding", number, cause })?;
        }
        for (number, entry) in (1..).zip(&corrections.field) {
            let checked = if entry.values.is_empty() {
                Err(Cause::NoValues)
            } else {
                check_field(entry.operation.as_ref(), &entry.name)
            };
            checked.map_err(|cause| CorrectionError { table: "field", number, cause })?;
        }
        for (number, entry) in (1..).zip(&corrections.effect) {
            let found = self.find_operation(&entry.operation);
            let operation = found.map_err(|cause| CorrectionError { table: "effect", number, cause })?;
            self.set_effect(operation, entry.effect);
        }
        self.corrections = corrections;
        Ok(())
    }

    fn find_operation(&self, name: &str) -> Result<OperationId, Cause> {
        self.id_of(name).ok_or_else(|| {
            let wanted = squashed(name.as_bytes());
            let similarity = |other: &str| {
                let other = squashed(other.as_bytes());
                let start = other.bytes().zip(wanted.bytes()).take_while(|(a, b)| a == b).count();
                let end = other.bytes().rev().zip(wanted.bytes().rev()).take_while(|(a, b)| a == b).count();
                (start + end, std::cmp::Reverse(other.len()))
            };
            let advice = match self.operations().iter().max_by_key(|operation| similarity(&operation.name)) {
                Some(nearest) => format!("The nearest is `{}`. `spanfuzz api` lists them all.", nearest.name),
                None => "No operation is known. Give --seeds.".into(),
            };
            Cause::Operation { name: name.into(), advice }
        })
    }

    /// Returns the entry that binds a slot of an operation. For a path variable, the entry may name any operation that
    /// has the same resource in its path.
    pub fn binding_entry(&self, operation: OperationId, slot: &[u8]) -> Option<&BindingEntry> {
        let own = &self.operations()[operation];
        let position = |operation: &OperationInfo, name: &[u8]| {
            operation.segments.iter().position(|segment| segment.is_variable_named(name))
        };
        self.corrections.binding.iter().find(|entry| {
            let Some(other) = self.id_of(&entry.operation).map(|id| &self.operations()[id]) else {
                return false;
            };
            match (position(own, slot), position(other, entry.slot.as_bytes())) {
                (Some(at), Some(other_at)) => {
                    shape(&own.segments[..=at]) == shape(&other.segments[..=other_at])
                }
                _ => other.name == own.name && entry.slot.as_bytes() == slot,
            }
        })
    }

    /// Applies the user's bindings and values to a recorded sequence.
    pub fn apply_corrections(&self, seed: &mut Sequence) {
        for position in 0..seed.steps.len() {
            let (earlier, rest) = seed.steps.split_at_mut(position);
            let step = &mut rest[0];
            let Some(id) = self.id_of(&step.operation) else { continue };
            let operation = &self.operations()[id];

            let variables = operation.path_variables().map(|variable| variable.name);
            for slot in variables.chain(self.corrections.binding.iter().map(|entry| &*entry.slot)) {
                if let Some(entry) = self.binding_entry(id, slot.as_bytes()) {
                    edit_field(step, operation, slot, |node| self.bound_node(entry, node, earlier));
                }
            }
            for name in self.corrections.field.iter().map(|entry| &entry.name) {
                if let Some(entry) = self.corrections.field_entry(&operation.name, name.as_bytes()) {
                    edit_field(step, operation, name, |node| {
                        let values = entry.values();
                        let listed = values.iter().find(|value| value.bytes() == node.bytes());
                        Some(entry.hinted(listed.or(values.first())?.clone()))
                    });
                }
            }
        }
    }

    /// Returns a node that takes an entry's value from the last earlier step that supplies it.
    fn bound_node(&self, entry: &BindingEntry, recorded: &Value, earlier: &[Step]) -> Option<Value> {
        let source = earlier.iter().rfind(|step| *step.operation == entry.from)?;
        match entry.place()? {
            Place::Response(hops) => {
                Some(recorded.bare().clone().marked(Mark::Reference(Reference { step: source.id, hops })))
            }
            Place::Request(part, name) => {
                request::node(&source.request, &self.operations()[self.id_of(&entry.from)?], part, &name)
                    .cloned()
            }
        }
    }
}

fn edit_field(step: &mut Step, operation: &OperationInfo, name: &str, new: impl Fn(&Value) -> Option<Value>) {
    for part in [RequestPart::Path, RequestPart::Query, RequestPart::Body] {
        for tree_path in request::tree_paths_of(&step.request, operation, part, name.as_bytes()) {
            if let Some(value) = step.request.at(&tree_path).and_then(&new) {
                step.request.replace_at(&tree_path, value);
            }
        }
    }
}
