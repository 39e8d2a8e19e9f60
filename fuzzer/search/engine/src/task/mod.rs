//! Tasks make the runs of a round. The policy chooses among them.

pub mod analysis;
pub mod builtin;
pub(crate) mod comparisons;
mod distance;
mod forms;
pub mod interface;
mod learned;
mod pilot;
mod probe;
mod random;
mod roam;
mod routes;
mod rows;
mod smash;
mod sonar;
mod sweep;
mod unseen;
