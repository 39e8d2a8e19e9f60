//! The evidence about a fault that takes more than one run: where it is, and with which operations and messages it
//! occurs.

use std::rc::Rc;

use ahash::{AHashMap, AHashSet};
use spanfuzz_ir::Operation;
use spanfuzz_observation::{Absorbed, FindingStatus, Observation, Severity, Sighting};
use spanfuzz_oracle::Fault;
use spanfuzz_oracle::site::EdgeHistory;

use super::confirm;
use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;

const MAX_THROWN: usize = 10_000;

#[derive(Default)]
pub struct Grouping {
    history: EdgeHistory,
    reported: AHashMap<u64, Reported>,
    /// The runtime errors that each operation has thrown with a stack.
    thrown: AHashSet<(Operation, String)>,
}

impl Grouping {
    /// The JVM leaves out a stack only after it has given it many times, so such an error is probably known.
    fn is_repeat_without_stack(&mut self, fault: &Fault) -> bool {
        let Some(error) = &fault.runtime_error else { return false };
        let key = (fault.operation.clone(), error.name.clone());
        if !error.has_stack {
            return self.thrown.contains(&key);
        }
        if self.thrown.len() < MAX_THROWN {
            self.thrown.insert(key);
        }
        false
    }
}

/// What the supervisor has been told about one fault.
struct Reported {
    /// Its first occurrence, with the location that was last reported.
    fault: Fault,
    operations: AHashSet<Operation>,
    wordings: AHashSet<u32>,
    in_seeds: bool,
}

impl Reported {
    fn new(fault: &Fault) -> Self {
        Self { fault: fault.clone(), operations: AHashSet::new(), wordings: AHashSet::new(), in_seeds: false }
    }

    /// Returns whether this occurrence adds anything.
    fn add(&mut self, fault: &Fault, in_seeds: bool) -> bool {
        let mut is_new = in_seeds && !self.in_seeds;
        self.in_seeds |= in_seeds;
        if self.operations.len() < Absorbed::MAX_OPERATIONS {
            is_new |= self.operations.insert(fault.operation.clone());
        }
        if self.wordings.len() < Absorbed::MAX_MESSAGES {
            is_new |= self.wordings.insert(fault.error_wording());
        }
        is_new
    }
}

/// Adds a run to the evidence, and reports the known faults whose locations it moves.
pub fn learn<B: Backend>(runner: &Runner<B>, run: &Observation) {
    let Grouping { history, reported, .. } = &mut *runner.grouping.borrow_mut();
    if !history.record(run) {
        return;
    }
    for (&id, Reported { fault, .. }) in reported {
        let before = fault.location.clone();
        fault.locate(history);
        if fault.location != before {
            emit(runner, id, Sighting { location: fault.location.clone(), ..Sighting::default() });
        }
    }
}

fn emit<B: Backend>(runner: &Runner<B>, id: u64, sighting: Sighting) {
    runner.context.emit(Event::Sighting { id: format!("{id:016x}"), sighting });
}

/// Starts to confirm the new faults of a run, and reports what the run adds to the known ones.
pub fn start<B: Backend>(runner: &Rc<Runner<B>>, mut faults: Vec<Fault>, run: &Observation, in_seeds: bool) {
    faults.retain(|fault| {
        fault.severity != Severity::Note && !runner.grouping.borrow_mut().is_repeat_without_stack(fault)
    });
    for fault in &mut faults {
        fault.locate(&runner.grouping.borrow().history);
    }
    // A rule may name the location that the reports show.
    faults.retain(|fault| !runner.context.oracles.silences(fault));
    let is_new = |fault: &Fault| runner.context.corpus.borrow_mut().objective().is_new(fault);
    let new = faults.iter().filter(|fault| is_new(fault)).cloned().collect();
    confirm::start(runner, new, run, in_seeds);

    for fault in &faults {
        let Some(id) = runner.context.corpus.borrow_mut().objective().finding_of(fault) else { continue };
        let mut grouping = runner.grouping.borrow_mut();
        let reported = grouping.reported.entry(id).or_insert_with(|| Reported::new(fault));
        if reported.add(fault, in_seeds) {
            let redactor = runner.context.redactor.for_finding(FindingStatus::Seen);
            let redactor = redactor.for_run(run);
            let absorbed = fault.absorbed(|text| redactor.text(text));
            emit(runner, id, Sighting { absorbed, in_seeds, location: reported.fault.location.clone() });
        }
    }
}
