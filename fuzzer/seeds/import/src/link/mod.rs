//! Turns a scenario into sequences. It decodes each request, links it to earlier responses, marks the values that
//! must change between runs, and masks credentials.

mod context;
mod cut;
mod mask;
mod references;
mod tree;
mod usage;
mod variables;
mod volatile;

use spanfuzz_ir::{Operation, Part, ProtocolId, Sequence, Step, StepId, Value};

pub use self::cut::MAX_STEPS;
pub use self::variables::VARIABLE_SEGMENT;
use crate::exchange::Exchange;

/// Returns sequences that contain each exchange once, in order. A step's ID is the index of its exchange.
pub fn in_order(exchanges: &[Exchange]) -> Vec<Sequence> {
    let (steps, needs) = steps(exchanges);
    sequences(&steps, cut::in_order(&needs))
}

/// Returns sequences that each contain the steps they depend on, so a login may appear in several.
pub fn self_contained(exchanges: &[Exchange]) -> Vec<Sequence> {
    let (steps, needs) = steps(exchanges);
    sequences(&steps, cut::self_contained(&needs))
}

fn sequences(steps: &[Step], pieces: Vec<Vec<usize>>) -> Vec<Sequence> {
    let sequence =
        |piece: Vec<usize>| Sequence { steps: piece.iter().map(|&at| steps[at].clone()).collect() };
    pieces.into_iter().map(sequence).collect()
}

/// Returns the steps, and for each step the indices of the earlier steps that it depends on.
fn steps(exchanges: &[Exchange]) -> (Vec<Step>, Vec<Vec<usize>>) {
    let mut trees: Vec<Value> = exchanges.iter().map(tree::request).collect();
    let mut secrets = mask::Secrets::default();
    references::mark(exchanges, &mut trees, &mut secrets);
    secrets.mask(exchanges, &mut trees);
    let mut needs = volatile::mark(exchanges, &mut trees);
    variables::mark(exchanges, &mut trees, &mut needs);
    let mut steps = Vec::new();
    for (position, (mut request, exchange)) in trees.into_iter().zip(exchanges).enumerate() {
        tree::mark_fixed_parts(&mut request);
        let id = StepId(position as u32);
        let protocol = exchange.protocol.unwrap_or(ProtocolId::Http);
        let part = |part: Part| part.of(&request).cloned().unwrap_or_default();
        let mut step = match &exchange.grpc {
            Some(method) => spanfuzz_proto::step(method, id, &part(Part::Headers), part(Part::Body)),
            None => Step { id, protocol, operation: Operation::default(), request, recorded_status: 0 },
        };
        step.recorded_status = exchange.response.status;
        needs[position].extend(step.sources().iter().map(|source| source.0 as usize));
        steps.push(step);
    }
    (steps, needs)
}
