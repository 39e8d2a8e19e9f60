//! The queue of frames for one fuzzer.
//!
//! The service's threads only append to a bounded queue. The link's own thread does the writing.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::Settings;
use super::expected::Expected;
use super::wire::Wire;
use crate::frames::{Frames, Report};
use crate::health::Health;
use crate::keys::Table;
use crate::{constants, lock};

const MAX_QUEUED: usize = 4 << 20;
/// This is a little under the protocol's 2 ms, to allow for timer slack.
const BATCH: Duration = Duration::from_micros(1800);
/// This many keys of the maximum length still fit in a frame.
const KEYS_PER_FRAME: usize = 512;

pub struct Subscriber {
    pub linger: Duration,
    pub(super) expected: Mutex<Expected>,
    wire: Arc<Wire>,
    table: &'static Table,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    frames: Frames,
    /// The size of the batch that is being written.
    in_flight: usize,
    /// Whether the key of each edge has been queued, by edge index.
    keyed: Vec<bool>,
    dropped: u64,
    /// Whether the writer sleeps until it is woken. Under traffic it wakes on a timer instead, which is cheaper.
    idle: bool,
    urgent: bool,
    closed: bool,
}

impl Subscriber {
    /// The new subscriber's queue starts with a Hello frame.
    pub fn new(wire: Arc<Wire>, settings: &Settings, table: &'static Table, linger: Duration) -> Self {
        let mut queue = Queue { keyed: vec![false; table.keys.len()], urgent: true, ..Queue::default() };
        queue.frames.hello(&settings.service, "rust", table.keys.len(), &settings.build);
        Self {
            linger,
            expected: Mutex::default(),
            wire,
            table,
            queue: Mutex::new(queue),
            changed: Condvar::new(),
        }
    }

    /// Queues a report after any keys that it is the first to use. If the queue is full, the report is dropped.
    pub fn report(&self, report: &Report) {
        let queue = &mut *lock(&self.queue);
        if queue.closed {
            return;
        }
        if queue.in_flight + queue.frames.0.len() >= MAX_QUEUED {
            queue.dropped += 1;
            return;
        }
        let indices = report.work.edges.iter().map(|hit| hit.0);
        if !indices.clone().all(|index| queue.keyed[index as usize]) {
            self.queue_keys(queue, indices);
        }
        queue.frames.report(report);
        if mem::take(&mut queue.idle) {
            self.changed.notify_all();
        }
    }

    fn queue_keys(&self, queue: &mut Queue, indices: impl Iterator<Item = u32>) {
        let unkeyed = indices.filter(|index| !mem::replace(&mut queue.keyed[*index as usize], true));
        let keys: Vec<_> = unkeyed.map(|index| (index, &self.table.keys[index as usize])).collect();
        for keys in keys.chunks(KEYS_PER_FRAME) {
            queue.frames.keys(keys);
        }
    }

    pub fn sync(&self, serial: u64) {
        self.respond(|queue| {
            queue.frames.synced(serial, queue.dropped, self.table.keys.len(), self.table.skipped)
        });
    }

    pub fn describe_constants(&self) {
        let mut frames = Frames::default();
        constants::describe(&self.table.constants, &mut frames);
        self.respond(|queue| queue.frames.0.extend(frames.0));
    }

    pub fn describe_health(&self, told: &mut Health) {
        let gaps = told.take(self.table);
        self.respond(|queue| queue.frames.health(&gaps));
    }

    pub fn describe_keys(&self) {
        for indices in Vec::from_iter(0..self.table.keys.len() as u32).chunks(KEYS_PER_FRAME) {
            self.respond(|queue| self.queue_keys(queue, indices.iter().copied()));
        }
    }

    pub fn describe_total(&self, indices: &[u32]) {
        for indices in indices.chunks(KEYS_PER_FRAME) {
            self.respond(|queue| {
                self.queue_keys(queue, indices.iter().copied());
                queue.frames.total(indices);
            });
        }
    }

    /// Waits for room in the queue. That only delays a fuzzer that sends commands without reading the responses.
    fn respond(&self, write: impl FnOnce(&mut Queue)) {
        let queue = &mut *self.wait_while(|queue| queue.frames.0.len() >= MAX_QUEUED);
        if !queue.closed {
            write(queue);
            queue.urgent = true;
            self.changed.notify_all();
        }
    }

    /// Waits, for a second at most, until the queue has been written.
    pub fn flush(&self) {
        let is_busy = |queue: &Queue| queue.in_flight + queue.frames.0.len() > 0;
        let deadline = Instant::now() + Duration::from_secs(1);
        while is_busy(&lock(&self.queue)) && Instant::now() < deadline {
            thread::sleep(BATCH);
        }
    }

    pub fn close(&self) {
        *lock(&self.queue) = Queue { closed: true, ..Queue::default() };
        self.changed.notify_all();
        self.wire.close();
    }

    pub fn write_until_closed(&self) {
        let mut batch = Vec::new();
        while self.next_batch(&mut batch) && self.wire.send(&batch).is_ok() {
            if batch.is_empty() {
                lock(&self.queue).idle = true;
                drop(self.wait_while(|queue| queue.frames.0.is_empty()));
            }
            batch.clear();
        }
        self.close();
    }

    /// Replaces the batch that was written with whatever has been queued by the end of the batching interval.
    fn next_batch(&self, batch: &mut Vec<u8>) -> bool {
        let mut queue = lock(&self.queue);
        queue.in_flight = 0;
        let waited = self.changed.wait_timeout_while(queue, BATCH, |queue| !queue.urgent && !queue.closed);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        mem::swap(batch, &mut queue.frames.0);
        (queue.in_flight, queue.urgent) = (batch.len(), false);
        if batch.len() >= MAX_QUEUED {
            self.changed.notify_all();
        }
        !queue.closed
    }

    fn wait_while(&self, condition: impl Fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        let waited = self.changed.wait_while(lock(&self.queue), |queue| !queue.closed && condition(queue));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}
