//! Sequences and their steps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Descend, Mark, Value};

/// Requests that are sent one after the other. No two steps share an ID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sequence {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub id: StepId,
    pub protocol: Protocol,
    /// What the step asks for, with its variable parts named: `POST /orders/{id}`.
    pub operation: Arc<str>,
    /// A map of the protocol's parts. Mutators change what is in a part, never the map itself.
    pub request: Value,
    /// The status that the step got when it was recorded, or 0.
    pub recorded_status: u16,
}

/// Names a step wherever it moves in its sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Protocol {
    Http,
    Grpc,
    Mqtt,
    Bolt,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Grpc => "grpc",
            Self::Mqtt => "mqtt",
            Self::Bolt => "bolt",
        }
    }
}

impl Step {
    /// The steps whose responses this one refers to.
    pub fn sources(&self) -> Vec<StepId> {
        let mut sources = Vec::new();
        self.request.walk(|node, _| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(reference) = &marked.mark
            {
                sources.push(reference.step);
            }
            Descend::Yes
        });
        sources
    }
}

impl Sequence {
    /// An ID that no step has and no reference names, so that a dangling reference stays dangling.
    pub fn unused_id(&self) -> StepId {
        let named = self.steps.iter().flat_map(|step| step.sources().into_iter().chain([step.id]));
        StepId(named.max().map_or(0, |id| id.0.wrapping_add(1)))
    }

    /// The step at this position, after the steps that it needs, directly or not.
    pub fn slice(&self, position: usize) -> Sequence {
        let mut needed: Vec<StepId> = self.steps.get(position).map(|step| step.id).into_iter().collect();
        let mut steps = Vec::new();
        for step in self.steps.iter().take(position + 1).rev() {
            if needed.contains(&step.id) {
                needed.extend(step.sources());
                steps.push(step.clone());
            }
        }
        steps.reverse();
        Sequence { steps }
    }
}
