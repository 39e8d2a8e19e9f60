//! How a fault becomes a finding: it is reported when it is first seen, then reproduced, then minimised.

use std::rc::Rc;

use spanfuzz_executor::{Execute, ObjectSource};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{FindingStatus, NEEDS_EARLIER_WRITES, Observation, Severity};
use spanfuzz_oracle::Fault;
use tracing::debug;

use super::runner::Runner;
use crate::backend::Backend;
use crate::components::observer::faults;
use crate::event::Event;
use crate::gauge::Active;
use crate::procedure::anonymise::drop_live_values;
use crate::procedure::reproduce::{reduce, reproduce};

const MAX_NOTES: usize = 1000;

/// The death of a service, and the sequence that is to blame.
pub struct Crash {
    pub fault: Fault,
    pub sequence: Sequence,
    pub run: Observation,
    /// It killed the service again when it was sent in isolation.
    pub is_reproduced: bool,
}

struct PendingFault {
    fault: Fault,
    in_seeds: bool,
    /// Its sequence uses an object that it did not create, so a better reproduction is still wanted.
    uses_foreign_object: bool,
    /// It needs writes that other sequences made.
    needs_earlier_writes: bool,
}

/// Starts a job for each of a run's faults that is new.
pub fn start<B: Backend>(
    runner: &Rc<Runner<B>>,
    faults: Vec<Fault>,
    sequence: &Sequence,
    run: &Observation,
    in_seeds: bool,
) {
    let mut corpus = runner.context.corpus.borrow_mut();
    let objective = corpus.objective();
    for fault in faults {
        if !objective.claim(&fault) {
            continue;
        }
        let sequence = up_to_fault(sequence, &fault);
        let uses_foreign_object = runner.context.knowledge.borrow().grammar.uses_foreign_object(&sequence);
        if uses_foreign_object && objective.has_weak_reproduction(fault.signature.id) {
            objective.await_better_reproduction(fault.signature.id);
            continue;
        }
        let pending = PendingFault { uses_foreign_object, ..PendingFault::new(fault, in_seeds) };
        if !pending.fault.may_be_overload() {
            // It is reported before its job starts, so that nothing is lost if the campaign or the epoch ends here.
            runner.context.emit(pending.event(runner, &sequence, run, FindingStatus::Seen));
        }
        let counted = runner.priorities.pending_faults.start();
        runner.spawn(confirm(runner.clone(), pending, sequence, run.clone(), counted));
    }
}

/// The job of confirming a fault.
async fn confirm<B: Backend>(
    runner: Rc<Runner<B>>,
    mut pending: PendingFault,
    mut sequence: Sequence,
    first_run: Observation,
    _counted: Active,
) {
    let (context, executor) = (&runner.context, runner.executor("confirm", ObjectSource::New));
    let (id, kind, operation) =
        (pending.fault.signature.id, pending.fault.kind.clone(), pending.fault.operation.clone());
    let same_fault = |run: &Observation| {
        let all = faults(run, &context.oracles, &runner.backend.edges().borrow());
        all.into_iter().find(|other| other.signature.id == id && other.severity != Severity::Note)
    };
    let shows = |run: &Observation| same_fault(run).is_some();
    debug!(%kind, %operation, "confirming a new fault");

    let not_reproduced = if pending.fault.may_be_overload() {
        Event::Notice(format!(
            "`{kind}` in {operation} did not reproduce in isolation; a lower --in-flight may help"
        ))
    } else {
        pending.event(&runner, &sequence, &first_run, FindingStatus::NotReproduced)
    };

    // If a read that once succeeded now fails unchanged, another sequence may have stored the cause. The control is
    // sent in isolation, so that the writes which were in flight are recorded first.
    let seen_at = runner.recent_writes.borrow().now();
    if let Some(control) = pending.control(&runner, &sequence)
        && shows(&executor.execute_in_isolation(&control).await)
    {
        sequence = runner.recent_writes.borrow().prepend_to(&sequence, seen_at);
        pending.needs_earlier_writes = true;
        pending.fault.step = sequence.steps.last().map_or(pending.fault.step, |step| step.id);
    }

    if let Some((anonymous, _)) = drop_live_values(&executor, &context.redactor, &sequence, shows).await {
        sequence = anonymous;
    }
    let Some((sequence, run)) = reproduce(&executor, sequence, &pending.fault, shows).await else {
        debug!(%kind, %operation, "the fault did not reproduce");
        context.corpus.borrow_mut().objective().release(id);
        return context.emit(not_reproduced);
    };
    debug!(%kind, %operation, "the fault reproduced");
    let status = if pending.uses_foreign_object {
        FindingStatus::ReproducedOnForeignObject
    } else {
        FindingStatus::Reproduced
    };
    let report = |sequence: &Sequence, run: &Observation| {
        let fault = same_fault(run).unwrap_or_else(|| pending.fault.clone());
        context.emit(PendingFault { fault, ..pending }.event(&runner, sequence, run, status));
    };
    report(&sequence, &run);

    // No run on this instance could tell which of the earlier writes are unnecessary.
    if pending.needs_earlier_writes {
        return;
    }
    if let Some((sequence, run)) = reduce(&executor, context, &sequence, &run, &pending.fault, shows).await {
        report(&sequence, &run);
    }
    if pending.uses_foreign_object {
        context.corpus.borrow_mut().objective().await_better_reproduction(id);
    }
}

/// A note is reported the first time that it is seen, and is not confirmed.
pub fn report_notes<B: Backend>(
    runner: &Runner<B>,
    faults: &[Fault],
    sequence: &Sequence,
    run: &Observation,
    in_seeds: bool,
) {
    for fault in faults.iter().filter(|fault| fault.severity == Severity::Note) {
        let mut notes = runner.notes.borrow_mut();
        if notes.len() < MAX_NOTES && notes.insert(fault.signature.id) {
            let note = PendingFault::new(fault.clone(), in_seeds);
            let sequence = up_to_fault(sequence, fault);
            runner.context.emit(note.event(runner, &sequence, run, FindingStatus::NotReproduced));
        }
    }
}

/// The supervisor has already tried to reproduce a crash, since that takes a restart.
pub fn crash_event<B: Backend>(runner: &Runner<B>, crash: Crash, in_seeds: bool) -> Event {
    let status = if crash.is_reproduced { FindingStatus::Reproduced } else { FindingStatus::NotReproduced };
    PendingFault::new(crash.fault, in_seeds).event(runner, &crash.sequence, &crash.run, status)
}

impl PendingFault {
    fn new(fault: Fault, in_seeds: bool) -> Self {
        Self { fault, in_seeds, uses_foreign_object: false, needs_earlier_writes: false }
    }

    /// A request of the failing operation that once succeeded, if the fault may lie in shared data.
    fn control<B: Backend>(&self, runner: &Runner<B>, sequence: &Sequence) -> Option<Sequence> {
        let reads_shared_data =
            sequence.steps.last().is_some_and(|step| step.is_read() && step.objects().is_empty());
        if !reads_shared_data || self.in_seeds || self.fault.may_be_overload() {
            return None;
        }
        runner.context.knowledge.borrow().grammar.example(&self.fault.operation).cloned()
    }

    fn event<B: Backend>(
        &self,
        runner: &Runner<B>,
        sequence: &Sequence,
        run: &Observation,
        status: FindingStatus,
    ) -> Event {
        let redactor = runner.context.redactor.for_finding(status);
        let edges = runner.backend.edges().borrow();
        let mut finding = self.fault.to_finding(run, &edges, &runner.default_service, &redactor);
        if self.needs_earlier_writes {
            finding.message = format!("{}\n{NEEDS_EARLIER_WRITES}", finding.message);
        }
        finding.in_seeds = self.in_seeds;
        finding.needs_disposable = Some(runner.backend.needs_disposable(run));
        finding.reproduced = status >= FindingStatus::ReproducedOnForeignObject;
        Event::Finding { finding: Box::new(finding), sequence: run.as_sent(sequence), status }
    }
}

fn up_to_fault(sequence: &Sequence, fault: &Fault) -> Sequence {
    let length =
        sequence.steps.iter().position(|step| step.id == fault.step).map_or(0, |position| position + 1);
    Sequence { steps: sequence.steps[..length].to_vec() }
}
