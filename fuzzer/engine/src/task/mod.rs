//! Work that takes several runs. Each task reads top to bottom, while many share the window.
//!
//! A task that returns nothing was interrupted, and has learned nothing of its sequence.

mod confirm;
mod prime;
mod stable;
#[cfg(test)]
mod tests;
mod triage;
mod unique;

pub use confirm::confirm;
pub use prime::{Primed, is_stale, prime};
pub use stable::Stable;
pub use triage::triage;

use spanfuzz_execute::{Execute, Observation};
use spanfuzz_ir::{Descend, MASK, Mark, Sequence, Step, StepId, Value};

/// A run that was not cut short.
async fn whole(system: &impl Execute, sequence: &Sequence) -> Option<Observation> {
    Some(system.execute(sequence).await).filter(|run| !run.cut_short)
}

/// Takes out, last first, each step that `may_go` and without which a run still `holds`. A step that another
/// takes an object from stays: without it the sequence would lean on an object that only this instance has.
async fn shrink(
    system: &impl Execute,
    mut sequence: Sequence,
    may_go: impl Fn(&Step) -> bool,
    holds: impl Fn(&Observation) -> bool,
) -> Sequence {
    for position in (0..sequence.steps.len()).rev() {
        let mut shorter = sequence.clone();
        let gone = shorter.steps.remove(position);
        let needed =
            shorter.steps.is_empty() || shorter.steps.iter().any(|step| takes_object_from(step, gone.id));
        if !needed && may_go(&gone) && whole(system, &shorter).await.is_some_and(|run| holds(&run)) {
            sequence = shorter;
        }
    }
    sequence
}

/// A credential is no object: a configured login can stand in for the recorded one, at no cost in requests.
fn takes_object_from(step: &Step, source: StepId) -> bool {
    let mut takes = false;
    step.request.walk(|node, _| {
        takes |= matches!(node, Value::Marked(marked)
            if matches!(&marked.mark, Mark::Reference(reference) if reference.step == source)
                && *marked.value.bytes() != *MASK.as_bytes());
        Descend::Yes
    });
    takes
}
