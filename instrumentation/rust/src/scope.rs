//! Which request the running code works for.
//!
//! A scope is one line of execution: a handler, a task, a branch of `select!`, or a thread that is in none of those.
//! Each thread is in exactly one scope, and counts edges toward that scope's span.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::span::{Hold, Span};
use crate::{compare, edges};

thread_local! {
    /// This is borrowed from the innermost call of [`Scope::enter`], and null outside all of them.
    static CURRENT: Cell<*const Scope> = const { Cell::new(ptr::null()) };
    static THREAD: ThreadScope = ThreadScope(Scope::worker(Cause::Unknown));
    static COLLECTIONS: Cell<u64> = const { Cell::new(0) };
}

/// Why some code runs.
#[derive(Clone, Default)]
pub enum Cause {
    /// It may be a timer's work, or a request's that the agent has lost.
    #[default]
    Unknown,
    Untagged,
    Span(Arc<Span>),
}

impl Cause {
    pub fn open_span(&self) -> Option<&Arc<Span>> {
        match self {
            Self::Span(span) if span.is_open() => Some(span),
            Self::Span(_) | Self::Untagged | Self::Unknown => None,
        }
    }

    pub fn hold(&self) -> Option<Hold> {
        self.open_span().cloned().map(Hold::new)
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Span(one), Self::Span(other)) => Arc::ptr_eq(one, other),
            (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
        }
    }
}

/// What a scope is working on.
#[derive(Default)]
pub struct Assignment {
    pub cause: Cause,
    pub hold: Option<Hold>,
    /// The address of the receiver that the work came from, if it is a channel's item.
    pub receiver: Option<usize>,
    /// The address of the `select!` in which that item was received.
    pub select: Option<usize>,
    /// What [`collections`] was as the work began, until its first poll has ended.
    pub began_at: Option<u64>,
    /// The span waits neither for a library's work, nor for the tasks that it spawns.
    pub is_library: bool,
}

pub struct Scope {
    pub assignment: RefCell<Assignment>,
    /// This names the task or thread if it may take on the cause of a channel's item. A handler never does.
    pub worker: Cell<Option<u32>>,
    /// The first edge that it was seen to run for no known cause.
    pub stray_edge: Cell<Option<u32>>,
}

impl Scope {
    pub fn new(cause: Cause, worker: Option<u32>) -> Self {
        let assignment = Assignment { cause, ..Assignment::default() }.into();
        Self { assignment, worker: worker.into(), stray_edge: None.into() }
    }

    pub fn worker(cause: Cause) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self::new(cause, Some(NEXT.fetch_add(1, Relaxed)))
    }

    pub fn cause(&self) -> Cause {
        self.assignment.borrow().cause.clone()
    }

    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(*const Scope);
        impl Drop for Restore {
            fn drop(&mut self) {
                switch(self.0);
            }
        }
        let _restore = Restore(switch(self));
        work()
    }

    /// Gives the current scope other work. The earlier work's edges are collected before its span is let go.
    pub fn reassign(&self, next: Assignment) {
        self.stop_recording();
        let earlier = self.assignment.replace(next);
        self.start_recording();
        drop(earlier);
    }

    fn start_recording(&self) {
        let assignment = self.assignment.borrow();
        if let Some(span) = assignment.cause.open_span().filter(|span| span.counts_edges()) {
            // SAFETY: recording is stopped before this scope is left, or its span is replaced.
            unsafe { compare::record(span.recorder()) };
            edges::record(span.recorder().is_some());
        }
    }

    fn stop_recording(&self) {
        if let Cause::Span(span) = &self.assignment.borrow().cause {
            // SAFETY: nothing is borrowed.
            unsafe { compare::record(None) };
            if edges::pause() {
                span.collect_edges();
                COLLECTIONS.set(COLLECTIONS.get() + 1);
            }
        }
    }
}

struct ThreadScope(Scope);

impl Drop for ThreadScope {
    fn drop(&mut self) {
        self.0.stop_recording();
    }
}

/// Returns `None` on a thread that is ending.
pub fn with_current<T>(action: impl FnOnce(&Scope) -> T) -> Option<T> {
    // SAFETY: `enter` is still borrowing it, further up this stack.
    match unsafe { CURRENT.get().as_ref() } {
        Some(scope) => Some(action(scope)),
        None => THREAD.try_with(|thread| action(&thread.0)).ok(),
    }
}

pub fn current_cause() -> Cause {
    with_current(Scope::cause).unwrap_or_default()
}

/// Returns the open span that this thread is working for.
pub fn current_span() -> Option<Arc<Span>> {
    with_current(|scope| scope.assignment.borrow().cause.open_span().cloned()).flatten()
}

/// Runs `work` outside any span.
pub fn detached<T>(work: impl FnOnce() -> T) -> T {
    Scope::new(Cause::Untagged, None).enter(work)
}

/// Returns how often this thread has passed edges to a span. A change shows that some work ran an edge.
pub fn collections() -> u64 {
    COLLECTIONS.get()
}

/// Returns the scope that was current before.
fn switch(next: *const Scope) -> *const Scope {
    with_current(Scope::stop_recording);
    let earlier = CURRENT.replace(next);
    with_current(Scope::start_recording);
    earlier
}
