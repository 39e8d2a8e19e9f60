//! The evidence about a fault that takes more than one run: which of its error's words are a request ID, where it is,
//! and with which operations and messages it occurs.

use std::rc::Rc;

use ahash::{AHashMap, AHashSet};
use spanfuzz_executor::{Execute, ObjectSource};
use spanfuzz_ir::{Operation, Sequence};
use spanfuzz_observation::{Absorbed, FindingStatus, Observation, Severity, Sighting};
use spanfuzz_oracle::Fault;
use spanfuzz_oracle::site::EdgeHistory;

use super::confirm;
use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;
use crate::gauge::Active;

/// How often a sequence is sent to get two more examples of its error.
const MAX_REPEATS: usize = 4;

const MAX_THROWN: usize = 10_000;

#[derive(Default)]
pub struct Grouping {
    history: EdgeHistory,
    /// The IDs whose errors have been repeated, and whether that has finished.
    repeated: AHashMap<u64, bool>,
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
pub fn start<B: Backend>(runner: &Rc<Runner<B>>, faults: Vec<Fault>, run: &Observation, in_seeds: bool) {
    let mut ready = Vec::new();
    for fault in faults.into_iter().filter(|fault| fault.severity != Severity::Note) {
        if runner.grouping.borrow_mut().is_repeat_without_stack(&fault) {
            continue;
        }
        let id = fault.signature.id;
        let is_new = runner.context.corpus.borrow_mut().objective().is_new(&fault);
        if !(is_new && fault.is_identified_by_wording() && runner.is_running()) {
            ready.push(fault);
            continue;
        }
        let has_been_repeated = runner.grouping.borrow().repeated.get(&id).copied();
        match has_been_repeated {
            Some(true) => ready.push(fault),
            // The job that is repeating it will confirm it.
            Some(false) if !in_seeds => {}
            Some(false) | None => {
                runner.grouping.borrow_mut().repeated.insert(id, false);
                let counted = runner.priorities.pending_faults.start();
                runner.spawn(repeat(runner.clone(), fault, run.clone(), in_seeds, counted));
            }
        }
    }
    report(runner, ready, run, in_seeds);
}

fn report<B: Backend>(runner: &Rc<Runner<B>>, mut faults: Vec<Fault>, run: &Observation, in_seeds: bool) {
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

/// The job that sends a sequence again to see which words of its error vary, before those become part of an ID.
async fn repeat<B: Backend>(
    runner: Rc<Runner<B>>,
    fault: Fault,
    first_run: Observation,
    in_seeds: bool,
    _counted: Active,
) {
    let oracles = &runner.context.oracles;
    let same_step = |run: &Observation| {
        let all = runner.faults(run);
        all.into_iter().find(|it| it.step == fault.step && it.signature.family == fault.signature.family)
    };
    let mut sequence = first_run.as_sent(&Sequence::default());
    if let Some(position) = sequence.steps.iter().position(|step| step.id == fault.step) {
        sequence.steps.truncate(position + 1);
    }
    let executor = runner.executor("confirm", ObjectSource::New);
    let mut repeats = Vec::new();
    for _ in 0..MAX_REPEATS {
        let run = executor.execute(&sequence).await;
        match same_step(&run) {
            Some(again) if again.signature.id == fault.signature.id => break,
            Some(again) => repeats.push(again),
            None if run.cut_short => break,
            None => {}
        }
        if let [second, third] = &repeats[..] {
            oracles.learn_from_repeats([&fault, second, third]);
            break;
        }
    }
    runner.grouping.borrow_mut().repeated.insert(fault.signature.id, true);
    report(&runner, same_step(&first_run).into_iter().collect(), &first_run, in_seeds);
}
