//! Finds out whether a run depended on `--disposable`, by showing its exchanges to a guard that lacks that setting.

use std::sync::Arc;

use spanfuzz_api::Model;
use spanfuzz_observation::Observation;
use spanfuzz_safety::{Guard, RunOwnership, Safety, Verdict};

use crate::setup::Setup;

impl Setup {
    /// Whether the guard would have withheld or changed a step of the run if the system were not disposable.
    pub fn needs_disposable(&self, model: &Model, run: &Observation) -> bool {
        if !self.safety.disposable {
            return false;
        }
        let safety = Safety { disposable: false, model: Arc::new(model.clone()), ..self.safety.clone() };
        let guard = Guard::new(&safety);
        let mut ownership = RunOwnership::new(0);
        for exchange in &run.exchanges {
            if guard.admit(&mut ownership, &exchange.step, &exchange.bound) != Verdict::Send {
                return true;
            }
            if let Ok(response) = &exchange.response {
                guard.learn(&mut ownership, &exchange.step, &exchange.bound, &exchange.request, response);
            }
        }
        false
    }
}
