use spanfuzz_agents::{TraceFlags, TraceWait};
use spanfuzz_ir::StepId;

/// How to run a sequence.
#[derive(Clone, Copy)]
pub struct ExecOptions {
    // RENAME: trace_wait
    pub care: TraceWait,
    // RENAME: trace_flags
    pub ask: TraceFlags,
    /// If this step is rejected or gets no response, the steps after it are not sent.
    // RENAME: stop_if_rejected
    pub ends_if_refused: Option<StepId>,
    pub objects: Objects,
    /// If set, the deletes that keep the created objects under their cap are not sent before this run.
    pub is_isolated: bool,
    /// If set, the last step polls a task, and is repeated until its response has more values than at first.
    pub awaits_change: bool,
}

impl ExecOptions {
    pub const THOROUGH: Self = Self {
        care: TraceWait::Thorough,
        ask: TraceFlags { comparisons: false, payloads: false },
        ends_if_refused: None,
        objects: Objects::New,
        is_isolated: false,
        awaits_change: false,
    };
    pub const ISOLATED: Self = Self { is_isolated: true, ..Self::THOROUGH };
}

/// Where a run gets the objects that its steps create.
#[derive(Clone, Copy, PartialEq, Eq)]
// RENAME: ObjectSource
pub enum Objects {
    /// Every step is sent.
    New,
    /// A create that a seed has in the same form may be replaced by an object from the pool.
    Pooled,
    /// Like `Pooled`, for a sequence that no mutator has changed. Its creates count as a seed's from now on.
    Seed,
}
