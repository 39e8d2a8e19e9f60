//! Makes a seed fit to be sent many times, and learns its coverage.

use spanfuzz_execute::{Execute, Feature, Observation};
use spanfuzz_ir::Sequence;

use super::stable::{Stable, stabilise};
use super::{unique, whole};

/// A seed is stale when it is refused this often in a row.
const REFUSALS: usize = 3;

pub struct Primed {
    pub stable: Stable,
    /// The seed as it was given, and its first run, which may show what no later one does.
    pub first: (Sequence, Observation),
    pub succeeded: bool,
}

pub async fn prime(system: &impl Execute, seed: Sequence) -> Option<Primed> {
    let first = whole(system, &seed).await?;
    // A long poll or an event stream in the recording would stall every run of the seed.
    let mut sequence = seed.clone();
    let hung = first.exchanges.iter().filter(|exchange| exchange.timed_out());
    hung.for_each(|exchange| sequence.steps.retain(|step| step.id != exchange.step.id));
    let sequence = unique::learn(system, sequence, &first).await?;
    let run = whole(system, &sequence).await?;
    let wanted: Vec<Feature> = run.features().collect();
    let stable = stabilise(system, sequence, run, &wanted).await?;
    let succeeded = stable.last_run.exchanges.iter().any(|exchange| exchange.succeeded());
    Some(Primed { stable, first: (seed, first), succeeded })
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
