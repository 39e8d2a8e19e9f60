//! Policies decide which entry and which task get the next round.

mod aided;
mod baseline;
pub mod builtin;
mod entry_priors;
pub mod interface;
mod slow_operations;
mod task_bandit;
mod task_weights;
mod tuned;
mod weighted;
