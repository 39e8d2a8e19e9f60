//! Waits out a time in which the controls fail. Mutation pauses, and one job sends controls until one succeeds.

use std::rc::Rc;
use std::time::Duration;

use spanfuzz_executor::Execute;
use spanfuzz_ir::Operation;
use spanfuzz_observation::{Exchange, Observation};
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::runner::{POLL_INTERVAL, Runner};
use crate::backend::Backend;

/// Mutation pauses for at most this long, so that a run with a request budget ends even if the outage does not.
const MAX_PAUSE: Duration = Duration::from_secs(15);

/// The pause between two controls is this share of the outage so far, within these bounds.
const POLL_SHARE: f64 = 0.01;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The user is told about an outage that lasts this long.
pub const NOTABLE_LENGTH: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Outage {
    /// The operation of the fault whose control was the first to fail.
    pub first_operation: Operation,
    /// The status with which it failed, or 0.
    pub status: u16,
    /// For how long controls have been seen to fail.
    pub length: Duration,
    /// How many more have failed since the first.
    pub failures: u32,
}

#[derive(Default)]
pub struct Health {
    pub outage: Option<Outage>,
    pub last_outage: Option<Outage>,
    /// When the service last became healthy, and how often it has.
    pub last_recovery: Option<Instant>,
    pub recoveries: usize,
    /// How many of those were of one operation, which had been down while others worked.
    pub partial_recoveries: usize,
}

impl Health {
    pub fn record_recovery(&mut self) {
        self.last_recovery = Some(Instant::now());
        self.recoveries += 1;
    }
}

/// Begins an outage, because the control of a fault in `operation` had this run. Returns false if one has begun already.
pub fn begin<B: Backend>(runner: &Rc<Runner<B>>, operation: &Operation, failed: &Observation) -> bool {
    let mut health = runner.health.borrow_mut();
    if health.outage.is_some() {
        return false;
    }
    let status = failed.exchanges.iter().find(|it| !it.succeeded()).map_or(0, Exchange::status);
    let length = failed.exchanges.iter().map(|exchange| exchange.took).sum();
    debug!(%operation, status, "a control failed");
    health.outage = Some(Outage { first_operation: operation.clone(), status, length, failures: 0 });
    runner.spawn(watch(runner.clone(), Instant::now() - length));
    true
}

/// The job that ends an outage.
async fn watch<B: Backend>(runner: Rc<Runner<B>>, began: Instant) {
    let executor = runner.fault_executor("confirm");
    let _waiting = runner.priorities.waiting_jobs.start();
    let mut pause = Some(runner.priorities.pauses.start());
    let mut is_announced = false;
    loop {
        let Some(control) = runner.controls.borrow().best().cloned() else { break };
        let run = executor.execute_in_isolation(&control.sequence).await;
        if !run.cut_short {
            if runner.controls.borrow_mut().record(&control, &run) {
                break;
            }
            if let Some(outage) = &mut runner.health.borrow_mut().outage {
                outage.length = began.elapsed();
                outage.failures += 1;
            }
            if began.elapsed() >= NOTABLE_LENGTH && !std::mem::replace(&mut is_announced, true) {
                runner
                    .context
                    .notify("requests that used to succeed now fail; waiting for the service".into());
            }
        }
        pause.take_if(|_| began.elapsed() >= MAX_PAUSE);
        let next =
            Instant::now() + began.elapsed().mul_f64(POLL_SHARE).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        if !runner.wait_until(|| Instant::now() >= next).await {
            return;
        }
    }
    if is_announced {
        runner
            .context
            .notify("the service has recovered; what failed in the meantime is not reported".into());
    }
    let ended = runner.health.borrow_mut().outage.take();
    // A good request got a 503 in isolation, and waiting has cured that.
    if ended.as_ref().is_some_and(|outage| outage.status == 503) {
        runner.backend.treat_503_as_throttling();
    }
    runner.health.borrow_mut().last_outage = ended;
    runner.health.borrow_mut().record_recovery();
    // The jobs that have waited go first, before a mutant can take the service down again.
    sleep(2 * POLL_INTERVAL).await;
}
