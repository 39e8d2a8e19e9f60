//! Carries a span into the tasks and threads that it starts.

use std::sync::Arc;

use crate::span::{self, Hold, Span};

/// Makes `work` count for the current request, on whichever thread it runs.
///
/// Tokio's tasks do not need this. Use it for threads and for other pools:
///
/// ```
/// let sum = std::thread::spawn(spanfuzz_agent::follow(|| 1 + 1));
/// assert_eq!(sum.join().unwrap(), 2);
/// ```
pub fn follow<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let hold = span::current().map(Hold::new);
    move || span::within(hold.as_ref().map(Hold::span), work)
}

/// Runs `work` outside any request, so that a shared worker that it spawns does not count for the current one.
pub fn detach<T>(work: impl FnOnce() -> T) -> T {
    span::detached(work)
}

struct Task {
    span: Arc<Span>,
    hold: Option<Hold>,
    started: bool,
}

#[unsafe(no_mangle)]
fn spanfuzz_task_new(task: &mut Option<Box<Task>>) {
    *task = span::current()
        .map(|span| Box::new(Task { hold: Some(Hold::new(span.clone())), span, started: false }));
}

/// Calls `poll` in the task's span, or leaves the polling to the caller if no span is involved.
#[unsafe(no_mangle)]
fn spanfuzz_task_poll(task: Option<&mut Task>, poll: &mut dyn FnMut()) {
    let Some(task) = task else {
        // After `block_in_place`, a whole worker of the runtime lives inside a blocking task.
        if span::is_within_any() {
            span::detached(poll);
        }
        return;
    };
    let before = span::collections();
    span::within(Some(&task.span), poll);
    // A task that starts without running any of the user's code belongs to a library, such as the one
    // that drives a client's connection. It may live for ever, so the span does not wait for it.
    // A span that counts no edges cannot detect this, so it keeps the hold in order to pass its tag on.
    if !task.started && span::collections() == before && task.span.counts_edges() {
        task.hold = None;
    }
    task.started = true;
}

#[unsafe(no_mangle)]
fn spanfuzz_task_drop(task: Option<Box<Task>>) {
    drop(task);
}
