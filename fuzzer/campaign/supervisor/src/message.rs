//! What a client sends to the launcher.

use libafl_bolts::llmp::Tag;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use spanfuzz_api::Knowledge;
use spanfuzz_engine::{Event, StatsDelta};
use spanfuzz_executor::Counts;
use spanfuzz_observation::{Builds, Location, SourceMap};

use crate::node::mail::Reply;

/// Marks our messages among LLMP's own.
pub const TAG: Tag = Tag(0x5ba7_f022);

#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "a message is serialised at once, and never stored")]
pub enum ClientMessage {
    /// A new corpus entry is the only message that the launcher passes on to the other clients.
    Engine(Event),
    Progress(Progress),
    Sources(SourceMap),
    /// What the client knows about the API.
    Model(Knowledge),
    Failed {
        message: String,
        unreachable: bool,
    },
    /// The builds that the client's agents report.
    Builds {
        client: usize,
        builds: Builds,
    },
    Rechecked {
        epoch: u32,
        id: String,
        result: ReplayResult,
    },
    RecheckFinished {
        epoch: u32,
    },
    Cluster(Reply),
}

/// What a finding did when it was replayed against a new build.
#[derive(Serialize, Deserialize)]
pub enum ReplayResult {
    Fixed,
    Open,
    /// The finding is open, and its fault now has this ID and location.
    Moved {
        fault_id: String,
        location: Option<Location>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub client: usize,
    pub phase: Phase,
    /// These two cover the time since the last report.
    pub counts: Counts,
    pub stats: StatsDelta,
    pub corpus: usize,
    pub imported: usize,
    pub cpu_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    Priming,
    /// Reported once, at the end of priming.
    Primed,
    Fuzzing,
    /// The budget is used up, and nothing is in flight.
    Spent,
    Stopped,
}

/// The CPU time that this process has used.
pub fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
