//! The work that is in flight. Each job is an `async fn` on the client's one thread, and all share its window.

pub mod confirm;
pub mod evaluate;
pub mod explore;
pub mod group;
mod judge;
pub mod outage;
pub mod prime;
mod repair;
mod report;
pub mod rerun;
pub mod restore;
pub mod runner;
