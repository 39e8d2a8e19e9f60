//! A fault's way to a finding: it is noted when it is seen, then confirmed, then made small.

use std::rc::Rc;

use libafl::{Error, HasObjective};
use spanfuzz_cluster::FindingStatus;
use spanfuzz_executor::{Execute, Executor};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Finding, Observation, Severity};
use spanfuzz_oracle::{Fault, Oracles};

use super::finding::describe;
use super::{Done, Parts, Pipeline};
use crate::note::ClientMessage;
use crate::outage::Death;
use crate::task;
use crate::wiring::{SequenceInput, TraceObserver};

const STORED: &str = "It comes of what earlier requests stored. The steps hold the writes from the time when it was first seen.";

/// A fault that is being looked into.
pub struct Case {
    fault: Fault,
    in_seeds: bool,
    /// It was seen on an object that its sequence did not make, so a better witness is still wanted.
    borrows: bool,
    /// It needs writes that are not its sequence's own.
    is_stored: bool,
    /// When it was seen, by the clock of the writes.
    seen: u64,
    /// What to say if it does not come again.
    if_not_again: Option<Box<ClientMessage>>,
    _counted: Rc<()>,
}

/// Counts the cases that are open.
#[derive(Default)]
pub struct Docket(Rc<()>);

impl Docket {
    pub fn open(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }
}

/// A run beside a dead service shows that, and nothing of its own.
pub fn faults(system: &Executor, oracles: &Oracles, run: &Observation) -> Vec<Fault> {
    if run.cut_short { Vec::new() } else { oracles.faults(run, &system.agents().edges().borrow()) }
}

/// The same fault, as another run shows it.
fn again(system: &Executor, oracles: &Oracles, fault: &Fault, run: &Observation) -> Option<Fault> {
    faults(system, oracles, run)
        .into_iter()
        .find(|other| other.id == fault.id && other.severity != Severity::Note)
}

impl Pipeline {
    pub(super) fn open_cases(
        &mut self,
        sequence: &Sequence,
        run: &Observation,
        in_seeds: bool,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        for (fault, has_witness) in parts.fuzzer.objective_mut().take_suspects() {
            let mut sequence = sequence.clone();
            sequence.steps.truncate(
                sequence.steps.iter().position(|step| step.id == fault.step).map_or(0, |at| at + 1),
            );
            let borrows = self.lab.knowledge.borrow().grammar.borrows(&sequence);
            if borrows && has_witness {
                parts.fuzzer.objective_mut().await_better(fault.id);
                continue;
            }
            let mut case = Case { borrows, ..self.case(fault, in_seeds) };
            let sight = |standing| self.note(&case, &case.fault, &sequence, run, standing);
            if case.fault.severity == Severity::Note {
                sight(FindingStatus::Unrepeated).send(parts.manager)?;
                continue;
            }
            let if_not_again = if case.fault.may_be_overload() {
                let Fault { kind, operation, .. } = &case.fault;
                ClientMessage::Notice(format!(
                    "`{kind}` in {operation} does not come to a request sent alone; a lower --in-flight may help"
                ))
            } else {
                // Noted at once, so that nothing is lost if the run ends here.
                sight(FindingStatus::Sighted).send(parts.manager)?;
                sight(FindingStatus::Unrepeated)
            };
            case.if_not_again = Some(Box::new(if_not_again));
            self.start_confirming(case, sequence);
        }
        Ok(())
    }

    fn case(&self, fault: Fault, in_seeds: bool) -> Case {
        let (seen, _counted) = (self.writes.now(), self.docket.0.clone());
        Case { fault, in_seeds, borrows: false, is_stored: false, seen, if_not_again: None, _counted }
    }

    fn start_confirming(&mut self, case: Case, sequence: Sequence) {
        let (system, oracles) = (self.metered("confirm"), self.oracles.clone());
        let reads_shared_data =
            sequence.steps.last().is_some_and(|step| step.is_read() && step.objects().is_empty());
        let may_be_stored =
            reads_shared_data && !case.in_seeds && !case.is_stored && !case.fault.may_be_overload();
        let knowledge = self.lab.knowledge.borrow();
        let control = knowledge.grammar.example(&case.fault.operation).filter(|_| may_be_stored).cloned();
        self.jobs.spawn_local(async move {
            let shows = |run: &Observation| again(&system.system, &oracles, &case.fault, run).is_some();
            // If a read that once succeeded now fails as it is, some other sequence may have left the cause.
            // It goes alone, so that a sequence that is still in flight ends first.
            if let Some(control) = control
                && shows(&system.execute_alone(&control).await)
            {
                return Done::Stored(case, sequence);
            }
            let reproduced = task::confirm(&system, sequence, &case.fault, shows).await;
            Done::Confirmed(case, reproduced)
        });
    }

    /// By now, the writes that were in flight beside the first sighting have been seen too.
    pub(super) fn confirm_after_writes(&mut self, mut case: Case, sequence: &Sequence) {
        let longer = self.writes.before(sequence, case.seen);
        (case.is_stored, case.fault.step) =
            (true, longer.steps.last().map_or(case.fault.step, |step| step.id));
        self.start_confirming(case, longer);
    }

    pub(super) fn settle(
        &mut self,
        mut case: Case,
        reproduced: Option<(Sequence, Observation)>,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        let Some((sequence, run)) = reproduced else {
            parts.fuzzer.objective_mut().reopen(case.fault.id);
            return case.if_not_again.take().map_or(Ok(()), |note| note.send(parts.manager));
        };
        self.file(&case, &sequence, &run, parts)?;
        parts.evaluate(&SequenceInput(sequence.clone()), TraceObserver::Reproduced)?;
        // No run on this instance could tell which of those writes are needless.
        if case.is_stored {
            return Ok(());
        }
        let (system, oracles, lab) = (self.metered("confirm"), self.oracles.clone(), self.lab.clone());
        self.jobs.spawn_local(async move {
            let shows = |run: &Observation| again(&system.system, &oracles, &case.fault, run).is_some();
            let reduced = task::reduce(&system, &lab, (&sequence, &run), &case.fault, shows).await;
            Done::Reduced(case, reduced)
        });
        Ok(())
    }

    pub(super) fn close(
        &mut self,
        case: &Case,
        reduced: Option<(Sequence, Observation)>,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        if case.borrows {
            parts.fuzzer.objective_mut().await_better(case.fault.id);
        }
        reduced.map_or(Ok(()), |(sequence, run)| self.file(case, &sequence, &run, parts))
    }

    fn file(
        &self,
        case: &Case,
        sequence: &Sequence,
        run: &Observation,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        let fault =
            again(&self.system, &self.oracles, &case.fault, run).unwrap_or_else(|| case.fault.clone());
        let standing = if case.borrows { FindingStatus::Borrowing } else { FindingStatus::Reproduced };
        self.note(case, &fault, sequence, run, standing).send(parts.manager)
    }

    fn note(
        &self,
        case: &Case,
        fault: &Fault,
        sequence: &Sequence,
        run: &Observation,
        standing: FindingStatus,
    ) -> ClientMessage {
        let described = describe(&self.system, &self.target, fault, run);
        let message =
            if case.is_stored { format!("{}\n{STORED}", described.message) } else { described.message };
        let finding = Finding {
            message,
            in_seeds: case.in_seeds,
            reproduced: standing >= FindingStatus::Borrowing,
            ..described
        };
        ClientMessage::Finding { finding: Box::new(finding), sequence: run.as_sent(sequence), standing }
    }

    /// Files the death of a service, and keeps its cause from being sent again.
    pub fn file_death(
        &mut self,
        Death { fault, sequence, run, is_reproduced }: Death,
        parts: &mut Parts,
    ) -> Result<(), Error> {
        let Some(position) = sequence.steps.iter().position(|step| step.id == fault.step) else {
            return Ok(());
        };
        let in_seeds = self.is_priming();
        if is_reproduced {
            self.lab.knowledge.borrow_mut().shun(&sequence, position);
            // The seeds that were being primed come back first.
            while let Some(done) = self.jobs.try_join_next() {
                self.finish(done, parts)?;
            }
            let killer = &sequence.steps[position];
            self.seeds.iter_mut().for_each(|seed| seed.steps.retain(|step| step.request != killer.request));
        }
        if self.oracles.silences(&fault) {
            return Ok(());
        }
        let standing = if is_reproduced { FindingStatus::Reproduced } else { FindingStatus::Unrepeated };
        let case = self.case(fault, in_seeds);
        self.note(&case, &case.fault, &sequence, &run, standing).send(parts.manager)
    }
}
