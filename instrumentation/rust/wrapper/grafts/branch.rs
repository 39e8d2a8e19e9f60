//! One of several futures that a task polls in turn. Each may be working on another request's channel item.

use core::panic::Location;
use core::ptr::null_mut;
use core::task::Poll;

/// The channel item that the branch is working on, or null.
type Handle = *mut ();

/// Where the branch's `select!` is written, if it belongs to one.
pub type Select = Option<&'static Location<'static>>;

unsafe extern "Rust" {
    fn spanfuzz_branch_new(handle: &mut Handle, select: Select);
    fn spanfuzz_branch_poll(handle: &mut Handle, select: Select, poll: &mut dyn FnMut() -> bool);
    fn spanfuzz_branch_drop(handle: Handle);
}

pub struct Branch(Handle);

// SAFETY: the agent's record is `Send` and `Sync`.
unsafe impl Send for Branch {}
// SAFETY: as above.
unsafe impl Sync for Branch {}

impl Branch {
    pub const EMPTY: Self = Self(null_mut());

    pub fn new(select: Select) -> Self {
        let mut branch = Self::EMPTY;
        // SAFETY: the agent declares its entry points as above.
        unsafe { spanfuzz_branch_new(&mut branch.0, select) };
        branch
    }

    pub fn poll<T>(&mut self, select: Select, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let mut poll = Some(poll);
        let mut outcome = Poll::Pending;
        let mut poll_once = || {
            if let Some(poll) = poll.take() {
                outcome = poll();
            }
            outcome.is_ready()
        };
        // SAFETY: the handle is live or null.
        unsafe { spanfuzz_branch_poll(&mut self.0, select, &mut poll_once) };
        // The agent does not poll a branch that needs nothing from it, and neither does its weak stub.
        poll_once();
        outcome
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the handle is not used again.
            unsafe { spanfuzz_branch_drop(self.0) }
        }
    }
}
