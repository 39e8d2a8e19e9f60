//! The out folder, and the formats of its files.
//!
//! ```text
//! corpus/<name>                  an Entry
//! retired/<name>                 an entry that was replaced, or a seed that no longer succeeds
//! findings/<id>/finding.json     a Finding
//! findings/<id>/sequence         its Sequence, to replay; replay.sh and requests.har are for other tools
//! notes/<id>/                    the same for a note
//! campaign                       the edges that were reached, to resume from
//! api                            the model of the API
//! sources                        the SourceMap
//! builds.json                    the BuildRecord
//! outdated/<name>                marks an entry whose coverage is from an earlier build
//! damaged/                       files that could not be read
//! summary.json, report.html, junit.xml, findings.sarif, coverage.lcov
//! ```

mod access;
mod folder;
mod migrate;
mod read;

pub use access::check_writable;
pub use folder::{API_MODEL, Error, OutFolder};
pub use read::{Saved, read_finding, read_stored};
