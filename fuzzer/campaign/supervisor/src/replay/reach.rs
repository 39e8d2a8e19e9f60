//! Decides whether a replay got as far as the finding's fault. Each check returns an error with the reason why it did
//! not, and the fix on a second line.

use spanfuzz_api::shape::identifies_no_object;
use spanfuzz_ir::http::{succeeded, was_handled};
use spanfuzz_ir::{Descend, MASK, Mark, Part, ProtocolId, Sequence, StatusClass, Step, Text, Value};
use spanfuzz_observation::text::status_text;
use spanfuzz_observation::{Exchange, Finding, FindingKind, FindingStep, Observation};
use spanfuzz_session::is_second_user;

use super::control::{ControlResult, Health, is_accepted};
use super::{Replayer, SYSTEM_IS_DOWN, traced_services};

const CHECK_CREDENTIALS: &str = "Check the credentials in --header or [auth].";

/// One run of a finding's sequence, beside the run that found it.
pub(super) struct Attempt<'a> {
    pub finding: &'a Finding,
    pub run: &'a Observation,
    /// The last of these is the failing step.
    steps: Vec<StepPair<'a>>,
}

struct StepPair<'a> {
    then: &'a FindingStep,
    planned: Option<&'a Step>,
    now: Option<&'a Exchange>,
}

impl<'a> Attempt<'a> {
    pub fn new(finding: &'a Finding, sequence: &'a Sequence, run: &'a Observation) -> Self {
        let pair = |(then, planned): (_, Option<&'a Step>)| StepPair {
            then,
            planned,
            now: planned.and_then(|step| run.exchange(step.id)),
        };
        Self { finding, run, steps: finding.with_steps_of(sequence).map(pair).collect() }
    }

    pub fn failing_exchange(&self) -> Option<&'a Exchange> {
        self.steps.last()?.now
    }

    /// Whether an earlier step, which used to be handled, got a 5xx or no response.
    pub fn has_new_failure(&self) -> bool {
        self.steps.iter().rev().skip(1).any(|step| {
            was_handled(step.then.status) && step.now.is_some_and(|now| !was_handled(now.status()))
        })
    }

    /// Checks that every step was sent as it was then, that those which succeeded still do, and that the failing step
    /// was not turned away for its login or the load. Returns its exchange.
    pub fn check_steps(&self, replayer: &Replayer) -> Result<&'a Exchange, String> {
        for (number, StepPair { then, planned, now }) in (1..).zip(&self.steps) {
            let name = format!("step {number}, {},", then.operation);
            let (Some(planned), Some(now)) = (planned, now) else {
                return Err(format!("{name} was not sent\n{}", self.how_to_send(replayer)));
            };
            // The guard replaces the IDs of other people's objects, so the step may have missed the faulty one.
            if now.step.request != planned.request
                && (self.finding.needs_disposable == Some(true) || !now.succeeded())
            {
                return Err(format!("{name} was changed by the guard\n{}", self.how_to_send(replayer)));
            }
            if self.lacks_a_value(planned, then) {
                return Err(format!(
                    "{name} needs a value that an earlier response no longer has\nCheck --url and the system's data."
                ));
            }

            let is_last = number == self.steps.len();
            let is_turned_away = if is_last {
                is_blocked(now, then.status)
            } else {
                succeeded(then.status) && !is_accepted(now, then.status)
            };
            if is_turned_away && !self.is_checkers_fix(replayer, number, now) {
                let (status, old) = (now.outcome_text(0), status_text(then.status));
                return Err(format!("{name} got {status}, and {old} when it was found\n{}", advice(now)));
            }
        }
        self.failing_exchange().ok_or_else(|| "the finding has no steps\nFuzz again to find it anew.".into())
    }

    fn how_to_send(&self, replayer: &Replayer) -> &'static str {
        if replayer.setup.safety.disposable {
            "Check --include, --exclude and the rules."
        } else if self.finding.needs_disposable == Some(true) {
            "It was found with --disposable. Give that if the system's data may be changed."
        } else {
            "Check --include, --exclude and the rules. If the guard withholds it, give the campaign's --seeds, or --disposable."
        }
    }

    /// Whether a read fell back to a recorded value where it once had a live one.
    fn lacks_a_value(&self, step: &Step, then: &FindingStep) -> bool {
        let mut is_lacking = false;
        step.request.walk(|node, _| {
            if let Value::Marked(marked) = node
                && let Mark::Reference(reference) = &marked.mark
                && let Some(Exchange { response: Ok(response), .. }) = self.run.exchange(reference.step)
                && response.follow(&reference.hops).is_none()
            {
                let recorded = marked.value.to_text().to_string();
                is_lacking |= recorded != MASK && !then.wire.contains(&recorded);
            }
            Descend::Yes
        });
        is_lacking
    }

    /// A checker finds a request that should be rejected, so that rejection is the fix. The step that shows the
    /// request's effect may follow it.
    fn is_checkers_fix(&self, replayer: &Replayer, number: usize, now: &Exchange) -> bool {
        let kind = &self.finding.kind;
        let may_be_forbidden = if *kind == FindingKind::SecondUser {
            is_second_user(&now.step)
        } else {
            number == self.steps.len()
                || (*kind == FindingKind::WrongParent && number + 1 == self.steps.len())
        };
        replayer.oracles.is_check(kind)
            && *kind != FindingKind::Schema
            && number > 1
            && may_be_forbidden
            && matches!(now.status(), 403 | 404 | 410)
    }

    /// Checks that the failing step's new status is a response to its input. A rejection may be the fix, but a
    /// service also rejects requests to a route that has moved, or for an object that is gone.
    pub async fn check_last_status(&self, replayer: &Replayer<'_>, last: &Exchange) -> Result<(), String> {
        let status = last.status();
        let is_unchanged =
            was_handled(status) && self.steps.last().is_some_and(|it| it.then.status == status);
        if StatusClass::Success.contains(status)
            || is_unchanged
            || self.is_checkers_fix(replayer, self.steps.len(), last)
        {
            return Ok(());
        }
        let got = format!("{} got {}", last.step.operation, last.outcome_text(0));
        if last.timed_out()
            || (!was_handled(status) && !last.request.malformed && !matches!(status, 501 | 505))
        {
            return Err(format!("{got}\n{}", advice(last)));
        }
        // A malformed request is rejected by closing its connection.
        let rejects_input = matches!(status, 0 | 400 | 406 | 409 | 411..=417 | 422 | 431);
        match replayer.controls.send(replayer.executor, &last.step.operation).await {
            ControlResult::Passed(control)
                if matches!(status, 404 | 410) && names_stored_object(last, &control) =>
            {
                Err(format!(
                    "{got}, so the object that it names may be gone\nReplay it where that object exists."
                ))
            }
            ControlResult::Passed(_) => Ok(()),
            ControlResult::Failed => Err(format!(
                "{got}, and a request of it that is known to succeed fails too\n{}",
                advice(last)
            )),
            ControlResult::Unavailable if !rejects_input => Err(format!(
                "{got}, which does not show whether the fault was reached\nGive --seeds with a request of it that succeeds."
            )),
            ControlResult::Unavailable if self.run.exchanges.iter().any(Exchange::succeeded) => Ok(()),
            ControlResult::Unavailable => {
                match replayer.controls.health(replayer.executor, self.finding).await {
                    Health::Failing | Health::Rejecting => Err(SYSTEM_IS_DOWN.into()),
                    Health::Unknown | Health::Healthy => Ok(()),
                }
            }
        }
    }

    /// Checks that the agents would have reported the fault, if no response shows it.
    pub fn check_agents(&self, replayer: &Replayer, last: &Exchange) -> Result<(), String> {
        let finding = self.finding;
        if !needs_agent(finding) {
            return Ok(());
        }
        let peers = replayer.executor.agents().peers();
        let mut needed: Vec<&str> = traced_services(finding).collect();
        if finding.kind != FindingKind::Inconsistency && needed.contains(&&*finding.service) {
            needed = vec![&finding.service];
        }
        let missing = needed.into_iter().find(|service| peers.iter().all(|peer| peer.service != *service));
        if missing.is_some() || peers.is_empty() {
            let service = missing.unwrap_or(&finding.service);
            return Err(format!("only the agent of {service} can see the fault\nGive it with --agent."));
        }
        if last.trace.spans.is_empty() || !self.run.exchanges.iter().all(|it| it.trace.is_complete()) {
            return Err("only an agent can see the fault, and its report did not arrive\nCheck the set-up with `spanfuzz doctor`.".into());
        }
        Ok(())
    }
}

/// Whether a request was turned away because of its login or the state of the system, whatever its input.
fn is_blocked(now: &Exchange, then: u16) -> bool {
    match now.status() {
        401 | 403 | 407 | 502 | 504 => now.status() != then,
        408 | 429 | 503 => true,
        _ => false,
    }
}

fn advice(now: &Exchange) -> &'static str {
    match now.status() {
        300..=399 | 401 | 403 | 407 => CHECK_CREDENTIALS,
        0 | 408 | 429 | 500.. => "Replay it when the system is healthy.",
        _ => "Check --url and the system's data.",
    }
}

/// Whether the fault was seen inside a service, and not in the response to the client.
fn needs_agent(finding: &Finding) -> bool {
    use FindingKind::*;
    let was_hidden = finding.steps.last().is_some_and(|step| was_handled(step.status));
    match finding.kind {
        ErrorLog | FatalLog | FailedCall => true,
        Panic | ServerError | Hang | Dropped => was_hidden,
        Death | ErrorCode | Inconsistency => finding.calls.len() > 1,
        Custom(_) => !finding.calls.is_empty(),
        Slow | UseAfterDelete | RefusedWrite | WrongParent | SecondUser | Schema => false,
    }
}

/// Whether a step may name an object that neither its own sequence has created nor the control has found.
fn names_stored_object(last: &Exchange, control: &Exchange) -> bool {
    let part = if last.step.protocol == ProtocolId::Http { Part::Path } else { Part::Body };
    let [literal, sent, found] =
        [&last.step.request, &last.bound, &control.bound].map(|it| constants(it, part));
    let has_digit = |text: &Text| text.iter().any(u8::is_ascii_digit);
    // Where real IDs have digits, a mere word is bad input.
    let ids_have_digits = found.iter().filter(|text| !sent.contains(text)).all(has_digit);
    literal.iter().any(|text| {
        !found.contains(text) && !identifies_no_object(text) && (has_digit(text) || !ids_have_digits)
    })
}

/// Returns the values in a part of a request that are neither taken from a response nor generated.
fn constants(request: &Value, part: Part) -> Vec<Text> {
    let mut found = Vec::new();
    part.of(request).unwrap_or(&Value::Null).walk(|node, _| {
        if matches!(node.outer_mark(), Some(Mark::Reference(_) | Mark::Fresh)) {
            return Descend::No;
        }
        if matches!(node, Value::Text(_) | Value::Integer(_) | Value::Number(_)) {
            found.push(node.to_text());
        }
        Descend::Yes
    });
    found
}
