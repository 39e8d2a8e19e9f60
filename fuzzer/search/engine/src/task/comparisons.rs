//! Reads what the services compare one value with, and sends the values that would change each outcome.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::codec::radix::{from_base64, from_hex};
use spanfuzz_ir::{Sequence, StepId, Value};
use spanfuzz_mutate::sonar::{Guess, compared_hosts, incremented, solve, substitute};
use spanfuzz_mutate::{Mutant, Site};
use spanfuzz_observation::{Comparison, Exchange, Observation};

use super::analysis::QueuedExecutor;
use super::forms::learn_forms;
use crate::context::TaskContext;
use crate::event::Event;

pub const WITH_COMPARISONS: TraceFlags = TraceFlags { comparisons: true, payloads: false };

/// How often one value is tried for one comparison. The second time, the other fields may hold other values.
const MAX_ATTEMPTS: u8 = 2;

/// One value of a step: its place, and what was sent there.
pub struct Subject<'a> {
    pub site: &'a Site,
    pub sent: &'a Value,
}

/// A run in which one value was one greater or one longer.
pub struct Probe {
    pub value: Value,
    pub comparisons: Vec<Comparison>,
    /// The hash of the step's edges.
    pub path: u64,
}

/// `usual_path` is the hash of the step's edges with the value as it was sent.
pub async fn probe(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    Subject { site, sent }: &Subject<'_>,
    usual_path: u64,
) -> Option<Probe> {
    let (value, step) = (incremented(sent)?, sequence.steps[site.step].id);
    let run = run_with(executor, sequence, site, &value).await;
    let exchange = run.exchange(step)?;
    if exchange.path_hash() != usual_path {
        learn_forms(context, site, &value, exchange);
    }
    Some(Probe { value, comparisons: from_step(&run, step), path: exchange.path_hash() })
}

/// Sends the sequence with one other value, and asks for its comparisons.
pub async fn run_with(
    executor: &QueuedExecutor,
    sequence: &Sequence,
    site: &Site,
    value: &Value,
) -> Observation {
    let mutant = Mutant { value_to_learn: None, ..Mutant::with(sequence, site, value.clone()) };
    executor.run_mutant(mutant, WITH_COMPARISONS).await
}

/// `seen` holds the comparisons of a run in which the site had the value that was sent.
pub async fn solve_site(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    Subject { site, sent }: &Subject<'_>,
    seen: &[Comparison],
    probe: Option<Probe>,
) {
    let comparisons_with = async |value: &Value| {
        from_step(&run_with(executor, sequence, site, value).await, sequence.steps[site.step].id)
    };
    let is_new = |guess: &Guess| context.try_attempt((site.field, guess.site, &guess.value), MAX_ATTEMPTS);

    report_hosts(context, site, sent, seen);
    let mut guesses = substitutes(context, sent, seen);
    if let Some(Probe { value, comparisons, .. }) = probe {
        // A value that equals none of the known ones is compared with them all.
        guesses.extend(substitutes(context, &value, &comparisons));
        guesses.extend(solve(sent, seen, &comparisons));
    }
    let mut values = AHashSet::from([Value::clone(sent)]);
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

/// Tells the user of each constant that is not tried because it names a host.
fn report_hosts(context: &TaskContext, site: &Site, sent: &Value, seen: &[Comparison]) {
    for host in compared_hosts(sent, seen) {
        if context.redactor.is_public(host) && context.try_attempt(("host", site.field, host), 1) {
            let key = site.key.as_ref().filter(|key| context.redactor.is_public(key));
            let field =
                key.map_or_else(|| site.operation.to_string(), |key| format!("{}, {key}", site.operation));
            context.emit(Event::UnsentHost { field, constant: String::from_utf8_lossy(host).into() });
        }
    }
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
        let comparisons = seen.iter().filter(|it| it.site == guess.site && !it.is_of_numbers());
        let decoded = [from_hex(&new), from_base64(&new)];
        let mut operands = comparisons.flat_map(|it| [&it.left, &it.right]);
        operands.all(|operand| {
            let is_whole = contains(operand, &new) || decoded.iter().flatten().any(|bytes| bytes == operand);
            let taken: &[u8] = if is_whole { &new } else { operand };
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
///
/// Libraries compare the length of each text with those of their buffers. So their numbers count only in a request that
/// was rejected, where they may be the reason.
pub fn of_exchange(exchange: &Exchange) -> impl Iterator<Item = Comparison> {
    let is_noise = |it: &Comparison| it.is_in_library() && it.is_of_numbers() && exchange.succeeded();
    exchange.trace.spans.iter().flat_map(move |span| {
        let service = u64::from(span.service.0) << 56;
        let relevant = span.comparisons.iter().filter(move |it| !is_noise(it));
        relevant.map(move |comparison| Comparison { site: comparison.site ^ service, ..comparison.clone() })
    })
}
