//! How a fault becomes a finding: it is stored when it is first seen, then judged, then minimised.

use std::rc::Rc;
use std::time::Duration;

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Text};
use spanfuzz_observation::{FindingStatus, Observation, Severity};
use spanfuzz_oracle::Fault;
use tokio::time::Instant;
use tracing::debug;

use super::evaluate::check_unmutated;
use super::group;
use super::judge::{Judge, Reproduction, Verdict};
use super::outage::NOTABLE_LENGTH;
use super::report::Report;
use super::runner::Runner;
use crate::backend::Backend;
use crate::event::Event;
use crate::procedure::leftovers::Role;
use crate::procedure::reduce::{is_slow, reduce};
use crate::procedure::reproduce::{Examiner, Trial};

const MAX_NOTES: usize = 1000;

/// For this long after a fault has reproduced, it is tried again whenever an operation recovers.
const PROBATION: Duration = Duration::from_secs(120);

/// The death of a service, and the sequence that is to blame.
pub struct Crash {
    pub fault: Fault,
    pub sequence: Sequence,
    pub run: Observation,
    /// It killed the service again when it was sent in isolation.
    pub is_reproduced: bool,
}

/// Starts a job for each of a run's faults that is new.
pub fn start<B: Backend>(runner: &Rc<Runner<B>>, faults: Vec<Fault>, run: &Observation, in_seeds: bool) {
    let mut corpus = runner.context.corpus.borrow_mut();
    let objective = corpus.objective();
    for fault in faults {
        if !objective.claim(&fault) {
            continue;
        }
        let (id, run) = (fault.signature.id, up_to_fault(run, &fault));
        if objective.has_weak_reproduction(id) && !foreign_keys(runner, &run).is_empty() {
            objective.await_better_reproduction(id);
            continue;
        }
        let report = Report::new(runner, fault, in_seeds);
        if !report.fault.may_be_overload() && runner.health.borrow().outage.is_none() {
            // It is stored before its job starts, so that nothing is lost if the campaign or the epoch ends here.
            report.store(&run, FindingStatus::Seen);
        }
        runner.spawn(confirm(runner.clone(), Judge::new(runner, report, run.clone()), run));
    }
}

/// The job of confirming a fault.
async fn confirm<B: Backend>(runner: Rc<Runner<B>>, mut judge: Judge<B>, first_run: Observation) {
    let fault = judge.fault().clone();
    let (kind, operation, corpus) = (&fault.kind, &fault.operation, &runner.context.corpus);
    debug!(%kind, %operation, "confirming a new fault");
    let verdict = judge.verdict().await;
    if let Some(renamed) = judge.without_varying_tokens() {
        debug!(%kind, %operation, "the error has a request ID, and is confirmed again without it");
        judge.report.withdraw();
        corpus.borrow_mut().objective().postpone(&fault);
        return group::start(&runner, vec![renamed], &first_run, judge.report.in_seeds);
    }
    match verdict {
        Verdict::Reproduced(reproduction) => {
            debug!(%kind, %operation, "the fault reproduced");
            publish(&runner, &mut judge, reproduction).await;
        }
        Verdict::NotReproduced => {
            debug!(%kind, %operation, "the fault did not reproduce");
            judge.report.store(&first_run, FindingStatus::NotReproduced);
            corpus.borrow_mut().objective().release(fault.signature.id);
        }
        Verdict::Dismissed => {
            debug!(%kind, %operation, "the fault was caused by load or by an outage");
            judge.report.withdraw();
            corpus.borrow_mut().objective().postpone(&fault);
            let health = runner.health.borrow();
            let is_explained = health.last_recovery > Some(judge.seen_at)
                && health.last_outage.as_ref().is_some_and(|outage| outage.length >= NOTABLE_LENGTH);
            if fault.may_be_overload() && !is_explained {
                runner.context.notify(format!(
                    "`{kind}` in {operation} did not reproduce in isolation; a lower --in-flight or --rate may help"
                ));
            }
        }
        Verdict::Unfinished => {
            debug!(%kind, %operation, "the fault could not be judged");
            corpus.borrow_mut().objective().postpone(&fault);
        }
    }
}

/// Stores a fault that has reproduced, and then its smallest form.
async fn publish<B: Backend>(runner: &Rc<Runner<B>>, judge: &mut Judge<B>, reproduction: Reproduction) {
    let Reproduction { mut run, harmless } = reproduction;
    let (fault, had_own_control) = (judge.fault().clone(), judge.had_own_control());
    let recoveries = runner.health.borrow().partial_recoveries;
    // No run on this instance could tell which of the earlier writes are unnecessary.
    if judge.report.needs_earlier_writes {
        return judge.report.store(&run, FindingStatus::Reproduced);
    }
    let foreign = foreign_keys(runner, &run);
    let needs_leftover = foreign.iter().any(|key| !harmless.contains(key));
    let status =
        if needs_leftover { FindingStatus::ReproducedOnForeignObject } else { FindingStatus::Reproduced };
    judge.report.store(&run, status);

    let holds = |trial: &Observation| {
        judge.shows(trial) && foreign_keys(runner, trial).iter().all(|key| foreign.contains(key))
    };
    // A slow fault takes no permit: its runs mostly wait, and would delay the other findings.
    let permit = if is_slow(&run, &fault) { None } else { runner.minimising.acquire().await.ok() };
    let executor = runner.fault_executor("minimise");
    let smaller_forms = reduce(&executor, &runner.context, &run, &fault, holds).await;
    drop(permit);
    for smaller in smaller_forms {
        if let Trial::Reproduced(smaller_run) = judge.retry(&smaller).await {
            run = smaller_run;
            judge.report.store(&run, status);
            break;
        }
    }
    if needs_leftover {
        return runner.context.corpus.borrow_mut().objective().await_better_reproduction(fault.signature.id);
    }

    if is_cured(runner, judge, &run.as_sent(&Sequence::default()), had_own_control, recoveries).await {
        debug!(kind = %fault.kind, operation = %fault.operation, "the fault is gone since an operation recovered");
        judge.report.withdraw();
        runner.context.corpus.borrow_mut().objective().postpone(&fault);
    }
}

/// A control cannot notice the outage of something that it does not use, such as a database. So a fault is tried
/// again when its own operation first succeeds, or when another operation recovers. Returns true if it is then gone.
/// `has_worked` and `before` say how those two stood when it reproduced.
async fn is_cured<B: Backend>(
    runner: &Runner<B>,
    judge: &mut Judge<B>,
    sequence: &Sequence,
    mut has_worked: bool,
    mut before: usize,
) -> bool {
    let (operation, deadline) = (judge.fault().operation.clone(), Instant::now() + PROBATION);
    let works = || runner.controls.borrow().of(&operation).is_some();
    let recoveries = || runner.health.borrow().partial_recoveries;
    loop {
        let is_due = || (!has_worked && works()) || (recoveries() != before && Instant::now() < deadline);
        judge.wait_until(|| is_due() || (has_worked && Instant::now() >= deadline)).await;
        if !is_due() {
            return false;
        }
        (has_worked, before) = (has_worked || works(), recoveries());
        if matches!(judge.retry(sequence).await, Trial::Missed) {
            return true;
        }
    }
}

/// The job that sends a sequence which has failed outside the engine, such as that of an unconfirmed finding.
pub async fn retry_failure<B: Backend>(runner: Rc<Runner<B>>, sequence: Sequence, in_seeds: bool) {
    let run = runner.fault_executor("confirm").execute(&sequence).await;
    check_unmutated(&runner, sequence, &run, in_seeds);
}

/// A note is reported the first time that it is seen, and is not confirmed.
pub fn report_notes<B: Backend>(runner: &Rc<Runner<B>>, faults: &[Fault], run: &Observation, in_seeds: bool) {
    for fault in faults.iter().filter(|fault| fault.severity == Severity::Note) {
        let mut notes = runner.notes.borrow_mut();
        if notes.len() < MAX_NOTES && notes.insert(fault.signature.id) {
            Report::new(runner, fault.clone(), in_seeds)
                .store(&up_to_fault(run, fault), FindingStatus::NotReproduced);
        }
    }
}

/// The supervisor has already tried to reproduce a crash, since that takes a restart.
pub fn crash_event<B: Backend>(runner: &Rc<Runner<B>>, crash: Crash, in_seeds: bool) -> Event {
    let status = if crash.is_reproduced { FindingStatus::Reproduced } else { FindingStatus::NotReproduced };
    Report::new(runner, crash.fault, in_seeds).event(&crash.run, status)
}

/// The values in a run that may be keys of other sequences' objects.
fn foreign_keys<B: Backend>(runner: &Runner<B>, run: &Observation) -> Vec<Text> {
    let foreign = runner.literals(run).into_iter().filter(|literal| literal.role == Role::Foreign);
    foreign.map(|literal| literal.value).collect()
}

fn up_to_fault(run: &Observation, fault: &Fault) -> Observation {
    let mut run = run.clone();
    if let Some(position) = run.exchanges.iter().position(|exchange| exchange.step.id == fault.step) {
        run.exchanges.truncate(position + 1);
    }
    run
}
