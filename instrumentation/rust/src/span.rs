//! The work that one tagged request causes in this process.
//!
//! A span reports when its handler ends. If other work still holds it then, it lingers, and sends a late report.
//! A span whose tag has no subscriber reports nothing. It only passes the tag on, and counts toward the total
//! coverage if that is enabled. In that case an untagged request gets such a span too.

use std::backtrace::Backtrace;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::compare::Recorder;
use crate::error_site::ErrorSite;
use crate::frames::{Call, Log, Panic, Payload, Report, Requirement, Work};
use crate::link::Subscriber;
use crate::scope::detached;
use crate::tag::{self, Tag};
use crate::{edges, linger, lock, total};

const MAX_EDGES: usize = 500_000;
const MAX_CALLS: usize = 256;
const MAX_LOGS: usize = 16;
const MAX_PAYLOADS: usize = 32;
const MAX_PANICS: usize = 4;
const MAX_REQUIREMENTS: usize = 256;
const MAX_FOUND_ROWS: usize = 64;
pub const MAX_LINGER: Duration = Duration::from_secs(60);

pub struct Span {
    pub tag: Option<Tag>,
    pub id: u64,
    subscriber: Option<Arc<Subscriber>>,
    comparisons: Option<Box<Mutex<Recorder>>>,
    closed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    work: Work,
    /// How many entries at the start of `work.edges` are known to be distinct.
    merged: usize,
    holds: usize,
    error_site: Option<ErrorSite>,
    /// The bodies of the call that opened the span, until that call ends.
    served: Option<Box<Payload>>,
    /// This is set once the handler has ended and the span lingers.
    deadline: Option<Instant>,
}

impl Span {
    pub fn open(tag: Option<Tag>, subscriber: Option<Arc<Subscriber>>) -> Arc<Self> {
        let id = tag::new_id();
        let closed = false.into();
        let state = Mutex::default();
        let mut span = Self { tag, id, subscriber, comparisons: None, closed, state };
        span.comparisons = span.is_asked_for(Tag::COMPARISONS).then(|| Box::new(Recorder::new().into()));
        Arc::new(span)
    }

    pub fn is_asked_for(&self, flag: u8) -> bool {
        self.has_subscriber() && self.tag.is_some_and(|tag| tag.flags & flag != 0)
    }

    pub fn counts_edges(&self) -> bool {
        self.has_subscriber() || total::is_counted()
    }

    pub fn has_subscriber(&self) -> bool {
        self.subscriber.is_some()
    }

    pub fn is_open(&self) -> bool {
        !self.closed.load(Relaxed)
    }

    pub fn recorder(&self) -> Option<&Mutex<Recorder>> {
        self.comparisons.as_deref()
    }

    /// One place is left for the payload of the call that opened the span.
    pub fn add_payload(&self, payload: Payload) {
        push_up_to(MAX_PAYLOADS - 1, &mut lock(&self.state).work.payloads, payload);
    }

    pub fn add_call(&self, call: Call) {
        push_up_to(MAX_CALLS, &mut lock(&self.state).work.calls, call);
    }

    pub fn add_requirement(&self, requirement: Requirement) {
        push_once(MAX_REQUIREMENTS, &mut lock(&self.state).work.requirements, requirement);
    }

    pub fn add_found_row(&self, digest: u64) {
        push_once(MAX_FOUND_ROWS, &mut lock(&self.state).work.found_rows, digest);
    }

    /// `log` runs only if there is room for it, and outside the lock, because it runs the user's code.
    pub fn add_log(&self, log: impl FnOnce() -> Log) {
        if self.has_subscriber() && lock(&self.state).work.logs.len() < MAX_LOGS {
            let log = detached(log);
            push_up_to(MAX_LOGS, &mut lock(&self.state).work.logs, log);
        }
    }

    /// `edit` runs only if the tag asks for payloads.
    pub fn edit_served(&self, edit: impl FnOnce(&mut Payload)) {
        if self.is_asked_for(Tag::PAYLOADS) {
            edit(lock(&self.state).served.get_or_insert_default());
        }
    }

    pub fn finish_served(&self) {
        if self.is_asked_for(Tag::PAYLOADS)
            && let Some(tag) = self.tag
        {
            let state = &mut *lock(&self.state);
            state.work.payloads.extend(state.served.take().map(|payload| payload.finish(tag.call)));
        }
    }

    pub fn panic_count(&self) -> usize {
        lock(&self.state).work.panics.len()
    }

    pub fn add_panic(&self, panic: impl FnOnce() -> Panic) {
        if self.has_subscriber() && self.panic_count() < MAX_PANICS {
            let panic = detached(panic);
            push_up_to(MAX_PANICS, &mut lock(&self.state).work.panics, panic);
        }
    }

    /// Keeps the first site of a status. One with another status replaces it, since a response that was built may
    /// never be sent.
    pub fn note_error_status(&self, status: u16, stack: impl FnOnce() -> Backtrace) {
        let is_noted = || lock(&self.state).error_site.as_ref().is_some_and(|site| site.status == status);
        if !self.has_subscriber() || is_noted() {
            return;
        }
        // Leaving the span collects the edges that this thread has run in it.
        detached(|| {
            let stack = stack();
            let mut state = lock(&self.state);
            edges::merge(&mut state.work.edges);
            state.merged = state.work.edges.len();
            state.error_site = Some(ErrorSite { status, edges_before: state.merged.min(MAX_EDGES), stack });
        });
    }

    pub fn collect_edges(&self) {
        let mut state = lock(&self.state);
        let before = state.work.edges.len();
        let is_distinct = edges::collect(&mut state.work.edges);
        total::add(&state.work.edges[before..]);
        // Merging only when the list has doubled keeps a span with many polls small and cheap.
        if is_distinct {
            state.merged = state.work.edges.len();
        } else if state.work.edges.len() > 2 * state.merged + 1024 {
            edges::merge(&mut state.work.edges);
            state.merged = state.work.edges.len();
        }
    }

    /// Sends the first report.
    pub fn end_handler(self: &Arc<Self>, status: u16) {
        detached(|| {
            let mut state = lock(&self.state);
            if !self.is_open() {
                return;
            }
            let linger_time = self.subscriber.as_ref().map_or(MAX_LINGER, |subscriber| subscriber.linger);
            let deadline = (state.holds > 0).then(|| Instant::now() + linger_time);
            state.deadline = deadline.filter(|deadline| linger::admit(*deadline, self));
            let more = state.deadline.is_some();
            self.closed.store(!more, Relaxed);
            self.report(state, if more { Report::MORE } else { 0 }, status);
        });
    }

    /// Sends the late report, if one is pending.
    pub fn end_linger(&self) {
        detached(|| {
            let mut state = lock(&self.state);
            if let Some(deadline) = state.deadline.take() {
                linger::dismiss(deadline, self);
                self.closed.store(true, Relaxed);
                self.report(state, Report::LATE, 0);
            }
        });
    }

    /// Sends the span's final report, and waits briefly for it to be written.
    pub fn end_with_process(&self) {
        self.end_linger();
        detached(|| {
            let state = lock(&self.state);
            if state.deadline.is_none() && !self.closed.swap(true, Relaxed) {
                self.report(state, 0, 0);
            }
        });
        if let Some(subscriber) = &self.subscriber {
            subscriber.flush();
        }
    }

    /// Holds the lock until the report is queued, so that the late one cannot overtake the first.
    fn report(&self, mut state: MutexGuard<State>, flags: u8, status: u16) {
        let (Some(subscriber), Some(Tag { serial, call, .. })) = (&self.subscriber, self.tag) else { return };
        let mut work = mem::take(&mut state.work);
        if let Some(recorder) = &self.comparisons {
            work.comparisons = lock(recorder).take();
        }
        if work.edges.len() > mem::take(&mut state.merged) {
            edges::merge(&mut work.edges);
        }
        work.edges.truncate(MAX_EDGES);
        if status >= 500 {
            let unseen = ErrorSite { status, edges_before: work.edges.len(), stack: Backtrace::disabled() };
            work.error_site = Some(state.error_site.take().unwrap_or(unseen).describe());
        }
        subscriber.report(&Report { serial, call, span: self.id, flags, status, work });
    }
}

fn push_up_to<T>(limit: usize, list: &mut Vec<T>, item: T) {
    if list.len() < limit {
        list.push(item);
    }
}

fn push_once<T: PartialEq>(limit: usize, list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        push_up_to(limit, list, item);
    }
}

/// Work that the span's late report waits for.
pub struct Hold(Arc<Span>);

impl Hold {
    pub fn new(span: Arc<Span>) -> Self {
        lock(&span.state).holds += 1;
        Self(span)
    }

    pub fn span(&self) -> &Arc<Span> {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.holds -= 1;
        if state.holds == 0 && state.deadline.is_some() {
            drop(state);
            self.0.end_linger();
        }
    }
}
