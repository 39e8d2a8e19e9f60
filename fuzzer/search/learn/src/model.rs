//! A network with its vocabulary and its optimiser.

use ahash::AHashSet;
use candle_core::{Result, bail};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};
use fastrand::Rng;

use crate::grammar::Derivation;
use crate::network::{Layers, Network};
use crate::preset::Sizes;
use crate::vocabulary::{Token, Vocabulary};

/// The cost of a batch depends on its longest sequence. So enough examples for this many batches are drawn and sorted
/// by length, and one of those batches is used.
const BUCKETS: usize = 4;

pub struct Model {
    pub sizes: Sizes,
    pub vocabulary: Vocabulary,
    pub network: Network,
    /// The total number of training steps, over all runs.
    pub steps: u64,
    optimiser: AdamW,
}

impl Model {
    pub fn new(sizes: Sizes, vocabulary: Vocabulary, network: Network, steps: u64) -> Result<Self> {
        // Without weight decay, AdamW is plain Adam.
        let parameters = ParamsAdamW { lr: sizes.rate, weight_decay: 0.0, ..ParamsAdamW::default() };
        let optimiser = AdamW::new(network.weights.clone(), parameters)?;
        Ok(Self { sizes, vocabulary, network, steps, optimiser })
    }

    pub fn untrained(sizes: Sizes, rng: &mut Rng) -> Result<Self> {
        Self::new(sizes, Vocabulary::default(), Network::random(&sizes, rng)?, 0)
    }

    pub fn tokens(&self, derivation: &Derivation) -> Vec<Token> {
        let rules = &derivation.rules[derivation.start(self.sizes.length)..];
        rules.iter().map(|rule| self.vocabulary.token(rule)).collect()
    }

    /// Adds the corpus's rules to the vocabulary, and returns its distinct token sequences.
    pub fn examples<'a>(&mut self, corpus: impl Iterator<Item = &'a Derivation> + Clone) -> Vec<Vec<Token>> {
        self.vocabulary.extend(corpus.clone(), self.sizes.rules);
        let mut seen = AHashSet::new();
        let tokens = corpus.map(|derivation| self.tokens(derivation));
        tokens.filter(|tokens| !tokens.is_empty() && seen.insert(tokens.clone())).collect()
    }

    pub fn frozen(&self) -> Result<Layers> {
        self.network.frozen(self.vocabulary.size())
    }

    /// Trains on one batch, and returns its loss. `examples` must not be empty.
    pub fn train(&mut self, examples: &[Vec<Token>], rng: &mut Rng) -> Result<f32> {
        let size = self.sizes.batch;
        let mut drawn: Vec<_> =
            (0..BUCKETS * size).map(|_| &examples[rng.usize(..examples.len())][..]).collect();
        drawn.sort_by_key(|tokens| tokens.len());
        let batch = &drawn[rng.usize(..BUCKETS) * size..][..size];

        let loss = self.network.trainable(self.vocabulary.size())?.loss(batch)?;
        let value: f32 = loss.to_scalar()?;
        if !value.is_finite() {
            bail!("its training diverged");
        }
        self.optimiser.backward_step(&loss)?;
        self.steps += 1;
        Ok(value)
    }
}
