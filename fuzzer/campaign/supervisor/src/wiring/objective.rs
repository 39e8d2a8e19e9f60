//! Decides which faults are news.

use ahash::{AHashMap, AHashSet};
use libafl::Error;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use spanfuzz_observation::Severity;
use spanfuzz_oracle::Fault;

use super::{Observers, SequenceInput, TraceObserver};

/// How often a fault that does not come again is given another chance, from another sequence.
const CHANCES: u8 = 4;

/// An error text with a random word in it would otherwise be a new fault every time.
pub const FAMILY_SIZE: usize = 8;

const MAX_NOTED: usize = 1000;

#[derive(Default)]
pub struct FaultObjective {
    known: AHashMap<u64, Record>,
    /// The first line of each member's evidence.
    families: AHashMap<u64, Vec<String>>,
    noted: AHashSet<u64>,
    suspects: Vec<(Fault, bool)>,
}

#[derive(Default)]
struct Record {
    tries: u8,
    /// Reproduced, or being confirmed now.
    closed: bool,
    /// It has been reproduced, but by a sequence that does not build its own state.
    has_witness: bool,
}

impl FaultObjective {
    /// The faults of the last run that should be looked into, and whether each has a witness already.
    pub fn take_suspects(&mut self) -> Vec<(Fault, bool)> {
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

    /// For a fault whose witness leans on this instance. That try does not count.
    pub fn await_better(&mut self, id: u64) {
        let record = self.known.entry(id).or_default();
        *record = Record { tries: record.tries.saturating_sub(1), closed: false, has_witness: true };
    }

    fn suspect(&mut self, fault: &Fault) {
        // A log statement that is a note beside a refusal is still news beside a success.
        if fault.severity == Severity::Note {
            if self.noted.len() < MAX_NOTED && self.noted.insert(fault.id) {
                self.suspects.push((fault.clone(), false));
            }
            return;
        }
        if !self.known.contains_key(&fault.id) {
            // A request that happens to hold a word of the error makes that word look like an echo, and the
            // fault like another.
            let headline = fault.message.lines().next().unwrap_or_default();
            let family = self.families.entry(fault.family).or_default();
            if family.len() >= FAMILY_SIZE || family.iter().any(|known| known == headline) {
                return;
            }
            family.push(headline.into());
        }
        let record = self.known.entry(fault.id).or_default();
        if !record.closed && record.tries < CHANCES {
            (record.tries, record.closed) = (record.tries + 1, true);
            self.suspects.push((fault.clone(), record.has_witness));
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
