//! Closes the spans whose tasks outlive the linger time.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, Thread};
use std::time::Instant;

use crate::lock;
use crate::span::{MAX_LINGER, Span};

const MAX_WAITING: usize = 16_384;

/// The lingering spans, by deadline and ID. A span's lock may be held when this one is taken, never the reverse.
static WAITING: Mutex<BTreeMap<(Instant, u64), Arc<Span>>> = Mutex::new(BTreeMap::new());

static CLOSER: LazyLock<Option<Thread>> = LazyLock::new(|| {
    let started = thread::Builder::new().name("spanfuzz-linger".into()).spawn(close_overdue);
    started.ok().map(|handle| handle.thread().clone())
});

/// Schedules `span` to be closed at `deadline`. Returns false if too many spans are already waiting.
pub fn admit(deadline: Instant, span: &Arc<Span>) -> bool {
    let Some(closer) = &*CLOSER else { return false };
    let mut waiting = lock(&WAITING);
    if waiting.len() >= MAX_WAITING {
        return false;
    }
    if waiting.first_key_value().is_none_or(|((first, _), _)| deadline < *first) {
        closer.unpark();
    }
    waiting.insert((deadline, span.id), span.clone());
    true
}

pub fn dismiss(deadline: Instant, span: &Span) {
    lock(&WAITING).remove(&(deadline, span.id));
}

fn close_overdue() {
    loop {
        let first = lock(&WAITING).first_key_value().map(|((deadline, _), span)| (*deadline, span.clone()));
        match first {
            Some((deadline, span)) if deadline <= Instant::now() => span.end_linger(),
            Some((deadline, _)) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
            None => thread::park_timeout(MAX_LINGER),
        }
    }
}
