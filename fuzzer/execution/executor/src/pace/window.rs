//! Limits how many sequences a client sends at once, and lets one sequence run in isolation.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::budget::{Budget, POLL_INTERVAL};

/// Each of the two waits of a run in isolation lasts this many mean response times, and at least the minimum. An
/// overloaded service responds slowly, so it gets more time to drain.
const ISOLATION_LATENCIES: u32 = 4;
const MIN_ISOLATION_WAIT: Duration = Duration::from_millis(100);

/// A request becomes a straggler once it has been in flight for between one and two periods. A period lasts this many
/// typical response times, and at least the minimum.
const PERIOD_LATENCIES: u32 = 4;
const MIN_PERIOD: Duration = Duration::from_millis(25);

/// An adaptive window gets one extra slot for each straggler, up to this many, so that a few hangs cannot block it.
const MAX_EXTRA_SLOTS: u32 = 32;
/// Stragglers may be what overloads a service. So when it sheds a request, the extra slots are withdrawn, and then
/// come back one at a time at this interval.
const EXTRA_SLOT_RECOVERY: Duration = Duration::from_secs(1);

pub struct Window {
    /// The width to use while the budget does not set one.
    width: u32,
    budget: &'static Budget,
    permits: Rc<Permits>,
    requests: RequestAges,
    pauses: Rc<Pauses>,
    /// How many slots are in use, including the extra ones.
    sending: Rc<Cell<u32>>,
    mean_latency: Cell<Duration>,
}

struct Permits {
    free: Arc<Semaphore>,
    /// How many permits exist, free or taken.
    count: Cell<u32>,
    wanted: Cell<u32>,
}

/// Counts the requests in flight by their age, to find the stragglers.
#[derive(Default)]
struct RequestAges {
    period: Cell<u64>,
    period_began: Cell<Duration>,
    /// The requests that were sent in this period, in the previous one, and earlier.
    by_age: [Cell<u32>; 3],
    /// A running mean of the response time, in which a hang counts for at most two periods.
    typical_latency: Cell<Duration>,
    /// When the service last rejected a request because of load.
    last_shed: Cell<Option<Duration>>,
}

/// Counts a request as in flight until it is dropped.
pub(crate) struct InFlight<'a> {
    window: &'a Window,
    period: u64,
}

#[derive(Default)]
struct Pauses {
    count: Cell<u32>,
    ended: Notify,
}

/// Permission to send one sequence.
pub struct Slot {
    permit: Option<(OwnedSemaphorePermit, Rc<Permits>)>,
    sending: Rc<Cell<u32>>,
}

/// No slot is given out until this is dropped.
pub struct Pause(Rc<Pauses>);

impl Window {
    pub fn new(width: u32, budget: &'static Budget) -> Self {
        let permits = Permits { free: Arc::new(Semaphore::new(0)), count: 0.into(), wanted: 0.into() };
        Self {
            width,
            budget,
            permits: Rc::new(permits),
            requests: RequestAges::default(),
            pauses: Rc::default(),
            sending: Rc::default(),
            mean_latency: Cell::default(),
        }
    }

    pub async fn slot(&self) -> Slot {
        let mut permit = std::pin::pin!(self.permits.free.clone().acquire_owned());
        let permit = loop {
            self.resize();
            if let Ok(permit) = timeout(POLL_INTERVAL, &mut permit).await {
                break permit.ok();
            }
        };
        self.unpaused().await;
        self.occupy(permit)
    }

    /// Follows the budget's width. Surplus permits that are in use are discarded when their slots are dropped.
    fn resize(&self) {
        let Permits { free, count, wanted } = &*self.permits;
        wanted.set(match self.budget.width.load(Relaxed) {
            0 => self.width,
            width => width + self.requests.extra_slots(self.budget.now()),
        });
        if count.get() < wanted.get() {
            free.add_permits((wanted.get() - count.replace(wanted.get())) as usize);
        } else if count.get() > wanted.get() {
            count.update(|count| count - free.forget_permits((count - wanted.get()) as usize) as u32);
        }
    }

    pub(crate) fn start_request(&self) -> InFlight<'_> {
        self.requests.by_age[0].update(|count| count + 1);
        InFlight { window: self, period: self.requests.period.get() }
    }

    /// A slot in addition to the window's width. It is given out even during a pause.
    pub fn extra_slot(&self) -> Slot {
        self.occupy(None)
    }

    fn occupy(&self, permit: Option<OwnedSemaphorePermit>) -> Slot {
        self.sending.update(|sending| sending + 1);
        Slot { permit: permit.map(|permit| (permit, self.permits.clone())), sending: self.sending.clone() }
    }

    pub fn pause(&self) -> Pause {
        self.pauses.count.update(|count| count + 1);
        Pause(self.pauses.clone())
    }

    async fn unpaused(&self) {
        while self.pauses.count.get() > 0 {
            self.pauses.ended.notified().await;
        }
    }

    /// Waits for the sequences in flight to finish, and then runs `work` while no other starts. Either may hang, so
    /// both waits are bounded, and the campaign continues while such a request is still in flight. `work` sends this
    /// many `requests`.
    pub async fn in_isolation<T>(&self, requests: usize, work: impl AsyncFnOnce(Slot) -> T) -> T {
        self.unpaused().await;
        let pause = self.pause();
        let max_wait = MIN_ISOLATION_WAIT.max(self.mean_latency.get() * ISOLATION_LATENCIES);
        let deadline = Instant::now() + max_wait;
        while self.sending.get() > 0 && Instant::now() < deadline {
            sleep(Duration::from_millis(1)).await;
        }
        let mut work = std::pin::pin!(work(self.extra_slot()));
        if let Ok(result) = timeout(max_wait * requests.max(1) as u32, &mut work).await {
            return result;
        }
        drop(pause);
        work.await
    }

    /// Records how long a request took. Returns its cost: that time in seconds, divided among the sequences in flight.
    pub fn share_of(&self, took: Duration) -> f64 {
        self.mean_latency.update(|mean| (mean * 63 + took) / 64);
        took.as_secs_f64() / f64::from(self.sending.get().max(1))
    }
}

impl RequestAges {
    fn period_length(&self) -> Duration {
        MIN_PERIOD.max(self.typical_latency.get() * PERIOD_LATENCIES)
    }

    fn stragglers(&self, now: Duration) -> u32 {
        let [current, previous, stragglers] = &self.by_age;
        // Until the first response has come, the typical latency is unknown.
        if now >= self.period_began.get() + self.period_length() && !self.typical_latency.get().is_zero() {
            self.period.update(|period| period + 1);
            self.period_began.set(now);
            stragglers.update(|count| count + previous.replace(current.take()));
        }
        stragglers.get()
    }

    fn extra_slots(&self, now: Duration) -> u32 {
        let recovered = |shed| now.saturating_sub(shed).div_duration_f64(EXTRA_SLOT_RECOVERY) as u32;
        self.stragglers(now).min(self.last_shed.get().map_or(MAX_EXTRA_SLOTS, recovered)).min(MAX_EXTRA_SLOTS)
    }
}

impl InFlight<'_> {
    /// Ends a request that the service has rejected because of load.
    pub fn shed(self) {
        self.window.requests.last_shed.set(Some(self.window.budget.now()));
        self.window.budget.gauges.shed.fetch_add(1, Relaxed);
    }

    /// Ends a request that took this long. Returns roughly how long it occupied a slot before it became a straggler.
    pub fn end(self, took: Duration) -> Duration {
        let Window { requests, budget, .. } = self.window;
        let [.., stragglers] = &requests.by_age;
        if stragglers.get() > MAX_EXTRA_SLOTS {
            budget.gauges.clogged.fetch_add(1, Relaxed);
        }
        if requests.typical_latency.get().is_zero() {
            requests.typical_latency.set(took);
        }
        let capped = took.min(requests.period_length() * 2);
        requests.typical_latency.update(|mean| (mean * 63 + capped) / 64);
        capped
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let requests = &self.window.requests;
        let age = (requests.period.get() - self.period).min(2);
        requests.by_age[age as usize].update(|count| count - 1);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.sending.update(|sending| sending - 1);
        if let Some((permit, permits)) = self.permit.take()
            && permits.count.get() > permits.wanted.get()
        {
            permits.count.update(|count| count - 1);
            permit.forget();
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.count.update(|count| count - 1);
        self.0.ended.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Runtime;

    fn window(width: u32) -> Window {
        Window::new(width, Box::leak(Box::new(Budget::new(None, None))))
    }

    /// Takes all the slots that are free now.
    async fn fill(window: &Window) -> Vec<Slot> {
        let mut slots = Vec::new();
        while let Ok(slot) = timeout(Duration::ZERO, tokio::task::unconstrained(window.slot())).await {
            slots.push(slot);
        }
        slots
    }

    #[test]
    fn it_follows_the_budgets_width() {
        let window = window(3);
        Runtime::new().unwrap().block_on(async {
            let first = fill(&window).await;
            window.budget.width.store(8, Relaxed);
            let second = fill(&window).await;
            assert_eq!((first.len(), second.len()), (3, 5));
            window.budget.width.store(4, Relaxed);
            assert!(fill(&window).await.is_empty());
            drop(second);
            assert_eq!(fill(&window).await.len(), 1);
        });
    }

    #[test]
    fn hanging_requests_get_extra_slots_up_to_a_limit() {
        let window = window(1);
        window.budget.width.store(16, Relaxed);
        window.start_request().end(Duration::from_millis(1));
        Runtime::new().unwrap().block_on(async {
            let mut hanging = Vec::new();
            for _ in 0..16 + MAX_EXTRA_SLOTS {
                hanging.push((window.slot().await, window.start_request()));
            }
            assert!(timeout(MIN_PERIOD * 4, window.slot()).await.is_err());
            drop(hanging);
            assert_eq!(fill(&window).await.len(), 16);
        });
    }

    #[test]
    fn extra_slots_are_withdrawn_when_the_service_sheds_load() {
        let window = window(1);
        let _hanging = [window.start_request(), window.start_request(), window.start_request()];
        window.start_request().end(Duration::from_millis(1));
        let requests = &window.requests;
        assert_eq!([1, 2].map(|periods| requests.extra_slots(MIN_PERIOD * periods)), [0, 3]);
        window.start_request().shed();
        let shed = requests.last_shed.get().unwrap();
        assert_eq!(
            [0, 1, 2, 100].map(|times| requests.extra_slots(shed + EXTRA_SLOT_RECOVERY * times)),
            [0, 1, 2, 3]
        );
    }

    #[test]
    fn others_continue_while_a_request_in_isolation_hangs() {
        let (window, started) = (window(2), Cell::new(false));
        Runtime::new().unwrap().block_on(async {
            let _hanging = window.slot().await;
            let alone = window.in_isolation(1, async |_slot| {
                started.set(true);
                std::future::pending::<()>().await;
            });
            tokio::select! {
                biased;
                () = alone => unreachable!(),
                _ = window.slot() => assert!(started.get()),
            }
        });
    }
}
