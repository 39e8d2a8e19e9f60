use spanfuzz_agents::{TraceFlags, TraceWait};
use spanfuzz_ir::StepId;

/// How to run a sequence.
#[derive(Clone, Copy)]
pub struct ExecOptions {
    pub trace_wait: TraceWait,
    pub trace_flags: TraceFlags,
    /// If this step is rejected or gets no response, the steps after it are not sent.
    pub stop_if_rejected: Option<StepId>,
    pub objects: ObjectSource,
    /// If set, the deletes that keep the created objects under their cap are not sent before this run.
    pub is_isolated: bool,
    /// If set, the last step polls a task, and is repeated until its response has more values than at first.
    pub awaits_change: bool,
}

impl ExecOptions {
    pub const THOROUGH: Self = Self {
        trace_wait: TraceWait::Thorough,
        trace_flags: TraceFlags { comparisons: false, payloads: false },
        stop_if_rejected: None,
        objects: ObjectSource::New,
        is_isolated: false,
        awaits_change: false,
    };
    pub const ISOLATED: Self = Self { is_isolated: true, ..Self::THOROUGH };
}

/// Where a run gets the objects that its steps create.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectSource {
    /// Every step is sent.
    New,
    /// A create that a seed has in the same form may be replaced by an object from the pool.
    Pooled,
    /// Like `Pooled`, for a sequence that no mutator has changed. Its creates count as a seed's from now on.
    Seed,
}
