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
    /// What the step asks for, with its variable parts named: `POST /orders/{id}`.
    pub operation: Operation,
    /// A map of the protocol's parts. Mutators change what is in a part, never the map itself.
    pub request: Value,
    /// The status that the step got when it was recorded, or 0.
    pub recorded_status: u16,
}

/// Names a step wherever it moves in its sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId(pub u32);

impl Step {
    /// The steps whose responses this one refers to.
    pub fn sources(&self) -> Vec<StepId> {
        self.marked().into_iter().filter_map(source).collect()
    }

    /// Those of them that it takes an object from. A credential is none: a configured login can stand in for the
    /// recorded one.
    pub fn objects(&self) -> Vec<StepId> {
        self.marked()
            .into_iter()
            .filter(|marked| *marked.value.bytes() != *MASK.as_bytes())
            .filter_map(source)
            .collect()
    }

    /// The recorded form of each value that is made anew on each run.
    pub fn fresh_values(&self) -> Vec<&Value> {
        self.marked()
            .into_iter()
            .filter(|marked| marked.mark == Mark::Fresh)
            .map(|marked| &marked.value)
            .collect()
    }

    /// Whether its protocol says that it changes nothing. Only HTTP does: a call's name is no promise.
    pub fn is_read(&self) -> bool {
        self.operation.is_read()
    }

    /// Points each of its references at the step that `new` gives for the old one.
    pub fn rename_sources(&mut self, new: impl Fn(StepId) -> StepId) {
        self.request.clone().walk(|node, place| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(reference) = &marked.mark
                && let Some(node) = self.request.edit(place.path)
            {
                let reference = Reference { step: new(reference.step), hops: reference.hops.clone() };
                *node = marked.value.clone().marked(Mark::Reference(reference));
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
    /// An ID that no step has and no reference names, so that a dangling reference stays dangling.
    pub fn unused_id(&self) -> StepId {
        let named = self.steps.iter().flat_map(|step| step.sources().into_iter().chain([step.id]));
        StepId(named.max().map_or(0, |id| id.0.wrapping_add(1)))
    }

    /// The step at this position, after the steps that it needs.
    pub fn slice(&self, position: usize) -> Sequence {
        self.with_needs(self.steps.get(position).map(|step| step.id).into_iter().collect())
    }

    /// These steps and those that they need, directly or not: those that they refer to, and the first to hold each
    /// of their fresh values.
    pub fn with_needs(&self, mut needed: Vec<StepId>) -> Sequence {
        let mut steps = Vec::new();
        for step in self.steps.iter().rev() {
            if needed.contains(&step.id) {
                needed.extend(step.sources());
                for value in step.fresh_values() {
                    let holds =
                        |other: &&Step| other.fresh_values().iter().any(|own| own.bytes() == value.bytes());
                    needed.extend(self.steps.iter().find(holds).map(|maker| maker.id));
                }
                steps.push(step.clone());
            }
        }
        steps.reverse();
        Sequence { steps }
    }
}
