//! Replays a stored finding, and decides whether it fails, passes or cannot be judged.
//!
//! A finding fails only if the same fault shows, and passes only if its failing step was reached.
//!
//! - `same_fault` recognises the fault in a response where its ID cannot be compared.
//! - `reach` decides whether the run got as far as the fault.
//! - `masked` puts back the secrets that were taken out of the steps.
//! - `control` sends requests that are known to succeed, where a status alone does not tell.

mod control;
mod masked;
mod reach;
mod same_fault;

use std::time::Duration;

use spanfuzz_executor::{Execute, Executor, Setup};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::{Exchange, Finding, FindingKind, Observation, Severity};
use spanfuzz_oracle::{Fault, Oracles};
use spanfuzz_session::is_second_user;

pub use self::control::Controls;
use self::control::Health;
use self::reach::Attempt;

/// A service that crashes may respond first, and then take this long to close its port.
const SHUTDOWN_TIME: Duration = Duration::from_millis(300);

const SYSTEM_IS_DOWN: &str =
    "requests that are known to succeed fail too\nReplay it when the system is healthy.";

/// The texts are not redacted.
pub enum Verdict {
    /// The same fault shows, with this evidence.
    Fails(String),
    /// The failing step was reached, and has this other fault, which may hide the first.
    FailsDifferently(String),
    Passes,
    /// The same fault shows, but a `[[silence]]` rule matches it.
    Silenced,
    /// The first line of the text is the reason, and the second is the fix.
    Inconclusive(String),
}

pub struct Replay {
    pub run: Observation,
    pub verdict: Verdict,
    /// The finding's fault as the oracles see it in this run.
    pub(crate) fault: Option<Fault>,
}

pub struct Replayer<'a> {
    pub executor: &'a Executor,
    pub setup: &'a Setup,
    pub oracles: &'a Oracles,
    pub controls: &'a Controls,
}

impl Replayer<'_> {
    /// Returns a sort key that puts last the findings that may leave the service stuck or dead.
    pub fn order(finding: &Finding) -> impl Ord + use<> {
        (finding.kind == FindingKind::Death, finding.kind == FindingKind::Hang)
    }

    pub async fn replay(&self, finding: &Finding, sequence: &Sequence) -> Replay {
        if let Err(why) = self.check_second_user(sequence).and_then(|()| self.check_pins(finding)) {
            return Replay { run: Observation::default(), verdict: Verdict::Inconclusive(why), fault: None };
        }
        // These faults cannot be told from an outage afterwards, because their own steps may cause one.
        let mut health = None;
        if finding.location.is_none() || matches!(finding.kind, FindingKind::Hang | FindingKind::Death) {
            health = Some(self.controls.health(self.executor, finding).await);
        }
        let sequence = &mut self.executor.redactor().restore(sequence);
        let run = match self.restore_operands(finding, sequence).await {
            Some(run) => run,
            None => self.send(finding, sequence).await,
        };
        let faults = self.oracles.all_faults(&run, &self.executor.agents().edges().borrow());
        let fault = faults.iter().find(|fault| is_same(fault, finding)).cloned();
        let attempt = Attempt::new(finding, sequence, &run);
        let verdict = match self.judge(&attempt, &faults, health).await {
            Ok(verdict @ (Verdict::Fails(_) | Verdict::Silenced)) => Ok(verdict),
            other => self.check_placeholders(finding, sequence).and(other),
        };
        Replay { run, verdict: verdict.unwrap_or_else(Verdict::Inconclusive), fault }
    }

    fn check_second_user(&self, sequence: &Sequence) -> Result<(), String> {
        if self.setup.session.auth.second.is_none() && sequence.steps.iter().any(is_second_user) {
            return Err("a step needs the second user\nGive that user's credentials in [auth.second].".into());
        }
        Ok(())
    }

    /// A service that has just started may time out on its first requests, which leaves the failing step without its
    /// state. So the sequence is sent again if an earlier step newly fails.
    async fn send(&self, finding: &Finding, sequence: &Sequence) -> Observation {
        let run = self.executor.execute(sequence).await;
        if Attempt::new(finding, sequence, &run).has_new_failure() && !run.cut_short {
            return self.executor.execute(sequence).await;
        }
        run
    }

    /// The error says why the replay is inconclusive.
    async fn judge(
        &self,
        attempt: &Attempt<'_>,
        faults: &[Fault],
        health: Option<Health>,
    ) -> Result<Verdict, String> {
        let Attempt { finding, run, .. } = *attempt;
        let last = attempt.failing_exchange();
        let other = last.and_then(|last| self.other_fault(finding, faults, last));

        let same = faults.iter().find(|fault| is_same(fault, finding));
        let evidence = match same {
            Some(fault) if self.oracles.silences(fault) => return Ok(Verdict::Silenced),
            Some(fault) => Some(fault.message.clone()),
            None => last.and_then(|last| self.evidence_in_response(finding, last, other)),
        };
        // During an outage, every response looks like a generic error or a hang. A place in the code is specific.
        if same.is_none_or(|fault| fault.location.is_none()) && self.is_down(attempt, health).await {
            return Err(SYSTEM_IS_DOWN.into());
        }
        if let Some(evidence) = evidence {
            return Ok(Verdict::Fails(evidence));
        }
        if finding.kind == FindingKind::Death && !run.exchanges.is_empty() && self.has_died().await {
            return Ok(Verdict::Fails("the service died".into()));
        }
        self.executor.check_reachable().await.map_err(|error| error.to_string())?;

        let last = attempt.check_steps(self)?;
        if let Some(fault) = other {
            return Ok(Verdict::FailsDifferently(format!("{}: {}", fault.kind, fault.message)));
        }
        if run.cut_short {
            return Err("a service or its agent went down during the replay\nReplay it again.".into());
        }
        attempt.check_last_status(self, last).await?;
        self.oracles.check_replayable(finding)?;
        attempt.check_agents(self, last)?;
        Ok(Verdict::Passes)
    }

    /// Whether no step was handled, and other requests fail too. `earlier` is the health before the steps were sent.
    async fn is_down(&self, attempt: &Attempt<'_>, earlier: Option<Health>) -> bool {
        let exchanges = &attempt.run.exchanges;
        if exchanges.is_empty() || exchanges.iter().any(|exchange| was_handled(exchange.status())) {
            return false;
        }
        let health = match earlier {
            Some(health) => health,
            None => self.controls.health(self.executor, attempt.finding).await,
        };
        health == Health::Failing || attempt.has_new_failure()
    }

    /// Returns a fault of the failing step that could stand in the place of the finding's.
    fn other_fault<'f>(&self, finding: &Finding, faults: &'f [Fault], last: &Exchange) -> Option<&'f Fault> {
        faults.iter().find(|fault| {
            fault.step == last.step.id
                && fault.severity > Severity::Note
                && (fault.kind.is_failure() || fault.kind == finding.kind)
                && !self.oracles.silences(fault)
        })
    }

    async fn has_died(&self) -> bool {
        tokio::time::sleep(SHUTDOWN_TIME).await;
        self.executor.probe_targets().await.is_err() || !self.executor.agents().lost().is_empty()
    }
}

/// Returns the services whose agents reported on the failing step when it was found.
pub(crate) fn traced_services(finding: &Finding) -> impl Iterator<Item = &str> {
    finding.calls.iter().map(|call| &*call.service).filter(|name| !name.is_empty())
}

/// A fault's ID changes when its lines move, but its fingerprint does not.
fn is_same(fault: &Fault, finding: &Finding) -> bool {
    fault.is(finding)
        || (fault.resembles(finding)
            && format!("{:016x}", fault.signature.fingerprint) == finding.fingerprint)
}
