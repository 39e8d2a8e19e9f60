//! Carries a span into the tasks and threads that it starts, and into the futures that one task polls in turn.

use std::panic::Location;
use std::ptr;

use crate::scope::{self, Assignment, Cause, Scope};

/// Where a branch's `select!` is written, if it belongs to one.
type Select = Option<&'static Location<'static>>;

/// Makes `work` count for the current request, on whichever thread it runs.
///
/// Tokio's tasks do not need this. Use it for threads and for other pools:
///
/// ```
/// let sum = std::thread::spawn(spanfuzz_agent::follow(|| 1 + 1));
/// assert_eq!(sum.join().unwrap(), 2);
/// ```
pub fn follow<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let scope = inherited();
    move || scope.enter(work)
}

/// Runs `work` outside any request, so that a shared worker that it spawns does not count for the current one.
pub fn detach<T>(work: impl FnOnce() -> T) -> T {
    scope::detached(work)
}

fn inherited() -> Scope {
    let mut scope = Scope::worker(scope::current_cause());
    let assignment = scope.assignment.get_mut();
    assignment.is_library = scope::with_current(|parent| parent.assignment.borrow().is_library) == Some(true);
    if !assignment.is_library {
        assignment.hold = assignment.cause.hold();
    }
    scope
}

/// Work that starts without running any of the user's code belongs to a library, such as the task that drives a
/// client's connection. It may live for ever, so the span does not wait for it.
/// A span that counts no edges cannot detect this, so it is still held, in order to pass its tag on.
fn release_if_library(scope: &Scope) {
    let mut assignment = scope.assignment.borrow_mut();
    if assignment.began_at.take() == Some(scope::collections())
        && assignment.cause.open_span().is_some_and(|span| span.counts_edges())
    {
        assignment.is_library = true;
        let hold = assignment.hold.take();
        drop(assignment);
        drop(hold);
    }
}

struct Task {
    scope: Scope,
    has_started: bool,
}

#[unsafe(no_mangle)]
fn spanfuzz_task_new(task: &mut Option<Box<Task>>) {
    if crate::may_be_on() {
        *task = Some(Box::new(Task { scope: inherited(), has_started: false }));
    }
}

/// Calls `poll` in the task's scope, or leaves the polling to the caller if the agent is off.
#[unsafe(no_mangle)]
fn spanfuzz_task_poll(task: Option<&mut Task>, poll: &mut dyn FnMut()) {
    let Some(Task { scope, has_started }) = task else { return };
    scope.enter(|| {
        if !std::mem::replace(has_started, true) {
            scope.assignment.borrow_mut().began_at = Some(scope::collections());
        }
        poll();
    });
    release_if_library(scope);
}

#[unsafe(no_mangle)]
fn spanfuzz_task_drop(task: Option<Box<Task>>) {
    drop(task);
}

/// A loop that accepts connections is no lost work, and neither is what it spawns.
#[unsafe(no_mangle)]
fn spanfuzz_accepted() {
    scope::with_current(|scope| {
        if scope.cause() == Cause::Unknown {
            scope.reassign(Assignment { cause: Cause::Untagged, ..Assignment::default() });
        }
    });
}

/// A worker's branch gets a scope of its own, because it may take an item, or outlast its parent's.
#[unsafe(no_mangle)]
fn spanfuzz_branch_new(branch: &mut Option<Box<Scope>>, select: Select) {
    if !crate::may_be_on() {
        return;
    }
    scope::with_current(|parent| {
        let Some(worker) = parent.worker.get() else { return };
        // The worker is back at the `select!` that gave it its item, and another branch may be ready first.
        if select.is_some() && parent.assignment.borrow().select == address(select) {
            parent.reassign(Assignment::default());
        }
        let mut scope = Scope::new(parent.cause(), Some(worker));
        if select.is_none() && parent.assignment.borrow().receiver.is_some() {
            scope.assignment.get_mut().hold = parent.cause().hold();
        }
        *branch = Some(Box::new(scope));
    });
}

/// `poll` returns whether the branch is ready. The code after a `select!` then goes on with the branch's item.
#[unsafe(no_mangle)]
fn spanfuzz_branch_poll(branch: &mut Option<Box<Scope>>, select: Select, poll: &mut dyn FnMut() -> bool) {
    let Some(scope) = branch else { return };
    if !scope.enter(poll) {
        return release_if_library(scope);
    }
    let assignment = scope.assignment.take();
    *branch = None;
    if select.is_some() && assignment.receiver.is_some() {
        scope::with_current(|parent| parent.reassign(Assignment { select: address(select), ..assignment }));
    }
}

#[unsafe(no_mangle)]
fn spanfuzz_branch_drop(branch: Option<Box<Scope>>) {
    drop(branch);
}

fn address(select: Select) -> Option<usize> {
    select.map(|location| ptr::from_ref(location).addr())
}
