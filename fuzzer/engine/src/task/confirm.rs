//! Checks that a fault comes again, and leaves out steps that cannot be part of it.

use spanfuzz_execute::{Execute, Observation};
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{Sequence, Step};
use spanfuzz_oracle::Fault;

use super::shrink;

const ATTEMPTS: usize = 3;

/// The sequence, and a run of it that `shows` the fault. Nothing if none did.
pub async fn confirm(
    system: &impl Execute,
    mut sequence: Sequence,
    fault: &Fault,
    shows: impl Fn(&Observation) -> bool,
) -> Option<(Sequence, Observation)> {
    sequence.steps.truncate(sequence.steps.iter().position(|step| step.id == fault.step)? + 1);
    let reproduce = async |sequence: &Sequence| {
        if fault.may_be_overload() {
            return every_time_alone(system, sequence, &shows).await;
        }
        for _ in 0..ATTEMPTS {
            let run = system.execute(sequence).await;
            if shows(&run) {
                return Some(run);
            }
        }
        None
    };
    let run = reproduce(&sequence).await?;

    // A step that wrote something stays even if the fault comes without it: its effect is still in this
    // instance of the service, and will not be in a fresh one.
    let left_nothing = |step: &Step| {
        let exchange = run.exchanges.iter().find(|exchange| exchange.step.id == step.id);
        exchange.is_none_or(|exchange| {
            let is_read = matches!(&*exchange.request.method, b"GET" | b"HEAD" | b"OPTIONS");
            is_read || (exchange.status() < 500 && !succeeded(exchange.status()))
        })
    };
    let short = shrink(system, sequence.clone(), left_nothing, &shows).await;
    if short != sequence
        && let Some(run) = reproduce(&short).await
    {
        return Some((short, run));
    }
    Some((sequence, run))
}

/// Other clients may still be loading the service, so once is not enough.
async fn every_time_alone(
    system: &impl Execute,
    sequence: &Sequence,
    shows: impl Fn(&Observation) -> bool,
) -> Option<Observation> {
    let mut last = None;
    for _ in 0..ATTEMPTS {
        last = Some(Some(system.execute_alone(sequence).await).filter(&shows)?);
    }
    last
}
