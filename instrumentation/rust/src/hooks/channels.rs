//! Carries a span through a channel. A worker that takes another request's item works for that request until it asks
//! for the next item.
//!
//! A channel from which several tasks take items that they later send back is a pool, and is not followed.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::lock;
use crate::scope::{self, Assignment, Cause};
use crate::span::Hold;

/// What is known of a channel: the latest worker that took an item, in the low half, and the flags below.
#[repr(transparent)]
struct Channel(AtomicU64);

const HAS_WORKER: u64 = 1 << 32;
const IS_QUEUE: u64 = 1 << 33;
const HAS_SEVERAL_TAKERS: u64 = 1 << 34;
const TAKER_SENDS: u64 = 1 << 35;
const POOL: u64 = HAS_SEVERAL_TAKERS | TAKER_SENDS;

/// This stands for the address of any receiver of a broadcast, which is never a pool.
const BROADCAST: usize = 0;

impl Channel {
    fn has(&self, flags: u64) -> bool {
        self.0.load(Relaxed) & flags == flags
    }

    fn set(&self, flag: u64) {
        if !self.has(flag) {
            self.0.fetch_or(flag, Relaxed);
        }
    }

    fn latest_taker(&self) -> Option<u32> {
        Some(self.0.load(Relaxed) as u32).filter(|worker| *worker != 0)
    }

    fn note_taker(&self, worker: u32) {
        match self.latest_taker() {
            Some(latest) if latest == worker => return,
            Some(_) => self.set(HAS_SEVERAL_TAKERS),
            None => {}
        }
        let _ = self.0.fetch_update(Relaxed, Relaxed, |state| Some(state >> 32 << 32 | u64::from(worker)));
    }
}

struct Sender {
    cause: Cause,
    /// The span waits only if a worker will take the item. The first one that does takes this too.
    hold: Mutex<Option<Hold>>,
}

#[unsafe(no_mangle)]
fn spanfuzz_sender_new(sender: &mut Option<Box<Sender>>, channel: &Channel) {
    if !crate::may_be_on() {
        return;
    }
    scope::with_current(|scope| {
        let is_taker = scope.worker.get().is_some() && scope.worker.get() == channel.latest_taker();
        if is_taker {
            channel.set(TAKER_SENDS);
        }
        let cause = scope.cause();
        if cause != Cause::Unknown && !channel.has(POOL) {
            let hold = if channel.has(HAS_WORKER) && !is_taker { cause.hold() } else { None };
            *sender = Some(Box::new(Sender { cause, hold: hold.into() }));
        }
    });
}

#[unsafe(no_mangle)]
fn spanfuzz_sender_drop(sender: Option<Box<Sender>>) {
    drop(sender);
}

#[unsafe(no_mangle)]
fn spanfuzz_channel_wait(channel: &Channel) {
    scope::with_current(|scope| {
        if scope.worker.get().is_none() {
            return;
        }
        channel.set(HAS_WORKER);
        if channel.has(IS_QUEUE) && !channel.has(POOL) {
            scope.reassign(Assignment::default());
        }
    });
}

/// Workers that share a receiver ask for their next item by locking the mutex that it is in.
#[unsafe(no_mangle)]
fn spanfuzz_mutex_wait(content: Range<usize>) {
    scope::with_current(|scope| {
        if scope.assignment.borrow().receiver.is_some_and(|receiver| content.contains(&receiver)) {
            scope.reassign(Assignment::default());
        }
    });
}

#[unsafe(no_mangle)]
fn spanfuzz_channel_take(channel: &Channel, receiver: usize, sender: Option<&Sender>) {
    scope::with_current(|scope| {
        match (scope.worker.get(), receiver) {
            (None, BROADCAST) => return,
            (None, _) => return channel.set(POOL),
            (Some(_), BROADCAST) => {}
            (Some(worker), _) => channel.note_taker(worker),
        }
        let Some(Sender { cause, hold }) = sender else { return };
        if channel.has(POOL) || !channel.has(IS_QUEUE) && *cause == scope.cause() {
            return;
        }
        channel.set(IS_QUEUE);
        let hold = lock(hold).take().or_else(|| cause.hold());
        scope.reassign(Assignment {
            cause: cause.clone(),
            hold,
            receiver: Some(receiver),
            ..Assignment::default()
        });
        scope.assignment.borrow_mut().began_at = Some(scope::collections());
    });
}
