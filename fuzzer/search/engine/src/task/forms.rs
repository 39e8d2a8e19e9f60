//! Gives the values of a step the forms that its parsers and validators require.
//!
//! A validator reports all its objections at once, and no edge is new until the last is met. So each value that meets
//! one is kept for the tries at the others.

use ahash::AHashSet;
use spanfuzz_ir::{Sequence, Value};
use spanfuzz_mutate::form::Form;
use spanfuzz_mutate::{Site, sites};
use spanfuzz_observation::{Exchange, Requirement};

use super::analysis::QueuedExecutor;
use super::comparisons::run_with;
use super::sonar::sent_value;
use crate::context::TaskContext;

/// The most runs for one step.
const MAX_RUNS: usize = 64;

pub fn requirements(exchange: &Exchange) -> impl Iterator<Item = &Requirement> {
    exchange.trace.spans.iter().flat_map(|span| &span.requirements)
}

/// Remembers the forms that were required of this value, for havoc.
pub fn learn_forms(context: &TaskContext, site: &Site, value: &Value, exchange: &Exchange) {
    for requirement in requirements(exchange).filter(|it| *it.value == *value.bytes()) {
        if let Some(form) = Form::of(requirement, value) {
            context.knowledge.borrow_mut().requirements.add_form(site.field, &requirement.expected, form);
        }
    }
}

/// A requirement that a value may have failed.
struct Objection {
    site: Site,
    sent: Value,
    requirement: Requirement,
    form: Form,
}

fn objections(sequence: &Sequence, position: usize, exchange: &Exchange) -> Vec<Objection> {
    let mut found = Vec::new();
    for site in sites(sequence).into_iter().filter(|site| site.step == position) {
        let Some(sent) = sent_value(sequence, &site, exchange) else { continue };
        for requirement in requirements(exchange) {
            if let Some(form) = Form::of(requirement, sent) {
                found.push(Objection {
                    site: site.clone(),
                    sent: sent.clone(),
                    requirement: requirement.clone(),
                    form,
                });
            }
        }
    }
    found
}

/// `exchange` is the step's, in a run of the sequence that asked for comparisons.
pub async fn fit_forms(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    position: usize,
    exchange: &Exchange,
) -> Option<()> {
    let key = |it: &Objection| (it.site.path.clone(), it.requirement.expected.clone());
    let first: Vec<_> = objections(sequence, position, exchange)
        .iter()
        .map(|it| (it.site.field, it.requirement.expected.clone()))
        .collect();
    if first.is_empty() || !context.try_attempt(("forms", first, exchange.status()), 2) {
        return None;
    }
    let (mut sequence, mut current) = (sequence.clone(), exchange.clone());
    let (mut tried, mut runs) = (AHashSet::new(), 0);
    while runs < MAX_RUNS {
        let untried = objections(&sequence, position, &current).into_iter().find(|it| tried.insert(key(it)));
        let Objection { site, sent, requirement, form } = untried?;
        // Most patterns that an accepted request fails are for escaping or routing, so each is tried once in a field.
        if current.succeeded() && !context.try_attempt(("form", site.field, &requirement.expected), 1) {
            continue;
        }
        let values = form.fitting(&sent, &requirement.value, &mut context.rng.borrow_mut());
        for value in values.into_iter().filter(|value| *value != sent) {
            runs += 1;
            let run = run_with(executor, &sequence, &site, &value).await;
            let next = run.exchange(current.step.id)?;
            let count =
                |exchange| requirements(exchange).filter(|it| it.expected == requirement.expected).count();
            let is_same_value =
                |it: &&Requirement| it.expected == requirement.expected && it.value == requirement.value;
            let is_rejected_again = requirements(next)
                .any(|it| it.expected == requirement.expected && *it.value == *value.bytes());
            if is_rejected_again {
                continue;
            }
            // Two fields may share a form, or a value.
            let is_met = count(next) < count(&current) || !requirements(next).any(|it| is_same_value(&it));
            let is_not_newly_rejected = next.succeeded() || !current.succeeded();
            let has_effect = next.path_hash() != current.path_hash() || !next.succeeded();
            if is_met && has_effect && is_not_newly_rejected {
                context.knowledge.borrow_mut().requirements.add_form(site.field, &requirement.expected, form);
                if !current.succeeded() {
                    site.put(&mut sequence, value);
                    current = next.clone();
                }
            }
            break;
        }
    }
    Some(())
}
