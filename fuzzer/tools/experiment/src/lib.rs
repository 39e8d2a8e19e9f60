//! Comparison experiments: every arm runs on every target in many trials, and statistics compare the arms.
//!
//! A [`Plan`] is divided into cells, one for each pair of target and arm. An [`Experiment`] runs their trials one at
//! a time, each in a [process of its own](trial) that writes a [`Record`]. The [`Results`] come from the records alone.

mod cell;
mod error;
mod folder;
mod pattern;
mod plan;
mod record;
mod results;
mod runner;
mod stats;
pub mod trial;

pub use cell::{Cell, ResolvedFlags};
pub use error::Error;
pub use plan::Plan;
pub use record::Record;
pub use results::Results;
pub use runner::{Event, Experiment, Progress, RunOptions};
