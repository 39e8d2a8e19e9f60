//! How many sequences are being sent at once, and the lulls in which one is sent alone.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

/// A lull lasts this many usual answers, and at least this long. A service that is swamped answers slowly, and so
/// gets the time to drain.
const LULL_ANSWERS: u32 = 4;
const SHORTEST_LULL: Duration = Duration::from_millis(100);

pub struct Window {
    places: Arc<Semaphore>,
    pauses: Rc<Pauses>,
    sending: Rc<Cell<u32>>,
    /// A running mean of the time that an answer takes.
    usual: Cell<Duration>,
}

#[derive(Default)]
struct Pauses {
    count: Cell<u32>,
    ended: Notify,
}

/// The right to send one sequence.
pub struct Slot {
    _place: Option<OwnedSemaphorePermit>,
    sending: Rc<Cell<u32>>,
}

/// While one lives, no slot is given out.
pub struct Pause(Rc<Pauses>);

impl Window {
    pub fn new(width: u32) -> Self {
        let (pauses, sending, usual) = Default::default();
        Self { places: Arc::new(Semaphore::new(width as usize)), pauses, sending, usual }
    }

    pub async fn slot(&self) -> Slot {
        let place = self.places.clone().acquire_owned().await.ok();
        self.unpaused().await;
        self.occupy(place)
    }

    /// A slot beside the window, which no pause holds up.
    pub fn extra_slot(&self) -> Slot {
        self.occupy(None)
    }

    fn occupy(&self, place: Option<OwnedSemaphorePermit>) -> Slot {
        self.sending.update(|sending| sending + 1);
        Slot { _place: place, sending: self.sending.clone() }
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
        if let Ok(done) = tokio::time::timeout(lull, &mut work).await {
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

impl Drop for Slot {
    fn drop(&mut self) {
        self.sending.update(|sending| sending - 1);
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

    #[test]
    fn others_go_on_while_a_request_that_was_sent_alone_hangs() {
        let (window, started) = (Window::new(2), Cell::new(false));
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
