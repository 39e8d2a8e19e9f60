//! Chooses seeds from a stream of exchanges, in bounded memory.

mod noise;
mod pool;
mod routes;
mod scenario;

use std::collections::BTreeMap;

use spanfuzz_ir::{Sequence, Text};

use self::noise::{Noise, Sites};
pub use self::pool::MAX_SEEDS;
use self::pool::{SeedPool, Signature};
use self::routes::Routes;
use self::scenario::{Scenario, Scenarios};
use crate::Options;
use crate::exchange::{Exchange, MAX_MESSAGE};
use crate::format::Notes;
use crate::link::{self, cut};

#[derive(Default)]
pub struct Selection {
    keep_all: bool,
    scenarios: Scenarios,
    routes: Routes,
    sites: Sites,
    /// The number of requests dropped from the current file, for each kind of noise.
    dropped: BTreeMap<Noise, usize>,
    pool: SeedPool,
    all: Vec<Sequence>,
}

impl Selection {
    pub fn new(options: &Options) -> Self {
        Self { keep_all: options.keep_all, ..Self::default() }
    }

    pub fn add(&mut self, mut exchange: Exchange) {
        let noise = Noise::of(&exchange);
        if noise.is_some() || exchange.response.body.len() > MAX_MESSAGE {
            exchange.response.body = Text::default();
        }
        if self.keep_all {
            self.routes.learn(&exchange);
            self.scenarios.add_in_order(exchange);
        } else if let Some(noise) = noise {
            *self.dropped.entry(noise).or_default() += 1;
        } else {
            self.routes.learn(&exchange);
            let site = self.sites.count(&exchange);
            if !self.scenarios.add(site, exchange) {
                *self.dropped.entry(Noise::Repeat).or_default() += 1;
            }
        }
        self.take_closed();
    }

    fn take_closed(&mut self) {
        while let Some(Scenario { site, exchanges, .. }) = self.scenarios.next_closed() {
            if self.keep_all {
                self.all.extend(link::sequences(&exchanges, cut::in_order));
                continue;
            }
            // Building trees is expensive and most of a large recording is repetitive, so check for novelty first.
            let signatures: Vec<Signature> =
                exchanges.iter().map(|exchange| Signature::of(exchange, &self.routes)).collect();
            if self.pool.wants(&signatures) {
                for sequence in link::sequences(&exchanges, cut::self_contained) {
                    let signatures: Vec<Signature> =
                        sequence.steps.iter().map(|step| signatures[step.id.0 as usize]).collect();
                    self.pool.add(sequence, &signatures, site.clone());
                }
            }
        }
    }

    pub fn end_file(&mut self, file: &str, notes: &mut Notes) {
        self.scenarios.close_all();
        self.take_closed();
        let third_parties = std::mem::take(&mut self.sites).third_parties();
        self.pool.drop_sites(&third_parties);
        if !third_parties.is_empty() {
            let names = third_parties[..third_parties.len().min(10)].join(", ");
            notes.warn(format!("{file}: dropped the requests to third-party sites: {names}"));
        }
        let dropped = std::mem::take(&mut self.dropped);
        let counts: Vec<_> =
            dropped.iter().map(|(noise, count)| format!("{} ({count})", noise.name())).collect();
        if !counts.is_empty() {
            notes.warn(format!("{file}: dropped {}", counts.join(", ")));
        }
    }

    pub fn finish(self, notes: &mut Notes) -> Vec<Sequence> {
        let mut sequences = if self.keep_all { self.all } else { self.pool.finish(notes) };
        self.routes.name_operations(&mut sequences);
        sequences
    }
}
