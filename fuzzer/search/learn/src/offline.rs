//! Trains a new model on a stored corpus, and measures it on sequences that it has not seen.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fastrand::Rng;
use spanfuzz_ir::Sequence;

use crate::grammar::Derivation;
use crate::model::Model;
use crate::vocabulary::{END, Token, UNKNOWN};
use crate::worker::MAX_SEEDS;
use crate::{Error, Preset, store, thread};

/// One sequence in this many is held out.
const HELD_OUT: usize = 5;

/// Training ends at whichever is reached first. With neither, it takes the preset's steps.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub steps: Option<u64>,
    pub time: Option<Duration>,
}

pub struct Progress {
    /// From 0 to 1.
    pub done: f64,
    pub steps: u64,
    pub loss: f32,
}

/// How much of the held-out sequences is written back from their latent vectors alone.
#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    /// The share of rules that are right and in their place.
    pub rules: f64,
    /// The share of sequences with no mistake.
    pub sequences: f64,
}

#[derive(Debug)]
pub struct Trained {
    pub path: PathBuf,
    pub steps: u64,
    pub rules: usize,
    pub trained_on: usize,
    pub held_out: usize,
    pub model: Accuracy,
    pub untrained: Accuracy,
    /// Of writing the most frequent rule at every place.
    pub baseline: Accuracy,
}

/// Replaces the model in `out`. It starts from nothing, since a stored model has seen what is to be held out.
pub fn train(
    corpus: Vec<Sequence>,
    out: &Path,
    (preset, limit, seed): (Preset, Limit, u64),
    mut show: impl FnMut(Progress) + Send,
) -> Result<Trained, Error> {
    if let Err(later @ Error::Later { .. }) = store::load(out) {
        return Err(later);
    }
    thread::start()?.install(|| {
        let rng = &mut Rng::with_seed(seed);
        let mut model = Model::untrained(preset.sizes(), rng)?;
        let corpus: Vec<_> = rng.choose_multiple(corpus, MAX_SEEDS).into_iter().map(Derivation::of).collect();
        let mut examples = model.examples(corpus.iter());
        if examples.len() < HELD_OUT {
            return Err(Error::TooFew { found: examples.len(), needed: HELD_OUT });
        }
        rng.shuffle(&mut examples);
        let (held_out, examples) = examples.split_at(examples.len() / HELD_OUT);
        let untrained = measure(&model, held_out)?;

        let steps = limit.steps.or(limit.time.is_none().then_some(model.sizes.steps));
        let (start, mut done) = (Instant::now(), 0.0);
        while done < 1.0 {
            let loss = model.train(examples, rng)?;
            let by_steps = steps.map_or(0.0, |steps| model.steps as f64 / steps as f64);
            let by_time = limit.time.map_or(0.0, |time| start.elapsed().div_duration_f64(time));
            done = by_steps.max(by_time).min(1.0);
            show(Progress { done, steps: model.steps, loss });
        }
        store::save(&model, out)?;

        let usual = most_frequent(examples, model.vocabulary.size());
        let guesses: Vec<_> = held_out.iter().map(|tokens| vec![usual; tokens.len()]).collect();
        Ok(Trained {
            path: store::path(out),
            steps: model.steps,
            rules: model.vocabulary.rules().len(),
            trained_on: examples.len(),
            held_out: held_out.len(),
            model: measure(&model, held_out)?,
            untrained,
            baseline: Accuracy::of(&guesses, held_out),
        })
    })
}

fn measure(model: &Model, examples: &[Vec<Token>]) -> Result<Accuracy, Error> {
    let (layers, mut decoded) = (model.frozen()?, Vec::new());
    for batch in examples.chunks(model.sizes.batch) {
        let batch: Vec<_> = batch.iter().map(Vec::as_slice).collect();
        decoded.extend(layers.decode(&layers.encode(&batch)?, model.sizes.length)?);
    }
    Ok(Accuracy::of(&decoded, examples))
}

fn most_frequent(examples: &[Vec<Token>], tokens: usize) -> Token {
    let mut counts = vec![0; tokens];
    examples.iter().flatten().for_each(|&token| counts[token as usize] += usize::from(token != UNKNOWN));
    (0..).zip(counts).max_by_key(|&(_, count)| count).map_or(END, |(token, _)| token)
}

impl Accuracy {
    /// A rule that the vocabulary has no room for is never right.
    fn of(decoded: &[Vec<Token>], wanted: &[Vec<Token>]) -> Self {
        let (mut rules, mut sequences) = (0, 0);
        for (decoded, wanted) in decoded.iter().zip(wanted) {
            let right =
                decoded.iter().zip(wanted).filter(|&(got, want)| got == want && *want != UNKNOWN).count();
            rules += right;
            sequences += usize::from(right == wanted.len() && right == decoded.len());
        }
        let all_rules: usize = wanted.iter().map(Vec::len).sum();
        Self { rules: rules as f64 / all_rules as f64, sequences: sequences as f64 / wanted.len() as f64 }
    }
}
