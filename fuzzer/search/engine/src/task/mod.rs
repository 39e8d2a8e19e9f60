//! Tasks make the runs of a round. The policy chooses among them.

pub mod analysis;
pub mod builtin;
pub(crate) mod comparisons;
pub mod interface;
mod learned;
mod pilot;
mod probe;
mod random;
mod roam;
mod smash;
mod sonar;
mod sweep;
mod unseen;
