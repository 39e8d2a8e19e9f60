//! The out folder, and the formats of its files.
//!
//! ```text
//! corpus/<name>                  an Entry
//! retired/<name>                 a seed that no longer succeeds
//! findings/<id>/finding.json     a Finding
//! findings/<id>/sequence         its Sequence, to replay
//! campaign                       the edges that were reached, to resume from
//! summary.json, report.html
//! ```

mod entry;
mod finding;
mod folder;
mod html;
mod source;
mod summary;

pub use entry::{Coverage, Entry, Origin, Reach};
pub use finding::{Finding, FindingCall, FindingStep, Location};
pub use folder::{Error, OutFolder, Saved, read_finding, read_stored};
pub use source::SourceMap;
pub use summary::{ClientSummary, Effort, Moment, OperationSummary, RunSummary, Summary};

/// The version of the JSON files.
pub const FORMAT: u32 = 1;
