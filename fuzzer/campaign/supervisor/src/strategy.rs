//! The choices that researchers compare. Each is written once, for the flag, the key and the manual.

use clap::ValueEnum;
use serde::Deserialize;
use spanfuzz_learn::Preset;
use spanfuzz_mutate::Level;

use crate::task::Task;

#[derive(Clone, Debug, Default)]
pub struct Strategy {
    pub policy: Policy,
    pub mutation: Mutation,
    pub cost: Cost,
    pub without: Vec<Part>,
    pub model: Option<Preset>,
    /// Of one core, for the learned mutator.
    pub train_share: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Our tuned Exp3, over seeds and over tasks
    #[default]
    Exp3,
    /// CloudFuzz's Exp3 as published, over seeds and over tasks
    Cloudfuzz,
    /// CF-seed: that Exp3 over seeds, and go-fuzz's mix of tasks
    Exp3Seed,
    /// go-fuzz's scores for seeds, and its fixed mix of tasks
    Gofuzz,
    /// Seeds and tasks in turn
    Queue,
    /// Seeds and tasks uniformly
    Random,
    /// UCB1 over seeds and over tasks
    Ucb,
    /// LibAFL's weighted scheduler with the FAST power schedule, and tasks in turn
    Weighted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    Edge,
    Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mutation {
    #[default]
    All,
    /// Only changes that keep every encoding whole
    Tree,
    /// Only havoc on bytes, with no knowledge of types or steps
    Bytes,
    /// Only Pythia's learned mutator, and havoc until its model is ready
    Learned,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Cost {
    /// Making a mutant and running it (CloudFuzz, equation 13)
    #[default]
    All,
    /// Only making it (equation 12)
    Mutation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// All that agents tell besides coverage: comparisons, constants and enum sets
    Sonar,
    /// Only the constants and enum sets
    Dictionary,
    /// Taking steps from one seed into another
    Splicing,
    /// Decoding what is encoded inside a value
    Nesting,
    Pilot,
    Smash,
    Sweep,
    Versify,
    /// Pythia's learned mutator, and its training
    Learned,
    /// Reading paths that no seed has, on a disposable system
    Roam,
}

impl Policy {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }
}

impl Strategy {
    pub(crate) fn uses(&self, part: Part) -> bool {
        let needs_sonar = part == Part::Dictionary && !self.uses(Part::Sonar);
        let is_of_level = match self.mutation {
            Mutation::All => true,
            Mutation::Tree => part != Part::Learned,
            Mutation::Bytes => false,
            Mutation::Learned => part == Part::Learned,
        };
        !self.without.contains(&part) && !needs_sonar && is_of_level
    }

    pub(crate) fn runs(&self, task: Task) -> bool {
        match task {
            Task::Havoc => true,
            Task::Versify => self.uses(Part::Versify),
            Task::Sweep => self.uses(Part::Sweep),
            Task::Pilot => self.uses(Part::Pilot),
            Task::Sonar => self.uses(Part::Sonar),
            Task::Smash => self.uses(Part::Smash),
            Task::Roam => self.uses(Part::Roam),
            Task::Learned => {
                let has_gofuzz_mix = matches!(self.policy, Policy::Gofuzz | Policy::Exp3Seed);
                self.uses(Part::Learned) && (!has_gofuzz_mix || self.mutation == Mutation::Learned)
            }
        }
    }

    pub(crate) fn level(&self) -> Level {
        match self.mutation {
            Mutation::All | Mutation::Learned => Level::Both,
            Mutation::Tree => Level::Tree,
            Mutation::Bytes => Level::Bytes,
        }
    }
}
