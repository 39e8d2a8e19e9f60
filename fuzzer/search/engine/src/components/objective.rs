//! Decides which faults are new, and so are worth confirming.

use std::time::{Duration, Instant};

use ahash::AHashMap;
use libafl::Error;
use libafl::corpus::Testcase;
use libafl::executors::ExitKind;
use libafl::feedbacks::{Feedback, StateInitializer};
use spanfuzz_ir::Operation;
use spanfuzz_observation::{FAMILY_SIZE, Severity};
use spanfuzz_oracle::Fault;

use super::input::SequenceInput;
use super::observer::Observers;

/// A fault that does not reproduce is tried with this many sequences before it is ignored.
const MAX_ATTEMPTS: u8 = 4;

/// A fault that is postponed a second time is ignored for this long, and then twice as long each time.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DOUBLINGS: u32 = 8;

/// A postponed fault gives up its place in its family while fewer faults than this are known.
const MAX_POSTPONED: usize = 4096;

#[derive(Default)]
pub struct FaultObjective {
    known: AHashMap<u64, History>,
    families: AHashMap<u64, Vec<Member>>,
}

struct Member {
    id: u64,
    operation: Operation,
    /// The first line of its message.
    headline: String,
}

#[derive(Default)]
struct History {
    attempts: u8,
    /// It has been reproduced, or is being confirmed now.
    is_claimed: bool,
    /// It has been reproduced, but by a sequence that uses an object which it did not create.
    has_weak_reproduction: bool,
    postponements: u32,
    ignored_until: Option<Instant>,
}

impl FaultObjective {
    /// Takes a fault for confirmation, if it is new. Until it is released, no other run can take it.
    pub fn claim(&mut self, fault: &Fault) -> bool {
        if !self.is_new(fault) {
            return false;
        }
        if !self.known.contains_key(&fault.signature.id) {
            let (id, operation) = (fault.signature.id, fault.operation.clone());
            let member = Member { id, operation, headline: headline(fault).into() };
            self.families.entry(fault.signature.family).or_default().push(member);
        }
        let history = self.known.entry(fault.signature.id).or_default();
        history.attempts += 1;
        history.is_claimed = true;
        true
    }

    /// Ends the claim on a fault that did not reproduce.
    pub fn release(&mut self, id: u64) {
        self.known.entry(id).or_default().is_claimed = false;
    }

    /// Ends the claim on a fault that load or an outage has caused or hidden. The attempt does not count, because a
    /// real fault may have the same ID.
    pub fn postpone(&mut self, fault: &Fault) {
        if self.known.len() < MAX_POSTPONED
            && let Some(family) = self.families.get_mut(&fault.signature.family)
        {
            family.retain(|member| member.id != fault.signature.id);
        }
        let history = self.known.entry(fault.signature.id).or_default();
        history.attempts = history.attempts.saturating_sub(1);
        history.is_claimed = false;
        if let Some(doublings) = history.postponements.checked_sub(1) {
            history.ignored_until = Some(Instant::now() + FIRST_DELAY * (1 << doublings.min(MAX_DOUBLINGS)));
        }
        history.postponements += 1;
    }

    /// Ends the claim on a fault whose reproduction depends on this instance's data. The attempt does not count.
    pub fn await_better_reproduction(&mut self, id: u64) {
        let history = self.known.entry(id).or_default();
        history.attempts = history.attempts.saturating_sub(1);
        history.is_claimed = false;
        history.has_weak_reproduction = true;
    }

    pub fn has_weak_reproduction(&self, id: u64) -> bool {
        self.known.get(&id).is_some_and(|history| history.has_weak_reproduction)
    }

    /// Ignores a fault that an earlier run or another node has reproduced.
    pub fn ignore(&mut self, id: u64) {
        self.known.entry(id).or_default().is_claimed = true;
    }

    /// Returns the ID under which this fault has been claimed or ignored, if it has.
    pub fn finding_of(&self, fault: &Fault) -> Option<u64> {
        if self.known.contains_key(&fault.signature.id) {
            return Some(fault.signature.id);
        }
        // If a request happens to hold a word of the error, that word looks like an echo, and a fault without a
        // location gets another ID. Its first line shows that it is the same.
        let family = self.families.get(&fault.signature.family).filter(|_| fault.location.is_none())?;
        let same = family.iter().find(|it| it.operation == fault.operation && it.headline == headline(fault));
        same.map(|member| member.id)
    }

    pub fn is_new(&self, fault: &Fault) -> bool {
        if fault.severity == Severity::Note {
            return false;
        }
        if let Some(history) = self.known.get(&fault.signature.id) {
            return !history.is_claimed
                && history.attempts < MAX_ATTEMPTS
                && history.ignored_until.is_none_or(|until| until <= Instant::now());
        }
        let has_room = self.families.get(&fault.signature.family).is_none_or(|it| it.len() < FAMILY_SIZE);
        has_room && self.finding_of(fault).is_none()
    }
}

fn headline(fault: &Fault) -> &str {
    fault.message.lines().next().unwrap_or_default()
}

named!(FaultObjective);

impl<S> StateInitializer<S> for FaultObjective {}

impl<EM, S> Feedback<EM, SequenceInput, Observers, S> for FaultObjective {
    fn is_interesting(
        &mut self,
        _: &mut S,
        _: &mut EM,
        _: &SequenceInput,
        (observer, ()): &Observers,
        _: &ExitKind,
    ) -> Result<bool, Error> {
        Ok(observer.faults.iter().any(|fault| self.is_new(fault)))
    }

    fn append_metadata(
        &mut self,
        _: &mut S,
        _: &mut EM,
        (observer, ()): &Observers,
        _: &mut Testcase<SequenceInput>,
    ) -> Result<(), Error> {
        for fault in &observer.faults {
            self.claim(fault);
        }
        Ok(())
    }
}
