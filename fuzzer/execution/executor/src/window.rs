//! How many sequences are being sent at once, and the lulls in which one is sent alone.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::Budget;
use crate::budget::NAP;

/// A lull lasts this many usual answers, and at least this long. A service that is swamped answers slowly, and so
/// gets the time to drain.
const LULL_ANSWERS: u32 = 4;
const SHORTEST_LULL: Duration = Duration::from_millis(100);

/// A request straggles once it has been out for between one and two spells. A spell lasts this many usual answers,
/// and at least this long.
const SPELL_ANSWERS: u32 = 4;
const SHORTEST_SPELL: Duration = Duration::from_millis(25);

/// A window that adapts makes up for this many stragglers, so that a few hangs cannot block a narrow one.
const STRAGGLERS: u32 = 32;

/// Stragglers may be what fills a service. Once it turns a request away, none is made up for, and then one more for
/// each such time.
const WARINESS: Duration = Duration::from_secs(1);

pub struct Window {
    /// The width, unless the budget names one.
    width: u32,
    budget: &'static Budget,
    places: Rc<Places>,
    flights: Flights,
    pauses: Rc<Pauses>,
    sending: Rc<Cell<u32>>,
    /// A running mean of the time that an answer takes.
    usual: Cell<Duration>,
}

struct Places {
    free: Arc<Semaphore>,
    /// How many there are, free or taken, and how many there should be.
    count: Cell<u32>,
    wanted: Cell<u32>,
}

/// The requests that are out, by their age.
#[derive(Default)]
struct Flights {
    /// The number of this spell, and when it began.
    spell: Cell<(u64, Duration)>,
    /// Those of this spell, those of the last, and the stragglers.
    counts: [Cell<u32>; 3],
    /// A running mean of the time that an answer takes, which a hang hardly moves.
    usual: Cell<Duration>,
    /// When the service last turned a request away as too many.
    shed: Cell<Option<Duration>>,
}

/// A request that is out.
pub(crate) struct Flight<'a> {
    window: &'a Window,
    spell: u64,
}

#[derive(Default)]
struct Pauses {
    count: Cell<u32>,
    ended: Notify,
}

/// The right to send one sequence.
pub struct Slot {
    place: Option<(OwnedSemaphorePermit, Rc<Places>)>,
    sending: Rc<Cell<u32>>,
}

/// While one lives, no slot is given out.
pub struct Pause(Rc<Pauses>);

impl Window {
    pub fn new(width: u32, budget: &'static Budget) -> Self {
        let (flights, pauses, sending, usual, count, wanted) = Default::default();
        let places = Rc::new(Places { free: Arc::new(Semaphore::new(0)), count, wanted });
        Self { width, budget, places, flights, pauses, sending, usual }
    }

    pub async fn slot(&self) -> Slot {
        let mut place = std::pin::pin!(self.places.free.clone().acquire_owned());
        let place = loop {
            self.fit();
            if let Ok(place) = timeout(NAP, &mut place).await {
                break place.ok();
            }
        };
        self.unpaused().await;
        self.occupy(place)
    }

    /// Follows the budget's width. Places that are taken are given up as their slots end.
    fn fit(&self) {
        let Places { free, count, wanted } = &*self.places;
        wanted.set(match self.budget.width.load(Relaxed) {
            0 => self.width,
            width => width + self.flights.made_up_for(self.budget.now()),
        });
        if count.get() < wanted.get() {
            free.add_permits((wanted.get() - count.replace(wanted.get())) as usize);
        } else if count.get() > wanted.get() {
            count.update(|count| count - free.forget_permits((count - wanted.get()) as usize) as u32);
        }
    }

    /// Counts a request as out.
    pub(crate) fn flight(&self) -> Flight<'_> {
        self.flights.counts[0].update(|count| count + 1);
        Flight { window: self, spell: self.flights.spell.get().0 }
    }

    /// A slot beside the window, which no pause holds up.
    pub fn extra_slot(&self) -> Slot {
        self.occupy(None)
    }

    fn occupy(&self, place: Option<OwnedSemaphorePermit>) -> Slot {
        self.sending.update(|sending| sending + 1);
        Slot { place: place.map(|place| (place, self.places.clone())), sending: self.sending.clone() }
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

    /// Lets what is in flight finish, then starts the work with nothing beside it. Both waits are bounded, since
    /// either may hang: the campaign goes on while such a request is still out.
    pub async fn alone<T>(&self, work: impl AsyncFnOnce(Slot) -> T) -> T {
        self.unpaused().await;
        let (pause, lull) = (self.pause(), SHORTEST_LULL.max(self.usual.get() * LULL_ANSWERS));
        let drained_by = Instant::now() + lull;
        while self.sending.get() > 0 && Instant::now() < drained_by {
            sleep(Duration::from_millis(1)).await;
        }
        let mut work = std::pin::pin!(work(self.extra_slot()));
        if let Ok(done) = timeout(lull, &mut work).await {
            return done;
        }
        drop(pause);
        work.await
    }

    /// Notes how long a request took, and returns its share of that time: sequences in flight share the clock.
    pub fn share_of(&self, took: Duration) -> f64 {
        self.usual.update(|usual| (usual * 63 + took) / 64);
        took.as_secs_f64() / f64::from(self.sending.get().max(1))
    }
}

impl Flights {
    fn spell_length(&self) -> Duration {
        SHORTEST_SPELL.max(self.usual.get() * SPELL_ANSWERS)
    }

    fn stragglers(&self, now: Duration) -> u32 {
        let ((spell, began), [young, older, stragglers]) = (self.spell.get(), &self.counts);
        // Until an answer has come, nobody knows what is usual.
        if now >= began + self.spell_length() && !self.usual.get().is_zero() {
            self.spell.set((spell + 1, now));
            stragglers.update(|count| count + older.replace(young.take()));
        }
        stragglers.get()
    }

    fn made_up_for(&self, now: Duration) -> u32 {
        let since = |shed| now.saturating_sub(shed).div_duration_f64(WARINESS) as u32;
        self.stragglers(now).min(self.shed.get().map_or(STRAGGLERS, since)).min(STRAGGLERS)
    }
}

impl Flight<'_> {
    /// Ends a request that the service has turned away as too many.
    pub fn shed(self) {
        self.window.flights.shed.set(Some(self.window.budget.now()));
        self.window.budget.gauges.note_shedding();
    }

    /// Takes the time that the answer took, and returns for about how much of it the request filled a place.
    pub fn end(self, took: Duration) -> Duration {
        let Window { flights, budget, .. } = self.window;
        if flights.counts[2].get() > STRAGGLERS {
            budget.gauges.note_clog();
        }
        if flights.usual.get().is_zero() {
            flights.usual.set(took);
        }
        let counted = took.min(flights.spell_length() * 2);
        flights.usual.update(|usual| (usual * 63 + counted) / 64);
        counted
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let flights = &self.window.flights;
        flights.counts[(flights.spell.get().0 - self.spell).min(2) as usize].update(|count| count - 1);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.sending.update(|sending| sending - 1);
        if let Some((place, places)) = self.place.take()
            && places.count.get() > places.wanted.get()
        {
            places.count.update(|count| count - 1);
            place.forget();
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
    use crate::Runtime;

    fn window(width: u32) -> Window {
        Window::new(width, Box::leak(Box::new(Budget::new(None, None))))
    }

    /// All the slots that can be had now.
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
    fn hanging_requests_give_up_their_places_up_to_a_limit() {
        let window = window(1);
        window.budget.width.store(16, Relaxed);
        window.flight().end(Duration::from_millis(1));
        Runtime::new().unwrap().block_on(async {
            let mut hanging = Vec::new();
            for _ in 0..16 + STRAGGLERS {
                hanging.push((window.slot().await, window.flight()));
            }
            assert!(timeout(SHORTEST_SPELL * 4, window.slot()).await.is_err());
            drop(hanging);
            assert_eq!(fill(&window).await.len(), 16);
        });
    }

    #[test]
    fn stragglers_keep_their_places_after_the_service_has_turned_a_request_away() {
        let window = window(1);
        let _hanging = [window.flight(), window.flight(), window.flight()];
        window.flight().end(Duration::from_millis(1));
        let flights = &window.flights;
        assert_eq!([1, 2].map(|spells| flights.made_up_for(SHORTEST_SPELL * spells)), [0, 3]);
        window.flight().shed();
        let shed = flights.shed.get().unwrap();
        assert_eq!([0, 1, 2, 100].map(|times| flights.made_up_for(shed + WARINESS * times)), [0, 1, 2, 3]);
    }

    #[test]
    fn others_go_on_while_a_request_that_was_sent_alone_hangs() {
        let (window, started) = (window(2), Cell::new(false));
        Runtime::new().unwrap().block_on(async {
            let _hanging = window.slot().await;
            let alone = window.alone(async |_slot| {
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
