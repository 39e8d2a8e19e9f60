//! Replays a stored finding, and decides whether it still fails.

use std::time::Duration;

use spanfuzz_executor::{Error, Execute, Executor, Setup};
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Sequence, StatusClass};
use spanfuzz_observation::{Exchange, Finding, FindingKind, Observation};
use spanfuzz_oracle::{Fault, Oracles};
use spanfuzz_session::is_second_user;

/// A service that crashes may respond first, and then take this long to close its port.
const SHUTDOWN_TIME: Duration = Duration::from_millis(300);

pub enum Verdict {
    Fails(String),
    Passes,
    Silenced,
    /// The fault did not show, but it is only visible to an agent, and none is connected.
    NeedsAgent,
    /// The replay could not be judged. The first line of the text is the reason, and the second is the fix.
    Inconclusive(String),
}

pub struct Replayer<'a> {
    pub executor: &'a Executor,
    pub setup: &'a Setup,
    pub oracles: &'a Oracles,
}

impl Replayer<'_> {
    /// Returns a sort key that puts last the findings that may leave the service stuck or dead.
    pub fn order(finding: &Finding) -> impl Ord + use<> {
        (finding.kind == FindingKind::Death, finding.kind == FindingKind::Hang)
    }

    /// Sends the finding's sequence. A service that has just started may time out on its first requests, which
    /// leaves the failing step without its state. So the sequence is sent again if an earlier step newly fails.
    pub async fn send(&self, finding: &Finding, sequence: &Sequence) -> Observation {
        let run = self.executor.execute(sequence).await;
        let mut earlier =
            run.exchanges.iter().zip(&finding.steps).take(finding.steps.len().saturating_sub(1));
        let has_new_failure =
            earlier.any(|(now, then)| was_handled(then.status) && !was_handled(now.status()));
        if has_new_failure && !run.cut_short { self.executor.execute(sequence).await } else { run }
    }

    /// Returns the fault in this run that has the finding's ID, or else a similar one.
    pub(crate) fn matching_fault(&self, finding: &Finding, run: &Observation) -> Option<Fault> {
        let faults = self.oracles.all_faults(run, &self.executor.agents().edges().borrow());
        let same = faults.iter().find(|fault| fault.is(finding));
        same.or_else(|| faults.iter().find(|fault| fault.resembles(finding))).cloned()
    }

    pub async fn judge(
        &self,
        finding: &Finding,
        sequence: &Sequence,
        run: &Observation,
    ) -> Result<Verdict, Error> {
        if self.setup.session.auth.second.is_none() && sequence.steps.iter().any(is_second_user) {
            return Ok(Verdict::Inconclusive(
                "a step that needs the second user was not sent\nGive that user's credentials in [auth.second]."
                    .into(),
            ));
        }
        if let Some(fault) = self.matching_fault(finding, run) {
            let is_silenced = self.oracles.silences(&fault);
            return Ok(if is_silenced { Verdict::Silenced } else { Verdict::Fails(fault.message) });
        }
        let last = run.exchanges.iter().rfind(|exchange| *exchange.step.operation == finding.operation);
        if let Some(evidence) = last.and_then(|last| evidence_in_response(last, finding)) {
            return Ok(Verdict::Fails(evidence));
        }
        if finding.kind == FindingKind::Death && !run.exchanges.is_empty() {
            tokio::time::sleep(SHUTDOWN_TIME).await;
            if self.executor.probe_targets().await.is_err() || !self.executor.agents().lost().is_empty() {
                return Ok(Verdict::Fails("the service died".into()));
            }
        }
        self.executor.check_reachable().await?;

        Ok(if last.is_none() {
            Verdict::Inconclusive(format!(
                "{} was not sent\nCheck --exclude and the rules.",
                finding.operation
            ))
        } else if let Err(why) = self.oracles.check_replayable(finding) {
            Verdict::Inconclusive(why)
        } else if needs_agent(finding) && self.setup.agents.addresses.is_empty() {
            Verdict::NeedsAgent
        } else {
            Verdict::Passes
        })
    }
}

/// Returns whether the fault was seen inside a service, and not in the response to the client.
fn needs_agent(finding: &Finding) -> bool {
    use FindingKind::{ErrorCode, ErrorLog, FailedCall, FatalLog, Inconsistency, Panic};
    matches!(finding.kind, ErrorLog | FatalLog | FailedCall)
        || finding.steps.last().is_some_and(|step| step.status != finding.status)
        || (finding.kind == Panic && was_handled(finding.status))
        || (matches!(finding.kind, ErrorCode | Inconsistency) && finding.calls.len() > 1)
}

/// Looks for the fault in the failing step's response alone, whatever limits and agents are configured.
fn evidence_in_response(last: &Exchange, finding: &Finding) -> Option<String> {
    let has_no_response = last.response.is_err() && !last.request.malformed;
    let is_same_error =
        matches!(StatusClass::of(last.status()), StatusClass::ServerError | StatusClass::Unknown)
            && finding.steps.last().is_some_and(|step| step.status == last.status());
    if has_no_response || is_same_error {
        Some(last.outcome_text(2000))
    } else if finding.time_limit().is_some_and(|limit| last.took > limit) {
        Some(format!("the response took {} ms", last.took.as_millis()))
    } else {
        None
    }
}
