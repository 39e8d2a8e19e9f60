//! Controls how much load a campaign puts on its target.
//!
//! All clients share one [`Budget`], and count their responses on its `gauges`. One `governor`, in the launcher, reads
//! those and sets the `width` of every client's `window` and the `brake`. There must be only one: if each client tuned
//! its own window, they would compete for a saturated service, and all windows would grow without end.
//!
//! A client's `pacer` waits for each request's turn, and for the `holds` that the service has asked for.

mod brake;
mod budget;
mod gauges;
mod governor;
mod health;
mod holds;
mod latency;
mod pacer;
mod resets;
mod retry;
mod settings;
#[cfg(test)]
mod simulation;
mod time;
mod width;
mod window;

pub use budget::Budget;
pub(crate) use budget::POLL_INTERVAL;
pub use governor::{Governor, PaceStatus};
pub use health::HealthUrl;
pub(crate) use pacer::{Pacer, Turn};
pub(crate) use resets::SendPermit;
pub use settings::Pace;
pub(crate) use width::MAX_WIDTH;
pub use window::{Pause, Slot, Window};
