//! What a tool says of its own run.

use std::fs;
use std::path::Path;

use spanfuzz_observation::{Finding, Summary};
use spanfuzz_store::read_finding;

use super::Failed;
use crate::Record;
use crate::folder::children;
use crate::pattern::Pattern;
use crate::record::Fault;

/// The rest of a campaign's folder takes megabytes, and an experiment has hundreds.
const KEPT: [&str; 2] = ["summary.json", "findings"];

pub fn campaign(out: &Path, record: &mut Record, keep_all: bool) -> Result<(), Failed> {
    for finding in children(out.join("findings")).filter_map(|folder| read_finding(&folder).ok()) {
        let (key, fault) = fault(finding);
        let first = record.faults.entry(key);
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

/// One place in the code is one fault, by however many operations it is reached.
fn fault(finding: Finding) -> (String, Fault) {
    let answer =
        finding.steps.last().map(|step| format!("{} {} {}", step.operation, step.status, step.answer));
    let symptom = Some(answer.unwrap_or_default().replace(char::is_numeric, ""));
    let place = finding.location.as_ref().map(|location| format!("{} at {location}", finding.kind));
    let told = || format!("{} in {}: {}", finding.kind, finding.operation, finding.headline());
    let title = place.clone().unwrap_or_else(told);
    let fault = Fault { title, seconds: finding.found_after, symptom, is_located: place.is_some() };
    (place.unwrap_or(finding.family), fault)
}

/// The number in the last match.
pub fn count(pattern: &Pattern, output: &[u8]) -> Option<u64> {
    pattern.names(output).last()?.0.replace(',', "").trim().parse().ok()
}
