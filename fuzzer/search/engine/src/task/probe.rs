//! Sends the checkers' probes for each operation of the user's seeds. The oracles judge those runs like any other.

use spanfuzz_mutate::Mutant;

use super::analysis::{Analysis, QueuedExecutor};
use super::interface::{Created, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::procedure::stable::run_complete;

/// How many steps of one operation are probed, over all seeds.
const MAX_STEPS_PER_OPERATION: u8 = 2;

pub fn create(setup: &TaskSetup) -> Created {
    if !setup.context.oracles.makes_probes() {
        return Ok(None);
    }
    Analysis::create(setup, probe_seed)
}

async fn probe_seed(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    if !entry.origin.is_seed {
        return None;
    }
    let seed = &entry.sequence;
    let run = run_complete(executor, seed).await?;
    let mut probes = Vec::new();
    {
        let knowledge = context.knowledge.borrow();
        let examples: Vec<_> = knowledge.grammar.first_examples().collect();
        for (position, step) in seed.steps.iter().enumerate() {
            for made in context.oracles.probes(seed, &run, position, &examples) {
                if context.try_attempt((made.oracle, &step.operation), MAX_STEPS_PER_OPERATION) {
                    probes.extend(made.sequences);
                }
            }
        }
    }
    executor.run_all(probes.into_iter().map(Mutant::of)).await;
    Some(())
}
