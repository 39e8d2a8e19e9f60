//! The workspaces, services, mocks and probes that the tests share.

mod command;
mod isolation;
mod mock;
mod mock_agent;
mod probe;
mod running;
mod service;
mod specimen;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use command::{BINARY, Ran, Workspace};
pub use isolation::assert_isolated;
pub use mock::{Mock, Seen};
pub use mock_agent::MockAgent;
pub use probe::{Probe, get, plain_get};
pub use running::{Running, is_alive, signal};
pub use rustix::process::Signal;
pub use service::Service;
pub use specimen::Language;
pub(crate) use specimen::for_every_agent;

/// The limit of every wait. Only a failing test ever reaches it.
pub const PATIENCE: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Returns the full path of a file in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Waits for a condition that another process will make true. `what` describes it in the failure message.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// An address where nothing listens. It is below the ports that the system hands out, so it stays that way.
pub const CLOSED: &str = "127.0.0.1:1";
