//! A network with the vocabulary that it reads, and its training.

use ahash::AHashSet;
use candle_core::{Result, bail};
use fastrand::Rng;

use crate::adam::Adam;
use crate::grammar::Derivation;
use crate::network::{Layers, Network};
use crate::preset::Sizes;
use crate::vocabulary::{Token, Vocabulary};

/// A batch costs as much as its longest sequence. So this many are drawn, sorted by length, and one is used.
const BUCKETS: usize = 4;

pub struct Model {
    pub sizes: Sizes,
    pub vocabulary: Vocabulary,
    pub network: Network,
    /// The steps of training in its whole life.
    pub steps: u64,
    pub adam: Adam,
}

impl Model {
    pub fn untrained(sizes: Sizes, rng: &mut Rng) -> Result<Self> {
        let (vocabulary, steps, adam) = Default::default();
        Ok(Self { sizes, vocabulary, network: Network::random(&sizes, rng)?, steps, adam })
    }

    pub fn tokens(&self, derivation: &Derivation) -> Vec<Token> {
        let rules = &derivation.rules[derivation.start(self.sizes.length)..];
        rules.iter().map(|rule| self.vocabulary.token(rule)).collect()
    }

    /// Takes in the corpus's rules, and returns the sequences that differ in the model's eyes.
    pub fn examples<'a>(&mut self, corpus: impl Iterator<Item = &'a Derivation> + Clone) -> Vec<Vec<Token>> {
        self.vocabulary.extend(corpus.clone(), self.sizes.rules);
        let mut seen = AHashSet::new();
        let tokens = corpus.map(|derivation| self.tokens(derivation));
        tokens.filter(|tokens| !tokens.is_empty() && seen.insert(tokens.clone())).collect()
    }

    pub fn frozen(&self) -> Result<Layers> {
        self.network.frozen(self.vocabulary.size())
    }

    /// One step on one batch. Returns its loss. There must be an example.
    pub fn train(&mut self, examples: &[Vec<Token>], rng: &mut Rng) -> Result<f32> {
        let size = self.sizes.batch;
        let mut drawn: Vec<_> =
            (0..BUCKETS * size).map(|_| &examples[rng.usize(..examples.len())][..]).collect();
        drawn.sort_by_key(|tokens| tokens.len());
        let batch = &drawn[rng.usize(..BUCKETS) * size..][..size];

        let loss = self.network.learning(self.vocabulary.size())?.loss(batch)?;
        let value: f32 = loss.to_scalar()?;
        if !value.is_finite() {
            bail!("its training diverged");
        }
        self.adam.descend(&self.network.weights, &loss, self.sizes.rate)?;
        self.steps += 1;
        Ok(value)
    }
}
