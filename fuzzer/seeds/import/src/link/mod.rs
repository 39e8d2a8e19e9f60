//! Makes a scenario into sequences: decodes each request, ties it to the answers before it, marks what must
//! change from run to run, and masks the credentials.

mod cut;
mod mask;
mod references;
mod trail;
mod tree;
mod usage;
mod variables;
mod volatile;

use spanfuzz_ir::{ProtocolId, Sequence, Step, StepId, Value};

pub use self::cut::MAX_STEPS;
pub use self::variables::VARIABLE_SEGMENT;
use crate::exchange::Exchange;

/// Every exchange once, in order. A step's ID is the position of its exchange.
pub fn in_order(exchanges: &[Exchange]) -> Vec<Sequence> {
    let (steps, needs) = steps(exchanges);
    sequences(&steps, cut::in_order(&needs))
}

/// Sequences that each hold the steps that they need, so a login may be in several.
pub fn self_contained(exchanges: &[Exchange]) -> Vec<Sequence> {
    let (steps, needs) = steps(exchanges);
    sequences(&steps, cut::self_contained(&needs))
}

fn sequences(steps: &[Step], pieces: Vec<Vec<usize>>) -> Vec<Sequence> {
    let sequence =
        |piece: Vec<usize>| Sequence { steps: piece.iter().map(|&at| steps[at].clone()).collect() };
    pieces.into_iter().map(sequence).collect()
}

/// The steps, and for each the positions of the earlier ones that it needs.
fn steps(exchanges: &[Exchange]) -> (Vec<Step>, Vec<Vec<usize>>) {
    let mut trees: Vec<Value> = exchanges.iter().map(tree::request).collect();
    let mut secrets = mask::Secrets::default();
    references::mark(exchanges, &mut trees, &mut secrets);
    secrets.mask(exchanges, &mut trees);
    let mut needs = volatile::mark(exchanges, &mut trees);
    variables::mark(exchanges, &mut trees, &mut needs);
    let steps = trees.into_iter().zip(exchanges).enumerate().map(|(position, (mut request, exchange))| {
        tree::mark_fixed_parts(&mut request);
        let (id, protocol) = (StepId(position as u32), exchange.protocol.unwrap_or(ProtocolId::Http));
        let part = |name| request.field(name).cloned().unwrap_or_default();
        let mut step = match &exchange.grpc {
            Some(method) => method.step(id, &part("headers"), part("body")),
            None => Step { id, protocol, operation: "".into(), request, recorded_status: 0 },
        };
        step.recorded_status = exchange.response.status;
        needs[position].extend(step.sources().iter().map(|source| source.0 as usize));
        step
    });
    (steps.collect(), needs)
}
