//! The sizes of a model, and of its training.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// A network of 48 units, which learns a corpus in seconds
    #[default]
    Small,
    /// Pythia's network of 256 units, with its embedding, batch size and learning rate
    Paper,
}

/// A model's file holds its sizes, so that it still loads after its preset has changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    /// The maximum size of the vocabulary.
    pub rules: usize,
    /// The maximum number of rules that the model reads from one sequence.
    pub length: usize,
    pub embedding: usize,
    pub hidden: usize,
    pub batch: usize,
    pub rate: f64,
    /// The maximum number of training steps on a corpus that does not change.
    pub steps: u64,
}

const SMALL: Sizes =
    Sizes { rules: 512, length: 48, embedding: 24, hidden: 48, batch: 16, rate: 0.01, steps: 1000 };

/// These are from section III-D. The paper's grammar uses several rules for a leaf and ours uses one, so our sequences
/// are shorter.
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
    /// Returns whether the sizes are usable. A file must not need more memory than the largest preset does.
    pub fn are_valid(&self) -> bool {
        let counts = |sizes: &Self| [sizes.rules, sizes.length, sizes.embedding, sizes.hidden, sizes.batch];
        counts(self).into_iter().zip(counts(&PAPER)).all(|(count, limit)| (2..=limit).contains(&count))
            && (0.0..1.0).contains(&self.rate)
    }
}
