//! What a tool says of its own run.

use std::fs;
use std::path::Path;

use spanfuzz_report::{Summary, read_finding};

use super::Failed;
use crate::Record;
use crate::folder::children;
use crate::pattern::Pattern;
use crate::record::Fault;

/// The rest of a campaign's folder takes megabytes, and an experiment has hundreds.
const KEPT: [&str; 2] = ["summary.json", "findings"];

pub fn campaign(out: &Path, record: &mut Record, keep_all: bool) -> Result<(), Failed> {
    for finding in children(out.join("findings")).filter_map(|folder| read_finding(&folder).ok()) {
        let title = match &finding.location {
            Some(location) => format!("{} at {location}", finding.kind),
            None => format!("{} in {}: {}", finding.kind, finding.operation, finding.headline()),
        };
        let fault = Fault { title: title.clone(), seconds: finding.found_after, is_finding: true };
        let first = record.faults.entry(if finding.location.is_some() { title } else { finding.family });
        first.and_modify(|first| first.seconds = first.seconds.min(fault.seconds)).or_insert(fault);
    }
    for path in children(out.into()).filter(|path| !keep_all && !KEPT.iter().any(|name| path.ends_with(name)))
    {
        let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
    }
    let bytes =
        fs::read(out.join("summary.json")).map_err(|error| format!("spanfuzz left no summary: {error}"))?;
    let summary: Summary = serde_json::from_slice(&bytes)?;
    (record.requests, record.corpus) = (Some(summary.requests), Some(summary.corpus));
    Ok(())
}

/// The number in the last match.
pub fn count(pattern: &Pattern, output: &[u8]) -> Option<u64> {
    pattern.names(output).last()?.0.replace(',', "").trim().parse().ok()
}
