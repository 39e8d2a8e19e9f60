//! Makes a seed fit to be sent many times, and learns its coverage.

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, StatusClass, is_transient_rejection};
use spanfuzz_observation::{Feature, Observation};

use super::stable::{Stable, run_complete, stabilise};
use super::unique;

/// A seed is stale when it is rejected this often in a row.
const REJECTIONS: usize = 3;

/// A step that timed out is dropped only if it does so on this many more tries.
const TIMEOUT_RETRIES: usize = 2;

pub struct Primed {
    pub stable: Stable,
    /// The run of the seed as it was given, which may show what no later run does.
    pub first_run: Observation,
    pub succeeded: bool,
}

/// `first` is the run of the seed as it was given.
pub async fn prime(executor: &impl Execute, seed: &Sequence, first: &Observation) -> Option<Primed> {
    let sequence = without_hanging_steps(executor, seed.clone(), first).await?;
    let marked = unique::learn(executor, sequence, first).await?;
    let mut run = run_complete(executor, &marked).await?;
    // A step may hang only once the steps before it succeed, which takes their fresh values.
    let sequence = without_hanging_steps(executor, marked.clone(), &run).await?;
    if sequence != marked {
        run = run_complete(executor, &sequence).await?;
    }
    let wanted: Vec<Feature> = run.features().collect();
    let stable = stabilise(executor, sequence, run, &wanted).await?;
    let succeeded = stable.last_run.exchanges.iter().any(|exchange| exchange.succeeded());
    Some(Primed { stable, first_run: first.clone(), succeeded })
}

/// Drops the steps that always time out. A long poll or an event stream would stall every run of the seed.
async fn without_hanging_steps(
    executor: &impl Execute,
    mut sequence: Sequence,
    run: &Observation,
) -> Option<Sequence> {
    for exchange in run.exchanges.iter().filter(|exchange| exchange.timed_out()) {
        if let Some(position) = sequence.steps.iter().position(|step| step.id == exchange.step.id)
            && hangs_in_isolation(executor, &sequence, position).await?
        {
            sequence.steps.remove(position);
        }
    }
    Some(sequence)
}

/// Whether a step times out on every retry, when no other sequence is in flight to slow it down.
async fn hangs_in_isolation(executor: &impl Execute, sequence: &Sequence, position: usize) -> Option<bool> {
    let trial = Sequence { steps: sequence.steps[..=position].to_vec() };
    for _ in 0..TIMEOUT_RETRIES {
        let run = executor.execute_in_isolation(&trial).await;
        if run.cut_short {
            return None;
        }
        if !run.exchange(trial.steps[position].id).is_some_and(|exchange| exchange.timed_out()) {
            return Some(false);
        }
    }
    Some(true)
}

/// Whether the service now rejects every step. An outage, an overload or an expired login is not the seed's fault.
pub async fn is_stale(executor: &impl Execute, seed: &Sequence) -> Option<bool> {
    let is_rejection = |status| StatusClass::Rejection.contains(status) && !is_transient_rejection(status);
    for _ in 0..REJECTIONS {
        let run = run_complete(executor, seed).await?;
        if run.exchanges.is_empty() || !run.exchanges.iter().all(|exchange| is_rejection(exchange.status())) {
            return Some(false);
        }
    }
    Some(true)
}
