//! Decides which faults are news.

use ahash::AHashMap;
use libafl::Error;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use spanfuzz_oracle::Fault;

use super::{Observers, SequenceInput, TraceObserver};

/// How often a fault that does not come again is given another chance, from another sequence.
const CHANCES: u8 = 4;

/// An error text with a random word in it would otherwise be a new fault every time.
pub const FAMILY_SIZE: usize = 8;

#[derive(Default)]
pub struct FaultObjective {
    known: AHashMap<u64, Standing>,
    families: AHashMap<u64, usize>,
    suspects: Vec<Fault>,
}

#[derive(Default)]
struct Standing {
    tries: u8,
    /// Reproduced, or being confirmed now.
    closed: bool,
}

impl FaultObjective {
    /// The faults of the last run that should be confirmed.
    pub fn take_suspects(&mut self) -> Vec<Fault> {
        std::mem::take(&mut self.suspects)
    }

    /// For a fault that an earlier run reproduced.
    pub fn close(&mut self, id: u64) {
        self.known.entry(id).or_default().closed = true;
    }

    /// For a fault that did not come again.
    pub fn reopen(&mut self, id: u64) {
        self.known.entry(id).or_default().closed = false;
    }

    fn suspect(&mut self, fault: &Fault) {
        if !self.known.contains_key(&fault.id) {
            let size = self.families.entry(fault.family).or_default();
            if *size >= FAMILY_SIZE {
                return;
            }
            *size += 1;
        }
        let standing = self.known.entry(fault.id).or_default();
        if !standing.closed && standing.tries < CHANCES {
            *standing = Standing { tries: standing.tries + 1, closed: true };
            self.suspects.push(fault.clone());
        }
    }
}

super::named!(FaultObjective);

impl<S> StateInitializer<S> for FaultObjective {}

impl<EM, S> Feedback<EM, SequenceInput, Observers, S> for FaultObjective {
    /// A single run is never a solution, so LibAFL goes on to offer its edges to the feedback.
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &SequenceInput,
        (observer, ()): &Observers,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        if let TraceObserver::Run { faults, .. } = observer {
            faults.iter().for_each(|fault| self.suspect(fault));
        }
        Ok(matches!(observer, TraceObserver::Reproduced))
    }
}
