//! Steers the window and the brake of all clients, on a thread of the launcher's, and says what it does.

use std::cell::RefCell;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::brake::{Brake, Gear};
use super::health::Probe;
use super::width::Width;
use super::{Lateness, Pace};
use crate::{Budget, Runtime};

const STEERING: Duration = Duration::from_millis(5);

/// The brake is set this often, and the health URL asked.
const LOOK: Duration = Duration::from_millis(500);

/// When a client wants to know, the health URL is asked sooner, but not sooner than this.
const CHECK: Duration = Duration::from_millis(100);

/// Only requests can tell that latency has recovered, so this many a second go on during a pause for it.
const TRICKLE: f64 = 1.0;

#[derive(Clone, Default)]
pub struct Reading {
    /// Each client's.
    pub window: u32,
    /// What holds the run back now.
    pub brake: Option<String>,
    pub braked_seconds: f64,
    /// What the user should hear of since the last reading.
    pub news: Vec<String>,
    /// Why the health URL fails, if it has never passed.
    pub never_well: Option<String>,
}

pub struct Governor {
    reading: Arc<Mutex<Reading>>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Governor {
    /// `window` is the width at first. The budget must be [governed](Budget::governed) by the same pace.
    pub fn start(pace: &Pace, window: u32, clients: usize, budget: &'static Budget) -> io::Result<Self> {
        let reading = Arc::new(Mutex::new(Reading { window, ..Reading::default() }));
        let (pace, shared, (end, ended)) = (pace.clone(), reading.clone(), oneshot::channel());
        let work = move || {
            let post = Post { budget, reading: shared, state: RefCell::default() };
            let width = pace.adapts.then(|| Width::new(window, clients));
            let duties = async {
                tokio::join!(post.steer(width), post.check(pace.health.map(Probe::new)), post.brake())
            };
            match Runtime::new() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select! { _ = duties => {} _ = ended => {} }
                }),
                Err(error) => lock(&post.reading).news.push(format!("the pace cannot be steered: {error}")),
            }
        };
        Ok(Self { reading, thread: Some((end, std::thread::Builder::new().spawn(work)?)) })
    }

    pub fn read(&self) -> Reading {
        let mut reading = lock(&self.reading);
        let news = std::mem::take(&mut reading.news);
        Reading { news, ..reading.clone() }
    }
}

impl Drop for Governor {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            let _ = thread.join();
        }
    }
}

fn lock(reading: &Mutex<Reading>) -> MutexGuard<'_, Reading> {
    reading.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the governor's duties share.
struct Post {
    budget: &'static Budget,
    reading: Arc<Mutex<Reading>>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    brake: Brake,
    /// Why the last check failed.
    failure: Option<String>,
    /// Verdicts in a row that answers are late.
    late: u32,
    /// What the user was last told of the brake.
    told: Option<String>,
}

impl Post {
    async fn steer(&self, width: Option<Width>) {
        let Some(mut width) = width else { return };
        loop {
            let now = width.steer(self.budget.now().as_secs_f64(), &self.budget.gauges.tally());
            self.budget.width.store(now, Relaxed);
            lock(&self.reading).window = width.mean();
            sleep(STEERING).await;
        }
    }

    async fn check(&self, probe: Option<Probe>) {
        let Some(probe) = probe else { return };
        let (budget, mut has_passed) = (self.budget, false);
        let mut note = |failure: Option<String>| {
            let mut state = self.state.borrow_mut();
            if !has_passed {
                has_passed = failure.is_none();
                lock(&self.reading).never_well.clone_from(&failure);
                state.brake.gear = if has_passed { Gear::Free } else { Gear::Paused };
            }
            state.failure = failure;
        };
        note(Some("the health URL has not answered yet".into()));
        loop {
            let began = budget.now();
            note(probe.check().await);
            self.apply();
            budget.vigil.note_check(began);
            sleep(CHECK).await;
            while budget.now() < began + LOOK && !budget.vigil.take_wish() {
                sleep(CHECK / 4).await;
            }
        }
    }

    async fn brake(&self) {
        let (budget, mut has_told_of_holds) = (self.budget, false);
        let (mut then, mut left) = (budget.now(), budget.left());
        loop {
            sleep(LOOK).await;
            let seconds = (budget.now() - std::mem::replace(&mut then, budget.now())).as_secs_f64();
            let sent = std::mem::replace(&mut left, budget.left()).saturating_sub(left);
            self.state.borrow_mut().look(budget.gauges.votes.verdict(budget.lateness), sent as f64 / seconds);
            self.apply();

            let mut reading = lock(&self.reading);
            if self.state.borrow().brake.gear != Gear::Free || budget.holds.all_until() > then {
                reading.braked_seconds += seconds;
            }
            if budget.holds.count(then) > 0 && !std::mem::replace(&mut has_told_of_holds, true) {
                reading
                    .news
                    .push("the service asks for fewer requests, so what it refuses is held back".into());
            }
        }
    }

    /// Lets the clients and the user know the state.
    fn apply(&self) {
        let (budget, mut state, now) = (self.budget, self.state.borrow_mut(), self.budget.now());
        let trouble = state.trouble(budget.lateness);
        budget.vigil.note_state(trouble.is_none(), now);
        budget.set_brake(match state.brake.gear {
            Gear::Free => None,
            Gear::Slowed(rate) => Some(rate),
            Gear::Paused => Some(if state.failure.is_some() { 0.0 } else { TRICKLE }),
        });

        let brake = match (state.brake.gear, trouble) {
            (Gear::Free, _) => None,
            (Gear::Slowed(_), Some(trouble)) => Some(format!("slowed: {trouble}")),
            (Gear::Paused, Some(trouble)) => Some(format!("paused: {trouble}")),
            (_, None) => Some("speeding up: the service has recovered".into()),
        };
        let mut reading = lock(&self.reading);
        if state.told != brake {
            reading.news.extend(brake.clone());
            state.told.clone_from(&brake);
        }
        reading.brake = brake.or_else(|| match budget.holds.count(now) {
            _ if budget.holds.all_until() > now => Some("waiting, as the service asks".into()),
            0 => None,
            1 => Some("1 operation waits, as the service asks".into()),
            held => Some(format!("{held} operations wait, as the service asks")),
        });
    }
}

impl State {
    /// `is_late` is the verdict on the answers, if there have been enough for one.
    fn look(&mut self, is_late: Option<bool>, rate: f64) {
        match is_late {
            Some(is_late) => self.late = if is_late { self.late.saturating_add(1) } else { 0 },
            None if self.late > 0 && self.failure.is_none() => return,
            None => {}
        }
        // One late verdict may be the machine's hiccup, or a round of hanging mutants.
        if self.late != 1 || self.failure.is_some() {
            self.brake.look(self.late == 0 && self.failure.is_none(), rate);
        }
    }

    fn trouble(&self, lateness: Lateness) -> Option<String> {
        let latency = || match lateness {
            Lateness::Over(limit) => format!("most answers take over {limit:?}"),
            _ => "most answers take over ten times as long as they did".into(),
        };
        self.failure.clone().or_else(|| (self.late > 1).then(latency))
    }
}
