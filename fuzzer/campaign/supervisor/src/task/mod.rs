//! Work that takes several runs. Each task reads top to bottom, while many share the window.
//!
//! A task that returns nothing was interrupted, and has learned nothing of its sequence.

mod bind;
mod confirm;
mod lab;
mod minimise;
mod pilot;
mod prime;
mod probe;
mod smash;
mod sonar;
mod stable;
#[cfg(test)]
mod tests;
mod triage;
mod unique;
mod unseen;

pub use bind::confirm_bindings;
pub use confirm::{confirm, reduce};
pub use lab::{Lab, Subject, Trials};
pub use pilot::pilot;
pub use prime::{Primed, is_stale, prime};
pub use probe::probe;
pub use smash::{Minimised, smash};
pub use sonar::sonar;
pub use stable::{Stable, stabilise};
pub use triage::triage;

use spanfuzz_executor::Execute;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Observation;

/// The arms of the bandit over tasks. Priming, triage and confirming are not among them: they cannot wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Havoc,
    Versify,
    Sweep,
    Pilot,
    Sonar,
    Smash,
    Learned,
    Roam,
}

impl Task {
    pub const ALL: [Self; 8] = [
        Self::Havoc,
        Self::Versify,
        Self::Sweep,
        Self::Pilot,
        Self::Sonar,
        Self::Smash,
        Self::Learned,
        Self::Roam,
    ];

    /// Those that are done once for each entry. The others make mutants without end.
    pub const STUDIES: [Self; 3] = [Self::Pilot, Self::Sonar, Self::Smash];

    pub fn name(self) -> &'static str {
        match self {
            Self::Havoc => "havoc",
            Self::Versify => "versify",
            Self::Sweep => "sweep",
            Self::Pilot => "pilot",
            Self::Sonar => "sonar",
            Self::Smash => "smash",
            Self::Learned => "learned",
            Self::Roam => "roam",
        }
    }
}

/// A run that was not cut short.
async fn whole(system: &impl Execute, sequence: &Sequence) -> Option<Observation> {
    Some(system.execute(sequence).await).filter(|run| !run.cut_short)
}
