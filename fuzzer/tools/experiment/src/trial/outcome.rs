//! Reads what a tool reports about its own run.

use std::fs;
use std::path::Path;

use spanfuzz_observation::{Finding, Location, Summary};
use spanfuzz_store::read_finding;

use crate::error::TrialError;
use crate::folder::children;
use crate::pattern::Pattern;
use crate::record::{Fault, Record};

/// The rest of a campaign's folder takes megabytes, and an experiment has hundreds of campaigns.
const KEPT_FILES: [&str; 2] = ["summary.json", "findings"];

/// Copies the findings and counts of a spanfuzz run into the record, and deletes the bulk of its out folder.
pub fn read_campaign(out: &Path, record: &mut Record, keep_all: bool) -> Result<(), TrialError> {
    for finding in children(out.join("findings")).filter_map(|folder| read_finding(&folder).ok()) {
        let fault = to_fault(&finding);
        // One location in the code is one fault, however many operations reach it.
        let key = if fault.is_located { fault.title.clone() } else { finding.family };
        let first = record.faults.entry(key).or_insert(fault);
        first.seconds = first.seconds.min(finding.found_after);
    }
    for path in children(out.into()) {
        if !keep_all && !KEPT_FILES.iter().any(|name| path.ends_with(name)) {
            let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
        }
    }
    let bytes =
        fs::read(out.join("summary.json")).map_err(|error| format!("spanfuzz left no summary: {error}"))?;
    let summary: Summary = serde_json::from_slice(&bytes)?;
    record.requests = Some(summary.requests);
    record.corpus = Some(summary.corpus);
    Ok(())
}

fn to_fault(finding: &Finding) -> Fault {
    let response =
        finding.steps.last().map(|step| format!("{} {} {}", step.operation, step.status, step.response));
    let symptom = Some(response.unwrap_or_default().replace(char::is_numeric, ""));
    let title = match &finding.location {
        Some(location) => format!("{} at {}", finding.kind, Location { is_guess: false, ..location.clone() }),
        None => format!("{} in {}: {}", finding.kind, finding.operation, finding.headline()),
    };
    Fault { title, seconds: finding.found_after, symptom, is_located: finding.location.is_some() }
}

/// Returns the number in the last match of `pattern` in a tool's output.
pub fn count_requests(pattern: &Pattern, output: &[u8]) -> Option<u64> {
    pattern.matches(output).last()?.text.replace(',', "").trim().parse().ok()
}
