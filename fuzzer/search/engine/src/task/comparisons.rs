//! Reads what the services compare one value with, and sends the values that would change each outcome.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::{Sequence, StepId, Value};
use spanfuzz_mutate::sonar::{Guess, incremented, solve, substitute};
use spanfuzz_mutate::{Mutant, Site};
use spanfuzz_observation::{Comparison, ComparisonKind, Exchange, Observation};

use super::analysis::QueuedExecutor;
use crate::context::TaskContext;

pub const WITH_COMPARISONS: TraceFlags = TraceFlags { comparisons: true, payloads: false };

/// How often one value is tried for one comparison. The second time, the other fields may hold other values.
const MAX_ATTEMPTS: u8 = 2;

/// `seen` holds the comparisons of a run in which the site had the value `sent`.
pub async fn solve_site(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    site: &Site,
    sent: &Value,
    seen: &[Comparison],
) {
    let comparisons_with = async |value: &Value| {
        let mutant = Mutant { value_to_learn: None, ..Mutant::with(sequence, site, value.clone()) };
        from_step(&executor.run_mutant(mutant, WITH_COMPARISONS).await, sequence.steps[site.step].id)
    };
    let is_new = |guess: &Guess| context.try_attempt((site.field, guess.site, &guess.value), MAX_ATTEMPTS);

    let mut guesses = substitutes(context, sent, seen);
    if let Some(other) = incremented(sent) {
        // A value that equals none of the known ones is compared with them all.
        let after = comparisons_with(&other).await;
        guesses.extend(substitutes(context, &other, &after));
        guesses.extend(solve(sent, seen, &after));
    }
    let mut values = AHashSet::from([sent.clone()]);
    guesses.retain(|guess| values.insert(guess.value.clone()) && is_new(guess));
    let attempts = guesses.into_iter().map(async |guess| {
        let complete = if guess.is_partial {
            substitutes(context, &guess.value, &comparisons_with(&guess.value).await)
                .into_iter()
                .filter(is_new)
                .collect()
        } else {
            vec![guess]
        };
        executor.run_all(complete.into_iter().map(|guess| Mutant::with(sequence, site, guess.value))).await;
    });
    join_all(attempts).await;
}

/// Makes the guesses for a value, and tells the redactor which text each has taken from an operand.
fn substitutes(context: &TaskContext, sent: &Value, seen: &[Comparison]) -> Vec<Guess> {
    let contains =
        |text: &[u8], part: &[u8]| !part.is_empty() && text.windows(part.len()).any(|it| it == part);
    let mut guesses = substitute(sent, seen);
    // A guess for a map adds the name of a field.
    if matches!(sent, Value::Map(_)) {
        return guesses;
    }
    let old = sent.to_text();
    guesses.retain(|guess| {
        let new = guess.value.to_text();
        let is_of_texts =
            |it: &&Comparison| !matches!(it.test, ComparisonKind::Integers | ComparisonKind::Reals);
        let comparisons = seen.iter().filter(|it| it.site == guess.site).filter(is_of_texts);
        let mut operands = comparisons.flat_map(|it| [&it.left, &it.right]);
        operands.all(|operand| {
            let taken: &[u8] = if contains(operand, &new) { &new } else { operand };
            !contains(&new, taken) || contains(&old, taken) || context.redactor.learn_operand(taken)
        })
    });
    guesses
}

/// The comparisons of a step, and of those after it.
pub fn from_step(run: &Observation, step: StepId) -> Vec<Comparison> {
    run.exchanges.iter().skip_while(|exchange| exchange.step.id != step).flat_map(of_exchange).collect()
}

/// The comparisons of one request, with sites that are distinct across services.
pub fn of_exchange(exchange: &Exchange) -> impl Iterator<Item = Comparison> {
    exchange.trace.spans.iter().flat_map(|span| {
        let service = u64::from(span.service.0) << 56;
        span.comparisons
            .iter()
            .map(move |comparison| Comparison { site: comparison.site ^ service, ..comparison.clone() })
    })
}
