//! Sets the window width and the brake of all clients, on a thread of the launcher, and reports what it does.

use std::cell::RefCell;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::brake::{Brake, BrakeState};
use super::budget::Budget;
use super::health::HealthProbe;
use super::latency::LatencyRule;
use super::settings::Pace;
use super::width::WidthController;
use crate::runtime::Runtime;

const WIDTH_INTERVAL: Duration = Duration::from_millis(5);
/// The brake is updated this often, and the health URL is checked as often.
const BRAKE_INTERVAL: Duration = Duration::from_millis(500);
/// A client can ask for an earlier health check, but checks are at least this far apart.
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Only requests can show that latency has recovered, so this many per second are sent during a pause for latency.
const TRICKLE_RATE: f64 = 1.0;

#[derive(Clone, Default)]
pub struct PaceStatus {
    /// The width of each client's window.
    pub window: u32,
    /// A description of what is slowing the campaign down.
    pub brake: Option<String>,
    pub braked_seconds: f64,
    /// The messages for the user since the status was last read.
    pub notices: Vec<String>,
    /// Why the health check fails, if it has never passed.
    pub never_healthy: Option<String>,
}

pub struct Governor {
    status: Arc<Mutex<PaceStatus>>,
    /// Dropping the sender stops the thread.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Governor {
    /// `window` is the initial width. The budget must be [governed](Budget::governed) by the same pace.
    pub fn start(pace: &Pace, window: u32, clients: usize, budget: &'static Budget) -> io::Result<Self> {
        let status = Arc::new(Mutex::new(PaceStatus { window, ..PaceStatus::default() }));
        let loops = ControlLoops { budget, status: status.clone(), condition: RefCell::default() };
        let controller = pace.adapts.then(|| WidthController::new(window, clients));
        let health = pace.health.clone();
        let (stop, stopped) = oneshot::channel();
        let work = move || match Runtime::new() {
            Ok(runtime) => runtime.block_on(async {
                let probe = health.map(HealthProbe::new);
                let all = async { tokio::join!(loops.width(controller), loops.health(probe), loops.brake()) };
                tokio::select! { _ = all => {} _ = stopped => {} }
            }),
            Err(error) => lock(&loops.status).notices.push(format!("cannot control the pace: {error}")),
        };
        Ok(Self { status, thread: Some((stop, std::thread::Builder::new().spawn(work)?)) })
    }

    pub fn read(&self) -> PaceStatus {
        let mut status = lock(&self.status);
        let notices = std::mem::take(&mut status.notices);
        PaceStatus { notices, ..status.clone() }
    }
}

impl Drop for Governor {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn lock(status: &Mutex<PaceStatus>) -> MutexGuard<'_, PaceStatus> {
    status.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The three loops that run on the governor's thread.
struct ControlLoops {
    budget: &'static Budget,
    status: Arc<Mutex<PaceStatus>>,
    condition: RefCell<Condition>,
}

/// What is known about the service's health, and the brake that follows from it.
#[derive(Default)]
struct Condition {
    brake: Brake,
    /// Why the last health check failed.
    failure: Option<String>,
    /// How many latency verdicts in a row were "late".
    late_verdicts: u32,
    /// What the user was last told about the brake.
    last_notice: Option<String>,
}

impl ControlLoops {
    async fn width(&self, controller: Option<WidthController>) {
        let Some(mut controller) = controller else { return };
        loop {
            let width = controller.update(self.budget.now().as_secs_f64(), &self.budget.gauges.snapshot());
            self.budget.width.store(width, Relaxed);
            lock(&self.status).window = controller.mean();
            sleep(WIDTH_INTERVAL).await;
        }
    }

    async fn health(&self, probe: Option<HealthProbe>) {
        let Some(probe) = probe else { return };
        let mut has_passed = false;
        let mut record = |failure: Option<String>| {
            let mut condition = self.condition.borrow_mut();
            if !has_passed {
                has_passed = failure.is_none();
                lock(&self.status).never_healthy.clone_from(&failure);
                condition.brake.state = if has_passed { BrakeState::Released } else { BrakeState::Paused };
            }
            condition.failure = failure;
        };
        record(Some("the health URL has not responded yet".into()));
        loop {
            let began = self.budget.now();
            record(probe.check().await.err());
            self.publish();
            self.budget.health.record_check(began);
            sleep(MIN_CHECK_INTERVAL).await;
            while self.budget.now() < began + BRAKE_INTERVAL && !self.budget.health.take_check_request() {
                sleep(MIN_CHECK_INTERVAL / 4).await;
            }
        }
    }

    async fn brake(&self) {
        let budget = self.budget;
        let mut has_reported_holds = false;
        let mut now = budget.now();
        let mut left = budget.left();
        loop {
            sleep(BRAKE_INTERVAL).await;
            let earlier = std::mem::replace(&mut now, budget.now());
            let seconds = (now - earlier).as_secs_f64();
            let sent = std::mem::replace(&mut left, budget.left()).saturating_sub(left);
            self.condition
                .borrow_mut()
                .update(budget.votes.verdict(budget.latency_rule), sent as f64 / seconds);
            self.publish();

            let mut status = lock(&self.status);
            if self.condition.borrow().brake.state != BrakeState::Released
                || budget.holds.all_held_until() > now
            {
                status.braked_seconds += seconds;
            }
            if !has_reported_holds && budget.holds.count(now) > 0 {
                has_reported_holds = true;
                status
                    .notices
                    .push("the service asks for fewer requests, so the throttled operations wait".into());
            }
        }
    }

    /// Passes the condition on to the clients and to the user.
    fn publish(&self) {
        let budget = self.budget;
        let now = budget.now();
        let mut condition = self.condition.borrow_mut();
        let problem = condition.problem(budget.latency_rule);
        budget.health.set_healthy(problem.is_none(), now);
        budget.set_brake(match condition.brake.state {
            BrakeState::Released => None,
            BrakeState::Slowed(rate) => Some(rate),
            BrakeState::Paused => Some(if condition.failure.is_some() { 0.0 } else { TRICKLE_RATE }),
        });

        let notice = match (condition.brake.state, problem) {
            (BrakeState::Released, _) => None,
            (BrakeState::Slowed(_), Some(problem)) => Some(format!("slowed: {problem}")),
            (BrakeState::Paused, Some(problem)) => Some(format!("paused: {problem}")),
            (_, None) => Some("speeding up: the service has recovered".into()),
        };
        let mut status = lock(&self.status);
        if condition.last_notice != notice {
            status.notices.extend(notice.clone());
            condition.last_notice.clone_from(&notice);
        }
        status.brake = notice.or_else(|| match budget.holds.count(now) {
            _ if budget.holds.all_held_until() > now => Some("waiting, as the service asks".into()),
            0 => None,
            1 => Some("1 operation waits, as the service asks".into()),
            held => Some(format!("{held} operations wait, as the service asks")),
        });
    }
}

impl Condition {
    /// `is_late` is the latency verdict, if there have been enough responses for one.
    fn update(&mut self, is_late: Option<bool>, rate: f64) {
        match is_late {
            Some(true) => self.late_verdicts = self.late_verdicts.saturating_add(1),
            Some(false) => self.late_verdicts = 0,
            None if self.late_verdicts > 0 && self.failure.is_none() => return,
            None => {}
        }
        // A single late verdict may come from a brief stall of the machine, or from a round of hanging mutants.
        if self.late_verdicts != 1 || self.failure.is_some() {
            self.brake.update(self.late_verdicts == 0 && self.failure.is_none(), rate);
        }
    }

    fn problem(&self, rule: LatencyRule) -> Option<String> {
        if self.failure.is_some() || self.late_verdicts <= 1 {
            return self.failure.clone();
        }
        Some(match rule {
            LatencyRule::Limit(limit) => format!("most responses take over {limit:?}"),
            LatencyRule::Baseline | LatencyRule::Off => {
                "most responses take over ten times as long as they did".into()
            }
        })
    }
}
