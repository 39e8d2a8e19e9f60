//! Sends a stored finding again, and says whether it still fails.

use std::time::Duration;

use spanfuzz_executor::{Error, Execute, Executor, Setup};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::{Exchange, Finding, Observation, Severity};
use spanfuzz_oracle::{Fault, Oracles, kind, time_limit_in};
use spanfuzz_session::is_second_users;

/// A service that dies may still answer first, and take this long to close its port.
const DYING: Duration = Duration::from_millis(300);

pub enum Verdict {
    Fails(String),
    Passes,
    Silenced,
    /// Nothing showed, but only an agent could have seen it.
    Unseen,
    /// It could not be judged, for this reason. The second line is the fix.
    Untried(String),
}

pub struct Replayer<'a> {
    pub system: &'a Executor,
    pub setup: &'a Setup,
    pub oracles: &'a Oracles,
}

impl Replayer<'_> {
    /// What may leave the service stuck or dead goes last.
    pub fn order(finding: &Finding) -> impl Ord + use<> {
        (finding.kind == kind::DEATH, finding.kind == kind::HANG)
    }

    /// A service that has just started may time out on its first requests, and the failing step then lacks its
    /// state. So a run in which an earlier step newly fails is sent once more.
    pub async fn send(&self, finding: &Finding, sequence: &Sequence) -> Observation {
        let run = self.system.execute(sequence).await;
        let mut earlier =
            run.exchanges.iter().zip(&finding.steps).take(finding.steps.len().saturating_sub(1));
        let stumbled = earlier.any(|(now, then)| was_handled(then.status) && !was_handled(now.status()));
        if stumbled && !run.cut_short { self.system.execute(sequence).await } else { run }
    }

    /// The finding's fault as this run shows it, or one like it.
    pub(crate) fn fault(&self, finding: &Finding, run: &Observation) -> Option<Fault> {
        let faults = self.oracles.all_faults(run, &self.system.agents().edges().borrow());
        let same = faults.iter().find(|fault| format!("{:016x}", fault.id) == finding.id);
        same.or_else(|| faults.iter().find(|fault| is_like(fault, finding))).cloned()
    }

    pub async fn judge(
        &self,
        finding: &Finding,
        sequence: &Sequence,
        run: &Observation,
    ) -> Result<Verdict, Error> {
        let system = self.system;
        if self.setup.session.auth.second.is_none() && sequence.steps.iter().any(is_second_users) {
            return Ok(Verdict::Untried(
                "a step of the second user's was not sent\nGive that user's credentials in [auth.second]."
                    .into(),
            ));
        }
        if let Some(fault) = self.fault(finding, run) {
            let is_silenced = self.oracles.silences(&fault);
            return Ok(if is_silenced { Verdict::Silenced } else { Verdict::Fails(fault.message) });
        }
        let last = run.exchanges.iter().rfind(|exchange| *exchange.step.operation == finding.operation);
        if let Some(evidence) = last.and_then(|last| shows_again(last, finding)) {
            return Ok(Verdict::Fails(evidence));
        }
        if finding.kind == kind::DEATH && !run.exchanges.is_empty() {
            tokio::time::sleep(DYING).await;
            if system.knock().await.is_err() || !system.agents().lost().is_empty() {
                return Ok(Verdict::Fails("the service died".into()));
            }
        }
        system.reach().await?;

        let family = u64::from_str_radix(&finding.family, 16).unwrap_or_default();
        let was_inside = matches!(&*finding.kind, kind::ERROR_LOG | kind::FATAL_LOG | kind::FAILED_CALL)
            || finding.steps.last().is_some_and(|step| step.status != finding.status)
            || finding.kind == kind::PANIC && was_handled(finding.status)
            || matches!(&*finding.kind, kind::ERROR_CODE | kind::INCONSISTENCY) && finding.calls.len() > 1;
        Ok(if last.is_none() {
            Verdict::Untried(format!("{} was not sent\nCheck --exclude and the rules.", finding.operation))
        } else if finding.kind == kind::SCHEMA && self.oracles.checks().lack_a_description() {
            Verdict::Untried("its API description is not given\nGive it with --seeds.".into())
        } else if !self.oracles.can_find(&finding.kind, family) {
            Verdict::Untried(
                "the rule that found it is not given\nGive the campaign's spanfuzz.toml with --config."
                    .into(),
            )
        } else if was_inside && self.setup.agents.addresses.is_empty() {
            Verdict::Unseen
        } else {
            Verdict::Passes
        })
    }
}

/// A fault gets another ID when its lines move, or when other agents watch it.
fn is_like(fault: &Fault, finding: &Finding) -> bool {
    let file = finding.location.as_ref().map(|location| &location.file);
    let is_alike = match fault.kind {
        kind::ERROR_CODE | kind::INCONSISTENCY => format!("{:016x}", fault.family) == finding.family,
        kind::ERROR_LOG => {
            finding.kind == kind::ERROR_LOG
                && fault.location.as_ref().map(|(file, _)| file) == file
                && fault.message.split(' ').take(2).eq(finding.message.split(' ').take(2))
        }
        other => kind::is_failure(other) && kind::is_failure(&finding.kind),
    };
    is_alike && *fault.operation == finding.operation && fault.severity > Severity::Note
}

/// What the failing step's answer shows by itself, whatever limits and agents this command was given.
fn shows_again(last: &Exchange, finding: &Finding) -> Option<String> {
    let is_slow = time_limit_in(&finding.message).is_some_and(|limit| last.took > limit);
    let is_unanswered = last.answer.is_err() && !last.request.malformed;
    let is_as_before =
        last.status() >= 500 && finding.steps.last().is_some_and(|step| step.status == last.status());
    let took = || format!("the answer took {} ms", last.took.as_millis());
    (is_unanswered || is_as_before).then(|| last.outcome_text(2000)).or(is_slow.then(took))
}
