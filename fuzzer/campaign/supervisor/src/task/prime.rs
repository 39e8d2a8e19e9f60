//! Makes a seed fit to be sent many times, and learns its coverage.

use spanfuzz_executor::Execute;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Feature, Observation};

use super::stable::{Stable, stabilise};
use super::{unique, whole};

/// A seed is stale when it is refused this often in a row.
const REFUSALS: usize = 3;

/// A step that timed out is dropped only if it does so on this many more tries.
const TIMEOUT_RETRIES: usize = 2;

pub struct Primed {
    pub stable: Stable,
    /// The seed as it was given, and its first run, which may show what no later one does.
    pub first: (Sequence, Observation),
    pub succeeded: bool,
}

pub async fn prime(system: &impl Execute, seed: Sequence) -> Option<Primed> {
    let first = whole(system, &seed).await?;
    let sequence = without_hanging_steps(system, seed.clone(), &first).await?;
    let marked = unique::learn(system, sequence, &first).await?;
    let mut run = whole(system, &marked).await?;
    // A step may hang only once the steps before it succeed, which takes their fresh values.
    let sequence = without_hanging_steps(system, marked.clone(), &run).await?;
    if sequence != marked {
        run = whole(system, &sequence).await?;
    }
    let wanted: Vec<Feature> = run.features().collect();
    let stable = stabilise(system, sequence, run, &wanted).await?;
    let succeeded = stable.last_run.exchanges.iter().any(|exchange| exchange.succeeded());
    Some(Primed { stable, first: (seed, first), succeeded })
}

/// Drops the steps that always time out. A long poll or an event stream would stall every run of the seed.
async fn without_hanging_steps(
    system: &impl Execute,
    mut sequence: Sequence,
    run: &Observation,
) -> Option<Sequence> {
    for exchange in run.exchanges.iter().filter(|exchange| exchange.timed_out()) {
        if let Some(position) = sequence.steps.iter().position(|step| step.id == exchange.step.id)
            && hangs_alone(system, &sequence, position).await?
        {
            sequence.steps.remove(position);
        }
    }
    Some(sequence)
}

/// Whether a step times out on every retry, when no other sequence is in flight to slow it down.
async fn hangs_alone(system: &impl Execute, sequence: &Sequence, position: usize) -> Option<bool> {
    let trial = Sequence { steps: sequence.steps[..=position].to_vec() };
    for _ in 0..TIMEOUT_RETRIES {
        let run = system.execute_alone(&trial).await;
        if run.cut_short {
            return None;
        }
        if !run.exchange(trial.steps[position].id).is_some_and(|exchange| exchange.timed_out()) {
            return Some(false);
        }
    }
    Some(true)
}

/// Whether the service now refuses every step. An outage, an overload or a lapsed login is not the seed's fault.
pub async fn is_stale(system: &impl Execute, seed: &Sequence) -> Option<bool> {
    let is_refusal = |status| (400..500).contains(&status) && ![401, 408, 429].contains(&status);
    for _ in 0..REFUSALS {
        let run = whole(system, seed).await?;
        if run.exchanges.is_empty() || !run.exchanges.iter().all(|exchange| is_refusal(exchange.status())) {
            return Some(false);
        }
    }
    Some(true)
}
