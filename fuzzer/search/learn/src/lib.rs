//! The learned mutator of Pythia (Atlidakis et al., 2020). Line numbers in comments are those of its algorithm 1.
//!
//! - `grammar` turns a sequence into rules, and `vocabulary` numbers them.
//! - `network` is the autoencoder over those numbers, `adam` its optimiser, and `model` all three together.
//! - `plan` finds what noise in the latent vector changes, and makes mutants of that.
//! - `learner` is what a client holds. Its `worker` does the computing, on a `thread` of its own.
//! - `offline` trains on a stored corpus, and measures. `store` is the model's file.

mod adam;
mod grammar;
mod learner;
mod model;
mod network;
mod offline;
mod plan;
mod preset;
mod store;
mod thread;
mod vocabulary;
mod worker;

use std::io;
use std::path::PathBuf;

pub use learner::{DEFAULT_SHARE, Learner, Settings};
pub use offline::{Accuracy, Limit, Progress, Trained, train};
pub use preset::Preset;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {path}: {why}")]
    Damaged { path: PathBuf, why: String },
    #[error("{path} was written by a later spanfuzz\nUpgrade, or move it away.")]
    Later { path: PathBuf },
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error(
        "the corpus has too few different sequences to train on: {found}, of at least {needed}\n\
         Fuzz for longer, or give more seeds."
    )]
    TooFew { found: usize, needed: usize },
    #[error("cannot start the model's thread: {0}")]
    Thread(#[from] rayon::ThreadPoolBuildError),
    #[error("the model failed: {0}")]
    Tensor(#[from] candle_core::Error),
}

#[cfg(test)]
mod tests;
