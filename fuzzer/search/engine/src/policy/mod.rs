//! Policies decide which entry and which task get the next round.

mod baseline;
pub mod builtin;
pub mod interface;
mod slow_operations;
mod task_bandit;
mod tuned;
mod weighted;
