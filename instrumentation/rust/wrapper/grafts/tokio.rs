//! Grafted into tokio: every task, async or blocking, runs in the span that spawned it.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The agent's record of the task, or null outside a span.
type Handle = *mut ();

unsafe extern "Rust" {
    fn spanfuzz_task_new(handle: &mut Handle);
    fn spanfuzz_task_poll(handle: Handle, poll: &mut dyn FnMut());
    fn spanfuzz_task_drop(handle: Handle);
}

pub(crate) struct Followed<F> {
    future: F,
    handle: Handle,
}

// SAFETY: the agent's record is `Send`, and only its owner uses it.
unsafe impl<F: Send> Send for Followed<F> {}

pub(crate) fn follow<F>(future: F) -> Followed<F> {
    let mut handle = std::ptr::null_mut();
    // SAFETY: the agent declares its entry points as above.
    unsafe { spanfuzz_task_new(&mut handle) };
    Followed { future, handle }
}

impl<F: Future> Future for Followed<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let handle = self.handle;
        // SAFETY: the future is never moved out.
        let mut future = unsafe { self.map_unchecked_mut(|this| &mut this.future) };
        let mut outcome = None;
        // SAFETY: the handle is live until the drop.
        unsafe { spanfuzz_task_poll(handle, &mut || outcome = Some(future.as_mut().poll(context))) };
        // The agent does not poll a task that needs no span, and neither does its weak stub.
        outcome.unwrap_or_else(|| future.poll(context))
    }
}

impl<F> Drop for Followed<F> {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { spanfuzz_task_drop(self.handle) }
    }
}
