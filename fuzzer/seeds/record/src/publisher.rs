//! Publishes visits to a sink. While the sink is unreachable they wait in its queue, and forwarding continues.

use std::time::{Duration, Instant};

use crate::visits::{Visit, Visits};

/// How long the sink may block in one poll.
const POLL_TIME: Duration = Duration::from_millis(10);

/// How often the open visits are checked for any that are due.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// How long the sink may take to deliver its queue when the recorder stops.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);

/// A destination for visits, such as a campaign's NATS stream. It is called on the journal's thread.
pub trait Sink: Send {
    /// Queues a visit, which replaces any queued one with the same name. Returns false if the queue is full.
    fn enqueue(&mut self, visit: Visit) -> bool;

    /// Delivers queued visits, and blocks for up to `time`. Returns false if the sink has failed for good.
    fn poll(&mut self, time: Duration, warn: &dyn Fn(&str)) -> bool;

    /// Asks for everything in the queue to be delivered without delay.
    fn flush(&mut self);

    /// Returns the number of visits that have not been delivered yet.
    fn pending(&self) -> usize;
}

pub struct Publisher {
    sink: Box<dyn Sink>,
    visits: Visits,
    last_poll: Instant,
    last_sweep: Instant,
    /// The number of visits that did not fit in the sink's queue.
    dropped: u64,
}

impl Publisher {
    pub fn new(sink: Box<dyn Sink>) -> Self {
        let now = Instant::now();
        Self { sink, visits: Visits::default(), last_poll: now, last_sweep: now, dropped: 0 }
    }

    pub fn add(&mut self, user: u64, line: &[u8]) {
        let full = self.visits.add(user, line, Instant::now());
        self.enqueue(full);
    }

    /// Must be called often. While the journal has lines to write, this takes at most half of the thread's time.
    pub fn work(&mut self, is_idle: bool, warn: &dyn Fn(&str)) {
        if self.last_sweep.elapsed() >= SWEEP_INTERVAL {
            self.last_sweep = Instant::now();
            let due = self.visits.take_due(self.last_sweep);
            self.enqueue(due);
        }
        if is_idle || self.last_poll.elapsed() >= POLL_TIME {
            self.sink.poll(POLL_TIME, warn);
            self.last_poll = Instant::now();
        }
    }

    /// Returns the number of visits that were never delivered.
    pub fn close(mut self, warn: &dyn Fn(&str)) -> u64 {
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        let rest = self.visits.take_all();
        self.enqueue(rest);
        self.sink.flush();
        while self.sink.pending() > 0 && Instant::now() < deadline && self.sink.poll(POLL_TIME, warn) {}
        self.dropped + self.sink.pending() as u64
    }

    fn enqueue(&mut self, visits: impl IntoIterator<Item = Visit>) {
        for visit in visits {
            if !self.sink.enqueue(visit) {
                self.dropped += 1;
            }
        }
    }
}
