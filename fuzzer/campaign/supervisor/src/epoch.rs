//! How the launcher tells the clients about a new build. An epoch lasts as long as the services' builds stay the same.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

#[derive(Default)]
pub struct BuildEpoch {
    number: AtomicU32,
    is_rechecking: AtomicBool,
}

impl BuildEpoch {
    /// While this is 0, what the launcher read from the out folder at its start is still valid.
    pub fn number(&self) -> u32 {
        self.number.load(SeqCst)
    }

    /// Begins a new epoch. The first client rechecks the findings, and then all clients restart from the out folder.
    pub fn begin(&self) {
        self.is_rechecking.store(true, SeqCst);
        self.number.fetch_add(1, SeqCst);
    }

    pub fn is_rechecking(&self) -> bool {
        self.is_rechecking.load(SeqCst)
    }

    pub fn finish_recheck(&self) {
        self.is_rechecking.store(false, SeqCst);
    }
}
