//! The out folder, and the formats of its files.
//!
//! ```text
//! corpus/<name>                  an Entry
//! retired/<name>                 an entry that was replaced, or a seed that no longer succeeds
//! findings/<id>/finding.json     a Finding
//! findings/<id>/sequence         its Sequence, to replay; replay.sh and requests.har say the same to other tools
//! notes/<id>/                    the same for a note
//! campaign                       the edges that were reached, to resume from
//! sources                        the SourceMap
//! builds.json                    the BuildRecord
//! outdated/<name>                marks an entry whose coverage is of an earlier build
//! damaged/                       files that could not be read
//! summary.json, report.html, junit.xml, findings.sarif, coverage.lcov
//! ```

mod builds;
mod checkout;
mod entry;
mod finding;
mod folder;
mod har;
mod html;
mod junit;
mod lcov;
mod read;
mod sarif;
mod script;
mod source;
mod summary;
pub mod text;

pub use builds::{BuildRecord, Builds};
pub use checkout::Checkout;
pub use entry::{Coverage, Entry, Origin, Reach};
pub use finding::{Finding, FindingCall, FindingStep, Location, Spot};
pub use folder::{API_MODEL, Error, OutFolder};
pub use read::{Saved, read_finding, read_stored};
pub use source::SourceMap;
pub use summary::{ClientSummary, Effort, GateSummary, Moment, OperationSummary, RunSummary, Summary};

/// The version of the JSON files.
pub const FORMAT: u32 = 1;
