//! Runs a sequence against the target, and observes what it did in every service.

mod base_path;
mod budget;
mod clients;
mod counts;
mod exclude;
mod executor;
mod fetch;
mod keeper;
pub mod pace;
mod pool;
mod redact;
mod reflect;
mod suspects;
mod window;

use std::time::Duration;

use spanfuzz_agents::Cause;

pub use base_path::url_replaces_base_path;
pub use budget::Budget;
pub use clients::Client;
pub use counts::{Counts, OperationCounts};
pub use exclude::Exclusions;
pub use executor::{Deletion, ExecOptions, Execute, Executor};
pub use fetch::fetch;
pub use keeper::Record;
pub use pool::Objects;
pub use reflect::reflect;
pub use spanfuzz_agents::{TraceFlags, TraceWait};
pub use window::{Pause, Slot, Window};

/// How to reach a system.
#[derive(Clone)]
pub struct Setup {
    /// The HTTP target, or the first one if there is none.
    pub target: spanfuzz_transport::Target,
    /// At most one for each other protocol.
    pub other_targets: Vec<spanfuzz_transport::Target>,
    pub agents: spanfuzz_agents::Settings,
    pub session: spanfuzz_session::Config,
    pub exclusions: Exclusions,
    pub safety: spanfuzz_safety::Safety,
    /// How many sequences may be sending at once, unless a governor steers that.
    pub window: u32,
    /// How long a request may take.
    pub timeout: Duration,
    /// Whether every tag asks for payloads.
    pub payloads: bool,
    /// Whether runs may reuse objects that earlier runs have created.
    pub pools: bool,
    /// Whether coverage is of blocks only, without the edges that have no block of their own.
    pub blocks: bool,
}

impl Setup {
    /// Whether the user has ruled out every request of an operation.
    pub fn never_sends(&self, operation: &str) -> bool {
        self.exclusions.rule_out(operation) || self.safety.forbids(operation)
    }

    pub fn targets(&self) -> impl Iterator<Item = &spanfuzz_transport::Target> {
        [&self.target].into_iter().chain(&self.other_targets)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] spanfuzz_transport::Error),
    #[error(transparent)]
    Agent(#[from] spanfuzz_agents::Error),
    #[error(transparent)]
    Session(#[from] spanfuzz_session::Error),
    #[error(transparent)]
    Schema(#[from] spanfuzz_grpc::Error),
    #[error("`{pattern}` is no pattern for {flag}: {why}\nGive one such as 'DELETE /users/*'.")]
    Pattern { flag: &'static str, pattern: String, why: String },
    #[error("cannot fetch {url}: {why}")]
    Fetch { url: String, why: String, unreachable: bool },
}

impl Error {
    /// Whether the fault lies with the system, not with what the user typed.
    pub fn is_unreachable(&self) -> bool {
        match self {
            Self::Target(error) => error.is_unreachable(),
            Self::Agent(error) => !matches!(error.cause, Cause::Address | Cause::Authority(_)),
            Self::Session(error) => error.is_unreachable(),
            Self::Schema(error) => error.is_unreachable(),
            Self::Pattern { .. } => false,
            Self::Fetch { unreachable, .. } => *unreachable,
        }
    }
}

/// The one thread on which an [`Executor`] and its tasks run.
pub struct Runtime {
    // Dropped first, while the runtime that its tasks use is still there.
    tasks: tokio::task::LocalSet,
    runtime: tokio::runtime::Runtime,
}

impl Runtime {
    pub fn new() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { tasks: tokio::task::LocalSet::new(), runtime })
    }

    /// Tasks that were spawned earlier go on while this runs, and wait while it does not.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.tasks.block_on(&self.runtime, work)
    }
}
