//! Checks that a fault happens again in isolation, while a control between the attempts succeeds.

use spanfuzz_executor::Execute;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::Observation;
use spanfuzz_oracle::Fault;

/// A hang may itself engage the brake, and a link may break. This many such runs do not count as attempts.
const MAX_INTERRUPTIONS: usize = 6;

/// A fault may lie in only one of several replicas, so it may miss this often before each time that it shows.
const MAX_MISSES: usize = 8;

/// A service that fails whatever it is sent also fails the controls, of which there are twice as many as attempts. So
/// the odds that this many of its failures in a row fall on attempts are 1 in 59,000. A fault that takes seconds needs
/// fewer, and fewest if it never misses.
const INTERMITTENT_SHOWS: usize = 10;
const SLOW_INTERMITTENT_SHOWS: usize = 6;
const STEADY_SHOWS: usize = 3;

/// Load does not cause the other faults, but the end of an outage may fall between one attempt and its control.
const ORDINARY_SHOWS: usize = 2;

pub enum Trial {
    /// It has the last run that showed the fault.
    Reproduced(Observation),
    Missed,
    /// `shown` is the attempt just before the control, if it showed the fault.
    ControlFailed {
        control: Observation,
        shown: Option<Observation>,
    },
    /// A rate limit kept an attempt from reaching the fault.
    Throttled,
    Interrupted,
}

/// What a trial needs to know about the fault and the service.
pub trait Examiner {
    fn fault(&self) -> &Fault;

    fn shows(&self, run: &Observation) -> bool;

    /// Takes the run of each attempt.
    fn on_attempt(&self, _attempt: &Observation) {}

    /// Sends a control, and returns its run if it did not pass.
    fn failed_control(&self) -> impl Future<Output = Option<Observation>>;
}

/// The sequence must end in the failing step.
pub async fn reproduce(executor: &impl Execute, sequence: &Sequence, examiner: &impl Examiner) -> Trial {
    let fault = examiner.fault();
    // Other clients may still load the service or change its objects. A control rules that out only for a failure.
    let must_always_show = fault.may_be_overload() && !fault.kind.is_failure();
    let (mut shows, mut misses, mut interruptions) = (0, 0, 0);
    while interruptions <= MAX_INTERRUPTIONS {
        let run = executor.execute_in_isolation(sequence).await;
        let is_shown = examiner.shows(&run);
        let has_status =
            |status| !is_shown && run.exchanges.iter().any(|exchange| exchange.status() == status);
        let was_sent = sequence.steps.last().is_some_and(|step| run.exchange(step.id).is_some());
        if run.cut_short || !(is_shown || was_sent) {
            interruptions += 1;
            continue;
        }
        if has_status(429) || (has_status(503) && fault.status != 503) {
            return Trial::Throttled;
        }
        examiner.on_attempt(&run);
        shows += usize::from(is_shown);
        misses += usize::from(!is_shown);

        // The number is random, so that a balancer which takes its replicas in turn cannot keep them from the bad one.
        let controls = if fault.may_be_overload() && shows > 0 {
            fastrand::usize(1..=3)
        } else {
            // An attempt that has failed in another way shows that the fault is gone only if the service is well.
            let has_failed = run.exchanges.iter().any(|exchange| !was_handled(exchange.status()));
            usize::from(is_shown || has_failed || has_status(401))
        };
        for _ in 0..controls {
            match examiner.failed_control().await {
                Some(control) if control.cut_short => interruptions += 1,
                Some(control) => return Trial::ControlFailed { control, shown: is_shown.then_some(run) },
                None => {}
            }
        }

        let needed = if !fault.may_be_overload() {
            ORDINARY_SHOWS
        } else if must_always_show || (fault.is_slow() && misses == 0) {
            STEADY_SHOWS
        } else if fault.is_slow() {
            SLOW_INTERMITTENT_SHOWS
        } else {
            INTERMITTENT_SHOWS
        };
        if is_shown && shows >= needed {
            return Trial::Reproduced(run);
        }
        if misses >= if must_always_show { 1 } else { MAX_MISSES * (shows + 1) } {
            return Trial::Missed;
        }
    }
    Trial::Interrupted
}
