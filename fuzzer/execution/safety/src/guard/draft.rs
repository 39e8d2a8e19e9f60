//! A step that the guard is amending.

use std::borrow::Cow;
use std::sync::Arc;

use spanfuzz_api::OperationInfo;
use spanfuzz_ir::{Step, Value};
use tracing::debug;

use super::review::Violation;
use crate::input::{Input, inputs};
use crate::name_cache::NameCache;

/// A change to one node of a step. `detail` is for the debug log.
pub struct Edit {
    pub position: Vec<u32>,
    /// The new value, or `None` to remove the field.
    pub value: Option<Value>,
    pub detail: &'static str,
}

pub struct Draft<'a> {
    pub step: Cow<'a, Step>,
    /// The step's tree with its live values. A value that an edit has made fresh is not generated yet.
    pub bound: Cow<'a, Value>,
}

impl Draft<'_> {
    /// Applies a rule to the current inputs. `planned` are the inputs that the step had before any change.
    pub fn check(
        &mut self,
        planned: &[Input],
        operation: &OperationInfo,
        names: &mut NameCache,
        rule: impl FnOnce(&[Input]) -> Result<Vec<Edit>, Violation>,
    ) -> Result<(), Violation> {
        let edits = match &self.step {
            Cow::Borrowed(_) => rule(planned)?,
            Cow::Owned(step) => rule(&inputs(step, &self.bound, operation, names))?,
        };
        self.apply(edits);
        Ok(())
    }

    pub fn apply(&mut self, mut edits: Vec<Edit>) {
        // Removing a field moves those after it, so the last comes first. Of two edits of a node, the later one holds.
        edits.reverse();
        edits.sort_by(|one, other| other.position.cmp(&one.position));
        edits.dedup_by(|one, other| one.position == other.position);
        for Edit { position, value, detail } in edits {
            debug!(operation = %self.step.operation, detail, "amended a step");
            let live = value.as_ref().map(|value| value.bare().clone());
            edit(&mut self.step.to_mut().request, &position, value);
            edit(self.bound.to_mut(), &position, live);
        }
    }
}

fn edit(tree: &mut Value, position: &[u32], value: Option<Value>) {
    if let Some(value) = value {
        tree.replace_at(position, value);
    } else if let Some((&index, parent)) = position.split_last()
        && let Some(Value::Map(entries)) = tree.edit(parent)
    {
        Arc::make_mut(entries).remove(index as usize);
    }
}
