//! The learned mutator of Pythia (Atlidakis et al., 2020). Line numbers in comments are those of its algorithm 1.
//!
//! - `grammar` turns a sequence into rules, and `vocabulary` assigns tokens to them.
//! - `network` is the autoencoder over those tokens, and `model` trains it.
//! - `plan` finds the leaves that noise in the latent vector changes, and makes mutants from that.
//! - `learner` is a client's handle. Its `worker` does the computing, on a `thread` of its own.
//! - `offline` trains and measures a model on a stored corpus. `store` reads and writes the model's file.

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
pub use offline::{Accuracy, Limit, Progress, TrainOptions, Trained, train};
pub use preset::Preset;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {path}: {why}")]
    Damaged { path: PathBuf, why: String },
    #[error("{path} was written by a later spanfuzz\nUpgrade spanfuzz, or move the file elsewhere.")]
    Later { path: PathBuf },
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error(
        "the corpus has too few different sequences to train on: found {found}, but at least {needed} are needed\n\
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
