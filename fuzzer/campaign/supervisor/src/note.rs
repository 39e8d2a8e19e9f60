//! What a client tells the launcher, beside the corpus entries that LibAFL sends.

use std::time::Duration;

use libafl_bolts::llmp::Tag;
use serde::{Deserialize, Serialize};
use spanfuzz_api::Knowledge;
use spanfuzz_cluster::FindingStatus;
use spanfuzz_executor::Counts;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Builds, Coverage, Entry, Finding, SourceMap};

use crate::fleet::Reply;
use crate::pipeline::Page;
use crate::retrial::ReplayResult;
use crate::wiring::Manager;

/// Marks a note among LLMP's messages.
pub const TAG: Tag = Tag(0x5ba7_f022);

#[derive(Serialize, Deserialize)]
pub enum ClientMessage {
    Progress(Progress),
    Finding {
        finding: Box<Finding>,
        sequence: Sequence,
        standing: FindingStatus,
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
    Fleet(Reply),
}

/// What there is to tell of the builds that the services run.
#[derive(Serialize, Deserialize)]
pub enum BuildMessage {
    Seen {
        client: usize,
        builds: Builds,
    },
    /// An entry of an earlier build, with the coverage that it has now.
    Reran(Entry),
    Ruled {
        era: u32,
        id: String,
        ruling: ReplayResult,
    },
    RetrialOver {
        era: u32,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub client: usize,
    pub phase: Phase,
    /// Since the last note.
    pub counts: Counts,
    pub books: Page,
    /// Edges first reached since the last note.
    pub reached: Coverage,
    pub corpus: usize,
    pub imported: usize,
    pub cpu_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Priming,
    /// The last note of priming.
    Primed,
    Fuzzing,
    /// Out of budget, with nothing in flight.
    Spent,
    Stopped,
}

impl ClientMessage {
    pub fn send(&self, manager: &mut Manager) -> Result<(), libafl::Error> {
        await_broker(manager);
        manager.llmp.send_buf(TAG, &postcard::to_stdvec(self)?)
    }
}

/// Waits until the broker has the page that we write to. LLMP panics in a client that gets a few pages ahead, and
/// a page that the broker does not have goes when its client does.
pub fn await_broker(manager: &Manager) {
    while !manager.llmp.safe_to_unmap() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The CPU time that this process has used.
pub fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
