//! spanfuzz with one more scheduler, `--scheduler edges-per-second`.
//!
//! ```sh
//! cargo run --release --example custom_scheduler -- run --scheduler edges-per-second --url … --seeds …
//! ```

use std::process::ExitCode;

use spanfuzz::Extensions;
use spanfuzz::engine::{Draw, EntryInfo, Policy, Rng, RoundResult};
use spanfuzz::ir::Sequence;

/// The share of draws that are uniform, so that no entry starves.
const EXPLORATION: f64 = 0.1;

/// Mostly draws the entry that has brought the most edges for the time spent on it. Tasks are drawn uniformly, which
/// is the trait's default.
#[derive(Default)]
struct EdgesPerSecond {
    entries: Vec<Entry>,
}

struct Entry {
    number: usize,
    edges: f64,
    seconds: f64,
}

impl Policy for EdgesPerSecond {
    fn add_entry(&mut self, number: usize, _: &Sequence, info: &EntryInfo) {
        // An entry starts with its own new coverage and its own cost. Only the client that ran it knows the cost.
        let seconds = info.measurement.map_or(0.001, |run| run.took.as_secs_f64());
        self.entries.push(Entry { number, edges: 1.0 + info.new_edges as f64, seconds });
    }

    fn remove_entry(&mut self, number: usize) {
        self.entries.retain(|entry| entry.number != number);
    }

    fn next_entry(&mut self, rng: &mut Rng) -> Option<Draw> {
        let rate = |entry: &Entry| entry.edges / entry.seconds;
        let chosen = if rng.f64() < EXPLORATION {
            rng.choice(&self.entries)
        } else {
            self.entries.iter().max_by(|a, b| rate(a).total_cmp(&rate(b)))
        };
        chosen.map(|entry| Draw::of(entry.number))
    }

    fn reward(&mut self, round: &RoundResult) {
        let Some(draw) = round.entry else { return };
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.number == draw.arm) {
            entry.edges += round.work.edges;
            entry.seconds += round.work.execution;
        }
    }
}

fn main() -> ExitCode {
    let mut extensions = Extensions::default();
    extensions.policies.register(
        "edges-per-second",
        "The entry with the most new edges for its time",
        |_| EdgesPerSecond::default(),
    );
    spanfuzz::main(extensions)
}
