//! How hard a campaign presses on its target.
//!
//! Clients count their answers on `gauges` in the shared [`Budget`](crate::Budget). One `governor`, in the launcher,
//! reads them and sets the `width` of all windows and the `brake`. It must be one: clients that each tuned their own
//! window would take a saturated service from each other, and all grow without end. A client's `pacer` waits for each
//! request's turn, and for the `holds` that the service has asked for.

mod brake;
mod gauges;
mod governor;
mod health;
mod holds;
mod lateness;
mod pacer;
mod retry;
#[cfg(test)]
mod simulation;
mod width;

use std::time::Duration;

pub(crate) use gauges::Gauges;
pub use governor::{Governor, Reading};
pub use health::Health;
pub(crate) use health::HealthState;
pub(crate) use holds::Holds;
pub(crate) use lateness::Lateness;
pub(crate) use pacer::{Pacer, Turn};
pub(crate) use width::WIDEST;

#[derive(Clone, Default)]
pub struct Pace {
    /// Whether the window follows the service. If not, it keeps the set-up's width.
    pub adapts: bool,
    pub health: Option<Health>,
    pub max_latency: Option<Duration>,
    /// Whether to brake for a steep rise in latency even if no limit is given.
    pub is_careful: bool,
}

impl Pace {
    pub(crate) fn lateness(&self) -> Lateness {
        match self.max_latency {
            Some(limit) => Lateness::Over(limit),
            None if self.is_careful => Lateness::Unusual,
            None => Lateness::Never,
        }
    }
}

/// A number for an operation, on which all clients agree. It is never 0.
fn key(operation: &str) -> u64 {
    ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(operation).max(1)
}
