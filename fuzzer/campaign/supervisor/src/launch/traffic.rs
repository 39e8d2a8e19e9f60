//! Decides when this node takes its next batch of recorded traffic from the cluster.

use std::time::{Duration, Instant};

use spanfuzz_cluster::{NatsClient, TrafficState};

/// A batch that a client has not primed within this time goes back to the other nodes.
const BATCH_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub struct TrafficIntake {
    /// The number of the latest batch.
    batch: u64,
    batch_started: Instant,
    next_batch_due: Instant,
}

impl TrafficIntake {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { batch: 0, batch_started: now, next_batch_due: now }
    }

    /// Asks for a batch if one is due, and gives a batch that has timed out back to the other nodes.
    pub fn poll(&mut self, nats: &NatsClient, is_fuzzing: bool) {
        let state = nats.traffic_state();
        if state == TrafficState::Idle && is_fuzzing && Instant::now() >= self.next_batch_due {
            nats.set_traffic_state(TrafficState::Ready);
        } else if self.batch_started.elapsed() >= BATCH_TIMEOUT {
            self.end_batch(nats, TrafficState::Idle);
        }
    }

    /// Returns the number of the new batch.
    pub fn start_batch(&mut self) -> u64 {
        self.batch += 1;
        self.batch_started = Instant::now();
        self.batch
    }

    pub fn on_batch_primed(&mut self, nats: &NatsClient, batch: u64) {
        if batch == self.batch {
            self.end_batch(nats, TrafficState::Done);
        }
    }

    /// The node then waits for as long as the batch took, so traffic never takes more than half of its time.
    fn end_batch(&mut self, nats: &NatsClient, next: TrafficState) {
        if nats.traffic_state() == TrafficState::Working {
            nats.set_traffic_state(next);
            self.next_batch_due = Instant::now() + self.batch_started.elapsed();
        }
    }
}
