//! Turns a scenario into sequences. It decodes each request, links it to earlier responses, marks the values that
//! must change between runs, and masks credentials.

mod context;
pub mod cut;
mod mask;
mod references;
mod tree;
mod usage;
mod variables;
mod volatile;

use spanfuzz_ir::{Operation, Part, ProtocolId, Sequence, Step, StepId, Value};

pub use self::variables::VARIABLE_SEGMENT;
use crate::exchange::Exchange;

/// Returns the sequences of a scenario, split by a function from [`cut`]. A step's ID is the index of its exchange.
pub fn sequences(exchanges: &[Exchange], cut: fn(&[Vec<usize>]) -> Vec<Vec<usize>>) -> Vec<Sequence> {
    let mut trees: Vec<Value> = exchanges.iter().map(tree::request).collect();
    let mut secrets = mask::Secrets::default();
    references::mark(exchanges, &mut trees, &mut secrets);
    secrets.mask(exchanges, &mut trees);
    // For each step, these are the indices of the earlier steps that it depends on.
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
    let sequence =
        |piece: Vec<usize>| Sequence { steps: piece.iter().map(|&at| steps[at].clone()).collect() };
    cut(&needs).into_iter().map(sequence).collect()
}
