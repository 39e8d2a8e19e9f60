//! How the launcher tells the clients of a new build. An era lasts as long as the system's builds stay the same.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

#[derive(Default)]
pub struct BuildEpoch {
    number: AtomicU32,
    in_retrial: AtomicBool,
}

impl BuildEpoch {
    /// While it is 0, what the launcher read at its start holds.
    pub fn number(&self) -> u32 {
        self.number.load(SeqCst)
    }

    /// Makes every client start again from the out folder, after the first has sent the findings again.
    pub fn begin(&self) {
        self.in_retrial.store(true, SeqCst);
        self.number.fetch_add(1, SeqCst);
    }

    pub fn is_in_retrial(&self) -> bool {
        self.in_retrial.load(SeqCst)
    }

    pub fn end_retrial(&self) {
        self.in_retrial.store(false, SeqCst);
    }
}
