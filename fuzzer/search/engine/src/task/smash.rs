//! CloudFuzz's treatment of a new entry: minimise it, then smash it.

use ahash::AHashSet;
use spanfuzz_ir::{Sequence, Value};
use spanfuzz_mutate::{Excerpt, Site, pilot, related_steps, sites};
use spanfuzz_observation::{Feature, Observation};

use super::analysis::{Analysis, QueuedExecutor};
use super::interface::{Created, Minimised, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::procedure::minimise;
use crate::procedure::stable::{measure, run_complete};

const MAX_MINIMISING_RUNS: usize = 40;

pub fn create(setup: &TaskSetup) -> Created {
    Analysis::create(setup, smash)
}

async fn smash(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    let mut sequence = entry.sequence.clone();
    if let Some(minimised) = shrink_values(executor, entry).await {
        sequence = minimised.sequence.clone();
        executor.replace_entry(minimised);
    }
    if context.strategy.uses_splicing() {
        follow_up(executor, context, &sequence, entry.origin.is_seed).await?;
    }
    Some(())
}

/// Cuts long texts and lists, as far as no edge is lost. Fields stay, because mutation works on them.
async fn shrink_values(executor: &QueuedExecutor, entry: &CorpusEntry) -> Option<Minimised> {
    let CorpusEntry { sequence, own_features, .. } = entry;
    let smaller = |node: &Value, _: &Site| pilot::smaller(node, true);
    if sites(sequence).iter().all(|site| smaller(site.value(sequence), site).is_empty()) {
        return None;
    }
    let (run_before, before) = measure(executor, sequence).await?;
    let keeps_coverage = |_: &Sequence, run: &Observation| {
        let seen: AHashSet<Feature> = run.features().collect();
        let edges: AHashSet<_> = seen.iter().map(|feature| feature.edge).collect();
        own_features.iter().all(|feature| seen.contains(feature))
            && before.features.iter().all(|feature| edges.contains(&feature.edge))
    };
    let short =
        minimise::values(executor, sequence.clone(), smaller, keeps_coverage, MAX_MINIMISING_RUNS).await;
    if short == *sequence {
        return None;
    }
    let (run_after, after) = measure(executor, &short).await?;
    if !own_features.iter().all(|feature| after.has(feature)) {
        return None;
    }
    Some(Minimised {
        entry: entry.id,
        sequence: short,
        features: after.features,
        seconds_before: run_before.cost,
        seconds_after: run_after.cost,
    })
}

/// Tries each related operation on the state that a write has left: every write of a seed, or a mutant's last step.
async fn follow_up(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    is_seed: bool,
) -> Option<()> {
    let first = if is_seed { 0 } else { sequence.steps.len().saturating_sub(1) };
    let writes: Vec<usize> =
        (first..sequence.steps.len()).filter(|&at| !sequence.steps[at].is_read()).collect();
    if writes.is_empty() {
        return None;
    }
    let run = run_complete(executor, sequence).await?;
    let mut mutants = Vec::new();
    for position in writes {
        let Some(exchange) =
            run.exchange(sequence.steps[position].id).filter(|exchange| exchange.succeeded())
        else {
            continue;
        };
        let Excerpt { sequence: short, position } = related_steps(sequence, position);
        let history: Vec<_> = short.steps[..=position].iter().map(|step| &step.operation).collect();
        // An entry that is new only in how often it runs a loop leaves no new state.
        let path = Observation { exchanges: vec![exchange.clone()], ..Observation::default() }.path_hash();
        if context.try_attempt(("smash", history, path), 1) {
            let (knowledge, rng) = (&context.knowledge.borrow(), &mut context.rng.borrow_mut());
            mutants.extend(pilot::follow_ups(&short, position, knowledge, rng));
        }
    }
    executor.run_all(mutants).await;
    Some(())
}
