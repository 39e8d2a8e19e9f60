//! Chooses seeds from a stream of exchanges, in bounded memory.

mod noise;
mod routes;
mod scenario;
mod variety;

use spanfuzz_ir::{Sequence, Text};

use self::noise::{Noise, Sites};
use self::routes::Routes;
use self::scenario::{Scenario, Scenarios};
pub use self::variety::MAX_SEEDS;
use self::variety::{Traits, Variety};
use crate::exchange::{Exchange, MAX_MESSAGE};
use crate::format::Notes;
use crate::{Options, link};

pub struct Selection {
    keep_all: bool,
    scenarios: Scenarios,
    routes: Routes,
    sites: Sites,
    /// How much of each kind of noise the present file had.
    dropped: [usize; Noise::ALL.len()],
    variety: Variety,
    all: Vec<Sequence>,
}

impl Selection {
    pub fn new(options: &Options) -> Self {
        Self {
            keep_all: options.keep_all,
            scenarios: Scenarios::default(),
            routes: Routes::default(),
            sites: Sites::default(),
            dropped: Default::default(),
            variety: Variety::default(),
            all: Vec::new(),
        }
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
            self.dropped[noise as usize] += 1;
        } else {
            self.routes.learn(&exchange);
            let site = self.sites.count(&exchange);
            if !self.scenarios.add(site, exchange) {
                self.dropped[Noise::Repeat as usize] += 1;
            }
        }
        self.take_closed();
    }

    fn take_closed(&mut self) {
        while let Some(Scenario { site, exchanges, .. }) = self.scenarios.next_closed() {
            if self.keep_all {
                self.all.extend(link::in_order(&exchanges));
                continue;
            }
            // Building trees is the costly part, and most of a large recording is more of the same.
            let traits: Vec<Traits> =
                exchanges.iter().map(|exchange| Traits::of(exchange, &self.routes)).collect();
            if self.variety.wants(&traits) {
                for sequence in link::self_contained(&exchanges) {
                    let positions = || sequence.steps.iter().map(|step| step.id.0 as usize);
                    let traits: Vec<Traits> = positions().map(|at| traits[at]).collect();
                    self.variety.offer(sequence, &traits, site.clone());
                }
            }
        }
    }

    pub fn end_file(&mut self, file: &str, notes: &mut Notes) {
        self.scenarios.close_all();
        self.take_closed();
        let third_parties = std::mem::take(&mut self.sites).third_parties();
        self.variety.drop_sites(&third_parties);
        if !third_parties.is_empty() {
            let names = third_parties[..third_parties.len().min(10)].join(", ");
            notes.warn(format!("{file}: dropped the requests to other sites than the main one: {names}"));
        }
        let counts = Noise::ALL.iter().zip(std::mem::take(&mut self.dropped)).filter(|(_, count)| *count > 0);
        let counts: Vec<String> =
            counts.map(|(noise, count)| format!("{} ({count})", noise.name())).collect();
        if !counts.is_empty() {
            notes.warn(format!("{file}: dropped {}", counts.join(", ")));
        }
    }

    pub fn finish(self, notes: &mut Notes) -> Vec<Sequence> {
        let mut sequences = if self.keep_all { self.all } else { self.variety.finish(notes) };
        self.routes.name_operations(&mut sequences);
        sequences
    }
}
