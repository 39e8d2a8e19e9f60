//! Sends visits to a campaign's stream. During an outage they wait in memory, and forwarding goes on.

use std::time::{Duration, Instant};

use spanfuzz_cluster::{Access, Arrival, NatsClient, Post};

use crate::visits::{Visit, Visits};

const TURN: Duration = Duration::from_millis(10);
const SWEEP: Duration = Duration::from_millis(500);

/// How long the broker is waited for at the end.
const CLOSING: Duration = Duration::from_secs(20);

pub struct Publisher {
    courier: NatsClient,
    visits: Visits,
    worked: Instant,
    swept: Instant,
    /// Visits for which there was no room.
    dropped: u64,
}

impl Publisher {
    pub fn new(access: &Access) -> std::io::Result<Self> {
        let (courier, now) = (NatsClient::for_recorder(access)?, Instant::now());
        Ok(Self { courier, visits: Visits::default(), worked: now, swept: now, dropped: 0 })
    }

    pub fn add(&mut self, user: u64, line: &[u8]) {
        let full = self.visits.add(user, line, Instant::now());
        self.post(full);
    }

    /// To be called often. While lines are waiting, it takes no more than half the time.
    pub fn work(&mut self, is_idle: bool, tell: &impl Fn(&str)) {
        if self.swept.elapsed() >= SWEEP {
            self.swept = Instant::now();
            let due = self.visits.take_due(self.swept);
            self.post(due);
        }
        if is_idle || self.worked.elapsed() >= TURN {
            self.turn(tell);
        }
    }

    /// Returns how many visits never reached the broker.
    pub fn close(mut self, tell: &impl Fn(&str)) -> u64 {
        let (rest, start) = (self.visits.take_all(), Instant::now());
        self.post(rest);
        self.courier.sync();
        while self.courier.waiting() > 0 && start.elapsed() < CLOSING && self.turn(tell) {}
        self.dropped + self.courier.waiting() as u64
    }

    /// Returns whether there is still hope of the broker.
    fn turn(&mut self, tell: &impl Fn(&str)) -> bool {
        self.courier.work(TURN);
        self.worked = Instant::now();
        while let Some(arrival) = self.courier.take() {
            match arrival {
                Arrival::Notice(text) => tell(&text),
                Arrival::Failed => return false,
                _ => {}
            }
        }
        true
    }

    fn post(&mut self, visits: impl IntoIterator<Item = Visit>) {
        for Visit { name, text } in visits {
            self.dropped +=
                u64::from(!self.courier.post(Post { key: name, body: text.into(), replaces: true }));
        }
    }
}
