//! Runs a mutant, and runs it again with its checksums and other derived fields repaired.

use spanfuzz_executor::ExecOptions;
use spanfuzz_ir::{Mark, Sequence, Value};
use spanfuzz_mutate::{Mutant, sites};
use spanfuzz_observation::{Comparison, Observation};

use super::runner::Runner;
use crate::backend::Backend;
use crate::context::TaskContext;
use crate::round::Round;
use crate::task::comparisons::of_exchange;

/// One derived field may depend on another, or be checked after it.
const MAX_REPAIRS: usize = 3;

/// Returns the last run, which is that of the mutant as it is left. Every run is charged to the round.
pub async fn run_and_repair<B: Backend>(
    runner: &Runner<B>,
    slot: B::Slot,
    mutant: &mut Mutant,
    mut options: ExecOptions,
    round: &Round,
) -> Observation {
    let context = &runner.context;
    let has_derived = |sequence: &Sequence| {
        let knowledge = context.knowledge.borrow();
        sequence.steps.iter().any(|step| !knowledge.requirements.derived(&step.operation).is_empty())
    };
    let mut repairs_left = if has_derived(&mutant.sequence) { MAX_REPAIRS } else { 0 };
    options.trace_flags.comparisons |= repairs_left > 0;
    let mut run = runner.backend.run(slot, &mutant.sequence, options).await;
    while repairs_left > 0 && !run.cut_short && repair(context, mutant, &run) {
        repairs_left -= 1;
        runner.charge(round, mutant.mutators, &run);
        run = runner.backend.run(runner.backend.slot().await, &mutant.sequence, options).await;
    }
    run
}

/// Repairs the first derived field whose check has failed, unless the mutation was of that field.
fn repair(context: &TaskContext, mutant: &mut Mutant, run: &Observation) -> bool {
    let knowledge = context.knowledge.borrow();
    for site in sites(&mutant.sequence) {
        let derived =
            knowledge.requirements.derived(&site.operation).iter().find(|it| it.field == site.field);
        let Some(derived) = derived else { continue };
        let Some(exchange) = run.exchange(mutant.sequence.steps[site.step].id) else { continue };
        if mutant.target.is_some_and(|target| target.field == site.field) {
            continue;
        }
        let seen: Vec<Comparison> = of_exchange(exchange).collect();
        let node = site.value(&mutant.sequence);
        let sent =
            if node.has_mark(&Mark::Fresh) { exchange.bound.at(&site.path).unwrap_or(node) } else { node };
        // A value that is computed from the request may still be a secret, such as the password of the user that it names.
        if let Some(value) = derived.repair(sent, &seen)
            && (!matches!(value, Value::Text(_)) || context.redactor.learn_operand(&value.bytes()))
        {
            site.put(&mut mutant.sequence, value);
            return true;
        }
    }
    false
}
