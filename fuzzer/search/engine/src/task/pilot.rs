//! The deterministic pass over a new entry. It also learns which fields change coverage.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::{ProtocolId, Sequence};
use spanfuzz_mutate::{Excerpt, Field, Mutant, Site, pilot, sites};
use spanfuzz_observation::Observation;

use super::analysis::{Analysis, QueuedExecutor};
use super::interface::{Created, TaskSetup};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;
use crate::procedure::stable::run_complete;

/// A field is piloted after at most this many different series of writes.
const MAX_HISTORIES: u8 = 3;

const MAX_FIELDS_PER_STEP: usize = 256;

pub fn create(setup: &TaskSetup) -> Created {
    Analysis::create(setup, pilot_entry)
}

async fn pilot_entry(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    let sequence = &entry.sequence;
    let run = run_complete(executor, sequence).await?;
    let steps =
        (0..sequence.steps.len()).map(|position| pilot_step(executor, context, sequence, position, &run));
    let reordered = if entry.origin.is_seed { pilot::reorderings(sequence) } else { Vec::new() };
    tokio::join!(join_all(steps), executor.run_all(reordered));
    Some(())
}

async fn pilot_step(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    position: usize,
    run: &Observation,
) -> Option<()> {
    let exchange = run.exchange(sequence.steps[position].id)?;
    let writes: Vec<_> = sequence.steps[..position]
        .iter()
        .filter(|step| !step.is_read())
        .map(|step| &step.operation)
        .collect();
    let is_due = |field: &Field| {
        if exchange.succeeded() {
            context.try_attempt(("pilot", field, &writes), 1)
                && context.try_attempt(("pilot", field), MAX_HISTORIES)
        } else {
            // A rejected step is mostly rejected whatever else it holds, so it is worth one pass at most.
            exchange.step.recorded_status == 0 && context.try_attempt(("pilot", field, "rejected"), 1)
        }
    };
    let fields: AHashSet<Field> =
        sites(sequence).into_iter().filter(|site| site.step == position).map(|site| site.field).collect();
    let mut due: AHashSet<Field> = fields.into_iter().filter(is_due).take(MAX_FIELDS_PER_STEP).collect();
    if due.is_empty() {
        return Some(());
    }

    let Excerpt { sequence: short, position } = executor.shorten(sequence, position, run).await?;
    let usual_paths = [
        run_complete(executor, &short).await?.path_hash(),
        run_complete(executor, &short).await?.path_hash(),
    ];
    // The first item of a list stands for all its items.
    let sites: Vec<Site> =
        sites(&short).into_iter().filter(|site| site.step == position && due.remove(&site.field)).collect();
    join_all(sites.iter().map(|site| pilot_field(executor, context, &short, site, usual_paths))).await;
    if exchange.step.protocol == ProtocolId::Http
        && context.try_attempt(("content type", &exchange.step.operation), 1)
    {
        executor.run_all(pilot::wrong_content_types(&short, position)).await;
    }
    Some(())
}

async fn pilot_field(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    site: &Site,
    usual_paths: [u64; 2],
) {
    let values = pilot::values(site.value(sequence), site, &context.knowledge.borrow());
    let runs = values.into_iter().map(async |value| {
        let run = executor.run_mutant(Mutant::with(sequence, site, value), TraceFlags::default()).await;
        (!run.cut_short).then(|| run.path_hash())
    });
    let paths: AHashSet<u64> = join_all(runs).await.into_iter().flatten().collect();
    if !paths.is_empty() {
        let new_paths = paths.iter().filter(|path| !usual_paths.contains(path)).count();
        context.knowledge.borrow_mut().field_weights.learn(site.field, new_paths);
    }
}
