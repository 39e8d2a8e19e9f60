//! Holds the run to its gate, so that the reports say what the exit code does.

use spanfuzz_api::UNLISTED;
use spanfuzz_gate::Success;
use spanfuzz_observation::Finding;
use spanfuzz_store::Error;

use super::Coordinator;

impl Coordinator<'_> {
    /// The reason that the baseline gives for a finding that is about to be filed.
    pub(super) fn reason_for(&self, finding: &Finding) -> Option<String> {
        let others = self.findings.open().filter(|other| other.id != finding.id);
        let open: Vec<_> = others.chain([finding]).collect();
        finding.is_open().then(|| self.gate.reasons(&open).pop()?).flatten()
    }

    /// A later finding may fit an entry better, and an earlier run or another box may have had another baseline.
    pub(super) fn mark_known(&mut self) -> Result<(), Error> {
        let open: Vec<_> = self.findings.open().collect();
        let marks = self.gate.reasons(&open).into_iter().zip(open);
        let changed = marks.filter(|(known, finding)| *known != finding.known);
        for (known, id) in changed.map(|(known, finding)| (known, finding.id.clone())).collect::<Vec<_>>() {
            if let Some(finding) = self.findings.get_mut(&id) {
                finding.known = known;
                self.folder.amend_finding(finding)?;
            }
        }
        Ok(())
    }

    pub(super) fn judge_success(&mut self) {
        let plan = self.plan;
        let shortfall = self.gate.require_success.and_then(|share| {
            let described = plan.descriptions.iter().flat_map(|description| description.operations());
            let seeded = plan.seeds.iter().flat_map(|seed| &seed.steps).map(|step| &*step.operation);
            let counts = |name: &str| name != UNLISTED && !plan.setup.never_sends(name);
            Success::of(&self.resumed, &self.summary, described.chain(seeded), counts).shortfall(share)
        });
        self.summary.gate.shortfall = shortfall;
    }
}
