//! The results of runs as plain data: traces, exchanges, coverage, findings and the summary of a campaign.
//!
//! Nothing here does I/O, so every stage of the fuzzer can depend on it.

mod builds;
mod described;
mod edges;
mod entry;
mod failure;
mod finding;
mod kind;
mod observation;
mod severity;
mod source;
mod summary;
pub mod text;
mod trace;

pub use builds::{BuildRecord, Builds};
pub use described::{Constants, Described, EnumSet, Record, Topics};
pub use edges::{EdgeId, EdgeKey, EdgeTable, Fingerprint, ServiceId};
pub use entry::{Coverage, Entry, Origin, Reach};
pub use failure::Failure;
pub use finding::{FAMILY_SIZE, Finding, FindingCall, FindingStatus, FindingStep, Location, Spot, UNSEEN};
pub use kind::FindingKind;
pub use observation::{Exchange, Feature, OUTSIDE, Observation};
pub use severity::Severity;
pub use source::{Functions, SourceMap};
pub use summary::{ClientSummary, Effort, GateSummary, Moment, OperationSummary, RunSummary, Summary};
pub use trace::{Body, Call, Comparison, Level, Log, Panic, Payload, ROOT_CALL, Span, Test, Trace};

/// The version of the JSON files.
pub const FORMAT: u32 = 1;
