//! Sequences and their steps.

use serde::{Deserialize, Serialize};

use crate::{Descend, MASK, Mark, Marked, Operation, ProtocolId, Reference, Value};

/// Requests that are sent one after the other. No two steps share an ID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sequence {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub id: StepId,
    pub protocol: ProtocolId,
    /// The operation that the step calls, such as `POST /orders/{id}`.
    pub operation: Operation,
    /// A map of the request's [parts](crate::Part). Mutators change the contents of a part, never the map itself.
    pub request: Value,
    /// The status of the recorded response, or 0 if there was none.
    pub recorded_status: u16,
}

/// Identifies a step, even when it moves within its sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId(pub u32);

impl Step {
    /// Returns the steps whose responses this step refers to.
    pub fn sources(&self) -> Vec<StepId> {
        self.marked().into_iter().filter_map(source).collect()
    }

    /// Returns the steps that this step takes an object from. References to credentials do not count, because a
    /// configured login can replace the recorded one.
    pub fn objects(&self) -> Vec<StepId> {
        let unmasked = self.marked().into_iter().filter(|marked| *marked.value.bytes() != *MASK.as_bytes());
        unmasked.filter_map(source).collect()
    }

    /// Returns the recorded form of each value that is generated again for each run.
    pub fn fresh_values(&self) -> Vec<&Value> {
        let fresh = self.marked().into_iter().filter(|marked| marked.mark == Mark::Fresh);
        fresh.map(|marked| &marked.value).collect()
    }

    /// Whether the protocol defines this step as read-only. Only HTTP does so: the name of an RPC guarantees nothing.
    pub fn is_read(&self) -> bool {
        self.operation.is_read()
    }

    /// Redirects each reference to the step that `new` returns for its current source.
    pub fn rename_sources(&mut self, new: impl Fn(StepId) -> StepId) {
        self.request.clone().walk(|node, place| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(reference) = &marked.mark
            {
                let reference = Reference { step: new(reference.step), hops: reference.hops.clone() };
                self.request.replace_at(place.path, marked.value.clone().marked(Mark::Reference(reference)));
            }
            Descend::Yes
        });
    }

    fn marked(&self) -> Vec<&Marked> {
        let mut found = Vec::new();
        self.request.walk(|node, _| {
            if let Value::Marked(marked) = node
                && matches!(marked.mark, Mark::Reference(_) | Mark::Fresh)
            {
                found.push(&**marked);
            }
            Descend::Yes
        });
        found
    }
}

fn source(marked: &Marked) -> Option<StepId> {
    if let Mark::Reference(reference) = &marked.mark { Some(reference.step) } else { None }
}

impl Sequence {
    /// Returns an ID that no step has and no reference names, so that a dangling reference stays dangling.
    pub fn unused_id(&self) -> StepId {
        let named = self.steps.iter().flat_map(|step| step.sources().into_iter().chain([step.id]));
        StepId(named.max().map_or(0, |id| id.0.wrapping_add(1)))
    }

    /// Returns the step at this position, preceded by the steps that it depends on.
    pub fn slice(&self, position: usize) -> Sequence {
        self.with_dependencies(self.steps.get(position).map(|step| step.id).into_iter().collect())
    }

    /// Returns these steps together with their direct and indirect dependencies. A step depends on the steps that it
    /// refers to, and on the first step that contains each of its fresh values.
    pub fn with_dependencies(&self, mut needed: Vec<StepId>) -> Sequence {
        let mut steps = Vec::new();
        for step in self.steps.iter().rev() {
            if needed.contains(&step.id) {
                needed.extend(step.sources());
                for value in step.fresh_values() {
                    let holds =
                        |other: &&Step| other.fresh_values().iter().any(|own| own.bytes() == value.bytes());
                    needed.extend(self.steps.iter().find(holds).map(|creator| creator.id));
                }
                steps.push(step.clone());
            }
        }
        steps.reverse();
        Sequence { steps }
    }
}
