//! Decides whether a fault is the doing of its sequence. It repeats the fault's trial for as long as failing controls
//! make that meaningless, and waits for the service in between.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Text};
use spanfuzz_observation::{Exchange, FindingStatus, Observation};
use spanfuzz_oracle::Fault;
use tokio::time::{Instant, sleep};

use super::outage;
use super::report::Report;
use super::runner::Runner;
use crate::backend::Backend;
use crate::controls::Control;
use crate::gauge::Active;
use crate::procedure::anonymise::drop_live_values;
use crate::procedure::leftovers::{self, Repaired};
use crate::procedure::reproduce::{Examiner, Trial, reproduce};

/// A fault is given up after this many trials that the service has spoiled.
const MAX_TRIALS: usize = 6;

/// A sequence may itself take the service down for a while. It is blamed when it has done so this often in a row.
const KNOCKOUTS: usize = 3;

/// After this many more failed controls, the service or the operation is down, and does not just fail now and then.
const FAILURES_WHEN_DOWN: u32 = 2;

/// Under a rate limit, the runs of a trial are this far apart, and twice as far in each further trial.
const FIRST_SPACING: Duration = Duration::from_millis(100);

/// A fault that was first seen this soon after an outage may still be a part of it.
const OUTAGE_MARGIN: Duration = Duration::from_secs(1);

/// An operation that has served nothing for this long, while others do, is not merely overloaded.
const MAX_OVERLOAD: Duration = Duration::from_secs(5);

/// The control of an operation that is down is sent again after this share of the time so far.
const POLL_SHARE: f64 = 0.25;

pub enum Verdict {
    Reproduced(Reproduction),
    /// It happened once on a healthy service.
    NotReproduced,
    /// The load or an outage explains it.
    Dismissed,
    Unfinished,
}

pub struct Reproduction {
    pub run: Observation,
    /// The literals that look like keys of other sequences' objects, but are not.
    pub harmless: Vec<Text>,
}

pub struct Judge<B: Backend> {
    pub report: Report<B>,
    runner: Rc<Runner<B>>,
    /// The run up to the failing step in which the fault was first seen, or that with the earlier writes before it.
    run: Observation,
    pub seen_at: Instant,
    /// The time of [`RecentWrites`](crate::recent_writes::RecentWrites) when it was seen.
    seen_after_writes: u64,
    /// The control of the current trial.
    control: Option<Control>,
    /// It is false if the operation's own control has turned out to fail for a reason of its own.
    trusts_own_control: bool,
    spacing: Cell<Duration>,
    /// The fault as the last attempt showed it, perhaps in other words.
    last_repeat: RefCell<Option<Fault>>,
    /// Counts the job as working or as waiting.
    counted: Active,
}

impl<B: Backend> Judge<B> {
    pub fn new(runner: &Rc<Runner<B>>, report: Report<B>, run: Observation) -> Self {
        Self {
            report,
            runner: runner.clone(),
            run,
            seen_at: Instant::now(),
            seen_after_writes: runner.recent_writes.borrow().now(),
            control: None,
            trusts_own_control: true,
            spacing: Cell::default(),
            last_repeat: RefCell::default(),
            counted: runner.priorities.pending_faults.start(),
        }
    }

    pub async fn verdict(&mut self) -> Verdict {
        let runner = self.runner.clone();
        let mut knockouts = 0;
        let mut began_outage = false;
        for _ in 0..MAX_TRIALS {
            if !self.await_service(began_outage).await {
                return Verdict::Unfinished;
            }
            // Other sequences would use up what a rate limit allows, or take the service down themselves.
            let pause =
                (!self.spacing.get().is_zero() || knockouts > 0).then(|| runner.priorities.pauses.start());
            let (trial, harmless) = self.trial().await;
            drop(pause);
            let (control, shown) = match trial {
                Trial::Reproduced(run) => return Verdict::Reproduced(Reproduction { run, harmless }),
                Trial::Missed if self.fault().may_be_overload() || self.was_seen_in_outage() => {
                    return Verdict::Dismissed;
                }
                Trial::Missed => return Verdict::NotReproduced,
                Trial::Interrupted => return Verdict::Unfinished,
                Trial::Throttled => {
                    self.slow_down();
                    continue;
                }
                Trial::ControlFailed { control, shown } => (control, shown),
            };
            // The control had recovered, so it is these writes that have broken it again.
            if self.report.needs_earlier_writes
                && self.shows(&control)
                && let Some(run) = shown
            {
                return Verdict::Reproduced(Reproduction { run, harmless });
            }

            self.report.withdraw();
            if control.exchanges.iter().any(|exchange| matches!(exchange.status(), 429 | 503)) {
                self.slow_down();
            }
            began_outage = outage::begin(&runner, &self.fault().operation, &control);
            if !self.await_service(began_outage).await {
                return Verdict::Unfinished;
            }
            let last_outage = runner.health.borrow().last_outage.clone();
            let Some(failures) = self.await_operation().await else { return Verdict::Unfinished };
            let was_down = failures + last_outage.map_or(0, |outage| outage.failures) >= FAILURES_WHEN_DOWN
                || control.exchanges.iter().any(Exchange::timed_out);
            // A rate limit also follows each attempt that uses it up.
            match shown {
                Some(run) if was_down && self.fault().status != 503 => {
                    knockouts += 1;
                    if knockouts == KNOCKOUTS {
                        return Verdict::Reproduced(Reproduction { run, harmless });
                    }
                }
                _ => knockouts = 0,
            }
        }
        if self.fault().may_be_overload() { Verdict::Dismissed } else { Verdict::Unfinished }
    }

    /// Tries a sequence that ends in the failing step, with the best control that is known now.
    pub async fn retry(&mut self, sequence: &Sequence) -> Trial {
        self.choose_control();
        reproduce(self, sequence, self).await
    }

    /// Returns the fault under its new ID, if its error has turned out to hold a request ID.
    pub fn without_varying_tokens(&self) -> Option<Fault> {
        self.same_error_in(&self.run).filter(|it| it.signature.id != self.fault().signature.id)
    }

    /// Returns the fault of the same step that differs at most in its words, if those are part of the ID.
    fn same_error_in(&self, run: &Observation) -> Option<Fault> {
        let fault = self.fault();
        if !fault.is_identified_by_wording() {
            return None;
        }
        let is_same =
            |other: &Fault| other.step == fault.step && other.signature.family == fault.signature.family;
        self.runner.faults(run).into_iter().find(is_same)
    }

    /// Whether the last trial had a control of the fault's own operation.
    pub fn had_own_control(&self) -> bool {
        self.control.as_ref().is_some_and(|control| control.operation == self.fault().operation)
    }

    /// Waits without holding back any requests. Returns false if the run ends first.
    pub async fn wait_until(&mut self, condition: impl Fn() -> bool) -> bool {
        self.counted = self.runner.priorities.waiting_jobs.start();
        let holds = self.runner.wait_until(condition).await;
        self.counted = self.runner.priorities.pending_faults.start();
        holds
    }

    async fn trial(&mut self) -> (Trial, Vec<Text>) {
        self.choose_control();
        // The run may end before an attempt that takes seconds, so this is the first chance to keep the fault.
        if self.fault().is_slow() {
            match self.failed_control().await {
                Some(control) if !control.cut_short => {
                    return (Trial::ControlFailed { control, shown: None }, Vec::new());
                }
                Some(_) if !self.runner.is_running() && !self.was_seen_in_outage() => self.keep(),
                _ => {}
            }
        }
        let sequence = self.run.as_sent(&Sequence::default());
        let literals =
            if self.report.needs_earlier_writes { Vec::new() } else { self.runner.literals(&self.run) };
        let creates = leftovers::creates(&literals, &self.runner.controls.borrow());
        let Repaired { mut sequence, harmless } =
            leftovers::repair(self, sequence, &literals, &creates, |run| self.shows(run)).await;
        let redactor = &self.runner.context.redactor;
        if let Some((anonymous, _)) = drop_live_values(self, redactor, &sequence, |run| self.shows(run)).await
        {
            sequence = anonymous;
        }
        (reproduce(self, &sequence, self).await, harmless)
    }

    /// The operation's own control also notices an outage or a rate limit that affects only some operations.
    fn choose_control(&mut self) {
        let controls = self.runner.controls.borrow();
        let own = if self.trusts_own_control { controls.of(&self.fault().operation) } else { None };
        self.control = own.or_else(|| controls.best()).cloned();
    }

    /// Stores the fault as unconfirmed, in case the run ends before its verdict.
    fn keep(&self) {
        if !self.report.is_stored() {
            self.report.store(&self.run, FindingStatus::Seen);
        }
    }

    fn slow_down(&self) {
        if self.fault().status != 503 {
            self.spacing.update(|spacing| FIRST_SPACING.max(2 * spacing));
        }
    }

    fn was_seen_in_outage(&self) -> bool {
        let health = self.runner.health.borrow();
        health.outage.is_some()
            || health.last_recovery.is_some_and(|time| time + OUTAGE_MARGIN > self.seen_at)
    }

    /// Waits for the end of any outage. What load can cause also waits until something has succeeded, because a service
    /// that is still starting looks the same. Returns false if the run ends first.
    async fn await_service(&mut self, began_outage: bool) -> bool {
        let (runner, may_be_overload) = (self.runner.clone(), self.fault().may_be_overload());
        let is_ready = || {
            runner.health.borrow().outage.is_none()
                && (!may_be_overload || runner.controls.borrow().count() > 0)
        };
        if is_ready() {
            return true;
        }
        self.report.withdraw();
        if self.wait_until(is_ready).await {
            return true;
        }
        // An outage does not explain another kind of failure, and the fault just before it may be its cause.
        let is_unlike =
            runner.health.borrow().outage.as_ref().is_some_and(|it| it.status != self.fault().status);
        if !may_be_overload && (began_outage || is_unlike) {
            self.keep();
        }
        false
    }

    /// Waits while the operation's own control fails although the service is up. Either something that the operation
    /// needs is down, or stored data breaks it. Returns how often it failed, or `None` if the run ends first.
    async fn await_operation(&mut self) -> Option<u32> {
        if !self.had_own_control() {
            return Some(0);
        }
        let (runner, began) = (self.runner.clone(), Instant::now());
        let (operation, may_be_overload) = (self.fault().operation.clone(), self.fault().may_be_overload());
        let works_for_others = || runner.controls.borrow().has_succeeded_since(&operation, began);
        let (mut failures, mut fails_alone, mut is_last_try) = (0, false, false);
        while let Some(control) = self.send_control().await {
            if !control.cut_short {
                failures += 1;
                fails_alone = works_for_others();
                let shows = self.shows(&control);
                if fails_alone && (may_be_overload || !shows) {
                    self.trusts_own_control = may_be_overload;
                    return Some(0);
                }
                if failures <= FAILURES_WHEN_DOWN {
                    continue;
                }
                if shows && !may_be_overload {
                    self.add_earlier_writes().await;
                }
                if !may_be_overload || began.elapsed() >= MAX_OVERLOAD {
                    self.keep();
                }
            }
            let may_have_recovered = || !fails_alone && works_for_others();
            if is_last_try {
                if may_have_recovered() {
                    self.report.withdraw();
                } else if self.report.is_stored() {
                    self.report.store(&self.run, FindingStatus::NotReproduced);
                }
                return None;
            }
            let next = Instant::now() + began.elapsed().mul_f64(POLL_SHARE).max(FIRST_SPACING);
            self.wait_until(|| Instant::now() >= next || (!control.cut_short && may_have_recovered())).await;
            is_last_try = !runner.is_running();
        }
        if failures > 0 {
            self.report.withdraw();
            let mut health = runner.health.borrow_mut();
            health.record_recovery();
            health.partial_recoveries += usize::from(failures > FAILURES_WHEN_DOWN);
        }
        Some(failures)
    }

    /// A read that once succeeded now fails unchanged, so another sequence may have stored the cause.
    async fn add_earlier_writes(&mut self) {
        if self.report.needs_earlier_writes || self.report.in_seeds || !self.fault().operation.is_read() {
            return;
        }
        let sequence = self.run.as_sent(&Sequence::default());
        let whole = self.runner.recent_writes.borrow().prepend_to(&sequence, self.seen_after_writes);
        if whole.steps.len() > sequence.steps.len() {
            let run = self.execute(&whole).await;
            if self.shows(&run) {
                self.report.withdraw();
                self.report.needs_earlier_writes = true;
                self.run = run;
            }
        }
    }

    /// Returns the control's run if it did not pass.
    async fn send_control(&self) -> Option<Observation> {
        let control = self.control.as_ref()?;
        let run = self.execute(&control.sequence).await;
        if run.cut_short || !self.runner.controls.borrow_mut().record(control, &run) {
            return Some(run);
        }
        // A failure inside the system may not show in the response.
        let is_alike = |other: &Fault| {
            other.kind == self.fault().kind
                && control.sequence.steps.last().is_some_and(|it| it.id == other.step)
        };
        (control.is_clean && self.runner.faults(&run).iter().any(is_alike)).then_some(run)
    }
}

/// Every run of a trial is sent in isolation, and on objects of its own.
impl<B: Backend> Execute for Judge<B> {
    async fn execute(&self, sequence: &Sequence) -> Observation {
        if !self.spacing.get().is_zero() {
            sleep(self.spacing.get()).await;
        }
        self.runner.fault_executor("confirm").execute_in_isolation(sequence).await
    }
}

impl<B: Backend> Examiner for Judge<B> {
    fn fault(&self) -> &Fault {
        &self.report.fault
    }

    fn shows(&self, run: &Observation) -> bool {
        self.report.fault_in(run).is_some()
    }

    fn on_attempt(&self, attempt: &Observation) {
        let Some(third) = self.same_error_in(attempt) else { return };
        if let Some(second) = self.last_repeat.replace(Some(third.clone())) {
            self.runner.context.oracles.learn_from_repeats([self.fault(), &second, &third]);
        }
    }

    async fn failed_control(&self) -> Option<Observation> {
        let failed = self.send_control().await;
        if failed.is_none() {
            self.keep();
        }
        failed
    }
}
