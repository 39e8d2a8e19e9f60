//! Tells the supervisor about one fault, and takes that back if the fault turns out to be none.

use std::cell::Cell;
use std::rc::Rc;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{FindingStatus, NEEDS_EARLIER_WRITES, Observation, Severity};
use spanfuzz_oracle::Fault;

use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;

const NEEDS_LEFTOVER: &str = "It occurred again, but only on an object that its steps do not create.";

pub struct Report<B> {
    runner: Rc<Runner<B>>,
    pub fault: Fault,
    pub in_seeds: bool,
    /// It needs writes that other sequences made.
    pub needs_earlier_writes: bool,
    /// The status with which it was last stored.
    stored: Cell<Option<FindingStatus>>,
}

impl<B: Backend> Report<B> {
    pub fn new(runner: &Rc<Runner<B>>, fault: Fault, in_seeds: bool) -> Self {
        Self { runner: runner.clone(), fault, in_seeds, needs_earlier_writes: false, stored: Cell::new(None) }
    }

    /// The same fault, as another run shows it.
    pub fn fault_in(&self, run: &Observation) -> Option<Fault> {
        let is_same =
            |other: &Fault| other.signature.id == self.fault.signature.id && other.severity != Severity::Note;
        self.runner.faults(run).into_iter().find(is_same)
    }

    pub fn is_stored(&self) -> bool {
        self.stored.get().is_some()
    }

    pub fn store(&self, run: &Observation, status: FindingStatus) {
        self.stored.set(Some(status));
        self.runner.context.emit(self.event(run, status));
    }

    pub fn withdraw(&self) {
        if let Some(status) = self.stored.take() {
            self.runner
                .context
                .emit(Event::Withdrawn { id: format!("{:016x}", self.fault.signature.id), status });
        }
    }

    /// The finding holds the steps of the run as they were sent.
    pub fn event(&self, run: &Observation, status: FindingStatus) -> Event {
        let runner = &self.runner;
        let fault = self.fault_in(run).unwrap_or_else(|| self.fault.clone());
        let redactor = runner.context.redactor.for_finding(status);
        let edges = runner.backend.edges().borrow();
        let mut finding = fault.to_finding(run, &edges, &runner.default_service, &redactor);
        if self.needs_earlier_writes {
            finding.message = format!("{}\n{NEEDS_EARLIER_WRITES}", finding.message);
        } else if status == FindingStatus::ReproducedOnForeignObject {
            finding.message = format!("{}\n{NEEDS_LEFTOVER}", finding.message);
        }
        finding.in_seeds = self.in_seeds;
        finding.needs_disposable = Some(runner.backend.needs_disposable(run));
        finding.reproduced = status == FindingStatus::Reproduced;
        Event::Finding { finding: Box::new(finding), sequence: run.as_sent(&Sequence::default()), status }
    }
}
