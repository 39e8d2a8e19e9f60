//! A toolkit for RESTler's checkers, which find faults by comparing the responses within one run.
//!
//! A checker has two independent halves. `find` judges any run on its own, so a finding's sequence contains all
//! of its evidence. `probes` builds sequences in which the fault would show.

pub mod access;
mod call;
pub mod evidence;
mod leaf;
pub mod probe;
mod route;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::Severity;

pub use self::call::{CreatedObject, RestCall, creator, own_object};
pub use self::leaf::{Leaf, leaves};
pub use self::probe::{ProbeBuilder, SeedStep};
pub use self::route::Route;
use crate::site::Site;
use crate::{Activation, Oracle, Run, Symptom};

/// A broken rule that a checker found. Calls are given by their positions in the run.
pub struct Violation {
    /// The call that should have failed, or should have changed nothing.
    pub culprit: usize,
    /// The last call that is needed to show the violation.
    pub witness: usize,
    pub severity: Severity,
    /// Names the resource. There is one finding for each.
    pub place: String,
    pub message: String,
}

/// An oracle that is made of the two halves of a checker.
pub struct Checker {
    pub name: &'static str,
    pub activation: Activation,
    /// Returns the violation that starts at this position in a run, if there is one.
    pub find: fn(&[RestCall], usize) -> Option<Violation>,
    /// Returns `None` if the checker does not apply to the step.
    pub probes: fn(&SeedStep) -> Option<Vec<Sequence>>,
}

impl Oracle for Checker {
    fn name(&self) -> &'static str {
        self.name
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        let calls = run.rest_calls();
        let to_symptom = |Violation { culprit, witness, severity, place, message }| {
            let (culprit, witness) = (calls[culprit].exchange, calls[witness].exchange);
            Symptom {
                step: witness.step.id,
                status: witness.status(),
                // Between two steps, another sequence may have changed the object or been given its ID.
                needs_isolation: true,
                ..Symptom::at(Site::named(place).in_any_service(), self.name, severity, culprit, message)
            }
        };
        (0..calls.len()).filter_map(|at| (self.find)(calls, at)).map(to_symptom).collect()
    }

    fn activation(&self) -> Activation {
        self.activation
    }

    fn probes(&self, step: &SeedStep) -> Vec<Sequence> {
        (self.probes)(step).unwrap_or_default()
    }
}
