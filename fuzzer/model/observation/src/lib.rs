//! The results of runs as plain data: traces, exchanges, coverage, findings and the summary of a campaign.
//!
//! Nothing here does I/O, so every stage of the fuzzer can depend on it.

mod builds;
mod described;
mod edges;
mod entry;
mod failure;
mod finding;
mod grouping;
mod kind;
mod observation;
mod severity;
mod source;
mod summary;
pub mod text;
mod trace;

pub use builds::{BuildRecord, Builds};
pub use described::{Constants, DescribeRequest, EnumSet, ProgramInfo, RecordType, Route};
pub use edges::{EdgeId, EdgeKey, EdgeTable, Fingerprint, ServiceId};
pub use entry::{Coverage, Entry, Origin, ReachedEdges};
pub use failure::Failure;
pub use finding::{
    FAMILY_SIZE, FaultPosition, Finding, FindingCall, FindingStatus, FindingStep, Location, MaskedValues,
    MatchedCode, NEEDS_EARLIER_WRITES, NO_AGENT,
};
pub use grouping::{Absorbed, FormerFinding, GROUPING, Sighting, relate};
pub use kind::FindingKind;
pub use observation::{BLACK_BOX_SERVICE, Exchange, Feature, Observation};
pub use severity::Severity;
pub use source::{Functions, SourceMap};
pub use summary::{
    ClientSummary, GateSummary, OperationSummary, RunSummary, Summary, TimelinePoint, WithheldOperation,
    WorkStats,
};
pub use trace::{
    Body, Call, Comparison, ComparisonKind, ErrorSite, Level, Log, Panic, Payload, ROOT_CALL, Requirement,
    RequirementKind, Span, Trace,
};

/// The version of the JSON files.
pub const FORMAT: u32 = 1;
