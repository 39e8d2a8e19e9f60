//! Grafted into tokio: a task runs in the span that spawned it, and an item in a channel carries the span that sent it.

mod branch;

use std::future::{Future, IntoFuture};
use std::panic::Location;
use std::pin::Pin;
use std::ptr::null_mut;
use std::task::{Context, Poll};

use self::branch::{Branch, Select};

/// One of the agent's records, or null.
type Handle = *mut ();

unsafe extern "Rust" {
    fn spanfuzz_task_new(handle: &mut Handle);
    fn spanfuzz_task_poll(handle: Handle, poll: &mut dyn FnMut());
    fn spanfuzz_task_drop(handle: Handle);
    fn spanfuzz_accepted();

    fn spanfuzz_sender_new(sender: &mut Handle, usage: &Usage);
    fn spanfuzz_sender_drop(sender: Handle);
    fn spanfuzz_channel_wait(usage: &Usage);
    fn spanfuzz_channel_take(usage: &Usage, receiver: usize, sender: Handle);
    fn spanfuzz_mutex_wait(content: std::ops::Range<usize>);
}

pub(crate) struct Followed<F> {
    future: F,
    handle: Handle,
}

// SAFETY: the agent's record is `Send`, and only its owner uses it.
unsafe impl<F: Send> Send for Followed<F> {}

pub(crate) fn follow<F>(future: F) -> Followed<F> {
    let mut handle = null_mut();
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
        // In a program without the agent, its weak stub does not poll.
        outcome.unwrap_or_else(|| future.poll(context))
    }
}

impl<F> Drop for Followed<F> {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { spanfuzz_task_drop(self.handle) }
    }
}

pub(crate) fn accepted() {
    // SAFETY: the agent declares its entry points as above.
    unsafe { spanfuzz_accepted() }
}

/// The agent's note of how a channel is used.
pub(crate) type Usage = std::sync::atomic::AtomicU64;

/// The span that sent an item, which waits until the item has been processed.
pub(crate) struct Sender(Handle);

// SAFETY: the agent's record is `Send` and `Sync`.
unsafe impl Send for Sender {}
// SAFETY: as above.
unsafe impl Sync for Sender {}

impl Sender {
    pub(crate) const NONE: Self = Self(null_mut());

    pub(crate) fn current(usage: &Usage) -> Self {
        let mut sender = Self::NONE;
        // SAFETY: the agent declares its entry points as above.
        unsafe { spanfuzz_sender_new(&mut sender.0, usage) };
        sender
    }

    /// Tells the agent that this sender's item is being taken.
    pub(crate) fn take(&self, usage: &Usage, receiver: usize) {
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_channel_take(usage, receiver, self.0) }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the handle is not used again.
            unsafe { spanfuzz_sender_drop(self.0) }
        }
    }
}

/// An item in an mpsc channel.
pub(crate) struct Sent<T> {
    value: T,
    sender: Sender,
}

impl<T> Sent<T> {
    pub(crate) fn new(value: T, usage: &Usage) -> Self {
        Self { value, sender: Sender::current(usage) }
    }

    pub(crate) fn take(self, usage: &Usage, receiver: usize) -> T {
        self.sender.take(usage, receiver);
        self.value
    }

    /// A batch belongs to no one request.
    pub(crate) fn into_batch(self) -> T {
        self.value
    }
}

/// Tells the agent that the caller asks this channel for its next item.
pub(crate) fn wait(usage: &Usage) {
    // SAFETY: the agent declares its entry points as above.
    unsafe { spanfuzz_channel_wait(usage) }
}

/// Tells the agent that the caller waits for a mutex, which may hold a receiver.
pub(crate) fn lock<M: ?Sized>(mutex: &M) {
    let start = address(mutex);
    // SAFETY: the agent declares its entry points as above.
    unsafe { spanfuzz_mutex_wait(start..start + std::mem::size_of_val(mutex)) }
}

pub(crate) fn address<T: ?Sized>(place: &T) -> usize {
    place as *const T as *const () as usize
}

/// A branch of `select!`, `join!` or `try_join!`.
pub struct Branched<F> {
    future: F,
    branch: Branch,
    select: Select,
}

#[track_caller]
pub fn selected<F: IntoFuture>(future: F) -> Branched<F::IntoFuture> {
    let select = Some(Location::caller());
    Branched { future: future.into_future(), branch: Branch::new(select), select }
}

pub fn joined<F: IntoFuture>(future: F) -> Branched<F::IntoFuture> {
    Branched { future: future.into_future(), branch: Branch::new(None), select: None }
}

impl<F: Future> Future for Branched<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the future is never moved out.
        let Self { future, branch, select } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        branch.poll(*select, || unsafe { Pin::new_unchecked(future) }.poll(context))
    }
}
