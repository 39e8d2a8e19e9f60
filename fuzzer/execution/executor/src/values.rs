use std::cell::RefCell;
use std::time::SystemTime;

use spanfuzz_ir::bind::Run;
use spanfuzz_ir::{Reference, Value};
use spanfuzz_observation::Observation;

use crate::pool::Loan;
use crate::tracker::Lease;

/// Gives each run a number that no other run has. The campaign's seed is not used, because a second campaign with
/// that seed must not repeat values that have to be unique.
pub struct Nonces(RefCell<fastrand::Rng>);

impl Nonces {
    pub fn new() -> Self {
        Self(fastrand::Rng::with_seed(ahash::RandomState::new().hash_one(std::process::id())).into())
    }

    pub fn next(&self) -> u64 {
        self.0.borrow_mut().u64(..)
    }
}

/// The values that a step's references, fresh values and times are bound to in one run.
#[derive(Clone, Copy)]
pub struct LiveValues<'a> {
    pub run: &'a Observation,
    pub nonce: u64,
    /// If set, an object whose ID is taken from a read is not deleted before the run ends.
    pub lease: Option<&'a Lease>,
    pub loan: Option<&'a Loan<'a>>,
}

impl Run for LiveValues<'_> {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        let source = self.run.exchange(reference.step)?;
        let value = source.response.as_ref().ok()?.follow(&reference.hops)?;
        if let Some(lease) = self.lease
            && source.step.is_read()
        {
            lease.mark_in_use(value.to_text());
        }
        Some(value)
    }

    fn nonce(&self) -> u64 {
        self.nonce
    }

    fn reused(&self, recorded: &Value) -> Option<Value> {
        self.loan?.reused(recorded)
    }

    fn now_ms(&self) -> i64 {
        now_ms()
    }
}

/// The current time in milliseconds since 1970.
pub fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}
