//! Trains a new model on a stored corpus, and measures it on sequences that it has not seen.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fastrand::Rng;
use spanfuzz_ir::Sequence;

use crate::grammar::Derivation;
use crate::model::Model;
use crate::vocabulary::{END, Token, UNKNOWN};
use crate::worker::MAX_ENTRIES;
use crate::{Error, Preset, store, thread};

/// One sequence in this many is held out.
const HELD_OUT: usize = 5;

pub struct TrainOptions {
    pub preset: Preset,
    pub limit: Limit,
    /// The seed of the random number generator.
    pub seed: u64,
}

/// Training ends at the first limit that is reached. If neither is set, the preset's number of steps applies.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub steps: Option<u64>,
    pub time: Option<Duration>,
}

pub struct Progress {
    /// The completed share of the training, from 0 to 1.
    pub done: f64,
    pub steps: u64,
    pub loss: f32,
}

/// How well the held-out sequences are reconstructed from their latent vectors alone.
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
    /// The accuracy of predicting the most frequent rule at every position.
    pub baseline: Accuracy,
}

/// Trains a new model and replaces the one in `out`. The stored model cannot be reused, because it has seen the
/// held-out sequences.
pub fn train(
    corpus: Vec<Sequence>,
    out: &Path,
    TrainOptions { preset, limit, seed }: TrainOptions,
    mut report_progress: impl FnMut(Progress) + Send,
) -> Result<Trained, Error> {
    if let Err(later @ Error::Later { .. }) = store::load(out) {
        return Err(later);
    }
    thread::start()?.install(|| {
        let rng = &mut Rng::with_seed(seed);
        let mut model = Model::untrained(preset.sizes(), rng)?;
        let corpus: Vec<_> =
            rng.choose_multiple(corpus, MAX_ENTRIES).into_iter().map(Derivation::of).collect();
        let mut examples = model.examples(corpus.iter());
        if examples.len() < HELD_OUT {
            return Err(Error::TooFew { found: examples.len(), needed: HELD_OUT });
        }
        rng.shuffle(&mut examples);
        let (held_out, examples) = examples.split_at(examples.len() / HELD_OUT);
        let untrained = measure(&model, held_out)?;

        let steps = if limit.time.is_some() { limit.steps } else { limit.steps.or(Some(model.sizes.steps)) };
        let start = Instant::now();
        let mut done = 0.0;
        while done < 1.0 {
            let loss = model.train(examples, rng)?;
            let by_steps = steps.map_or(0.0, |steps| model.steps as f64 / steps as f64);
            let by_time = limit.time.map_or(0.0, |time| start.elapsed().div_duration_f64(time));
            done = by_steps.max(by_time).min(1.0);
            report_progress(Progress { done, steps: model.steps, loss });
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
    let layers = model.frozen()?;
    let mut decoded = Vec::new();
    for batch in examples.chunks(model.sizes.batch) {
        let batch: Vec<_> = batch.iter().map(Vec::as_slice).collect();
        decoded.extend(layers.decode(&layers.encode(&batch)?, model.sizes.length)?);
    }
    Ok(Accuracy::of(&decoded, examples))
}

fn most_frequent(examples: &[Vec<Token>], tokens: usize) -> Token {
    let mut counts = vec![0; tokens];
    for &token in examples.iter().flatten().filter(|&&token| token != UNKNOWN) {
        counts[token as usize] += 1;
    }
    (0..).zip(counts).max_by_key(|&(_, count)| count).map_or(END, |(token, _)| token)
}

impl Accuracy {
    /// A rule that did not fit in the vocabulary always counts as wrong.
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
