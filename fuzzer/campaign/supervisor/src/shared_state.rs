//! The state that the launcher and all clients share in memory: the request budget, the stop flag, the build epoch,
//! and the lock under which one client at a time triages a crash.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use spanfuzz_executor::Budget;

use crate::epoch::BuildEpoch;

pub const MAX_CLIENTS: usize = 256;

const UNLOCKED: usize = usize::MAX;

pub struct SharedState {
    pub budget: Budget,
    pub epoch: BuildEpoch,
    /// Whether `--time` is over, and the clients may still finish what could turn out to be a finding.
    is_overtime: AtomicBool,
    /// Whether any client has evidence that a process has ended, during the current crash triage.
    pub has_death: AtomicBool,
    /// Whether a service has been seen to die while no suspect was being sent.
    pub dies_by_itself: AtomicBool,
    /// Whether each client is triaging a crash, or waiting for the lock to do so.
    in_triage: [AtomicBool; MAX_CLIENTS],
    /// The number of the client that holds the lock, or [`UNLOCKED`].
    triage_lock: AtomicUsize,
}

impl SharedState {
    /// Creates the state in memory that forked processes share. From now on, Ctrl-C or SIGTERM to this process or
    /// to any client stops the run.
    pub fn create(budget: Budget) -> io::Result<&'static Self> {
        let state = Self {
            budget,
            epoch: BuildEpoch::default(),
            is_overtime: false.into(),
            has_death: false.into(),
            dies_by_itself: false.into(),
            in_triage: [const { AtomicBool::new(false) }; MAX_CLIENTS],
            triage_lock: UNLOCKED.into(),
        };
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, large enough, aligned to a page, and never unmapped.
        let state: &Self = unsafe {
            let memory = mmap_anonymous(std::ptr::null_mut(), size_of::<Self>(), access, MapFlags::SHARED)?;
            memory.cast::<Self>().write(state);
            &*memory.cast()
        };
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the handler only stores to atomics.
            unsafe { signal_hook_registry::register(signal, || state.stop()) }?;
        }
        Ok(state)
    }

    /// Stops the run, and ends any overtime.
    pub fn stop(&self) {
        self.is_overtime.store(false, Relaxed);
        self.budget.stop();
    }

    /// Stops the run, but lets the clients wait for requests that hang and for services that have died.
    pub fn begin_overtime(&self) {
        if !self.is_stopped() {
            self.is_overtime.store(true, Relaxed);
            self.budget.stop();
        }
    }

    pub fn is_overtime(&self) -> bool {
        self.is_overtime.load(Relaxed)
    }

    /// Whether the run is stopped, and has no overtime left.
    pub fn is_over(&self) -> bool {
        self.is_stopped() && !self.is_overtime()
    }

    pub fn is_stopped(&self) -> bool {
        self.budget.is_stopped()
    }

    /// Announces a crash triage, which makes the other clients pause and join it.
    pub fn begin_triage(&self, client: usize) {
        self.in_triage[client].store(true, Relaxed);
    }

    pub fn try_lock_triage(&self, client: usize) -> bool {
        self.triage_lock.compare_exchange(UNLOCKED, client, Relaxed, Relaxed).is_ok()
    }

    /// Releases the lock if this client holds it. The launcher calls this too, for a client that has died.
    pub fn end_triage(&self, client: usize) {
        self.in_triage[client].store(false, Relaxed);
        let _ = self.triage_lock.compare_exchange(client, UNLOCKED, Relaxed, Relaxed);
    }

    pub fn is_any_client_in_triage(&self) -> bool {
        self.in_triage.iter().any(|flag| flag.load(Relaxed))
    }
}
