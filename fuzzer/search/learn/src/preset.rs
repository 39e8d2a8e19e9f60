//! The sizes of a model, and of its training.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// 48 units, which learn a corpus in seconds
    #[default]
    Small,
    /// Pythia's 256 units, with its embedding, batches and rate
    Paper,
}

/// A model's file holds these, so that it outlives a change to its preset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    /// The most rules that the model tells apart.
    pub rules: usize,
    /// The most rules of one sequence that it reads.
    pub length: usize,
    pub embedding: usize,
    pub hidden: usize,
    pub batch: usize,
    pub rate: f64,
    /// The most steps of training on a corpus that does not change.
    pub steps: u64,
}

const SMALL: Sizes =
    Sizes { rules: 512, length: 48, embedding: 24, hidden: 48, batch: 16, rate: 0.01, steps: 1000 };

/// Section III-D. The paper's grammar spends several rules on a leaf and ours one, so sequences are shorter.
pub const PAPER: Sizes =
    Sizes { rules: 1024, length: 96, embedding: 100, hidden: 256, batch: 32, rate: 0.001, steps: 2000 };

impl Preset {
    pub(crate) fn sizes(self) -> Sizes {
        match self {
            Self::Small => SMALL,
            Self::Paper => PAPER,
        }
    }
}

impl Sizes {
    /// No file may ask for more memory than the largest preset takes.
    pub fn are_sound(&self) -> bool {
        let counts = |sizes: &Self| [sizes.rules, sizes.length, sizes.embedding, sizes.hidden, sizes.batch];
        counts(self).into_iter().zip(counts(&PAPER)).all(|(count, most)| (2..=most).contains(&count))
            && (0.0..1.0).contains(&self.rate)
    }
}
