//! What the tests share.

mod command;
mod isolation;
mod mock;
mod probe;
mod running;
mod service;
mod specimen;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use command::{BINARY, Ran, Workspace};
pub use isolation::assert_isolated;
pub use mock::{Mock, Seen};
pub use probe::{Probe, get, plain_get};
pub use running::{Running, is_alive, signal};
pub use service::Service;
pub use specimen::Language;

/// Only a test that fails ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Polls for something that another process will bring about.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An address where nothing listens. It is below the ports that the system hands out, so it stays that way.
pub const CLOSED: &str = "127.0.0.1:1";
