//! Divides the time between exploration and everything else.
//!
//! Neither side waits for one that has nothing to do. While both have work, the one that is ahead of its share waits.

use std::cell::Cell;
use std::time::Duration;

use spanfuzz_executor::Budget;
use tokio::time::{Instant, sleep};

/// Exploration's share while it has ideas that are likely to work. An operation that succeeds opens far more code than
/// a mutant does, so it gets most of the time.
const URGENT_SHARE: f64 = 0.85;
/// Its share for the rest of the campaign.
const LASTING_SHARE: f64 = 0.15;
/// Neither side gets further ahead than this many seconds, so that one hang does not stall it for long.
const MAX_LEAD: f64 = 1.5;
/// The other tasks count as idle when none of their runs has ended for this long.
const IDLE: Duration = Duration::from_millis(200);
const NAP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct TimeShare {
    /// The seconds by which the other tasks are ahead. It is negative while exploration is.
    lead: Cell<f64>,
    /// How many urgent runs of exploration wait or are in flight.
    urgent: Cell<usize>,
    others_last_ran: Cell<Option<Instant>>,
}

/// One run of exploration.
pub struct Turn<'a> {
    share: &'a TimeShare,
    is_urgent: bool,
}

impl TimeShare {
    /// Whether new mutants may be launched.
    pub fn may_mutate(&self) -> bool {
        self.urgent.get() == 0 || self.lead.get() <= 0.0
    }

    /// Counts the cost of a run that is not exploration's.
    pub fn charge_others(&self, seconds: f64) {
        self.add(seconds);
        self.others_last_ran.set(Some(Instant::now()));
    }

    pub async fn explorers_turn(&self, is_urgent: bool, budget: &Budget) -> Turn<'_> {
        self.urgent.update(|count| count + usize::from(is_urgent));
        let turn = Turn { share: self, is_urgent };
        let are_others_busy = || self.others_last_ran.get().is_some_and(|last| last.elapsed() < IDLE);
        while self.lead.get() < 0.0 && are_others_busy() && budget.left() > 0 && !budget.is_stopped() {
            sleep(NAP).await;
        }
        turn
    }

    fn add(&self, seconds: f64) {
        self.lead.update(|lead| (lead + seconds).clamp(-MAX_LEAD, MAX_LEAD));
    }
}

impl Turn<'_> {
    pub fn end(self, seconds: f64) {
        let share = if self.is_urgent { URGENT_SHARE } else { LASTING_SHARE };
        self.share.add(-seconds * (1.0 - share) / share);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.share.urgent.update(|count| count - usize::from(self.is_urgent));
    }
}
