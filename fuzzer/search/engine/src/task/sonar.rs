//! Sonar: finds the steps of an entry whose comparisons are new, and solves those for each of their values.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::Execute;
use spanfuzz_ir::{Mark, Sequence, StepId, Value};
use spanfuzz_mutate::{Excerpt, Site, sites};
use spanfuzz_observation::{Exchange, Observation};

use super::analysis::{Analysis, QueuedExecutor};
use super::comparisons::{self, WITH_COMPARISONS, solve_site};
use super::interface::{Created, TaskSetup};
use super::unseen::try_unseen;
use crate::context::TaskContext;
use crate::entry::CorpusEntry;

const MAX_SITES_PER_STEP: usize = 128;

pub fn create(setup: &TaskSetup) -> Created {
    if !setup.has_agents {
        return Ok(None);
    }
    Analysis::create(setup, sonar)
}

async fn sonar(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    let sequence = &entry.sequence;
    let run = executor.execute_with_flags(sequence, WITH_COMPARISONS).await;
    if run.cut_short {
        return None;
    }
    let mut new_steps: AHashSet<StepId> = AHashSet::new();
    for exchange in &run.exchanges {
        for comparison in comparisons::of_exchange(exchange) {
            if context.try_attempt(("sonar", &exchange.step.operation, comparison.site), 1) {
                new_steps.insert(exchange.step.id);
            }
        }
    }
    let last_new = sequence.steps.iter().rposition(|step| new_steps.contains(&step.id));

    let mut positions = AHashSet::new();
    for site in sites(sequence) {
        let step = &sequence.steps[site.step];
        // What one step stores, a later one may compare.
        let may_matter = new_steps.contains(&step.id) || (!step.is_read() && Some(site.step) < last_new);
        if context.try_attempt(("sonar", site.field), 1) || may_matter {
            positions.insert(site.step);
        }
    }
    let solving =
        positions.into_iter().map(|position| solve_step(executor, context, sequence, position, &run));
    // A rejected step is mostly rejected whatever is added to it.
    let was_accepted = |at: &usize| run.exchange(sequence.steps[*at].id).is_some_and(Exchange::succeeded);
    let adding =
        (0..sequence.steps.len()).filter(was_accepted).map(|at| try_unseen(executor, context, sequence, at));
    tokio::join!(join_all(solving), join_all(adding));
    Some(())
}

async fn solve_step(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    position: usize,
    run: &Observation,
) -> Option<()> {
    let Excerpt { sequence: short, position } = executor.shorten(sequence, position, run).await?;
    let id = short.steps[position].id;
    let run = executor.execute_with_flags(&short, WITH_COMPARISONS).await;
    let bound = &run.exchange(id)?.bound;
    let seen = comparisons::from_step(&run, id);
    let sent_value = |site: &Site| match site.value(&short) {
        Value::Marked(marked) if marked.mark == Mark::Fresh => bound.at(&site.path),
        Value::Marked(_) => None,
        // A value inside a fresh one has no place in what was sent.
        node => bound.at(&site.path).and(Some(node)),
    };
    let sites: Vec<Site> =
        sites(&short).into_iter().filter(|site| site.step == position).take(MAX_SITES_PER_STEP).collect();
    let solving = sites
        .iter()
        .filter_map(|site| Some(solve_site(executor, context, &short, site, sent_value(site)?, &seen)));
    join_all(solving).await;
    Some(())
}
