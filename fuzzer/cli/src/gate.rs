//! Makes a gate of the settings, and gives its verdict on a run.

use std::io::Read;
use std::path::Path;

use spanfuzz_gate::{Baseline, Gate};
use spanfuzz_observation::text::{grouped, one_line};
use spanfuzz_observation::{Finding, Severity};
use spanfuzz_supervisor::Ending;

use crate::failure::Failure;
use crate::settings::Settings;
use crate::terminal::{count, say};

const MAX_SIZE: u64 = 16 << 20;

/// The reports have the rest.
const LISTED: usize = 50;

impl Settings {
    pub fn gate(&self) -> Result<Gate, Failure> {
        if self.fail_on == Some(Severity::Note) {
            return Err(Failure::input("a note fails no run\nGive --fail-on low, medium, high or critical."));
        }
        let share = self.require_success.as_deref().map(str::parse).transpose();
        Ok(Gate {
            baseline: self.baseline.as_deref().map(read_baseline).transpose()?.unwrap_or_default(),
            fail_on: self.fail_on,
            require_success: share.map_err(|why| Failure::input(format!("--require-success: {why}")))?,
        })
    }
}

pub fn read_baseline(path: &Path) -> Result<Baseline, Failure> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
    let fix = "Make it with `spanfuzz baseline create`, after a run with no baseline.";
    if read.map_err(|error| Failure::input(format!("cannot read {name}: {error}\n{fix}")))? as u64 > MAX_SIZE
    {
        return Err(Failure::input(format!("{name} is over {MAX_SIZE} bytes")));
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Failure::input(format!("{name} is not UTF-8\nSave the file as UTF-8.")))?;
    text.parse().map_err(|error| Failure::input(format!("{name}:{error}")))
}

/// Returns whether the run fails. It is silent where no gate is set, since the closing summary then says it all.
pub fn verdict(gate: &Gate, Ending { summary, findings, .. }: &Ending) -> bool {
    let findings = Finding::ranked(findings);
    let entries = gate.baseline.entries_of(&findings);
    let failing: Vec<_> = findings.iter().zip(entries).filter(|(it, _)| gate.is_failed_by(it)).collect();
    let fails = !failing.is_empty() || summary.gate.shortfall.is_some();
    if gate.baseline.entries().is_empty() && gate.fail_on.is_none() && gate.require_success.is_none() {
        return fails;
    }

    let known = findings.iter().filter(|finding| finding.known.is_some()).count();
    let mut tally = vec![count(failing.len(), "new finding"), format!("{} known", grouped(known))];
    let lesser = grouped(findings.len() - known - failing.len());
    tally.extend(gate.fail_on.map(|least| format!("{lesser} below {}", least.name())));
    let has_enough = summary.gate.shortfall.is_none();
    let share = gate.require_success.filter(|_| has_enough);
    tally.extend(share.map(|share| format!("at least {share} of the operations succeeded")));
    say!("\n{}: {}", if fails { "FAILED" } else { "PASSED" }, tally.join(", "));

    for (finding, entry) in failing.iter().take(LISTED) {
        say!("  {}  {}: {}", one_line(&finding.id), finding.title(), finding.headline());
        if let Some(last) = entry.and_then(|entry| entry.expires.as_ref()) {
            say!("    its entry in the baseline expired after {last}");
        }
    }
    if failing.len() > LISTED {
        say!("  and {} more", grouped(failing.len() - LISTED));
    }
    let mut lines = summary.gate.shortfall.iter().flat_map(|shortfall| shortfall.lines());
    lines.next().inspect(|figures| say!("  {figures}:"));
    lines.by_ref().take(LISTED).for_each(|line| say!("    {line}"));
    lines.next().inspect(|_| say!("    and more, listed in the report"));
    fails
}
