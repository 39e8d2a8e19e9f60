//! What a client sends to the launcher.

use libafl_bolts::llmp::Tag;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use spanfuzz_api::Knowledge;
use spanfuzz_engine::StatsDelta;
use spanfuzz_executor::Counts;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Builds, Entry, Finding, FindingStatus, SourceMap};

use crate::node::mail::Reply;
use crate::recheck::ReplayResult;

/// Marks our messages among LLMP's own.
pub const TAG: Tag = Tag(0x5ba7_f022);

#[derive(Serialize, Deserialize)]
pub enum ClientMessage {
    /// A new corpus entry. This is the only message that the launcher passes on to the other clients.
    Entry(Entry),
    Progress(Progress),
    Finding {
        finding: Box<Finding>,
        sequence: Sequence,
        status: FindingStatus,
    },
    /// An entry has been minimised.
    Replaced {
        original: Sequence,
        by: Entry,
    },
    Sources(SourceMap),
    /// What the client knows about the API.
    Model(Knowledge),
    Retired(Sequence),
    Notice(String),
    Failed {
        message: String,
        unreachable: bool,
    },
    Build(BuildMessage),
    Cluster(Reply),
}

/// Messages about the builds that the services run.
#[derive(Serialize, Deserialize)]
pub enum BuildMessage {
    Seen {
        client: usize,
        builds: Builds,
    },
    /// An entry of an earlier build, with the coverage that it has now.
    Remeasured(Entry),
    Rechecked {
        epoch: u32,
        id: String,
        result: ReplayResult,
    },
    RecheckFinished {
        epoch: u32,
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
