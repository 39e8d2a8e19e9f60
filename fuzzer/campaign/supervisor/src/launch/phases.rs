//! The phase that each client last reported.

use std::collections::BTreeSet;

use crate::message::Phase;

pub struct ClientPhases {
    phases: Vec<Phase>,
    /// The clients that have primed their seeds at least once in this run.
    primed: BTreeSet<usize>,
}

impl ClientPhases {
    pub fn new(clients: usize) -> Self {
        Self { phases: vec![Phase::Priming; clients], primed: BTreeSet::new() }
    }

    /// Returns the client's previous phase.
    pub fn set(&mut self, client: usize, phase: Phase) -> Phase {
        std::mem::replace(&mut self.phases[client], phase)
    }

    /// Records that a client has primed its seeds. Returns true once in a run, when the last client has done so.
    pub fn mark_primed(&mut self, client: usize) -> bool {
        self.primed.insert(client) && self.primed.len() == self.phases.len()
    }

    pub fn all(&self, test: impl Fn(Phase) -> bool) -> bool {
        self.phases.iter().copied().all(test)
    }
}
