//! Recognises a finding's fault in the failing step's response.
//!
//! A fault's ID depends on which services have an agent and on the time limits, so a replay with other settings cannot
//! rely on it.

use std::collections::BTreeSet;

use spanfuzz_ir::StatusClass;
use spanfuzz_observation::text::error_words;
use spanfuzz_observation::{Exchange, Finding, FindingKind};
use spanfuzz_oracle::Fault;

use super::{Replayer, traced_services};

const MAX_EVIDENCE_BYTES: usize = 2000;

impl Replayer<'_> {
    /// `other` is the fault that the oracles see in the step, under another ID than the finding's.
    pub(super) fn evidence_in_response(
        &self,
        finding: &Finding,
        last: &Exchange,
        other: Option<&Fault>,
    ) -> Option<String> {
        if let Some(limit) = finding.time_limit()
            && last.took > limit
        {
            return Some(format!("the response took {} ms", last.took.as_millis()));
        }
        let then = finding.steps.last()?;
        let is_comparable = other.is_some() && self.has_the_same_agents(finding, last);
        if then.status != last.status() || (is_comparable && !finding.calls.is_empty()) {
            return None;
        }
        let is_same = match &last.response {
            // Whether a service has died shows at its port.
            Err(_) => {
                last.was_dropped()
                    && !last.request.malformed
                    && !matches!(finding.kind, FindingKind::Hang | FindingKind::Death)
            }
            Ok(response)
                if matches!(
                    StatusClass::of(then.status),
                    StatusClass::ServerError | StatusClass::Unknown
                ) =>
            {
                let body = response.body.to_string();
                let old = error_words(&then.response, &then.wire);
                if is_comparable && !then.response.is_empty() {
                    old == error_words(&body, &last.request.wire_for(last.step.protocol))
                } else {
                    // A few of the words may be random, as in a request ID.
                    4 * old.iter().filter(|word| body.contains(**word)).count() >= 3 * old.len()
                }
            }
            Ok(_) => false,
        };
        is_same.then(|| last.outcome_text(MAX_EVIDENCE_BYTES))
    }

    fn has_the_same_agents(&self, finding: &Finding, last: &Exchange) -> bool {
        let edges = self.executor.agents().edges().borrow();
        let now: BTreeSet<&str> = last.trace.spans.iter().map(|span| &**edges.name(span.service)).collect();
        now == traced_services(finding).collect()
    }
}
