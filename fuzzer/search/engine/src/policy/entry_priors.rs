//! How much each entry is worth before any reward says so: rare, accepted, small and quick entries are worth most.

use spanfuzz_ir::{Part, Sequence, Step};

use super::interface::{ROUND_SIZE, RoundResult};
use crate::entry::EntryInfo;

/// The prior of an entry that the service rejects. Most of a corpus is such entries, one for each input check, and
/// their mutants mostly fail the same check.
const REJECTED_PRIOR: f64 = 0.2;

/// The prior of an entry that is new only in its hit counts.
const HIT_COUNT_PRIOR: f64 = 0.2;

/// The bounds of the factor that an entry's cost, relative to the typical cost, puts on its prior.
const MIN_COST_FACTOR: f64 = 0.1;
const MAX_COST_FACTOR: f64 = 2.0;

/// A request of this many bytes halves its entry's prior. A mutation has little effect in a list of 100 copies, and
/// a round's latency, which is mostly queueing, hardly shows what such a request costs.
const LARGE_REQUEST: f64 = 1000.0;

#[derive(Default)]
pub struct EntryPriors {
    priors: Vec<EntryPrior>,
    /// The means of the logarithms of the entries' hits, and of the seconds that a run takes.
    mean_log_hits: f64,
    mean_log_seconds: f64,
    rounds: f64,
}

struct EntryPrior {
    /// The factor that never changes.
    base: f64,
    cost_factor: f64,
    rounds: u32,
}

impl EntryPriors {
    /// Returns the new entry's prior.
    pub fn add(&mut self, sequence: &Sequence, info: &EntryInfo) -> f64 {
        let largest_request = sequence.steps.iter().map(request_size).max().unwrap_or_default();
        let mut base = 1.0 / (1.0 + largest_request as f64 / LARGE_REQUEST);
        if !info.origin.succeeded {
            base *= REJECTED_PRIOR;
        }
        if info.new_edges == 0 && !info.origin.is_seed {
            base *= HIT_COUNT_PRIOR;
        }
        let log_hits = f64::from(info.hits.max(1)).ln();
        self.mean_log_hits += (log_hits - self.mean_log_hits) / (self.priors.len() + 1) as f64;
        let prior =
            EntryPrior { base, cost_factor: cost_factor((self.mean_log_hits - log_hits) / 2.0), rounds: 0 };
        let value = prior.value(0);
        self.priors.push(prior);
        value
    }

    /// Returns the entry's prior after one of its rounds.
    pub fn update(&mut self, entry: usize, round: &RoundResult) -> f64 {
        self.rounds += 1.0;
        let log_seconds = (round.work.execution / f64::from(round.runs)).ln();
        self.mean_log_seconds += (log_seconds - self.mean_log_seconds) / self.rounds.min(200.0);
        let prior = &mut self.priors[entry];
        prior.rounds = prior.rounds.saturating_add(1);
        prior.cost_factor = (prior.cost_factor * cost_factor(self.mean_log_seconds - log_seconds)).sqrt();
        prior.value(round.rarest_edge_runs.unwrap_or(u32::MAX))
    }
}

impl EntryPrior {
    /// Time goes to the code that has had the least, as in AFLFast. The entry's own rounds count too, or an entry
    /// whose mutants never reach its edges would be drawn for ever.
    fn value(&self, rarest_edge_runs: u32) -> f64 {
        let own_runs = (f64::from(self.rounds) + 1.0) * ROUND_SIZE as f64;
        self.base * self.cost_factor / (f64::from(rarest_edge_runs) + own_runs)
    }
}

fn cost_factor(log_ratio: f64) -> f64 {
    log_ratio.exp().clamp(MIN_COST_FACTOR, MAX_COST_FACTOR)
}

/// The bytes that are sent. A schema that travels with the step is not among its parts.
fn request_size(step: &Step) -> usize {
    let parts = [Part::Path, Part::Query, Part::Headers, Part::Body];
    parts.iter().filter_map(|part| part.of(&step.request)).map(|value| value.bytes().len()).sum()
}
