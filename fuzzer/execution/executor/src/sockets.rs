//! Keeps the connections of a client under the limit on open files. A connection that fails for that reason would
//! look like a target that is down.

use std::cell::Cell;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::notices::Notices;
use crate::setup::Setup;

/// No window needs more than this, with every protocol and its clean-up.
const AMPLE: u64 = 1 << 15;
/// The files that a client needs for other things: its runtime, logins, name look-ups and the out folder.
const RESERVED: u64 = 32;
/// Each agent's name may have several replicas.
const RESERVED_FOR_AGENT: u64 = 4;

pub struct Sockets {
    /// This is `None` if the limit is out of reach.
    limited: Option<Semaphore>,
    requests: u64,
    has_waited: Cell<bool>,
}

impl Sockets {
    /// Raises the soft limit on open files, as far as the hard limit allows.
    pub fn reserve(setup: &Setup) -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let mut files = current.unwrap_or(AMPLE);
        let wanted = maximum.unwrap_or(AMPLE).min(AMPLE);
        if files < wanted && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
            files = wanted;
        }
        let reserved = RESERVED + RESERVED_FOR_AGENT * setup.agents.addresses.len() as u64;
        // Each target keeps as many idle connections as it has had requests at once.
        let requests = (files.saturating_sub(reserved) / setup.targets().count() as u64).max(1);
        let limited = (files < AMPLE).then(|| Semaphore::new(requests as usize));
        Self { limited, requests, has_waited: Cell::new(false) }
    }

    /// Waits until one more request may be in flight. It counts as such until the result is dropped.
    pub async fn acquire(&self, notices: &Notices) -> Option<SemaphorePermit<'_>> {
        let limited = self.limited.as_ref()?;
        if limited.available_permits() == 0 && !self.has_waited.replace(true) {
            notices.push(format!(
                "the limit on open files allows only {} requests at once\nRaise it with `ulimit -n` to send more.",
                self.requests
            ));
        }
        limited.acquire().await.ok()
    }
}
