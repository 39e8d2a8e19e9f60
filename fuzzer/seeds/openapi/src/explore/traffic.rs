//! Finds the described operations in recorded traffic, which has real values that the description lacks.

use std::collections::HashMap;

use spanfuzz_api::{RequestPart, request};
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{Descend, Mark, Part, ProtocolId, Sequence, Step, StepId, Text, Value};

use super::graph::{Endpoint, EndpointId, Graph};
use crate::description::{DescribedOperation, Place};
use crate::sample::{Field, Slot};

/// Returns the first usable recording of each operation, with the steps that it depends on.
pub fn recorded(graph: &Graph, traffic: &[Sequence]) -> HashMap<EndpointId, Sequence> {
    let (mut numbers, mut recorded) = (HashMap::new(), HashMap::new());
    for sequence in traffic {
        for (position, step) in sequence.steps.iter().enumerate() {
            if step.protocol == ProtocolId::Http
                && (step.recorded_status == 0 || succeeded(step.recorded_status))
                && let Some(number) =
                    *numbers.entry(&step.operation).or_insert_with(|| graph.description.find(&step.operation))
            {
                recorded.entry(number).or_insert_with(|| sequence.slice(position));
            }
        }
    }
    recorded
}

/// Returns the sequence with consecutive step IDs, starting at `first`.
pub fn renumbered(sequence: &Sequence, first: u32) -> Sequence {
    let new_id = |old: StepId| {
        let position = sequence.steps.iter().position(|step| step.id == old);
        StepId(first + position.unwrap_or(sequence.steps.len()) as u32)
    };
    let renumber = |step: &Step| {
        let mut step = Step { id: new_id(step.id), ..step.clone() };
        step.rename_sources(new_id);
        step
    };
    Sequence { steps: sequence.steps.iter().map(renumber).collect() }
}

/// Returns the path variables of a recorded step, and the fresh fields of its body.
pub fn fields(step: &Step, endpoint: &Endpoint) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut add = |place, name: Text, value: &Value| {
        fields.push(Field { value: Some(value.clone()), ..Field::new(Slot::top_level(place, name), true) });
    };
    for variable in endpoint.operation.segments.iter().filter_map(|segment| segment.variable()) {
        if let Some(value) =
            request::node(&step.request, &endpoint.operation, RequestPart::Path, variable.name.as_bytes())
        {
            add(Place::Path, variable.name.into(), value);
        }
    }
    Part::Body.of(&step.request).unwrap_or(&Value::Null).walk(|node, place| {
        if node.has_mark(&Mark::Fresh)
            && let Some(name) = place.key
        {
            add(Place::Body, name.clone(), node);
        }
        Descend::Yes
    });
    fields
}

/// Copies the credential headers of earlier recorded steps into a generated step, so that it uses the recorded login.
pub fn with_login(mut step: Step, operation: &DescribedOperation, earlier: &[Step]) -> Step {
    let is_credential =
        |name: &[u8]| operation.credentials.iter().any(|it| name.eq_ignore_ascii_case(it.name.as_bytes()));
    let recorded = earlier.iter().filter_map(|step| Part::Headers.of(&step.request));
    for (name, value) in recorded.flat_map(|it| it.bare().entries()).filter(|(name, _)| is_credential(name)) {
        let mut own = None;
        step.request.walk(|node, place| {
            if node.has_mark(&Mark::Secret) && place.key.is_some_and(|key| key.eq_ignore_ascii_case(name)) {
                own = Some(place.path.to_vec());
            }
            Descend::Yes
        });
        if let Some(node) = own.and_then(|path| step.request.edit(&path)) {
            node.clone_from(value);
        }
    }
    step
}
